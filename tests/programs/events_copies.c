/* Asynchronous copies. Each has its own size, which tells it in the trace and the ledger.
 * Usage: SCENARIO [COUNT]. */
#include <dlfcn.h>

#include "hsa_test.h"

#define BYTES (1 << 20)

static char *host, *back, *vram;
static hsa_agent_t cpu, gpu;
static long count;

static void upload(size_t bytes, const hsa_signal_t *after, hsa_signal_t done) {
    CHECK(hsa_amd_memory_async_copy(vram, gpu, host, cpu, bytes, after != NULL, after, done));
}

static void finish(hsa_signal_t done) {
    wait_for(done);
    hsa_signal_store_relaxed(done, 1);
}

static void directions(void) {
    hsa_signal_t done = new_signal(1);
    char *second = device_memory(0, BYTES), *peer = device_memory(1, BYTES);
    hsa_agent_t other = machine.gpus[1];
    printf("addresses %" PRIuPTR " %" PRIuPTR "\n", (uintptr_t)host, (uintptr_t)vram);
    upload(100004, NULL, done);
    finish(done);
    CHECK(hsa_amd_memory_async_copy(second, gpu, vram, gpu, 100003, 0, NULL, done));
    finish(done);
    CHECK(hsa_amd_memory_async_copy(back, cpu, second, gpu, 100002, 0, NULL, done));
    finish(done);
    REQUIRE(memcmp(host, back, 100002) == 0);
    CHECK(hsa_amd_memory_async_copy(peer, other, back, cpu, 100001, 0, NULL, done));
    finish(done);
    CHECK(hsa_amd_memory_async_copy(back, cpu, host, cpu, 100000, 0, NULL, done));
    finish(done);
}

/* A load puts a packet on the queue that the runtime's copy kernels use. */
static void after_a_load(void) {
    load_kernels(0);
    directions();
}

static void rectangles(void) {
    hsa_signal_t done = new_signal(1);
    char *second = device_memory(0, BYTES);
    hsa_pitched_ptr_t from = {host, 256, 4096}, on_gpu = {vram, 128, 2048},
                      again = {second, 128, 2048}, to = {back, 256, 4096};
    hsa_dim3_t zero = {0, 0, 0}, box = {64, 5, 3};
    CHECK(hsa_amd_memory_async_copy_rect(&on_gpu, &zero, &from, &zero, &box, gpu, hsaHostToDevice,
                                         0, NULL, done));
    finish(done);
    CHECK(hsa_amd_memory_async_copy_rect(&again, &zero, &on_gpu, &zero, &box, gpu,
                                         hsaDeviceToDevice, 0, NULL, done));
    finish(done);
    CHECK(hsa_amd_memory_async_copy_rect(&to, &zero, &again, &zero, &box, gpu, hsaDeviceToHost, 0,
                                         NULL, done));
    finish(done);
    REQUIRE(memcmp(host + 2 * 4096 + 4 * 256, back + 2 * 4096 + 4 * 256, 64) == 0);
}

static void on_engine(void) {
    hsa_status_t (*copy)(void *, hsa_agent_t, const void *, hsa_agent_t, size_t, uint32_t, void *,
                         hsa_signal_t, uint32_t, bool) =
        dlsym(RTLD_DEFAULT, "hsa_amd_memory_async_copy_on_engine");
    hsa_signal_t done = new_signal(1);
    CHECK(copy(vram, gpu, host, cpu, 5000, 0, NULL, done, 1, false));
    finish(done);
    CHECK(copy(back, cpu, vram, gpu, 4000, 0, NULL, done, 2, true));
    finish(done);
    REQUIRE(memcmp(host, back, 4000) == 0);
}

/* Neither an empty copy nor a refused one touches its signal, be it free, counting or in use. */
static void empty_and_refused(void) {
    for (int value = 1; value <= 2; value++) {
        hsa_signal_t done = new_signal(value), hold = new_signal(1);
        hsa_pitched_ptr_t from = {host, 256, 4096}, to = {vram, 256, 4096};
        hsa_dim3_t zero = {0, 0, 0}, flat = {64, 0, 1};
        REQUIRE(hsa_amd_memory_async_copy(NULL, gpu, host, cpu, 8, 0, NULL, done) != 0);
        REQUIRE(hsa_amd_memory_async_copy(vram, gpu, host, cpu, 8, 0, NULL, NO_SIGNAL) != 0);
        upload(0, NULL, done);
        upload(1000 + value, &hold, done);
        upload(0, NULL, done);
        CHECK(hsa_amd_memory_async_copy_rect(&to, &zero, &from, &zero, &flat, gpu, hsaHostToDevice,
                                             0, NULL, done));
        usleep(20000);
        REQUIRE(hsa_signal_load_scacquire(done) == value);
        hsa_signal_store_screlease(hold, 0);
        while (hsa_signal_load_scacquire(done) != value - 1) usleep(100);
    }
}

