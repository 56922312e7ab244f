/* A client that prints its callbacks. The first argument names a scenario. */
#include <dlfcn.h>

#include "hsa_test.h"
#include "sdk.h"

static uint64_t context, buffer;
static kept_t kept;

static const char *name_of(event_t event) {
    const char *name;
    CHECK(rocprofiler_query_callback_tracing_kind_operation_name(event.kind, event.operation, &name, NULL));
    return name;
}

static int say_argument(uint32_t kind, uint32_t operation, uint32_t number, const void *place, int pointers,
                        const char *type, const char *name, const char *text, int followed, void *data) {
    printf(" %u:%s=%s", number, name, text);
    return 0;
}

static void say_call(event_t event, uint64_t *user_data, void *data) {
    const uint64_t *words = event.payload;
    REQUIRE(event.context == context && event.thread == gettid() && event.id != 0);
    if (event.phase == ENTER) {
        REQUIRE(*user_data == 0);
        *user_data = event.id;
        return;
    }
    REQUIRE(*user_data == event.id);
    printf("call %s", name_of(event));
    CHECK(rocprofiler_iterate_callback_tracing_kind_operation_args(event, say_argument, 1, NULL));
    printf(" -> %d under %" PRIu64 "\n", (int)words[words[0] / 8 - 1], event.external);
}

static void obey(event_t event, uint64_t *user_data, void *data) {
    if (event.phase == ENTER) CHECK((event.operation == 0 ? rocprofiler_stop_context : rocprofiler_start_context)(context));
}

static void want_calls(void) {
    uint32_t chosen[] = {operation_called(HSA_CORE, "hsa_signal_exchange_relaxed"),
                         operation_called(HSA_CORE, "hsa_system_extension_supported")};
    uint64_t control = new_context();
    call_back(control, MARKER_CONTROL, obey);
    CHECK(rocprofiler_start_context(control));
    context = new_context();
    CHECK(rocprofiler_configure_callback_tracing_service(context, HSA_CORE, chosen, 2, say_call, NULL));
    call_back(context, MARKER_CORE, say_call);
    call_back(context, MARKER_NAME, say_call);
    CHECK(rocprofiler_start_context(context));
}

#define MARKER(name, ...) ((int (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static void calls(void) {
    become_client(want_calls);
    start_hsa();
    hsa_signal_t signal = new_signal(41);
    printf("signal %" PRIu64 "\n", signal.handle);
    hsa_signal_exchange_relaxed(signal, -7);
    REQUIRE(hsa_system_extension_supported(1, 2, 3, NULL) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(rocprofiler_push_external_correlation_id(context, gettid(), 8));
    MARKER(roctxRangePushA, const char *)("outer");
    MARKER(roctxProfilerPause, uint64_t)(0);
    MARKER(roctxRangePushA, const char *)("unseen");
    MARKER(roctxProfilerResume, uint64_t)(0);
    MARKER(roctxRangePop, void)();
    MARKER(roctxNameHipDevice, const char *, int)(NULL, -1);
}

/* Each payload is its size, two times, and then what tells the work apart. */
static void say_work(event_t event, uint64_t *user_data, void *data) {
    const uint64_t *words = event.payload;
    uint64_t size = event.kind == ON_KERNEL ? ((dispatch_info_t *)&words[3])->grid[0] : words[5];
    REQUIRE(event.thread == getpid() && words[1] <= words[2]);
    printf("work %s phase %u step %" PRIu64 " size %" PRIu64 " %s\n", name_of(event), event.phase, (*user_data)++,
           size, words[2] ? "timed" : "untimed");
}

static void want_work(void) {
    context = new_context();
    call_back(context, ON_KERNEL, say_work);
    call_back(context, ON_COPY, say_work);
    call_back(context, ON_ALLOCATION, say_work);
    CHECK(rocprofiler_start_context(context));
}

static void work(void) {
    start_hsa();
    void *host = host_memory(300);
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t done = new_signal(1);
    become_client(want_work);
    void *vram = device_memory(0, 500);
    CHECK(hsa_amd_memory_async_copy(host, machine.cpu, vram, machine.gpus[0], 300, 0, NULL, done));
    wait_for(done);
    launch(queue, alpha, 2, NULL, true, NO_SIGNAL);
    drain(queue);
}

static void *elf;
static size_t elf_bytes;
static symbol_t symbols[64];

