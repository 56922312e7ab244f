/* A program that traces itself through the C API, on a real runtime. */
#include <ringtrace.h>

#include "hsa_test.h"

#define HSA RINGTRACE_KIND_HSA_API
#define COPIES RINGTRACE_KIND_MEMORY_COPY
#define KERNELS RINGTRACE_KIND_KERNEL_DISPATCH

static hsa_queue_t *queue;
static kernel_t alpha, uses_lds, gated;

static void set_up(void) {
    start_hsa();
    hsa_executable_t executable = load_kernels(0);
    alpha = find_kernel(executable, 0, "alpha");
    uses_lds = find_kernel(executable, 0, "uses_lds");
    gated = find_kernel(executable, 0, "soft_gpu_gate");
    queue = new_queue(0, 256);
}

static ringtrace_operation_t function(const char *name) {
    ringtrace_operation_t operation;
    CHECK(ringtrace_operation_find(HSA, name, &operation));
    return operation;
}

/* A context, and copies of what its buffer has been given. */
typedef struct {
    ringtrace_context_t context;
    ringtrace_buffer_t buffer;
    void (*in_callback)(void);
    int count;
    ringtrace_record_t records[256];
    ringtrace_dispatch_t kernels[256];
    ringtrace_api_call_t calls[256];
    ringtrace_copy_t copies[256];
} tool_t;

static void keep(ringtrace_batch_t *batch, void *data) {
    tool_t *tool = data;
    if (tool->in_callback) tool->in_callback();
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        int at = tool->count++;
        REQUIRE(at < 256);
        const ringtrace_record_t *copy = memcpy(&tool->records[at], record, sizeof *record);
        tool->kernels[at].size = sizeof(ringtrace_dispatch_t);
        tool->calls[at].size = sizeof(ringtrace_api_call_t);
        tool->copies[at].size = sizeof(ringtrace_copy_t);
        if (record->kind == COPIES) CHECK(ringtrace_record_copy(copy, &tool->copies[at]));
        if (record->kind == KERNELS) CHECK(ringtrace_record_dispatch(copy, &tool->kernels[at]));
        if (record->kind == HSA) CHECK(ringtrace_record_api_call(copy, &tool->calls[at]));
    }
}

/* Its buffer delivers only when it is flushed. */
static tool_t *new_tool(void) {
    tool_t *tool = calloc(1, sizeof *tool);
    ringtrace_buffer_options_t options = {.size = sizeof options, .interval_ns = RINGTRACE_FOREVER};
    CHECK(ringtrace_context_create(&tool->context));
    CHECK(ringtrace_buffer_create(&options, keep, tool, &tool->buffer));
    return tool;
}

/* A running tool for one function, or with NULL for kernels. */
static tool_t *watch(const char *name) {
    tool_t *tool = new_tool();
    ringtrace_operation_t operation = name ? function(name) : RINGTRACE_KERNEL_DISPATCH_COMPLETE;
    CHECK(ringtrace_context_route(tool->context, name ? HSA : KERNELS, &operation, 1, tool->buffer));
    CHECK(ringtrace_context_start(tool->context));
    return tool;
}

static int flushed(tool_t *tool) {
    CHECK(ringtrace_context_flush(tool->context, 60000000000));
    return tool->count;
}

static ringtrace_context_t listen_to(const char *name, ringtrace_call_callback_t callback) {
    ringtrace_context_t context;
    ringtrace_operation_t operation = name ? function(name) : 0;
    CHECK(ringtrace_context_create(&context));
    CHECK(ringtrace_context_on_call(context, HSA, name ? &operation : NULL, !!name, callback, &queue));
    CHECK(ringtrace_context_start(context));
    return context;
}

/* Waits for the queue with plain loads, which give the hooks no cause to look for kernels. */
static void drain_unnoticed(void) {
    hsa_signal_t done = new_signal(1);
    barrier(queue, NO_SIGNAL, done);
    while (hsa_signal_load_scacquire(done) != 0) usleep(100);
}

