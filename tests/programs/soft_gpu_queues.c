/* How the software GPU runs packets. The first argument names a scenario. */
#include <pthread.h>

#include "extended_dispatch.h"
#include "hsa_test.h"

static hsa_executable_t kernels;
static kernel_t alpha, beta, gated;
static hsa_queue_t *queue;
static long count;

/* Long enough for the software GPU to have done what it should not. */
static void give_it_time(void) { usleep(30000); }

static bool is_pending(hsa_signal_t signal) { return hsa_signal_load_scacquire(signal) == 1; }

static void many(void) {
    char *tags = host_memory(16 * count);
    printf("tags %" PRIuPTR "\nqueue %" PRIu64 "\n", (uintptr_t)tags, queue->id);
    for (long i = 0; i < count; i++)
        launch(queue, alpha, 1 + i % 7, tags + 16 * i, i % 2, NO_SIGNAL);
    drain(queue);
}

static void *produce(void *tags) {
    for (long i = 0; i < count; i++)
        launch(queue, alpha, 1, (char *)tags + 16 * i, false, NO_SIGNAL);
    return NULL;
}

static void producers(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, produce, host_memory(16 * count)));
    for (int i = 0; i < 4; i++) CHECK(pthread_join(threads[i], NULL));
    drain(queue);
}

static void timed(void) {
    CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    hsa_signal_t done = new_signal(1);
    hsa_kernel_dispatch_packet_t packet = kernel_packet(beta, 1, NULL, true, done);
    packet.setup = 3;
    packet.grid_size_x = 100, packet.grid_size_y = 6, packet.grid_size_z = 5;
    packet.workgroup_size_x = 32, packet.workgroup_size_y = 2;
    uint64_t before = boottime_ns();
    submit(queue, &packet);
    wait_for(done);
    uint64_t after = boottime_ns();
    hsa_amd_profiling_dispatch_time_t time;
    CHECK(hsa_amd_profiling_get_dispatch_time(machine.gpus[0], done, &time));
    const uint64_t *raw = (const uint64_t *)done.handle;
    printf("signal %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", done.handle, raw[4], raw[5]);
    printf("times %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", before, time.start, time.end,
           after);
}

static void overlap(void) {
    hsa_signal_t hold = new_signal(1);
    barrier(queue, hold, NO_SIGNAL);
    launch(queue, alpha, 500, NULL, false, NO_SIGNAL);
    launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    launch(queue, alpha, 2, NULL, true, NO_SIGNAL);
    hsa_signal_store_screlease(hold, 0);
    drain(queue);
}

static void held(void) {
    gate_t *gate = new_gate();
    hsa_signal_t first = new_signal(1), second = new_signal(1), third = new_signal(1);
    launch(queue, gated, 1, gate, false, first);
    launch(queue, alpha, 1, NULL, false, second);
    launch(queue, beta, 1, NULL, true, third);
    wait_for(second);
    give_it_time();
    REQUIRE(is_pending(first) && is_pending(third));
    REQUIRE(hsa_queue_load_read_index_scacquire(queue) == 2);
    printf("opened %" PRIu64 "\n", boottime_ns());
    open_gate(gate, 1);
    wait_for(third);
    REQUIRE(!is_pending(first));
}

static void barriers(void) {
    hsa_signal_t a = new_signal(1), b = new_signal(1), done = new_signal(1), after = new_signal(1);
    gate_t *gate = new_gate();
    launch(queue, gated, 1, gate, false, NO_SIGNAL);

    /* Without the barrier bit it ignores the kernel before it, yet holds back the one after. */
    hsa_barrier_and_packet_t packet = barrier_packet(a, done);
    packet.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND, false);
    packet.dep_signal[4] = b;
    submit(queue, &packet);
    launch(queue, alpha, 1, NULL, false, after);
    hsa_signal_store_screlease(a, 0);
    give_it_time();
    REQUIRE(is_pending(done) && is_pending(after));
    hsa_signal_store_screlease(b, 0);
    wait_for(after);
    REQUIRE(!is_pending(done));

    hsa_signal_store_screlease(a, 1), hsa_signal_store_screlease(b, 1),
        hsa_signal_store_screlease(done, 1);
    packet.header = packet_header(HSA_PACKET_TYPE_BARRIER_OR, false);
    submit(queue, &packet);
    give_it_time();
    REQUIRE(is_pending(done));
    hsa_signal_store_screlease(b, 0);
    wait_for(done);
    open_gate(gate, 1);
    drain(queue);
}

/* AMD's own packet, which HIP uses. Older headers lack it. */
static void barrier_value(void) {
    const uint64_t format = 2, mask = 0xf;
    hsa_signal_t watched = new_signal(0x14), done = new_signal(1);
    uint64_t header = packet_header(HSA_PACKET_TYPE_VENDOR_SPECIFIC, true) | format << 16;
    uint64_t packet[8] = {header, watched.handle, 5, mask, HSA_SIGNAL_CONDITION_GTE, 0,
                          0,      done.handle};
    submit(queue, packet);
    give_it_time();
    REQUIRE(is_pending(done));
    hsa_signal_store_screlease(watched, 0x15);
    wait_for(done);
}

/* 2 x 3 x 4 clusters of 5 x 1 x 2 workgroups, each of 32 x 2 x 1. */
static void extended(void) {
    hsa_signal_t dependency = new_signal(1), done = new_signal(1), after = new_signal(1);
    extended_packet_t packet = extended_packet(kernel_packet(beta, 2, NULL, false, done));
    packet.dimensions = 3;
    packet.workgroup[0] = 32, packet.workgroup[1] = 2;
    packet.clusters_y = 3, packet.clusters_z = 4;
    packet.cluster[0] = 5, packet.cluster[2] = 2;
    packet.dependency = dependency;
    submit(queue, &packet);
    packet = extended_packet(kernel_packet(alpha, 7, NULL, true, after));
    submit(queue, &packet);
    give_it_time();
    REQUIRE(is_pending(done) && is_pending(after));
    printf("released %" PRIu64 "\n", boottime_ns());
    hsa_signal_store_screlease(dependency, 0);
    wait_for(after);
    REQUIRE(!is_pending(done));
}

