/* The C API with no runtime. It is built as C99 and as C++. */
#include <ringtrace.h>
#include <stddef.h>
#include <sys/wait.h>

#include "check.h"

#define FAILS(call, error) REQUIRE((call) == RINGTRACE_ERROR_##error)
#define INVALID(call, words) \
    REQUIRE((call) == RINGTRACE_ERROR_INVALID_ARGUMENT && strstr(ringtrace_last_error(), words))
#define SIZED(type, name) type name; memset(&name, 0, sizeof name); name.size = sizeof name

static const char *const OPERATIONS[] = {"read", "decode"};

static ringtrace_kind_t loads(void) {
    ringtrace_kind_t kind;
    CHECK(ringtrace_kind_register("LOAD", OPERATIONS, 2, sizeof(uint64_t), &kind));
    return kind;
}

static ringtrace_status_t write_load(ringtrace_operation_t operation, uint64_t bytes) {
    return ringtrace_write(loads(), operation, &bytes, sizeof bytes);
}

static ringtrace_context_t context;
static ringtrace_buffer_t buffer;

static void start(const ringtrace_buffer_options_t *options, ringtrace_batch_callback_t callback,
                  void *data) {
    CHECK(ringtrace_context_create(&context));
    CHECK(ringtrace_buffer_create(options, callback, data, &buffer));
    CHECK(ringtrace_context_route(context, loads(), NULL, 0, buffer));
    CHECK(ringtrace_context_start(context));
}

static void ignore_batch(ringtrace_batch_t *batch, void *data) { (void)batch, (void)data; }
static void ignore_call(ringtrace_call_t *call, void *data) { (void)call, (void)data; }

static int held;

static void hold(void) {
    while (__atomic_load_n(&held, __ATOMIC_ACQUIRE)) usleep(100);
}

static void try_to_wait(ringtrace_batch_t *batch, void *called) {
    (void)batch;
    FAILS(ringtrace_buffer_flush(buffer, RINGTRACE_FOREVER), IN_CALLBACK);
    FAILS(ringtrace_context_destroy(context), IN_CALLBACK);
    *(bool *)called = true;
    hold();
}

static void statuses(void) {
    REQUIRE(strcmp(ringtrace_last_error(), "") == 0);
    for (int one = -1; one <= RINGTRACE_ERROR_NOT_HOOKED; one++)
        for (int other = -1; other < one; other++)
            REQUIRE(strcmp(ringtrace_status_string(one), ringtrace_status_string(other)) != 0);
    REQUIRE(strcmp(ringtrace_status_string(1000), "unknown status") == 0);

    bool called = false, running = false;
    start(NULL, try_to_wait, &called);
    ringtrace_context_t no_context = {0};
    ringtrace_buffer_t no_buffer = {0};
    ringtrace_operation_t unknown = 9999;
    ringtrace_status_t status[] = {
        ringtrace_context_start(no_context),
        ringtrace_buffer_destroy(no_buffer),
        ringtrace_write(200, 0, NULL, 0),
        write_load(unknown, 0),
        ringtrace_context_route(context, RINGTRACE_KIND_HSA_API, NULL, 0, buffer),
        ringtrace_external_pop(NULL),
    };
    const char *texts[] = {"context not found",   "buffer not found",     "kind not found",
                           "operation not found", "configuration locked", "invalid argument"};
    for (int i = 0; i < 6; i++) REQUIRE(strcmp(ringtrace_status_string(status[i]), texts[i]) == 0);

    held = 1;
    CHECK(write_load(0, 0));
    FAILS(ringtrace_context_flush(context, 1000000), TIMED_OUT);
    __atomic_store_n(&held, 0, __ATOMIC_RELEASE);
    CHECK(ringtrace_context_flush(context, RINGTRACE_FOREVER));
    CHECK(ringtrace_context_is_running(context, &running));
    REQUIRE(called && running);

    CHECK(ringtrace_context_stop(context));
    FAILS(ringtrace_context_route(context, loads(), NULL, 0, buffer), ALREADY_CONFIGURED);
    INVALID(ringtrace_context_route(context, RINGTRACE_KIND_HSA_API, &unknown, 0, buffer), "one");
    for (int i = 0; i < 65536; i++) CHECK(ringtrace_external_push(1));
    FAILS(ringtrace_external_push(1), OUT_OF_RESOURCES);
    CHECK(ringtrace_context_destroy(context));
    CHECK(ringtrace_buffer_destroy(buffer));
    FAILS(ringtrace_context_is_running(context, &running), CONTEXT_NOT_FOUND);
}

