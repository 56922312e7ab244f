/* A client that checks its buffered records against what it did. Usage: SCENARIO [COUNT]. */
#include <dlfcn.h>
#include <pthread.h>

#include "hsa_test.h"
#include "sdk.h"

/* The ids of the software GPU's agents. */
enum { CPU = 1, GPU = 2 };

static uint64_t context, buffer, other_context, other_buffer;
static kept_t kept, other_kept;
static long count;

static void open_buffer(void) {
    buffer = new_buffer(context = new_context(), keep, &kept);
    CHECK(rocprofiler_start_context(context));
}

static void upload(void *to, void *from, size_t bytes) {
    hsa_signal_t done = new_signal(1);
    CHECK(hsa_amd_memory_async_copy(to, machine.gpus[0], from, machine.cpu, bytes, 0, NULL, done));
    wait_for(done);
}

static void want_everything(void) {
    open_buffer();
    buffer_kind(context, KERNELS, NULL, buffer);
    buffer_kind(context, COPIES, NULL, buffer);
    buffer_kind(context, ALLOCATIONS, NULL, buffer);
    buffer_kind(context, MARKER_CORE, NULL, buffer);
    buffer_kind(context, HSA_CORE, "hsa_queue_create", buffer);
    other_buffer = new_buffer(context, keep, &other_kept);
    buffer_kind(context, HSA_AMD, "hsa_amd_memory_pool_free", other_buffer);
}

static void everything(void) {
    become_client(want_everything);
    start_hsa();
    uint64_t began = boottime_ns(), thread = gettid();
    kernel_t kernel = find_kernel(load_kernels(0), 0, "uses_lds");
    hsa_queue_t *queue = new_queue(0, 64);
    for (int n = 1; n <= 3; n++) launch(queue, kernel, n, NULL, true, NO_SIGNAL);
    drain(queue);
    void *host = host_memory(5000), *vram = device_memory(0, 6000);
    upload(vram, host, 4000);
    CHECK(hsa_amd_memory_pool_free(vram));
    ((void (*)(const char *))dlsym(RTLD_DEFAULT, "roctxMarkA"))("here");
    CHECK(rocprofiler_flush_buffer(buffer));
    CHECK(rocprofiler_flush_buffer(other_buffer));
    uint64_t ended = boottime_ns();
#define IS_TIMELY(it) (it->thread == thread && began <= it->start && it->start <= it->end && it->end <= ended)

    REQUIRE(kept.count == 3 + 1 + 3 + 1 + 1 && other_kept.count == 1);
    for (int n = 0; n < 3; n++) {
        dispatch_t *it = nth(&kept, KERNELS, n);
        uint32_t place = it->info.dispatch;
        REQUIRE(it->head.size == sizeof *it && it->head.operation == 2 && IS_TIMELY(it));
        REQUIRE(it->info.agent == GPU && it->info.queue == queue->id && it->info.lds == 1024);
        REQUIRE(it->info.workgroup[0] == 64 && it->info.grid[0] == 64 * place && it->info.grid[2] == 1);
        /* In microseconds, since converting the GPU's ticks rounds them. */
        printf("kernel %u %" PRIu64 "\n", place, (it->end - it->start + 500) / 1000);
    }
    copy_t *copy = nth(&kept, COPIES, 0);
    REQUIRE(copy->head.size == sizeof *copy && copy->head.operation == 2 && IS_TIMELY(copy));
    REQUIRE(copy->sender == CPU && copy->receiver == GPU && copy->bytes == 4000);
    REQUIRE(copy->from == host && copy->to == vram);
    const uint64_t expected[3][4] = {{1, CPU, (uint64_t)host, 5000}, {1, GPU, (uint64_t)vram, 6000}, {3, GPU, (uint64_t)vram, 0}};
    for (int n = 0; n < 3; n++) {
        allocation_t *it = nth(&kept, ALLOCATIONS, n);
        uint64_t found[4] = {it->head.operation, it->agent, (uint64_t)it->address, it->bytes};
        REQUIRE(it->head.size == sizeof *it && memcmp(found, expected[n], sizeof found) == 0 && IS_TIMELY(it));
    }
    call_t *calls[] = {nth(&kept, HSA_CORE, 0), nth(&other_kept, HSA_AMD, 0), nth(&kept, MARKER_CORE, 0)};
    for (int n = 0; n < 3; n++) {
        REQUIRE(calls[n]->head.size == sizeof(call_t) && calls[n]->head.id != 0 && IS_TIMELY(calls[n]));
        printf("call %u %s\n", calls[n]->head.operation, operation_name(calls[n]->head.kind, calls[n]->head.operation));
    }
    REQUIRE(((head_t *)nth(&kept, ALLOCATIONS, 2))->id == calls[1]->head.id);
}

