/* A program that measures its own kernels through the C API. A workgroup here is one wave. */
#include <hsa/amd_hsa_signal.h>
#include <ringtrace.h>

#include "hsa_test.h"

#define GPU_AGENT 2
#define FOREVER 60000000000ull

static kernel_t alpha, beta, gate_kernel;
static ringtrace_context_t context;
static ringtrace_buffer_t buffer;
static ringtrace_profile_t for_alpha, for_others;
static int results, asked;
static bool quiet;

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static __thread long allocations;
void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t items, size_t bytes) { return allocations++, __libc_calloc(items, bytes); }
void *realloc(void *old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }

static void print_batch(ringtrace_batch_t *batch, void *unused) {
    (void)unused;
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        ringtrace_dispatch_t kernel = {.size = sizeof kernel};
        ringtrace_counter_value_t counter = {.size = sizeof counter};
        ringtrace_thread_trace_t piece = {.size = sizeof piece};
        CHECK(ringtrace_record_dispatch(record, &kernel));
        REQUIRE(record->thread == (uint32_t)getpid() && record->correlation != 0);
        REQUIRE(kernel.timed && record->end_ns > record->start_ns);
        __atomic_add_fetch(&results, 1, __ATOMIC_RELAXED);
        if (quiet) continue;
        if (record->kind == RINGTRACE_KIND_THREAD_TRACE) {
            CHECK(ringtrace_record_thread_trace(record, &piece));
            printf("%s engine %u full %d\n", kernel.name, piece.shader_engine, piece.buffer_full);
            continue;
        }
        CHECK(ringtrace_record_counter(record, &counter));
        printf("%s %s %g", kernel.name, counter.name, counter.value);
        for (size_t i = 0; i < counter.instance_count; i++) {
            printf(" [%s]%g", counter.instance_names[i], counter.instances[i]);
        }
        puts("");
    }
}

/* Kernels of 1000 workgroups are not measured. */
static ringtrace_profile_t choose(const ringtrace_record_t *record, void *unused) {
    (void)unused;
    ringtrace_dispatch_t kernel = {.size = sizeof kernel};
    CHECK(ringtrace_record_dispatch(record, &kernel));
    REQUIRE(record->thread == (uint32_t)getpid());
    __atomic_add_fetch(&asked, 1, __ATOMIC_RELAXED);
    if (kernel.grid[0] == 64000) return (ringtrace_profile_t){0};
    return strcmp(kernel.name, "alpha") == 0 ? for_alpha : for_others;
}

static ringtrace_profile_t counter_set(const char *name, const char *definitions) {
    ringtrace_profile_t profile;
    CHECK(ringtrace_profile_counters(&name, 1, definitions, &profile));
    return profile;
}

static void finish(hsa_queue_t *queue) {
    drain(queue);
    CHECK(ringtrace_buffer_flush(buffer, FOREVER));
}

static void choices(void) {
    for_others = counter_set("twice", "TWICE = 2 * reduce(SQ_WAVES, sum)");
    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, alpha, 11, NULL, false, NO_SIGNAL);
    launch(queue, alpha, 1000, NULL, false, NO_SIGNAL);
    launch(queue, beta, 4, NULL, false, NO_SIGNAL);
    finish(queue);
}

static void flush_after_signal(void) {
    quiet = true;
    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t done = new_signal(1);
    for (int i = 1; i <= 50; i++) {
        hsa_signal_store_screlease(done, 1);
        launch(queue, alpha, 1, NULL, false, done);
        wait_for(done);
        CHECK(ringtrace_buffer_flush(buffer, FOREVER));
        REQUIRE(results == i);
    }
}

static void switched_off(void) {
    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 64), *other = new_queue(0, 64);
    gate_t *gate = new_gate();
    launch(queue, gate_kernel, 6, gate, false, NO_SIGNAL);
    launch(queue, alpha, 2, NULL, false, NO_SIGNAL);
    CHECK(ringtrace_context_destroy(context));
    CHECK(ringtrace_profile_release(for_alpha));
    launch(other, beta, 500, NULL, false, NO_SIGNAL);
    usleep(50000);
    open_gate(gate, 1);
    drain(other);
    drain(queue);
    /* Nothing traces this, so it tells no flush that the last kernel has ended. */
    while (__atomic_load_n(&results, __ATOMIC_RELAXED) < 2) finish(queue);
    REQUIRE(asked == 2);
}

static void ignore_batch(ringtrace_batch_t *batch, void *unused) { (void)batch, (void)unused; }

/* A kernel that was only traced is still running when profiling begins. */
static void switched_on(void) {
    ringtrace_context_t tracing;
    ringtrace_buffer_t times;
    CHECK(ringtrace_buffer_create(NULL, ignore_batch, NULL, &times));
    CHECK(ringtrace_context_create(&tracing));
    CHECK(ringtrace_context_route(tracing, RINGTRACE_KIND_KERNEL_DISPATCH, NULL, 0, times));
    CHECK(ringtrace_context_start(tracing));
    hsa_queue_t *earlier = new_queue(0, 64), *queue = new_queue(0, 64);
    gate_t *gate = new_gate();
    launch(earlier, gate_kernel, 6, gate, false, NO_SIGNAL);
    CHECK(ringtrace_context_start(context));
    launch(queue, alpha, 2, NULL, false, NO_SIGNAL);
    usleep(50000);
    open_gate(gate, 1);
    finish(queue);
}

