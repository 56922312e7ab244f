/* A client of range markers and page migrations. The first argument names a scenario. */
#include <dlfcn.h>

#include "hsa_test.h"
#include "sdk.h"

#define FUNCTION(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static uint64_t context, buffer;
static kept_t kept;

/* The first letter of each range's message, by its correlation id. */
static char letters[4096];

static void say_range(event_t event, uint64_t *user_data, void *data) {
    const char *message = ((const char **)event.payload)[1];
    REQUIRE(event.thread == getpid() && event.id < sizeof letters);
    REQUIRE(*user_data == (event.phase == ENTER ? 0 : event.id));
    *user_data = event.id;
    letters[event.id] = *message;
    printf("event %s %s\n", event.phase == ENTER ? "open" : "close", message);
}

static void want_ranges(void) {
    buffer = new_buffer(context = new_context(), keep, &kept);
    buffer_kind(context, RANGES, NULL, buffer);
    buffer_kind(context, RETIREMENT, NULL, buffer);
    call_back(context, ON_RANGE, say_range);
}

static void *stop_range(void *id) {
    FUNCTION(void, roctxRangeStop, uint64_t)(*(uint64_t *)id);
    return NULL;
}

static void ranges(void) {
    int (*push)(const char *) = FUNCTION(int, roctxRangePushA, const char *);
    int (*pop)(void) = FUNCTION(int, roctxRangePop, void);
    char text[] = "outer";
    pthread_t thread;
    become_client(want_ranges);
    push("before the start");
    CHECK(rocprofiler_start_context(context));
    push(text);
    strcpy(text, "lost");
    uint64_t id = FUNCTION(uint64_t, roctxRangeStartA, const char *)("shared");
    CHECK(rocprofiler_stop_context(context));
    push("while stopped");
    CHECK(rocprofiler_start_context(context));
    pop();
    usleep(2000);
    FUNCTION(void, roctxMarkA, const char *)("mark");
    pop();
    pop();
    CHECK(rocprofiler_flush_buffer(buffer));
    CHECK(pthread_create(&thread, NULL, stop_range, &id) || pthread_join(thread, NULL));
    CHECK(rocprofiler_flush_buffer(buffer));
    for (size_t n = 0; n < kept.count; n++) {
        call_t *range = &kept.records[n].call;
        if (range->head.kind == RETIREMENT) {
            printf("record retired %c\n", letters[kept.records[n].retirement.id]);
            continue;
        }
        REQUIRE(range->thread == getpid() && range->end >= range->start + (range->head.operation ? 2000000 : 0));
        printf("record %s %c\n", operation_name(RANGES, range->head.operation), letters[range->head.id]);
    }
}

static int in_callback, is_finalising;

/* The close stays in its callback until some time after the finalisation has begun. */
static void close_slowly(event_t event, uint64_t *user_data, void *data) {
    if (event.phase == ENTER) return;
    __atomic_store_n(&in_callback, 1, __ATOMIC_SEQ_CST);
    while (!__atomic_load_n(&is_finalising, __ATOMIC_SEQ_CST)) usleep(100);
    usleep(100000);
    printf("event closed\n");
}

static void say_finalised(void *data) { printf("event finalised\n"); }

static void want_slow_ranges(void) { call_back(context = new_context(), ON_RANGE, close_slowly); }

/* The context is stopped first, so that only the range's callback is left to wait for. */
static void finalise_during_a_close(void) {
    pthread_t thread;
    forced.finalize = say_finalised;
    become_client(want_slow_ranges);
    CHECK(rocprofiler_start_context(context));
    uint64_t id = FUNCTION(uint64_t, roctxRangeStartA, const char *)("open at the stop");
    CHECK(rocprofiler_stop_context(context));
    CHECK(pthread_create(&thread, NULL, stop_range, &id));
    while (!__atomic_load_n(&in_callback, __ATOMIC_SEQ_CST)) usleep(100);
    __atomic_store_n(&is_finalising, 1, __ATOMIC_SEQ_CST);
    finalize_client(*own_id);
    CHECK(pthread_join(thread, NULL));
    FUNCTION(void, roctxMarkA, const char *)("too late");
}

static void want_migrations(void) {
    uint32_t causes[] = {0, 1};
    buffer = new_buffer(context = new_context(), keep, &kept);
    CHECK(rocprofiler_configure_buffer_tracing_service(context, PAGE_MIGRATE, causes, 2, buffer));
    CHECK(rocprofiler_start_context(context));
}

/* Has the software GPU's driver report the start and the end of a migration. */
static void migrate(const char *start, const char *end) {
    int (*emit)(uint32_t, uint32_t, const char *, uint32_t) = dlsym(RTLD_DEFAULT, "ringtrace_soft_gpu_emit");
    REQUIRE(emit(0, 5, start, 0) == 1 && emit(0, 6, end, 0) == 1);
}

static void migrations(void) {
    become_client(want_migrations);
    start_hsa();
    uint64_t before = boottime_ns();
    migrate("@7f000(200) 0->3e9 3e9:0 1", "@7f000(200) 0->3e9 1");
    migrate("@b(1) 3e9->0 0:0 2", "@b(1) 3e9->0 2");
    migrate("@a(1) 3e9->0 0:0 0", "@a(1) 3e9->0 0 -12");
    while (kept.count < 2) CHECK(rocprofiler_flush_buffer(buffer));
    for (size_t n = 0; n < kept.count; n++) {
        migration_t *it = &kept.records[n].migration;
        REQUIRE(it->size == sizeof *it && it->pid == getpid());
        REQUIRE(before <= it->start && it->start <= it->end && it->end <= boottime_ns());
        printf("migration %s %" PRIx64 "..%" PRIx64 " from %" PRIu64 " to %" PRIu64 " error %d\n",
               operation_name(PAGE_MIGRATE, it->operation), it->first, it->past, it->sender, it->receiver, it->error);
    }
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(ranges), SCENARIO(finalise_during_a_close), SCENARIO(migrations), {NULL, NULL}};
    run_scenario(scenarios, argc > 1 ? argv[1] : NULL);
}