static void say_scratch(event_t event, uint64_t *user_data, void *data) {
    const struct { uint64_t size, agent, queue; uint32_t flags, step; uint64_t dispatch, bytes, slots; } *it = event.payload;
    REQUIRE(it->size == sizeof *it && it->agent == GPU);
    printf("step %u phase %u %" PRIu64 "\n", it->step, event.phase, it->bytes);
}

static void want_scratch(void) {
    open_buffer();
    buffer_kind(context, SCRATCH, NULL, buffer);
    call_back(context, ON_SCRATCH, say_scratch);
}

static void scratch(void) {
    become_client(want_scratch);
    start_hsa();
    kernel_t kernel = find_kernel(load_kernels(0), 0, "uses_scratch");
    hsa_queue_t *queue = new_queue(0, 64);
    uint64_t id = queue->id;
    /* Past the runtime's limit for a grant that a queue keeps. */
    kernel.scratch_bytes = 16384;
    launch(queue, kernel, 1024, NULL, false, NO_SIGNAL);
    drain(queue);
    CHECK(hsa_queue_destroy(queue));
    CHECK(rocprofiler_flush_buffer(buffer));
    for (size_t n = 0; n < kept.count; n++) {
        scratch_t *it = &kept.records[n].scratch;
        REQUIRE(it->head.size == sizeof *it && it->start <= it->end);
        if (it->head.operation == 1) REQUIRE(it->agent == GPU && it->queue == id);
        printf("scratch %s %u %" PRIu64 "\n", operation_name(SCRATCH, it->head.operation), it->flags, it->bytes);
    }
}

static void want_kernels(void) {
    open_buffer();
    buffer_kind(context, KERNELS, NULL, buffer);
}