/* The program has a queue from before its first profile. */
static hsa_queue_t *old_queue;

static void asked_too_late(void) {
    CHECK(ringtrace_context_start(context));
    for (int i = 0; i < 3; i++) launch(old_queue, alpha, 5, NULL, false, NO_SIGNAL);
    launch(old_queue, alpha, 1000, NULL, false, NO_SIGNAL);
    finish(old_queue);
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, alpha, 2, NULL, false, NO_SIGNAL);
    finish(queue);
}

/* A kernel of that queue runs in the middle of a measured one. */
static void disturbed(void) {
    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 64);
    gate_t *gate = new_gate();
    hsa_signal_t done = new_signal(1);
    launch(queue, gate_kernel, 6, gate, false, done);
    while (!__atomic_load_n(&((amd_signal_t *)done.handle)->start_ts, __ATOMIC_RELAXED)) usleep(100);
    launch(old_queue, alpha, 1000, NULL, false, NO_SIGNAL);
    drain(old_queue);
    open_gate(gate, 1);
    finish(queue);
}

static void steady(void) {
    quiet = true;
    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 1024);
    for (int round = 0; round < 6; round++) {
        if (round == 1) allocations = 0;
        for (int i = 0; i < 100; i++) launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
        drain(queue);
    }
    printf("allocations %ld\n", allocations);
    finish(queue);
    REQUIRE(results == 600);
}

static void refused(ringtrace_status_t status, const char *words) {
    REQUIRE(status == RINGTRACE_ERROR_CANNOT_PROFILE);
    require(strstr(ringtrace_last_error(), words), 0, ringtrace_last_error(), __FILE__, __LINE__);
}

static void errors(void) {
    const char *names[] = {"GRBM_COUNT", "GRBM_GUI_ACTIVE", "THIRD"};
    ringtrace_profile_t profile;
    refused(ringtrace_profile_counters(names, 0, NULL, &profile), "1 to 1024");
    refused(ringtrace_profile_counters(names, 1, "\nX = (1", &profile), "line 2: expected `)`");
    CHECK(ringtrace_profile_counters(names, 3, "THIRD = GRBM:3", &profile));
    refused(ringtrace_profile_prepare(profile, GPU_AGENT), "too few registers");
    refused(ringtrace_profile_prepare(for_alpha, 1), "no GPU");
    refused(ringtrace_profile_prepare((ringtrace_profile_t){99}, GPU_AGENT), "no profile 99");
    for_others = counter_set("SQ_WAVS", NULL);
    refused(ringtrace_profile_prepare(for_others, GPU_AGENT), "did you mean SQ_WAVES?");
    ringtrace_thread_trace_options_t options = {.size = sizeof options, .target_cu = 16};
    refused(ringtrace_profile_thread_trace(&options, &profile), "0 to 15");

    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, beta, 4, NULL, false, NO_SIGNAL);
    launch(queue, alpha, 2, NULL, false, NO_SIGNAL);
    finish(queue);
}

/* Four of these buffers fit in the GPU's 16 GiB. */
static void out_of_memory(void) {
    ringtrace_profile_t profiles[5];
    for (uint32_t i = 0; i < 5; i++) {
        ringtrace_thread_trace_options_t options = {sizeof options, 7ull << 29, 2, i, 15};
        CHECK(ringtrace_profile_thread_trace(&options, &profiles[i]));
        if (i < 4) CHECK(ringtrace_profile_prepare(profiles[i], GPU_AGENT));
    }
    refused(ringtrace_profile_prepare(profiles[4], GPU_AGENT), "could not allocate");
    CHECK(ringtrace_profile_release(profiles[0]));
    CHECK(ringtrace_profile_prepare(profiles[4], GPU_AGENT));

    for_others = profiles[4];
    CHECK(ringtrace_context_start(context));
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, beta, 4, NULL, false, NO_SIGNAL);
    launch(queue, alpha, 2, NULL, false, NO_SIGNAL);
    finish(queue);
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(choices), SCENARIO(flush_after_signal), SCENARIO(switched_off),
        SCENARIO(steady),  SCENARIO(out_of_memory),      SCENARIO(switched_on),
        SCENARIO(errors),  SCENARIO(asked_too_late),     SCENARIO(disturbed),
        {NULL, NULL},
    };
    REQUIRE(argc == 2);
    start_hsa();
    hsa_executable_t executable = load_kernels(0);
    alpha = find_kernel(executable, 0, "alpha");
    beta = find_kernel(executable, 0, "beta");
    gate_kernel = find_kernel(executable, 0, "soft_gpu_gate");
    if (getenv("OLD_QUEUE")) old_queue = new_queue(0, 64);
    for_alpha = for_others = counter_set("SQ_WAVES", NULL);
    CHECK(ringtrace_buffer_create(NULL, print_batch, NULL, &buffer));
    CHECK(ringtrace_context_create(&context));
    CHECK(ringtrace_context_route(context, RINGTRACE_KIND_COUNTER, NULL, 0, buffer));
    CHECK(ringtrace_context_route(context, RINGTRACE_KIND_THREAD_TRACE, NULL, 0, buffer));
    CHECK(ringtrace_context_on_dispatch(context, choose, NULL));
    run_scenario(scenarios, argv[1]);
}
