/* Queues and runtimes that are unusual, or come and go. usage: dispatch_queues SCENARIO */
#include <pthread.h>

#include "extended_dispatch.h"
#include "hsa_test.h"

static void run_named(hsa_queue_t *queue, hsa_executable_t loaded, int gpu, const char *name, int count) {
    kernel_t kernel = find_kernel(loaded, gpu, name);
    for (int i = 0; i < count; i++) launch(queue, kernel, 1 + i, NULL, true, NO_SIGNAL);
    drain(queue);
}

/* Prints "resourcesN LDS SCRATCH" for the kernel on each GPU N. */
static void every_field(void) {
    for (int gpu = 0; gpu < 2; gpu++) {
        kernel_t kernel = find_kernel(load_kernels(gpu), gpu, gpu ? "uses_scratch" : "uses_lds");
        hsa_kernel_dispatch_packet_t packet = kernel_packet(kernel, 1, NULL, true, NO_SIGNAL);
        packet.setup = 3;
        packet.grid_size_x = 128, packet.grid_size_y = 6, packet.grid_size_z = 10;
        packet.workgroup_size_x = 16, packet.workgroup_size_y = 2, packet.workgroup_size_z = 5;
        packet.group_segment_size += 512;
        hsa_queue_t *queue = new_queue(gpu, 64);
        submit(queue, &packet);
        drain(queue);
        printf("resources%d %u %u\n", gpu, packet.group_segment_size, packet.private_segment_size);
    }
    size_t bytes;
    void *elf = read_file(getenv("REGISTERS_ELF"), &bytes);
    run_named(new_queue(0, 64), load_elf(0, elf, bytes), 0, "uses_registers", 1);
}

/* The second round leaves its queue to the shutdown, and the last never shuts down. */
static void restarts(void) {
    const char *names[] = {"alpha", "beta", "_Z5gammaPi"};
    for (int round = 0; round < 3; round++) {
        if (round) start_hsa();
        hsa_queue_t *queue = new_queue(0, 64);
        hsa_executable_t loaded = load_kernels(0);
        run_named(queue, loaded, 0, names[round], 5);
        /* An inner pair of calls shuts nothing down. */
        CHECK(hsa_init());
        CHECK(hsa_shut_down());
        run_named(queue, loaded, 0, names[round], 5);
        if (round == 0) CHECK(hsa_queue_destroy(queue));
        if (round < 2) CHECK(hsa_shut_down());
    }
}

static void *start_and_stop(void *unused) {
    for (int i = 0; i < 5; i++) {
        CHECK(hsa_init());
        CHECK(hsa_shut_down());
    }
    return unused;
}

/* Each last shutdown races with another thread's start, which this thread then joins. */
static void racing_restarts(void) {
    for (int round = 0; round < 10; round++) {
        pthread_t other;
        REQUIRE(pthread_create(&other, NULL, start_and_stop, NULL) == 0);
        CHECK(hsa_shut_down());
        start_hsa();
        hsa_queue_t *queue = new_queue(0, 64);
        hsa_executable_t loaded = load_kernels(0);
        pthread_join(other, NULL);
        run_named(queue, loaded, 0, "alpha", 2);
    }
}

static void one_never_ends(void) {
    hsa_executable_t loaded = load_kernels(0);
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t last = new_signal(1);
    launch(queue, find_kernel(loaded, 0, "soft_gpu_gate"), 1, new_gate(), false, NO_SIGNAL);
    for (int i = 0; i < 10; i++)
        launch(queue, find_kernel(loaded, 0, "alpha"), 1, NULL, false, i == 9 ? last : NO_SIGNAL);
    wait_for(last);
}

/* Reserves three places with one store, then three with a swap, and rings once for each. */
static void other_ways_to_reserve(void) {
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_kernel_dispatch_packet_t *ring = queue->base_address;
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    for (int i = 0; i < 3; i++) ring[i] = kernel_packet(alpha, 1, NULL, true, NO_SIGNAL);
    hsa_queue_store_write_index_screlease(queue, 3);
    hsa_signal_store_screlease(queue->doorbell_signal, 2);
    REQUIRE(hsa_queue_cas_write_index_relaxed(queue, 0, 9) == 3);
    REQUIRE(hsa_queue_cas_write_index_scacq_screl(queue, 3, 6) == 3);
    for (int i = 3; i < 6; i++) ring[i] = kernel_packet(alpha, 1, NULL, true, NO_SIGNAL);
    hsa_signal_store_screlease(queue->doorbell_signal, 5);
    drain(queue);
}