/* The client comes after the queue. A kernel counts if it was launched while the context ran. */
static void windows(void) {
    start_hsa();
    hsa_executable_t code = load_kernels(0);
    kernel_t alpha = find_kernel(code, 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    gate_t *gate = new_gate();
    launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    become_client(want_kernels);
    launch(queue, find_kernel(code, 0, "soft_gpu_gate"), 2, gate, true, NO_SIGNAL);
    CHECK(rocprofiler_stop_context(context));
    launch(queue, alpha, 3, NULL, true, NO_SIGNAL);
    open_gate(gate, 1);
    drain(queue);
    CHECK(rocprofiler_start_context(context));
    launch(queue, alpha, 4, NULL, true, NO_SIGNAL);
    drain(queue);
    finalize_client(*own_id);
    launch(queue, alpha, 5, NULL, true, NO_SIGNAL);
    drain(queue);
    for (size_t n = 0; n < kept.count; n++) printf("workgroups %u\n", kept.records[n].dispatch.info.grid[0] / 64);
}

/* Answers for kernels and for the loads of signals, and declines for copies. */
static int answer(uint64_t thread, uint64_t asker, uint32_t kind, uint32_t operation, uint64_t id,
                  uint64_t *external, void *data) {
    REQUIRE(thread == gettid() && asker == other_context && data == &count);
    count++;
    *external = kind == KERNELS ? 1000 * count + operation : id + 1;
    return kind == COPIES;
}

static void want_two_sorts_of_id(void) {
    open_buffer();
    other_buffer = new_buffer(other_context = new_context(), keep, &other_kept);
    uint64_t contexts[] = {context, other_context}, buffers[] = {buffer, other_buffer};
    for (int n = 0; n < 2; n++) {
        buffer_kind(contexts[n], KERNELS, NULL, buffers[n]);
        buffer_kind(contexts[n], COPIES, NULL, buffers[n]);
        buffer_kind(contexts[n], HSA_CORE, "hsa_signal_load_relaxed", buffers[n]);
    }
    CHECK(rocprofiler_configure_external_correlation_id_request_service(other_context, NULL, 0, answer, &count));
    CHECK(rocprofiler_start_context(other_context));
}

static uint64_t external_of(kept_t *records, uint32_t kind, size_t skip) {
    return ((head_t *)nth(records, kind, skip))->external;
}

static void external(void) {
    start_hsa();
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    void *host = host_memory(64), *vram = device_memory(0, 64);
    hsa_signal_t probe = new_signal(0);
    uint64_t thread = gettid(), popped[3];
    become_client(want_two_sorts_of_id);
    for (int n = 0; n < 3; n++) {
        launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
        drain(queue);
        upload(vram, host, 64);
        hsa_signal_load_relaxed(probe);
        CHECK(rocprofiler_flush_buffer(buffer));
        CHECK(rocprofiler_flush_buffer(other_buffer));
        call_t *load = nth(&other_kept, HSA_CORE, n);
        REQUIRE(load->head.external == load->head.id + 1);
        printf("ids %" PRIu64 " %" PRIu64 " %" PRIu64 " and %" PRIu64 " %" PRIu64 "\n",
               external_of(&kept, KERNELS, n), external_of(&kept, COPIES, n), external_of(&kept, HSA_CORE, n),
               external_of(&other_kept, KERNELS, n), external_of(&other_kept, COPIES, n));
        if (n < 2) CHECK(rocprofiler_push_external_correlation_id(context, thread, 70 + n));
        if (n == 1) CHECK(rocprofiler_push_external_correlation_id(other_context, thread, 90));
    }
    for (int n = 0; n < 3; n++) CHECK(rocprofiler_pop_external_correlation_id(context, thread, &popped[n]));
    REQUIRE(popped[0] == 71 && popped[1] == 70 && popped[2] == 0);
    REQUIRE(kept.count == 9 && other_kept.count == 9 && count == 9);
}

static uint64_t delivered, lost;
static int policy;
static pthread_mutex_t stall = PTHREAD_MUTEX_INITIALIZER;
static hsa_signal_t probe;

static void tally(uint64_t from, uint64_t to, header_t **headers, size_t records, void *data, uint64_t dropped) {
    static bool is_inside;
    REQUIRE(!__atomic_exchange_n(&is_inside, true, __ATOMIC_SEQ_CST));
    REQUIRE(rocprofiler_flush_buffer(to) == BUSY);
    pthread_mutex_lock(&stall);
    delivered += records, lost = dropped;
    pthread_mutex_unlock(&stall);
    __atomic_store_n(&is_inside, false, __ATOMIC_SEQ_CST);
}

/* Two buffers on one callback thread, which must take turns. */
static void want_loads(void) {
    uint64_t thread, *buffers[] = {&buffer, &other_buffer};
    CHECK(rocprofiler_create_callback_thread(&thread));
    for (int n = 0; n < (policy == LOSSLESS ? 2 : 1); n++) {
        context = new_context();
        CHECK(rocprofiler_create_buffer(context, 4096, 3584, policy, tally, NULL, buffers[n]));
        CHECK(rocprofiler_assign_callback_thread(*buffers[n], thread));
        buffer_kind(context, HSA_CORE, "hsa_signal_load_relaxed", *buffers[n]);
        CHECK(rocprofiler_start_context(context));
    }
}

static void *load_often(void *unused) {
    for (long n = 0; n < count; n++) hsa_signal_load_relaxed(probe);
    return NULL;
}

static void start_loads(int chosen) {
    start_hsa();
    probe = new_signal(0), policy = chosen;
    become_client(want_loads);
}

static void lossless(void) {
    pthread_t threads[4];
    start_loads(LOSSLESS);
    for (int n = 0; n < 4; n++) CHECK(pthread_create(&threads[n], NULL, load_often, NULL));
    for (int n = 0; n < 4; n++) CHECK(pthread_join(threads[n], NULL));
    CHECK(rocprofiler_flush_buffer(buffer));
    CHECK(rocprofiler_flush_buffer(other_buffer));
    printf("records %" PRIu64 " %" PRIu64 "\n", delivered, lost);
}

static void discard(void) {
    start_loads(DISCARD);
    pthread_mutex_lock(&stall);
    load_often(NULL);
    pthread_mutex_unlock(&stall);
    CHECK(rocprofiler_flush_buffer(buffer));
    /* The count of drops comes with a record. */
    hsa_signal_load_relaxed(probe);
    CHECK(rocprofiler_flush_buffer(buffer));
    printf("records %" PRIu64 " %" PRIu64 "\n", delivered, lost);
}

static void (*at_first_delivery)(void);

static void tally_and_call(uint64_t from, uint64_t to, header_t **headers, size_t records, void *data, uint64_t dropped) {
    if (delivered == 0) at_first_delivery();
    delivered += records;
}

static long exits;

static void count_exits(event_t event, uint64_t *user_data, void *data) {
    __atomic_fetch_add(&exits, event.phase == EXIT, __ATOMIC_RELAXED);
}

static void want_retirements(void) {
    uint32_t load = operation_called(HSA_CORE, "hsa_signal_load_relaxed");
    buffer = new_buffer(context = new_context(), tally_and_call, NULL);
    buffer_kind(context, RETIREMENT, NULL, buffer);
    CHECK(rocprofiler_configure_callback_tracing_service(context, HSA_CORE, &load, 1, count_exits, NULL));
    CHECK(rocprofiler_start_context(context));
}

static void flush_one_retirement(void (*meanwhile)(void)) {
    start_hsa();
    probe = new_signal(0);
    at_first_delivery = meanwhile;
    become_client(want_retirements);
    hsa_signal_load_relaxed(probe);
    CHECK(rocprofiler_flush_buffer(buffer));
}

static void say_retired(void) {
    CHECK(rocprofiler_flush_buffer(buffer));
    printf("retired %" PRIu64 "\n", delivered);
}

/* More calls than a context lets pile up before it retires their ids. */
static void call_often(void) { load_often(NULL); }

static void calls_in_a_flush(void) {
    flush_one_retirement(call_often);
    say_retired();
}

static pthread_t caller;

/* The last of that thread's calls retires their ids, and so waits for this callback to return. */
static void stop_under_a_caller(void) {
    CHECK(pthread_create(&caller, NULL, load_often, NULL));
    while (__atomic_load_n(&exits, __ATOMIC_RELAXED) < 1 + count) usleep(100);
    CHECK(rocprofiler_stop_context(context));
}

static void stop_in_a_flush(void) {
    flush_one_retirement(stop_under_a_caller);
    CHECK(pthread_join(caller, NULL));
    hsa_signal_load_relaxed(probe);
    say_retired();
}

static void finalise(event_t event, uint64_t *user_data, void *data) { finalize_client(*own_id); }

static void want_to_end_at_a_marker(void) {
    want_kernels();
    call_back(context, MARKER_CORE, finalise);
}

static void finalised_in_a_callback(void) {
    become_client(want_to_end_at_a_marker);
    ((void (*)(const char *))dlsym(RTLD_DEFAULT, "roctxMarkA"))("the end");
}

int main(int words, char **arguments) {
    static const scenario_t scenarios[] = {
        SCENARIO(everything), SCENARIO(scratch), SCENARIO(windows),          SCENARIO(external),
        SCENARIO(lossless),   SCENARIO(discard), SCENARIO(calls_in_a_flush), SCENARIO(finalised_in_a_callback),
        SCENARIO(stop_in_a_flush), {0}};
    count = words > 2 ? atol(arguments[2]) : 0;
    run_scenario(scenarios, arguments[1]);
}