static void nulls(void) {
    const ringtrace_kind_t hsa = RINGTRACE_KIND_HSA_API;
    const char *no_name = NULL;
    ringtrace_kind_t kind;
    ringtrace_span_t span;
    uint64_t payload = 0;
    SIZED(ringtrace_dispatch_t, dispatch);
    start(NULL, ignore_batch, NULL);
    CHECK(ringtrace_context_stop(context));
    CHECK(ringtrace_span_begin(loads(), 0, &span));
#define REFUSED(call) INVALID(ringtrace_##call, "null")
    REFUSED(context_create(NULL));
    REFUSED(context_is_running(context, NULL));
    REFUSED(context_route(context, hsa, NULL, 1, buffer));
    REFUSED(context_on_call(context, hsa, NULL, 1, ignore_call, NULL));
    REFUSED(context_on_call(context, hsa, NULL, 0, NULL, NULL));
    REFUSED(buffer_create(NULL, NULL, NULL, &buffer));
    REFUSED(buffer_create(NULL, ignore_batch, NULL, NULL));
    REFUSED(buffer_stats(buffer, NULL));
    REFUSED(iterate_kinds(NULL, NULL));
    REFUSED(iterate_operations(hsa, NULL, NULL));
    REFUSED(operation_find(hsa, NULL, &kind));
    REFUSED(operation_find(hsa, "hsa_init", NULL));
    REFUSED(kind_register(NULL, OPERATIONS, 2, 0, &kind));
    REFUSED(kind_register("NEW", NULL, 2, 0, &kind));
    REFUSED(kind_register("NEW", &no_name, 1, 0, &kind));
    REFUSED(kind_register("NEW", OPERATIONS, 2, 0, NULL));
    REFUSED(write(loads(), 0, NULL, sizeof payload));
    REFUSED(span_begin(loads(), 0, NULL));
    REFUSED(span_end(NULL, &payload, sizeof payload));
    REFUSED(span_end(&span, NULL, sizeof payload));
    REFUSED(at_exit(NULL, NULL));
    REFUSED(on_fork_child(NULL, NULL));
    REFUSED(record_dispatch(NULL, &dispatch));
    REQUIRE(!ringtrace_batch_next(NULL) && ringtrace_batch_dropped(NULL) == 0);
    INVALID(ringtrace_kind_register("\xff", OPERATIONS, 2, 0, &kind), "UTF-8");
    INVALID(ringtrace_kind_register("NEW", OPERATIONS, SIZE_MAX, 0, &kind), "count");

    /* None of them changed anything. */
    CHECK(ringtrace_context_on_call(context, hsa, NULL, 0, ignore_call, NULL));
    CHECK(ringtrace_context_route(context, hsa, NULL, 0, buffer));
    CHECK(ringtrace_kind_register("NEW", OPERATIONS, 1, 0, &kind));
    CHECK(ringtrace_span_end(&span, &payload, sizeof payload));
}

/* Programs built against older and newer headers. */
static void sizes(void) {
    struct {
        ringtrace_buffer_options_t known;
        uint64_t future;
    } newer;
    memset(&newer, 0, sizeof newer);
    ringtrace_buffer_options_t *options = &newer.known;
#define CREATE() ringtrace_buffer_create(options, ignore_batch, NULL, &buffer)
    INVALID(CREATE(), "sizeof");
    options->size = sizeof newer;
    CHECK(CREATE());
    newer.future = 1;
    INVALID(CREATE(), "newer library");
    options->size = sizeof *options;
    options->on_full = 7;
    INVALID(CREATE(), "on_full");
    options->size = offsetof(ringtrace_buffer_options_t, on_full);
    CHECK(CREATE());
    options->interval_ns = 1;
    INVALID(CREATE(), "interval");
    options->watermark_bytes = 2 << 20;
    INVALID(CREATE(), "watermark");

    struct {
        ringtrace_buffer_stats_t known;
        uint64_t future;
    } stats = {{offsetof(ringtrace_buffer_stats_t, late), 7, 7, 7, 7}, 7};
    CHECK(ringtrace_buffer_stats(buffer, &stats.known));
    REQUIRE(stats.known.dropped == 0 && stats.known.late == 7);
    stats.known.size = sizeof stats;
    CHECK(ringtrace_buffer_stats(buffer, &stats.known));
    REQUIRE(stats.known.size == sizeof stats.known && stats.known.late == 0 && stats.future == 7);
}

