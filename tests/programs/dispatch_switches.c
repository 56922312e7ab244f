/* Starts and stops a context while eight threads launch on two small queues, and checks every
 * record. A workgroup must take 100 ns, and a kernel no more. usage: dispatch_switches SWITCHES */
#include <hsa/amd_hsa_queue.h>
#include <pthread.h>
#include <ringtrace.h>

#include "hsa_test.h"

enum { THREADS = 8, SLOTS = 64, BATCH = 3, WORKGROUP_NS = 100 };

static hsa_queue_t *queues[2], *own_queue;
static kernel_t alpha, beta;
static uint32_t thread_ids[THREADS];
static uint64_t packets[2], timed, untimed, betas;
static bool is_over;

static void check_batch(ringtrace_batch_t *batch, void *unused) {
    (void)unused;
    for (const ringtrace_record_t *record; (record = ringtrace_batch_next(batch));) {
        ringtrace_dispatch_t kernel = {.size = sizeof kernel};
        CHECK(ringtrace_record_dispatch(record, &kernel));
        bool is_beta = strcmp(kernel.name, "beta") == 0;
        REQUIRE(record->thread == (is_beta ? (uint32_t)getpid() : thread_ids[kernel.grid[1] - 1]));
        int64_t error = record->end_ns - record->start_ns - kernel.grid[0] / 64 * WORKGROUP_NS;
        REQUIRE(!kernel.timed || record->repaired || llabs(error) < WORKGROUP_NS / 2);
        betas += is_beta, timed += kernel.timed, untimed += !kernel.timed;
    }
}

static uint64_t reserve(hsa_queue_t *queue, uint64_t count, bool by_swap) {
    if (!by_swap) return hsa_queue_add_write_index_scacq_screl(queue, count);
    for (;;) {
        uint64_t first = hsa_queue_load_write_index_relaxed(queue);
        if (hsa_queue_cas_write_index_scacq_screl(queue, first, first + count) == first) return first;
    }
}

/* By its number, a thread's kernels have no signal, one each, or one for each batch. */
static void *produce(void *argument) {
    int number = (intptr_t)argument, signals = number % 3;
    thread_ids[number] = gettid();
    hsa_queue_t *queue = queues[number % 2];
    hsa_signal_t done = new_signal(0);
    uint64_t count = signals == 1 ? 1 : BATCH, sent = 0;
    while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
        if (signals) hsa_signal_store_relaxed(done, count);
        uint64_t first = reserve(queue, count, number >= THREADS / 2);
        while (first + count - hsa_queue_load_read_index_scacquire(queue) > SLOTS) usleep(10);
        for (uint64_t index = first; index < first + count; index++) {
            hsa_kernel_dispatch_packet_t packet = kernel_packet(alpha, 1 + ++sent % 7, NULL, true, signals ? done : NO_SIGNAL);
            packet.grid_size_y = packet.workgroup_size_y = number + 1;
            char *slot = (char *)queue->base_address + 64 * (index % SLOTS);
            memcpy(slot + 4, (char *)&packet + 4, 60);
            __atomic_store_n((uint32_t *)slot, packet.header | packet.setup << 16, __ATOMIC_RELEASE);
        }
        hsa_signal_store_screlease(queue->doorbell_signal, first + count - 1);
        while (hsa_signal_load_scacquire(done) > 0) usleep(10);
        REQUIRE(hsa_signal_load_relaxed(done) == 0);
        if (!signals) usleep(20);
    }
    __atomic_add_fetch(&packets[number % 2], sent, __ATOMIC_RELAXED);
    return NULL;
}

/* A reservation moves the real index at once only while nothing is held. This one is taken back. */
static bool is_dormant(void) {
    uint64_t index = hsa_queue_add_write_index_relaxed(own_queue, 1);
    bool has_moved = ((amd_queue_t *)own_queue)->write_dispatch_id != index;
    hsa_queue_store_write_index_relaxed(own_queue, index);
    return has_moved;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    uint64_t switches = atol(argv[1]);
    start_hsa();
    hsa_executable_t executable = load_kernels(0);
    alpha = find_kernel(executable, 0, "alpha"), beta = find_kernel(executable, 0, "beta");
    queues[0] = new_queue(0, SLOTS), queues[1] = new_queue(0, SLOTS), own_queue = new_queue(0, SLOTS);
    ringtrace_buffer_t buffer;
    ringtrace_context_t context;
    CHECK(ringtrace_buffer_create(NULL, check_batch, NULL, &buffer));
    CHECK(ringtrace_context_create(&context));
    CHECK(ringtrace_context_route(context, RINGTRACE_KIND_KERNEL_DISPATCH, NULL, 0, buffer));

    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], NULL, produce, (void *)i) == 0);
    hsa_signal_t done = new_signal(0);
    for (uint64_t round = 0; round < switches; round++) {
        while (!is_dormant()) usleep(20);
        CHECK(ringtrace_context_start(context));
        REQUIRE(!is_dormant());
        hsa_signal_store_relaxed(done, 1);
        launch(own_queue, beta, 1 + round % 5, NULL, true, done);
        while (hsa_signal_load_scacquire(done)) usleep(10);
        CHECK(ringtrace_context_stop(context));
        /* A start may also come while the stop is still waiting for kernels. */
        if (round % 4 == 0) {
            CHECK(ringtrace_context_start(context));
            CHECK(ringtrace_context_stop(context));
        }
    }
    __atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) {
        /* Had two threads got one slot, there would be fewer. */
        REQUIRE(hsa_queue_load_write_index_relaxed(queues[i]) == packets[i]);
        drain(queues[i]);
    }
    CHECK(ringtrace_buffer_flush(buffer, 60000000000ull));
    REQUIRE(betas == switches);
    printf("kernels %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", packets[0] + packets[1], timed - betas, untimed);
    return 0;
}
