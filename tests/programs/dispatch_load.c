/* Many kernels from four threads. Each thread's number is the height of its workgroups, and it
 * prints "thread NUMBER TID QUEUE_ID". usage: dispatch_load SCENARIO KERNELS */
#include <pthread.h>

#include "hsa_test.h"

enum { THREADS = 4, OWN_SIGNALS = 64 };

typedef enum { NONE, OWN, SHARED } signals_t;

typedef struct {
    int number;
    hsa_queue_t *queue;
    signals_t signals;
} job_t;

static kernel_t kernels[3];
static long per_thread;

static void *produce(void *argument) {
    const job_t *job = argument;
    printf("thread %d %d %" PRIu64 "\n", job->number, gettid(), job->queue->id);
    hsa_signal_t own[OWN_SIGNALS], shared = new_signal(per_thread);
    for (int i = 0; i < OWN_SIGNALS; i++) own[i] = new_signal(0);
    for (long i = 0; i < per_thread; i++) {
        hsa_signal_t done = job->signals == SHARED ? shared : NO_SIGNAL;
        if (job->signals == OWN) {
            done = own[i % OWN_SIGNALS];
            while (hsa_signal_load_scacquire(done) != 0) usleep(10);
            hsa_signal_store_relaxed(done, 1);
        }
        hsa_kernel_dispatch_packet_t packet =
            kernel_packet(kernels[i % 3], 1 + i * 7 % 23, NULL, i % 5 == 0, done);
        packet.grid_size_y = packet.workgroup_size_y = job->number;
        submit(job->queue, &packet);
    }
    if (job->signals == SHARED) wait_for(shared);
    for (int i = 0; i < OWN_SIGNALS; i++) {
        wait_for(own[i]);
        REQUIRE(hsa_signal_load_relaxed(own[i]) == 0);
        CHECK(hsa_signal_destroy(own[i]));
    }
    REQUIRE(hsa_signal_load_relaxed(shared) == (job->signals == SHARED ? 0 : per_thread));
    CHECK(hsa_signal_destroy(shared));
    return NULL;
}

/* The threads share `common` if there is one. A `gate` is opened once that queue stands still. */
static void run_threads(signals_t signals, hsa_queue_t *common, hsa_signal_t gate) {
    pthread_t threads[THREADS];
    job_t jobs[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (job_t){i + 1, common ? common : new_queue(0, 1024), signals};
        REQUIRE(pthread_create(&threads[i], NULL, produce, &jobs[i]) == 0);
    }
    if (gate.handle) {
        while (hsa_queue_load_write_index_relaxed(common) < common->size) usleep(1000);
        usleep(100000);
        hsa_signal_store_screlease(gate, 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) drain(jobs[i].queue);
}

static void behind_a_gate(signals_t signals) {
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t gate = new_signal(1);
    barrier(queue, gate, NO_SIGNAL);
    run_threads(signals, queue, gate);
}

static void no_signal(void) { run_threads(NONE, NULL, NO_SIGNAL); }
static void own_signal(void) { run_threads(OWN, NULL, NO_SIGNAL); }
static void shared_signal(void) { run_threads(SHARED, NULL, NO_SIGNAL); }
static void full_no_signal(void) { run_threads(NONE, new_queue(0, 64), NO_SIGNAL); }
static void full_shared_signal(void) { run_threads(SHARED, new_queue(0, 64), NO_SIGNAL); }
static void gated_no_signal(void) { behind_a_gate(NONE); }
static void gated_own_signal(void) { behind_a_gate(OWN); }
static void gated_shared_signal(void) { behind_a_gate(SHARED); }

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(no_signal),        SCENARIO(own_signal),          SCENARIO(shared_signal),
        SCENARIO(full_no_signal),   SCENARIO(full_shared_signal),  SCENARIO(gated_no_signal),
        SCENARIO(gated_own_signal), SCENARIO(gated_shared_signal), {NULL, NULL}};
    REQUIRE(argc == 3);
    per_thread = atol(argv[2]) / THREADS;
    start_hsa();
    hsa_executable_t executable = load_kernels(0);
    const char *names[] = {"alpha", "beta", "_Z5gammaPi"};
    for (int i = 0; i < 3; i++) kernels[i] = find_kernel(executable, 0, names[i]);
    run_scenario(scenarios, argv[1]);
    return 0;
}