typedef struct {
    int seen, stop_at;
    ringtrace_kind_t kind;
} walk_t;

static int on_operation(uint16_t operation, const char *name, void *data) {
    walk_t *walk = (walk_t *)data;
    ringtrace_operation_t found;
    CHECK(ringtrace_operation_find(walk->kind, name, &found));
    REQUIRE(found == operation && operation == walk->seen);
    REQUIRE(strcmp(name, ringtrace_operation_name(walk->kind, operation)) == 0);
    return ++walk->seen == walk->stop_at;
}

static int on_kind(uint16_t kind, const char *name, void *data) {
    walk_t *walk = (walk_t *)data, all = {0, 0, kind}, first = {0, 1, kind};
    REQUIRE(strcmp(name, ringtrace_kind_name(kind)) == 0);
    CHECK(ringtrace_iterate_operations(kind, on_operation, &all));
    CHECK(ringtrace_iterate_operations(kind, on_operation, &first));
    REQUIRE(first.seen == 1 && !ringtrace_operation_name(kind, (uint16_t)all.seen));
    walk->kind = kind;
    return ++walk->seen == walk->stop_at;
}

static void names(void) {
    walk_t all = {0, 0, 0}, three = {0, 3, 0};
    ringtrace_kind_t own = loads();
    CHECK(ringtrace_iterate_kinds(on_kind, &all));
    CHECK(ringtrace_iterate_kinds(on_kind, &three));
    REQUIRE(all.seen > 10 && all.kind == own);
    REQUIRE(three.seen == 3 && three.kind == RINGTRACE_KIND_MARKER_API);
    REQUIRE(strcmp(ringtrace_operation_name(own, 1), "decode") == 0 && !ringtrace_kind_name(0));
    FAILS(ringtrace_iterate_operations(200, on_operation, NULL), KIND_NOT_FOUND);
    FAILS(ringtrace_operation_find(own, "write", &own), OPERATION_NOT_FOUND);
}

static void print_batch(ringtrace_batch_t *batch, void *label) {
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        SIZED(ringtrace_dispatch_t, dispatch);
        INVALID(ringtrace_record_dispatch(record, &dispatch), "another kind");
        REQUIRE(record->size == sizeof *record && record->thread == (uint32_t)getpid());
        REQUIRE(record->kind == loads() && record->payload_bytes == sizeof(uint64_t));
        printf("%s %s %" PRIu64 " under %" PRIu64 " %s\n", (const char *)label,
               ringtrace_operation_name(record->kind, record->operation),
               *(const uint64_t *)record->payload, record->external_correlation,
               record->end_ns - record->start_ns > 1000000 ? "long" : "instant");
    }
    fflush(stdout);
}

static void own_records(void) {
    uint64_t bytes = 2, popped;
    ringtrace_span_t span, late;
    start(NULL, print_batch, (void *)"got");
    CHECK(write_load(0, 1));
    CHECK(ringtrace_external_push(42));
    CHECK(ringtrace_span_begin(loads(), 1, &span));
    CHECK(ringtrace_span_begin(loads(), 1, &late));
    CHECK(ringtrace_external_pop(&popped));
    usleep(2000);
    INVALID(ringtrace_span_end(&span, &bytes, 4), "size");
    CHECK(ringtrace_span_end(&span, &bytes, sizeof bytes));
    INVALID(ringtrace_span_end(&span, &bytes, sizeof bytes), "already ended");
    CHECK(ringtrace_context_stop(context));
    CHECK(ringtrace_span_end(&late, &bytes, sizeof bytes));
    SIZED(ringtrace_buffer_stats_t, stats);
    CHECK(ringtrace_buffer_stats(buffer, &stats));
    REQUIRE(popped == 42 && stats.late == 1 && stats.rings == 1);
}