static hsa_queue_t *failed_queue;

static void note_error(hsa_status_t status, hsa_queue_t *source, void *data) {
    REQUIRE(status == HSA_STATUS_ERROR_INVALID_PACKET_FORMAT && data == &failed_queue);
    __atomic_store_n(&failed_queue, source, __ATOMIC_RELEASE);
}

static void settings_and_errors(void) {
    hsa_queue_t *queue;
    hsa_agent_t gpu = machine.gpus[0];
    REQUIRE(hsa_queue_create(gpu, 100, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue) ==
            HSA_STATUS_ERROR_INVALID_ARGUMENT);
    REQUIRE(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, NULL) ==
            HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, note_error, &failed_queue, 0, 0, &queue));
    uint32_t mask = 0x0f;
    CHECK(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
    CHECK(hsa_amd_queue_cu_set_mask(queue, 32, &mask));
    CHECK(hsa_amd_queue_cu_get_mask(queue, 32, &mask));
    printf("mask %u\n", mask);
    run_named(queue, load_kernels(0), 0, "alpha", 1);
    while (hsa_queue_load_read_index_relaxed(queue) != hsa_queue_load_write_index_relaxed(queue)) usleep(10);

    hsa_barrier_and_packet_t bad = barrier_packet(NO_SIGNAL, NO_SIGNAL);
    bad.header = HSA_PACKET_TYPE_AGENT_DISPATCH;
    submit(queue, &bad);
    while (!__atomic_load_n(&failed_queue, __ATOMIC_ACQUIRE)) usleep(100);
    REQUIRE(failed_queue == queue);
    CHECK(hsa_queue_destroy(queue));
}

/* The software GPU does not know AMD's vendor packet of format 4, so its error shows that it came. */
static void descriptor_dispatch(void) {
    hsa_queue_t *queue;
    CHECK(hsa_queue_create(machine.gpus[0], 64, HSA_QUEUE_TYPE_MULTI, note_error, &failed_queue, 0, 0, &queue));
    hsa_barrier_and_packet_t packet = {.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC, .reserved0 = 4};
    submit(queue, &packet);
    while (!__atomic_load_n(&failed_queue, __ATOMIC_ACQUIRE)) usleep(100);
    CHECK(hsa_queue_destroy(queue));
}

/* Clusters in three dimensions, with no signal, their own, and a shared one. The first waits for
 * a kernel of another queue, which is launched after it. */
static void extended_dispatch(void) {
    hsa_executable_t loaded = load_kernels(0);
    kernel_t beta = find_kernel(loaded, 0, "beta");
    hsa_queue_t *other = new_queue(0, 64), *queue = new_queue(0, 64);
    hsa_signal_t dependency = new_signal(1), own = new_signal(1), shared = new_signal(2);
    hsa_signal_t signals[] = {NO_SIGNAL, own, shared, shared};
    for (int i = 0; i < 4; i++) {
        extended_packet_t packet = extended_packet(kernel_packet(beta, 2 + i, NULL, true, signals[i]));
        packet.dimensions = 3;
        packet.workgroup[0] = 32, packet.workgroup[1] = 2;
        packet.clusters_y = 3, packet.clusters_z = 4;
        packet.cluster[0] = 5, packet.cluster[2] = 2;
        packet.dependency = i == 0 ? dependency : NO_SIGNAL;
        submit(queue, &packet);
    }
    usleep(20000);
    launch(other, find_kernel(loaded, 0, "alpha"), 1, NULL, true, dependency);
    wait_for(own);
    wait_for(shared);
}

/* More queues than the driver has at one time, so a leak of ours would run out. */
static void many_short_lived_queues(void) {
    hsa_executable_t loaded = load_kernels(0);
    for (int i = 0; i < 300; i++) {
        hsa_queue_t *queue = new_queue(0, 64);
        run_named(queue, loaded, 0, "alpha", 1);
        CHECK(hsa_queue_destroy(queue));
    }
    CHECK(hsa_shut_down());
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(every_field),           SCENARIO(restarts),
        SCENARIO(racing_restarts),
        SCENARIO(one_never_ends),        SCENARIO(other_ways_to_reserve),
        SCENARIO(settings_and_errors),   SCENARIO(many_short_lived_queues),
        SCENARIO(extended_dispatch), SCENARIO(descriptor_dispatch),     {NULL, NULL}};
    REQUIRE(argc == 2);
    start_hsa();
    run_scenario(scenarios, argv[1]);
    return 0;
}