static void say_code(event_t event, uint64_t *user_data, void *data) {
    const char *change = event.phase == ENTER ? "load" : "unload";
    REQUIRE(*user_data == (event.phase == ENTER ? 0 : 77));
    *user_data = 77;
    if (event.operation == CODE_OBJECT_LOAD) {
        load_t *load = event.payload;
        REQUIRE(load->size == sizeof *load && strncmp(load->uri, "memory://", 9) == 0 && load->storage == 2);
        REQUIRE(load->elf_bytes == elf_bytes && memcmp(load->elf, elf, elf_bytes) == 0);
        REQUIRE(load->hsa_agent == machine.gpus[load->agent - 2].handle);
        CHECK(rocprofiler_flush_buffer(buffer));
        printf("code %s %" PRIu64 " on %" PRIu64 " after %zu kernels\n", change, load->id, load->agent, kept.count);
        return;
    }
    symbol_t *symbol = event.payload;
    REQUIRE(symbol->size == sizeof *symbol && symbol->id < 64 && (symbols[symbol->id].size == 0) == (event.phase == ENTER));
    REQUIRE(symbol->entry_offset != 0 && symbol->entry == symbol->object + symbol->entry_offset);
    symbols[symbol->id] = *symbol;
    if (symbol->lds) printf("code %s %s of %" PRIu64 " with %u\n", change, symbol->name, symbol->code_object, symbol->lds);
}

static void want_code(void) {
    buffer = new_buffer(context = new_context(), keep, &kept);
    buffer_kind(context, KERNELS, NULL, buffer);
    call_back(context, ON_CODE_OBJECT, say_code);
    CHECK(rocprofiler_start_context(context));
}

/* The same bytes on two GPUs: one loaded before the client came, and one left loaded at exit. */
static void code(void) {
    start_hsa();
    elf = read_file(KERNELS_PATH, &elf_bytes);
    hsa_executable_t loaded[2] = {load_elf(0, elf, elf_bytes)};
    become_client(want_code);
    loaded[1] = load_elf(1, elf, elf_bytes);
    for (int gpu = 0; gpu < 2; gpu++) {
        kernel_t beta = find_kernel(loaded[gpu], gpu, "beta");
        hsa_queue_t *queue = new_queue(gpu, 64);
        launch(queue, beta, 1, NULL, true, NO_SIGNAL);
        drain(queue);
        CHECK(rocprofiler_flush_buffer(buffer));
        symbol_t *named = &symbols[kept.records[gpu].dispatch.info.kernel];
        REQUIRE(named->object == beta.object && strcmp(named->name, "beta.kd") == 0);
    }
    REQUIRE(kept.records[0].dispatch.info.dispatch != kept.records[1].dispatch.info.dispatch);
    CHECK(hsa_executable_destroy(loaded[0]));
}

static uint64_t handles[2];

static int place_of(uint64_t executable) { return executable == handles[0] ? 0 : 1; }

static void say_visit(uint64_t executable, void *data) { printf("attach visits %d\n", place_of(executable)); }

static void say_change(uint64_t executable, int phase, void *name) {
    printf("attach %s phase %d of %d\n", (char *)name, phase, place_of(executable));
}

static void attach(void) {
    start_hsa();
    elf = read_file(KERNELS_PATH, &elf_bytes);
    void *spare = memcpy(malloc(elf_bytes), elf, elf_bytes);
    hsa_code_object_reader_t reader;
    hsa_executable_t first;
    hsa_loaded_code_object_t loaded;
    CHECK(hsa_code_object_reader_create_from_memory(spare, elf_bytes, &reader));
    CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &first));
    CHECK(hsa_executable_load_agent_code_object(first, machine.gpus[0], reader, NULL, &loaded));
    CHECK(hsa_executable_freeze(first, NULL));
    memset(spare, 0, elf_bytes);
    handles[0] = first.handle;

    CHECK(rocprofiler_attach_add_code_object_cb(say_change, "older"));
    CHECK(rocprofiler_attach_add_code_object_cb(say_change, "newer"));
    hsa_executable_t second = load_kernels(0);
    CHECK(rocprofiler_attach_iterate_all_code_objects(say_visit, NULL));
    const void *bytes;
    uint64_t length;
    CHECK(rocprofiler_attach_lookup_memory_codeobj_data(loaded.handle, &bytes, &length));
    REQUIRE(length == elf_bytes && memcmp(bytes, elf, length) == 0);
    REQUIRE(rocprofiler_attach_lookup_memory_codeobj_data(loaded.handle, NULL, &length) == INVALID_ARGUMENT);
    CHECK(hsa_executable_destroy(first));
    REQUIRE(rocprofiler_attach_lookup_memory_codeobj_data(loaded.handle, &bytes, &length) == INVALID_ARGUMENT);
    CHECK(rocprofiler_attach_remove_code_object_cb(say_change));
    CHECK(hsa_executable_destroy(second));
    REQUIRE(rocprofiler_attach_add_code_object_cb(NULL, NULL) == INVALID_ARGUMENT);
    REQUIRE(rocprofiler_attach_iterate_all_code_objects(NULL, NULL) == INVALID_ARGUMENT);
}

int main(int count, char **arguments) {
    static const scenario_t scenarios[] = {SCENARIO(calls), SCENARIO(work), SCENARIO(code), SCENARIO(attach), {0}};
    run_scenario(scenarios, arguments[1]);
}