static ringtrace_call_t calls[8];
static uint64_t created[8];
static int call_count;

static void on_signal_create(ringtrace_call_t *call, void *data) {
    REQUIRE(data == &queue && call_count < 8 && call->size == sizeof *call);
    REQUIRE(strcmp(call->name, "hsa_signal_create") == 0 && call->argument_count == 4);
    REQUIRE(strcmp(call->argument_names[0], "initial_value") == 0);
    if (call->arguments[3]) created[call_count] = *(uint64_t *)call->arguments[3];
    calls[call_count++] = *call;
    call->user_data = call->arguments[0] + 1000;
}

static void callbacks(void) {
    set_up();
    tool_t *tool = watch("hsa_signal_create");
    ringtrace_context_t context = listen_to("hsa_signal_create", on_signal_create);
    hsa_signal_t signal = {0};
    CHECK(ringtrace_external_push(5));
    CHECK(hsa_signal_create(41, 0, NULL, &signal));
    CHECK(hsa_signal_destroy(signal));
    REQUIRE(hsa_signal_create(42, 0, NULL, NULL) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(ringtrace_context_remove_callback(context, HSA));
    new_signal(43);

    REQUIRE(call_count == 4 && flushed(tool) == 3);
    REQUIRE(created[0] == 0 && created[1] == signal.handle);
    for (int i = 0; i < 2; i++) {
        ringtrace_call_t enter = calls[2 * i], exit = calls[2 * i + 1];
        int64_t result = i ? HSA_STATUS_ERROR_INVALID_ARGUMENT : HSA_STATUS_SUCCESS;
        REQUIRE(enter.phase == RINGTRACE_PHASE_ENTER && !enter.has_result && enter.user_data == 0);
        REQUIRE(exit.phase == RINGTRACE_PHASE_EXIT && exit.user_data == 1041u + i);
        REQUIRE(exit.has_result && exit.result == result);
        REQUIRE(tool->calls[i].has_result && tool->calls[i].result == result);
        REQUIRE(enter.thread == (uint32_t)gettid() && enter.external_correlation == 5);
        REQUIRE(enter.correlation == tool->records[i].correlation);
        REQUIRE(exit.correlation == enter.correlation);
    }
}

static void filters(void) {
    set_up();
    tool_t *creates = watch("hsa_signal_create"), *loads = watch("hsa_signal_load_relaxed");
    tool_t *kernels = watch(NULL), *all = new_tool();
    CHECK(ringtrace_context_route(all->context, HSA, NULL, 0, all->buffer));
    CHECK(ringtrace_context_start(all->context));
    hsa_signal_t signal = new_signal(-7);
    for (int i = 0; i < 3; i++) hsa_signal_load_relaxed(signal);
    hsa_signal_store_relaxed(signal, 0);
    REQUIRE(flushed(creates) == 1 && flushed(loads) == 3 && flushed(kernels) == 0);
    REQUIRE(flushed(all) == 5 && all->calls[1].result == -7 && !all->calls[4].has_result);
    REQUIRE(all->records[4].operation == function("hsa_signal_store_relaxed"));
}

/* The kernels wait behind a gate until their ids have long been popped. */
static void external_ids(void) {
    set_up();
    tool_t *tool = watch(NULL);
    gate_t *gate = new_gate();
    CHECK(ringtrace_external_push(7));
    launch(queue, gated, 1, gate, true, NO_SIGNAL);
    CHECK(ringtrace_external_push(8));
    launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    CHECK(ringtrace_external_pop(NULL));
    launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    CHECK(ringtrace_external_pop(NULL));
    launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    REQUIRE(flushed(tool) == 0);

    CHECK(ringtrace_external_push(9));
    open_gate(gate, 1);
    drain(queue);
    REQUIRE(flushed(tool) == 4);
    const uint64_t expected[] = {7, 8, 7, 0};
    for (int i = 0; i < 4; i++)
        REQUIRE(tool->records[i].external_correlation == expected[tool->kernels[i].index]);
}

static void external_ids_of_copies(void) {
    set_up();
    tool_t *tool = new_tool();
    ringtrace_operation_t upload = RINGTRACE_MEMORY_COPY_HOST_TO_DEVICE;
    CHECK(ringtrace_context_route(tool->context, COPIES, &upload, 1, tool->buffer));
    CHECK(ringtrace_context_start(tool->context));
    void *host = host_memory(4096), *device = device_memory(0, 4096);
    hsa_agent_t cpu = machine.cpu, gpu = machine.gpus[0];
    hsa_signal_t go = new_signal(1), up = new_signal(1), down = new_signal(1);
    CHECK(ringtrace_external_push(7));
    CHECK(hsa_amd_memory_async_copy(device, gpu, host, cpu, 4096, 1, &go, up));
    CHECK(hsa_amd_memory_async_copy(host, cpu, device, gpu, 4096, 1, &up, down));
    CHECK(ringtrace_external_pop(NULL));
    REQUIRE(flushed(tool) == 0);

    hsa_signal_store_screlease(go, 0);
    while (hsa_signal_load_scacquire(down) != 0) usleep(100);
    REQUIRE(flushed(tool) == 1 && tool->records[0].external_correlation == 7);
    REQUIRE(tool->copies[0].bytes == 4096 && tool->copies[0].source_address == (uintptr_t)host);
}

static void flush_and_stop(void) {
    set_up();
    tool_t *tool = watch(NULL);
    for (int i = 0; i < 10; i++) launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    drain_unnoticed();
    REQUIRE(flushed(tool) == 10);

    gate_t *gate = new_gate();
    launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    drain_unnoticed();
    launch(queue, gated, 1, gate, false, NO_SIGNAL);
    CHECK(ringtrace_context_stop(tool->context));
    REQUIRE(flushed(tool) == 11);

    open_gate(gate, 1);
    launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    drain_unnoticed();
    ringtrace_buffer_stats_t stats = {.size = sizeof stats};
    REQUIRE(flushed(tool) == 11);
    CHECK(ringtrace_buffer_stats(tool->buffer, &stats));
    REQUIRE(stats.late == 1 && stats.dropped == 0);
}

/* Nobody traces while the queue is made, the code is loaded and the first kernel is launched. */
static void join_late(void) {
    set_up();
    gate_t *gate = new_gate();
    launch(queue, gated, 1, gate, true, NO_SIGNAL);
    tool_t *tool = watch(NULL);
    uint64_t before = boottime_ns();
    launch(queue, uses_lds, 3, NULL, true, NO_SIGNAL);
    open_gate(gate, 1);
    drain(queue);
    REQUIRE(flushed(tool) == 1);

    ringtrace_dispatch_t it = tool->kernels[0];
    ringtrace_record_t record = tool->records[0];
    ringtrace_agent_t agent = {.size = sizeof agent};
    CHECK(ringtrace_agent_info(it.agent, &agent));
    REQUIRE(strcmp(it.name, "uses_lds") == 0 && it.timed && it.hsa_queue_id == queue->id);
    REQUIRE(it.grid[0] == 192 && it.workgroup[0] == 64 && it.lds_bytes == 1024);
    REQUIRE(it.kernarg_bytes >= 8 && it.vgprs > 0 && it.sgprs > 0 && it.scratch_bytes == 0);
    REQUIRE(record.thread == (uint32_t)gettid() && it.submitted_ns > before - 1000000);
    REQUIRE(record.start_ns >= it.submitted_ns && record.end_ns < boottime_ns() + 1000000);
    REQUIRE(strcmp(agent.name, "gfx90a") == 0 && agent.gpu_index == 0 && agent.simulated);
    printf("duration %" PRIu64 "\n", record.end_ns - record.start_ns);
}

static int uses;

/* It goes through every hook that takes a lock of ours. */
static void use_runtime(void) {
    hsa_queue_t *own = new_queue(0, 64);
    hsa_executable_t executable = load_kernels(0);
    hsa_signal_t done = new_signal(1);
    launch(own, find_kernel(executable, 0, "beta"), 1, NULL, true, done);
    wait_for(done);
    CHECK(hsa_signal_destroy(done));
    CHECK(hsa_queue_destroy(own));
    CHECK(hsa_executable_destroy(executable));
    CHECK(hsa_amd_memory_pool_free(host_memory(64)));
    drain(queue);
    uses++;
}

static void use_runtime_in_call(ringtrace_call_t *call, void *data) {
    static int depth;
    (void)call, (void)data;
    REQUIRE(depth++ == 0);
    use_runtime();
    depth--;
}

static void inside_sync_callback(void) {
    set_up();
    tool_t *kernels = watch(NULL), *frees = watch("hsa_amd_memory_pool_free");
    ringtrace_context_t context = listen_to(NULL, use_runtime_in_call);
    hsa_queue_t *other = new_queue(0, 64);
    hsa_signal_t done = new_signal(1);
    launch(other, alpha, 1, NULL, true, done);
    wait_for(done);
    CHECK(hsa_queue_destroy(other));
    CHECK(ringtrace_context_stop(context));
    REQUIRE(uses == 2 * 7 && flushed(frees) == 0 && flushed(kernels) == uses + 1);
}

static void count_call(ringtrace_call_t *call, void *data) {
    (void)call, (void)data;
    call_count++;
}

static void inside_buffer_callback(void) {
    set_up();
    tool_t *tool = watch(NULL), *frees = watch("hsa_amd_memory_pool_free");
    tool->in_callback = use_runtime;
    launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    drain(queue);
    ringtrace_context_t context = listen_to(NULL, count_call);
    REQUIRE(flushed(tool) >= 1 && uses >= 1 && call_count == 0 && flushed(frees) == 0);
    CHECK(ringtrace_context_stop(context));
    CHECK(ringtrace_context_stop(tool->context));
}

static void wait_in_callback(ringtrace_batch_t *batch, void *signal) {
    (void)batch;
    wait_for(*(hsa_signal_t *)signal);
    __atomic_store_n(&uses, 1, __ATOMIC_RELEASE);
}

/* A flusher cannot wait for room, so it must not collect more kernels than a ring holds. */
static void wait_in_buffer_callback(void) {
    set_up();
    tool_t *tool = new_tool();
    hsa_signal_t done = new_signal(0);
    ringtrace_buffer_t waiter;
    ringtrace_buffer_options_t options = {.size = sizeof options, .ring_bytes = 8192};
    options.patience_ns = 60000000000;
    CHECK(ringtrace_buffer_create(&options, keep, tool, &tool->buffer));
    CHECK(ringtrace_buffer_create(&options, wait_in_callback, &done, &waiter));
    CHECK(ringtrace_context_route(tool->context, KERNELS, NULL, 0, tool->buffer));
    CHECK(ringtrace_context_route(tool->context, RINGTRACE_KIND_EXTERNAL_CORRELATION, NULL, 0, waiter));
    CHECK(ringtrace_context_start(tool->context));
    gate_t *gate = new_gate();
    launch(queue, gated, 1, gate, true, NO_SIGNAL);
    for (int i = 1; i < 200; i++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    open_gate(gate, 1);
    drain_unnoticed();
    CHECK(ringtrace_external_push(1));
    while (!__atomic_load_n(&uses, __ATOMIC_ACQUIRE)) usleep(100);
    REQUIRE(flushed(tool) == 200);
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(callbacks), SCENARIO(filters), SCENARIO(external_ids),
        SCENARIO(external_ids_of_copies), SCENARIO(flush_and_stop), SCENARIO(join_late),
        SCENARIO(inside_sync_callback), SCENARIO(inside_buffer_callback),
        SCENARIO(wait_in_buffer_callback), {NULL, NULL}};
    run_scenario(scenarios, argc > 1 ? argv[1] : NULL);
}
