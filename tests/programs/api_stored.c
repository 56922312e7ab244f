/* Finds each kernel's code: in a stored trace, if an argument names one, or else in its own run. */
#include <pthread.h>
#include <ringtrace.h>

#include "code_object_routes.h"

static void *view_kernel(void *record) {
    static ringtrace_dispatch_t kernel = {.size = sizeof kernel};
    CHECK(ringtrace_record_dispatch(record, &kernel));
    return &kernel;
}

static ringtrace_dispatch_t view_on_a_worker(const ringtrace_record_t *record) {
    pthread_t worker;
    void *kernel;
    REQUIRE(pthread_create(&worker, NULL, view_kernel, (void *)record) == 0 && pthread_join(worker, &kernel) == 0);
    return *(ringtrace_dispatch_t *)kernel;
}

static int on_stored(const ringtrace_stored_process_t *process, ringtrace_batch_t *batch, void *data) {
    if (!batch) {
        printf("process %s ended %d damage '%s'\n", process->host, process->ending, process->damage);
        return 0;
    }
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        ringtrace_agent_t agent = {.size = sizeof agent};
        const ringtrace_elf_t *elf = NULL;
        if (record->kind != RINGTRACE_KIND_KERNEL_DISPATCH) continue;
        ringtrace_dispatch_t kernel = view_on_a_worker(record);
        CHECK(ringtrace_agent_info(kernel.agent, &agent));
        bool has_elf = ringtrace_stored_elf_acquire(process, kernel.kernel, &elf) == RINGTRACE_OK;
        printf("stored %" PRIu64 " %s %s %d\n", kernel.index, kernel.name, agent.name, has_elf ? elf->bytes[15] : -1);
        ringtrace_elf_release(elf);
    }
    return 0;
}

static ringtrace_history_t *history;
static uint64_t object;

static void on_live(ringtrace_batch_t *batch, void *data) {
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        ringtrace_kernel_symbol_t kernel = {.size = sizeof kernel};
        const ringtrace_elf_t *elf;
        CHECK(ringtrace_history_find(history, record, 0, &kernel, &elf));
        REQUIRE(kernel.kernel_object == object && ringtrace_history_find(history, record, 1, &kernel, NULL));
        printf("live %s %zu\n", kernel.name, elf->length);
        ringtrace_elf_release(elf);
        CHECK(ringtrace_history_forget_unloaded(history, boottime_ns()));
        REQUIRE(ringtrace_history_find(history, record, 0, &kernel, NULL));
    }
}

static void trace_itself(void) {
    ringtrace_buffer_options_t options = {.size = sizeof options, .interval_ns = RINGTRACE_FOREVER};
    ringtrace_context_t context;
    ringtrace_buffer_t buffer;
    CHECK(ringtrace_history_create(&history));
    CHECK(ringtrace_context_create(&context) || ringtrace_buffer_create(&options, on_live, NULL, &buffer));
    CHECK(ringtrace_context_route(context, RINGTRACE_KIND_KERNEL_DISPATCH, NULL, 0, buffer));
    start_hsa();
    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_executable_t executable = load_frozen(FROM_MEMORY, 0, KERNELS_PATH);
    kernel_t beta = find_kernel(executable, 0, "beta");
    object = beta.object;
    launch(queue, beta, 1, NULL, true, NO_SIGNAL);
    drain(queue);
    CHECK(hsa_executable_destroy(executable));
    CHECK(ringtrace_buffer_flush(buffer, RINGTRACE_FOREVER));
    ringtrace_history_destroy(history);
}

int main(int argc, char **argv) {
    if (argc == 1) trace_itself();
    for (int n = 1; n < argc; n++) {
        if (ringtrace_trace_read(argv[n], on_stored, NULL)) printf("error %s\n", ringtrace_last_error());
    }
}