static void reused(void) {
    hsa_signal_t done = new_signal(1);
    for (long i = 0; i < count; i++) {
        upload(1000 + i, NULL, done);
        /* Not a wait, after which the tracer would have a look. */
        while (hsa_signal_load_scacquire(done) != 0) usleep(10);
        hsa_signal_store_relaxed(done, 1);
    }
}

static void destroyed(void) {
    for (long i = 0; i < count; i++) {
        hsa_signal_t done = new_signal(1);
        upload(1000 + i, NULL, done);
        while (hsa_signal_load_scacquire(done) != 0) usleep(10);
        CHECK(hsa_signal_destroy(done));
    }
}

/* Copies of both sorts, kernels and barriers take turns on one signal. */
static void mixed(void) {
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t done = new_signal(1);
    for (long i = 0; i < 2 * count; i++) {
        size_t bytes = 1000 + i / 2;
        if (i % 4 == 0) upload(bytes, NULL, done);
        if (i % 4 == 1) launch(queue, alpha, 1, NULL, true, done);
        if (i % 4 == 2)
            CHECK(hsa_amd_memory_async_copy(vram + BYTES / 2, gpu, vram, gpu, bytes, 0, NULL, done));
        if (i % 4 == 3) barrier(queue, NO_SIGNAL, done);
        while (hsa_signal_load_scacquire(done) != 0) usleep(10);
        hsa_signal_store_relaxed(done, 1);
    }
}

static void count_down(hsa_signal_value_t first, int step) {
    hsa_signal_t done = new_signal(first), hold = new_signal(1);
    for (long i = 0; i < count; i++) {
        hsa_signal_add_relaxed(done, step);
        upload(1000 + i, &hold, done);
    }
    hsa_signal_value_t last = first + (step - 1) * count;
    REQUIRE(hsa_signal_load_scacquire(done) == last + count);
    hsa_signal_store_screlease(hold, 0);
    while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, last, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) != last) {}
    usleep(20000);
    REQUIRE(hsa_signal_load_scacquire(done) == last);
    CHECK(hsa_signal_destroy(done));
}

static void preset(void) { count_down(count, 0); }
static void added(void) { count_down(0, 1); }
static void below_zero(void) { count_down(1, 0); }

static bool copy_in_handler(hsa_signal_value_t value, void *finished) {
    hsa_signal_t done = new_signal(count);
    for (long i = 0; i < count; i++) upload(1000 + i, NULL, done);
    wait_for(done);
    hsa_signal_store_screlease(*(hsa_signal_t *)finished, 0);
    return false;
}

/* The runtime's handler thread is itself waiting for the copies. */
static void in_a_handler(void) {
    hsa_signal_t finished = new_signal(1);
    CHECK(hsa_amd_signal_async_handler(new_signal(0), HSA_SIGNAL_CONDITION_EQ, 0, copy_in_handler,
                                       &finished));
    while (hsa_signal_load_scacquire(finished) != 0) usleep(100);
}

static void print_times(const char *label, hsa_signal_t done) {
    hsa_amd_profiling_async_copy_time_t time;
    CHECK(hsa_amd_profiling_get_async_copy_time(done, &time));
    printf("%s %" PRIu64 " %" PRIu64 "\n", label, time.start, time.end);
}

static void own_timing(void) {
    CHECK(hsa_amd_profiling_async_copy_enable(true));
    hsa_signal_t done = new_signal(1), counting = new_signal(2), hold = new_signal(1);
    upload(1000, NULL, done);
    wait_for(done);
    print_times("alone", done);
    upload(1001, &hold, counting);
    upload(1002, &hold, counting);
    hsa_signal_store_screlease(hold, 0);
    wait_for(counting);
    print_times("counting", counting);
    CHECK(hsa_amd_profiling_async_copy_enable(false));
    hsa_signal_store_relaxed(done, 1);
    upload(1003, NULL, done);
    wait_for(done);
}

static void set_up(void) {
    start_hsa();
    cpu = machine.cpu, gpu = machine.gpus[0];
    host = host_memory(BYTES), back = host_memory(BYTES), vram = device_memory(0, BYTES);
    for (int i = 0; i < BYTES; i++) host[i] = i % 251;
}

static void restarted(void) {
    for (long i = 0; i < count; i++) {
        hsa_signal_t done = new_signal(1);
        upload(1000 + i, NULL, done);
        while (hsa_signal_load_scacquire(done) != 0) usleep(10);
        CHECK(hsa_shut_down());
        set_up();
    }
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {
        SCENARIO(directions), SCENARIO(rectangles),   SCENARIO(on_engine),  SCENARIO(reused),
        SCENARIO(destroyed),  SCENARIO(mixed),        SCENARIO(preset),     SCENARIO(added),
        SCENARIO(below_zero), SCENARIO(in_a_handler), SCENARIO(own_timing), SCENARIO(restarted),
        SCENARIO(empty_and_refused), SCENARIO(after_a_load), {NULL, NULL}};
    count = argc > 2 ? atol(argv[2]) : 0;
    set_up();
    run_scenario(scenarios, argv[1]);
}
