/* Traces its own kernels through the C API, and prints each one's innermost frame. */
#include <ringtrace.h>

#include "hsa_test.h"

static void show(ringtrace_batch_t *batch, void *data) {
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        ringtrace_stack_t stack = {.size = sizeof stack};
        ringtrace_frame_t frame = {.size = sizeof frame};
        CHECK(ringtrace_record_stack(record, &stack));
        REQUIRE(ringtrace_record_frame(record, stack.frame_count, &frame) != 0);
        if (stack.id == 0) {
            puts("none");
            continue;
        }
        CHECK(ringtrace_record_frame(record, 0, &frame));
        REQUIRE(!stack.truncated && frame.address && strlen(frame.build_id) == 40 && !*frame.file);
        for (size_t i = 1; strstr(frame.module, "libhsa-runtime64"); i++)
            CHECK(ringtrace_record_frame(record, i, &frame));
        puts(strrchr(frame.module, '/') + 1);
    }
}

int main(void) {
    ringtrace_context_t records, stacks;
    ringtrace_buffer_t buffer;
    CHECK(ringtrace_context_create(&records));
    CHECK(ringtrace_context_create(&stacks));
    CHECK(ringtrace_buffer_create(NULL, show, NULL, &buffer));
    CHECK(ringtrace_context_route(records, RINGTRACE_KIND_KERNEL_SUBMIT, NULL, 0, buffer));
    CHECK(ringtrace_context_capture_stacks(stacks));
    CHECK(ringtrace_context_start(records));
    REQUIRE(ringtrace_context_capture_stacks(records) != 0);

    start_hsa();
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    CHECK(ringtrace_context_start(stacks));
    launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    CHECK(ringtrace_context_stop(stacks));
    launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    drain(queue);
}