static void doorbell(void) {
    hsa_signal_t done = new_signal(1);
    uint64_t index = hsa_queue_add_write_index_scacq_screl(queue, 1);
    *(hsa_kernel_dispatch_packet_t *)queue->base_address =
        kernel_packet(alpha, 1, NULL, false, done);
    give_it_time();
    REQUIRE(is_pending(done));
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    wait_for(done);
}

static void doorbell_too_low(void) {
    hsa_kernel_dispatch_packet_t *ring = queue->base_address;
    hsa_signal_t done = new_signal(3);
    hsa_queue_store_write_index_screlease(queue, 3);
    for (int i = 0; i < 3; i++) ring[i] = kernel_packet(alpha, 1, NULL, true, done);
    printf("rang %" PRIu64 "\n", boottime_ns());
    hsa_signal_store_screlease(queue->doorbell_signal, 1);
    wait_for(done);
}

/* The write index stays at 0. A ring that goes backwards takes nothing back. */
static void doorbell_too_high(void) {
    hsa_kernel_dispatch_packet_t *ring = queue->base_address;
    hsa_signal_t first = new_signal(1), hold = new_signal(1), last = new_signal(1);
    ring[0] = kernel_packet(alpha, 1, NULL, true, first);
    ((hsa_barrier_and_packet_t *)ring)[1] = barrier_packet(hold, NO_SIGNAL);
    ring[2] = kernel_packet(alpha, 1, NULL, true, last);
    hsa_signal_store_screlease(queue->doorbell_signal, 2);
    wait_for(first);
    hsa_signal_store_screlease(queue->doorbell_signal, 0);
    hsa_signal_store_screlease(hold, 0);
    wait_for(last);
}

/* Changes the bit itself, since a runtime that knows of the latch would also remap the queue. */
static bool is_timed_with(bool profiling) {
    uint32_t *properties = (uint32_t *)((char *)queue + 180);
    *properties = (*properties & ~8u) | (profiling ? 8 : 0);
    hsa_signal_t done = new_signal(1);
    uint64_t *end = (uint64_t *)done.handle + 5;
    *end = 0;
    launch(queue, alpha, 1, NULL, true, done);
    wait_for(done);
    return *end != 0;
}

static void latch(void) {
    REQUIRE(!is_timed_with(false));
    REQUIRE(!is_timed_with(true));
    CHECK(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
    REQUIRE(is_timed_with(true));
    REQUIRE(is_timed_with(false));
}

/* The second size is past the runtime's limit for scratch that a queue may keep. */
static void scratch(void) {
    const volatile uint32_t *granted = (uint32_t *)((char *)queue + 176);
    kernel_t kernel = find_kernel(kernels, 0, "uses_scratch");
    REQUIRE(kernel.scratch_bytes >= 1024 && *granted == 0);
    launch(queue, alpha, 1, NULL, false, NO_SIGNAL);
    launch(queue, kernel, 1, NULL, false, NO_SIGNAL);
    drain(queue);
    REQUIRE(*granted >= kernel.scratch_bytes);
    kernel.scratch_bytes = 16384;
    for (int i = 0; i < 2; i++) launch(queue, kernel, 1024, NULL, false, NO_SIGNAL);
    drain(queue);
    REQUIRE(*granted == 0);
}

static void print_error(hsa_status_t status, hsa_queue_t *source, void *reported) {
    printf("error %d\n", status);
    hsa_signal_store_screlease(*(hsa_signal_t *)reported, 0);
}

static void bad_packet(void) {
    hsa_signal_t reported = new_signal(1);
    CHECK(hsa_queue_create(machine.gpus[0], 64, HSA_QUEUE_TYPE_MULTI, print_error, &reported, 0, 0,
                           &queue));
    uint64_t packet[8] = {9};
    submit(queue, packet);
    wait_for(reported);
}

/* Loads and unloads one code object, each time with another name for its kernel. */
static void reload(void) {
    size_t bytes;
    char *elf = read_file(KERNELS_PATH, &bytes), name[] = "alpha";
    for (char round = '0'; round <= '7'; round++) {
        for (char *found; (found = memmem(elf, bytes, name, 5));) found[4] = round;
        name[4] = round;
        hsa_executable_t executable = load_elf(0, elf, bytes);
        launch(queue, find_kernel(executable, 0, name), 1, NULL, true, NO_SIGNAL);
        drain(queue);
        CHECK(hsa_executable_destroy(executable));
    }
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {
        SCENARIO(many),    SCENARIO(producers),  SCENARIO(timed),         SCENARIO(overlap),
        SCENARIO(held),    SCENARIO(barriers),   SCENARIO(barrier_value), SCENARIO(doorbell),
        SCENARIO(scratch), SCENARIO(bad_packet), SCENARIO(reload),        SCENARIO(extended),
        SCENARIO(latch),   SCENARIO(doorbell_too_low), SCENARIO(doorbell_too_high),
        {NULL, NULL}};
    count = argc > 2 ? atol(argv[2]) : 0;
    start_hsa();
    kernels = load_kernels(0);
    alpha = find_kernel(kernels, 0, "alpha");
    beta = find_kernel(kernels, 0, "beta");
    gated = find_kernel(kernels, 0, "soft_gpu_gate");
    queue = new_queue(0, 64);
    run_scenario(scenarios, argv[1]);
}
