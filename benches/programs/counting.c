/* A tracer that only counts the records of calls, markers and kernels. $COUNTING is "on", "off" for
 * one that never starts, or "stopped" for one that has run. */
#include <ringtrace.h>

#include "check.h"

static ringtrace_buffer_t buffer;
static uint64_t records, untimed;

static void count(ringtrace_batch_t *batch, void *unused) {
    (void)unused;
    records += ringtrace_batch_count(batch);
}

static void count_untimed(ringtrace_batch_t *batch, void *unused) {
    count(batch, unused);
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));)
        untimed += record->end_ns == record->start_ns;
}

/* A figure is worth nothing if the tracer saved time by losing records. */
static void check_counts(void *running) {
    ringtrace_buffer_stats_t stats = {.size = sizeof stats};
    CHECK(ringtrace_buffer_stats(buffer, &stats));
    REQUIRE(stats.dropped == 0 && untimed == 0 && (records != 0) == (running != NULL));
}

__attribute__((constructor)) static void start(void) {
    const char *mode = getenv("COUNTING"), *kind = getenv("COUNTING_KIND");
    REQUIRE(mode && kind);
    ringtrace_context_t context;
    bool kernels = atoi(kind) == RINGTRACE_KIND_KERNEL_DISPATCH;
    CHECK(ringtrace_buffer_create(NULL, kernels ? count_untimed : count, NULL, &buffer));
    CHECK(ringtrace_context_create(&context));
    CHECK(ringtrace_context_route(context, atoi(kind), NULL, 0, buffer));
    if (strcmp(mode, "off") != 0) CHECK(ringtrace_context_start(context));
    if (strcmp(mode, "stopped") == 0) CHECK(ringtrace_context_stop(context));
    CHECK(ringtrace_at_exit(check_counts, strcmp(mode, "on") == 0 ? &buffer : NULL));
}
