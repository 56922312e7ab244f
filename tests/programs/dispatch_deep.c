/* Queues that are full. usage: dispatch_deep SCENARIO KERNELS */
#include <pthread.h>

#include "hsa_test.h"

enum { THREADS = 4, BATCH = 375, SLOTS = 1024 };

static hsa_queue_t *queue;
static kernel_t alpha;
static long kernels;

/* Each batch becomes ready all at once, by its first header, and gets one doorbell. The kernels
 * of odd threads share a signal, so a tracer adds a packet for each. */
static void *write_batches(void *argument) {
    int number = (intptr_t)argument;
    long batches = kernels / THREADS / BATCH;
    hsa_signal_t shared = number % 2 ? new_signal(batches * BATCH) : NO_SIGNAL;
    printf("thread %d %d\n", number, gettid());
    hsa_kernel_dispatch_packet_t packet = kernel_packet(alpha, 1, NULL, true, shared), *ring = queue->base_address;
    packet.grid_size_y = packet.workgroup_size_y = number;
    for (long batch = 0; batch < batches; batch++) {
        uint64_t first = hsa_queue_add_write_index_scacq_screl(queue, BATCH);
        while (first + BATCH - hsa_queue_load_read_index_scacquire(queue) > SLOTS) usleep(10);
        for (int i = BATCH - 1; i >= 0; i--) {
            char *slot = (char *)&ring[(first + i) % SLOTS];
            memcpy(slot + 4, (char *)&packet + 4, 60);
            __atomic_store_n((uint32_t *)slot, packet.header | packet.setup << 16, __ATOMIC_RELEASE);
        }
        REQUIRE(hsa_queue_load_write_index_relaxed(queue) >= first + BATCH);
        hsa_signal_store_screlease(queue->doorbell_signal, first + BATCH - 1);
    }
    if (shared.handle) wait_for(shared);
    return NULL;
}

static void batches(void) {
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, write_batches, (void *)(i + 1)) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    drain(queue);
}

/* Prints how many packets are waiting, by the indices, behind a barrier that is shut. */
static void depth(void) {
    hsa_signal_t gate = new_signal(1);
    barrier(queue, gate, NO_SIGNAL);
    for (long i = 0; i < kernels; i++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    uint64_t read = hsa_queue_load_read_index_scacquire(queue);
    printf("waiting %" PRIu64 "\n", hsa_queue_load_write_index_relaxed(queue) - read);
    hsa_signal_store_screlease(gate, 0);
    drain(queue);
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {SCENARIO(batches), SCENARIO(depth), {NULL, NULL}};
    REQUIRE(argc == 3);
    kernels = atol(argv[2]);
    start_hsa();
    alpha = find_kernel(load_kernels(0), 0, "alpha");
    queue = new_queue(0, SLOTS);
    run_scenario(scenarios, argv[1]);
    return 0;
}