static void count_batch(ringtrace_batch_t *batch, void *counts) {
    hold();
    size_t left = ringtrace_batch_count(batch);
    for (; ringtrace_batch_next(batch); ((uint64_t *)counts)[0]++) REQUIRE(ringtrace_batch_count(batch) == --left);
    ((uint64_t *)counts)[1] += ringtrace_batch_dropped(batch);
}

/* Both policies drop when the consumer stands still: one at once, one when its patience ends. */
static void drops(void) {
    for (uint32_t policy = RINGTRACE_LOSSLESS; policy <= RINGTRACE_DISCARD; policy++) {
        uint64_t counts[2] = {0, 0};
        SIZED(ringtrace_buffer_options_t, options);
        SIZED(ringtrace_buffer_stats_t, stats);
        options.ring_bytes = 8192, options.on_full = policy, options.own_thread = 1;
        options.interval_ns = RINGTRACE_FOREVER;
        options.patience_ns = policy == RINGTRACE_DISCARD ? RINGTRACE_FOREVER : 1000000;
        held = 1;
        start(&options, count_batch, counts);
        for (int i = 0; i < 1000; i++) CHECK(write_load(0, 0));
        __atomic_store_n(&held, 0, __ATOMIC_RELEASE);
        CHECK(ringtrace_context_destroy(context));
        CHECK(ringtrace_buffer_flush(buffer, RINGTRACE_FOREVER));
        CHECK(ringtrace_buffer_stats(buffer, &stats));
        REQUIRE(counts[0] == 128 && counts[1] == 872 && stats.dropped == 872);
    }
}

static void say(void *text) { puts((const char *)text); }
static void restart(void *label) { start(NULL, print_batch, label); }

static void fork_and_exit(void) {
    int status;
    restart((void *)"parent");
    CHECK(ringtrace_on_fork_child(restart, (void *)"child"));
    CHECK(ringtrace_at_exit(say, (void *)"finished"));
    if (fork() == 0) exit(write_load(0, 1));
    REQUIRE(wait(&status) > 0 && status == 0);
    CHECK(write_load(0, 2));
}

typedef struct {
    int16_t change;
    char unit[6];
    double level;
} reading_t;

static void print_fields(ringtrace_batch_t *batch, void *data) {
    const ringtrace_record_t *record;
    (void)data;
    while ((record = ringtrace_batch_next(batch))) {
        ringtrace_value_t it[4];
        size_t index;
        for (index = 0; index < 4; index++) {
            it[index].size = sizeof it[index];
            CHECK(ringtrace_record_field(record, index, &it[index]));
        }
        INVALID(ringtrace_record_field(record, 4, it), "no field");
        printf("%s=%d %.*s %.1f '%.*s' %s\n", it[0].name, (int)it[0].signed_value, (int)it[1].text_bytes,
               it[1].text, it[2].float_value, (int)it[3].text_bytes, it[3].text,
               record->start_ns == 100 && record->end_ns == 300 ? "given" : "read");
    }
}

static void fields(void) {
    ringtrace_field_t described[] = {{"change", RINGTRACE_FIELD_SIGNED, offsetof(reading_t, change), 2},
                                     {"unit", RINGTRACE_FIELD_TEXT, offsetof(reading_t, unit), 6},
                                     {"level", RINGTRACE_FIELD_FLOAT, offsetof(reading_t, level), 8},
                                     {"note", RINGTRACE_FIELD_TEXT, sizeof(reading_t), 0}};
    reading_t reading = {-2, "volt", 1.5};
    ringtrace_kind_t kind;
    ringtrace_field_t third;
    ringtrace_span_t span;
    SIZED(ringtrace_details_t, details);
    SIZED(ringtrace_argument_t, argument);
    CHECK(ringtrace_context_create(&context));
    CHECK(ringtrace_buffer_create(NULL, print_fields, NULL, &buffer));
    CHECK(ringtrace_context_route_custom_kinds(context, buffer));
    CHECK(ringtrace_context_keep_late_work(context));
    CHECK(ringtrace_context_start(context));
    INVALID(ringtrace_kind_register_with_fields("READING", OPERATIONS, 2, 8, described, 4, &kind), "inside");
    CHECK(ringtrace_kind_register_with_fields("READING", OPERATIONS, 2, sizeof reading, described, 4, &kind));
    CHECK(ringtrace_kind_field(kind, 2, &third));
    REQUIRE(strcmp(third.name, "level") == 0 && third.offset == 8);
    CHECK(ringtrace_operation_argument(RINGTRACE_KIND_MARKER_API, 0, 0, &argument));
    REQUIRE(strcmp(argument.name, "message") == 0 && argument.holds == RINGTRACE_FIELD_TEXT);

    CHECK(ringtrace_span_begin(kind, 0, &span));
    details.start_ns = 100;
    details.end_ns = ringtrace_now_ns() * 2 + 2000000000;
    INVALID(ringtrace_write_with(kind, 0, &reading, sizeof reading, &details), "future");
    details.end_ns = 300;
    CHECK(ringtrace_write_with(kind, 0, &reading, sizeof reading, &details));
    CHECK(ringtrace_context_stop(context));
    details.start_ns = details.end_ns = 0;
    details.text = "after the stop";
    details.text_bytes = 5;
    CHECK(ringtrace_span_end_with(&span, &reading, sizeof reading, &details));
    CHECK(ringtrace_context_flush(context, RINGTRACE_FOREVER));
}

static void print_raw(ringtrace_batch_t *batch, void *data) {
    SIZED(ringtrace_raw_batch_t, raw);
    SIZED(ringtrace_clock_sample_t, oldest);
    SIZED(ringtrace_clock_sample_t, now);
    CHECK(ringtrace_batch_raw(batch, &raw));
    CHECK(ringtrace_batch_clock_sample(batch, 0, &oldest));
    INVALID(ringtrace_batch_clock_sample(batch, raw.clock_sample_count, &now), "no sample");
    CHECK(ringtrace_clock_sample(&now));
    REQUIRE(oldest.tick < now.tick && access((const char *)data, F_OK) == 0);
    printf("ring %d at %d has %d bytes\n", (int)raw.ring, (int)raw.position, (int)raw.slot_bytes);
}

static char folder[] = "/dev/shm/ringtrace-test-XXXXXX", ring_file[64];

/* The exit has deleted the ring's file by now. */
static void remove_folder(void *data) { CHECK(rmdir((const char *)data)); }

static void stored_rings(void) {
    SIZED(ringtrace_buffer_stats_t, stats);
    REQUIRE(mkdtemp(folder));
    sprintf(ring_file, "%s/1.ring", folder);
    CHECK(ringtrace_at_exit(remove_folder, folder));
    CHECK(ringtrace_buffer_create_in_folder(folder, NULL, print_raw, ring_file, &buffer));
    INVALID(ringtrace_buffer_set_interval(buffer, 1), "1 ms");
    CHECK(ringtrace_buffer_set_interval(buffer, RINGTRACE_FOREVER));
    CHECK(ringtrace_context_create(&context));
    CHECK(ringtrace_context_route(context, loads(), NULL, 0, buffer));
    CHECK(ringtrace_context_keep_running_at_exit(context));
    CHECK(ringtrace_context_start(context));
    CHECK(write_load(0, 1));
    CHECK(ringtrace_buffer_stats(buffer, &stats));
    REQUIRE(stats.rings == 1 && stats.rings_without_file == 0 && ringtrace_unrecorded() == 0);
}

static void warn_and_tell(void *pipe_ends) {
    CHECK(ringtrace_warn("from the thread"));
    REQUIRE(write(((int *)pipe_ends)[1], "!", 1) == 1);
}

static void own_thread(void) {
    int ends[2];
    char done;
    SIZED(ringtrace_definition_t, last);
    /* The warning is looked for in the catalog instead. */
    CHECK(close(STDERR_FILENO) || pipe(ends));
    CHECK(ringtrace_spawn_untraced("mine", warn_and_tell, ends));
    REQUIRE(read(ends[0], &done, 1) == 1);
    CHECK(ringtrace_definition_get(ringtrace_definition_count() - 1, &last));
    REQUIRE(last.defines == RINGTRACE_DEFINITION_WARNING);
    puts(last.text);
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(statuses),    SCENARIO(nulls), SCENARIO(sizes),         SCENARIO(names),
        SCENARIO(own_records), SCENARIO(drops), SCENARIO(fork_and_exit),
        SCENARIO(fields),      SCENARIO(stored_rings), SCENARIO(own_thread), {NULL, NULL}};
    run_scenario(scenarios, argc > 1 ? argv[1] : NULL);
    return 0;
}
