/* Producers that do with a queue what HIP never does. Kernel n has n workgroups, counted from 1.
 * usage: dispatch_plain SCENARIO */
#include <dlfcn.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>

#include "hsa_test.h"

enum { SLOTS = 64 };

static hsa_queue_t *queue;
static kernel_t alpha;
static uint32_t launched;

static hsa_kernel_dispatch_packet_t *slot(uint64_t index) {
    return (hsa_kernel_dispatch_packet_t *)queue->base_address + index % SLOTS;
}

static void write_body(uint64_t index, hsa_signal_t done) {
    hsa_kernel_dispatch_packet_t packet = kernel_packet(alpha, ++launched, NULL, true, done);
    memcpy((char *)slot(index) + 2, (char *)&packet + 2, 62);
}

static void write_header(uint64_t index) {
    __atomic_store_n(&slot(index)->header, packet_header(HSA_PACKET_TYPE_KERNEL_DISPATCH, true), __ATOMIC_RELEASE);
}

/* Runs ten kernels, one at a time. `send` makes the header valid, and rings as it likes. */
static void one_at_a_time(void (*send)(uint64_t index)) {
    for (int i = 0; i < 10; i++) {
        hsa_signal_t done = new_signal(1);
        uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
        write_body(index, done);
        send(index);
        wait_for(done);
    }
}

static void ring_first(uint64_t index) {
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    usleep(1000);
    write_header(index);
}

static void ring_one_too_high(uint64_t index) {
    write_header(index);
    hsa_signal_store_screlease(queue->doorbell_signal, index + 1);
}

static void ring_the_hardware(uint64_t index) {
    write_header(index);
    __atomic_store_n(((amd_signal_t *)queue->doorbell_signal.handle)->hardware_doorbell_ptr, index, __ATOMIC_RELEASE);
}

/* The software GPU runs such a packet after a while, as hardware that reads the write index would. */
static void ring_too_low_once(uint64_t index) {
    write_header(index);
    hsa_signal_store_screlease(queue->doorbell_signal, index == 5 ? 4 : index);
}

static void rings_before_the_header(void) { one_at_a_time(ring_first); }
static void rings_one_too_high(void) { one_at_a_time(ring_one_too_high); }
static void rings_the_hardware(void) { one_at_a_time(ring_the_hardware); }
static void rings_too_low(void) { one_at_a_time(ring_too_low_once); }

/* Four kernels through the runtime, three as a GPU would launch them, and three through it again. */
static void moves_the_index_itself(void) {
    for (int i = 0; i < 4; i++) launch(queue, alpha, ++launched, NULL, true, NO_SIGNAL);
    for (int i = 0; i < 3; i++) {
        uint64_t index = __atomic_fetch_add(&((amd_queue_t *)queue)->write_dispatch_id, 1, __ATOMIC_ACQ_REL);
        write_body(index, NO_SIGNAL);
        write_header(index);
        hsa_signal_store_screlease(queue->doorbell_signal, index);
    }
    hsa_signal_t done = new_signal(1);
    for (int i = 0; i < 3; i++) launch(queue, alpha, ++launched, NULL, true, i == 2 ? done : NO_SIGNAL);
    wait_for(done);
}

/* Writes the packets once, and then only their headers. Every other one counts a signal down. The
 * third lap of four is not recorded. */
static void fills_its_ring_once(void) {
    int (*pause)(uint64_t) = dlsym(RTLD_DEFAULT, "roctxProfilerPause");
    int (*resume)(uint64_t) = dlsym(RTLD_DEFAULT, "roctxProfilerResume");
    hsa_signal_t counter = new_signal(0);
    for (int index = 0; index < SLOTS; index++) write_body(index, index % 2 ? counter : NO_SIGNAL);
    for (int lap = 0; lap < 4; lap++) {
        if (lap == 2) {
            pause(0);
            while (slot(0)->completion_signal.handle) usleep(100);
        }
        if (lap == 3) resume(0);
        hsa_signal_store_relaxed(counter, SLOTS / 2);
        uint64_t first = hsa_queue_add_write_index_relaxed(queue, SLOTS);
        for (int i = 0; i < SLOTS; i++) write_header(first + i);
        hsa_signal_store_screlease(queue->doorbell_signal, first + SLOTS - 1);
        wait_for(counter);
        REQUIRE(hsa_signal_load_relaxed(counter) == 0);
    }
}

/* Learns from a later packet, and with no call, that its kernels have ended. Then it reads or
 * resets their signal, each time by another function. */
static void relies_on_a_later_signal(void) {
    hsa_signal_t counter = new_signal(0), done = new_signal(0);
    volatile int64_t *is_running = &((amd_signal_t *)done.handle)->value;
    for (int round = 0; round < 50; round++) {
        hsa_signal_store_relaxed(counter, 5);
        hsa_signal_store_relaxed(done, 1);
        for (int i = 0; i < 2; i++) launch(queue, alpha, ++launched, NULL, true, counter);
        barrier(queue, NO_SIGNAL, done);
        while (*is_running) usleep(1);
        if (round % 5 == 0) REQUIRE(hsa_signal_load_scacquire(counter) == 3);
        if (round % 5 == 1) REQUIRE(hsa_signal_exchange_relaxed(counter, 3) == 3);
        if (round % 5 == 2) REQUIRE(hsa_signal_cas_relaxed(counter, 3, 3) == 3);
        if (round % 5 == 3) REQUIRE(hsa_signal_wait_relaxed(counter, HSA_SIGNAL_CONDITION_GTE, 0, 0, HSA_WAIT_STATE_ACTIVE) == 3);
        if (round % 5 == 4) hsa_signal_silent_store_relaxed(counter, 3);
        usleep(2000);
        REQUIRE(hsa_signal_load_relaxed(counter) == 3);
    }
}

/* No call of the program's touches the counter, for which another queue waits. */
static void another_queue_waits_for_a_counter(void) {
    hsa_signal_t counter = new_signal(12), done = new_signal(1);
    barrier(new_queue(0, SLOTS), counter, done);
    hsa_signal_subtract_relaxed(counter, 2);
    hsa_signal_t gate = new_signal(1);
    barrier(queue, gate, NO_SIGNAL);
    for (int i = 0; i < 10; i++) launch(queue, alpha, ++launched, NULL, true, counter);
    hsa_signal_store_screlease(gate, 0);
    while (hsa_signal_load_scacquire(done)) usleep(100);
}

static void reads_a_counter_from_memory(void) {
    hsa_signal_t counter;
    volatile hsa_signal_value_t *value;
    CHECK(hsa_amd_signal_create(20, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &counter));
    CHECK(hsa_amd_signal_value_pointer(counter, &value));
    for (int i = 0; i < 10; i++) launch(queue, alpha, ++launched, NULL, true, counter);
    drain(queue);
    REQUIRE(*value == 10);
}

/* The first kernel is launched before recording begins, and is still waiting when the second is. */
static void shares_a_signal_across_a_start(void) {
    int (*resume)(uint64_t) = dlsym(RTLD_DEFAULT, "roctxProfilerResume");
    hsa_signal_t signal = new_signal(1), gate = new_signal(1);
    barrier(queue, gate, NO_SIGNAL);
    launch(queue, alpha, ++launched, NULL, true, signal);
    resume(0);
    launch(queue, alpha, ++launched, NULL, true, signal);
    hsa_signal_store_screlease(gate, 0);
    while (hsa_signal_load_scacquire(signal) != -1) usleep(100);
}

/* The runtime gives both the same queue. */
static void two_users_of_a_cooperative_queue(void) {
    hsa_queue_t *users[2];
    for (int i = 0; i < 2; i++)
        CHECK(hsa_queue_create(machine.gpus[0], SLOTS, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, UINT32_MAX,
                               UINT32_MAX, &users[i]));
    for (int i = 0; i < 2; i++) {
        for (int n = 0; n < 5; n++) launch(users[i], alpha, ++launched, NULL, true, NO_SIGNAL);
        drain(users[i]);
        CHECK(hsa_queue_destroy(users[i]));
    }
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(rings_before_the_header),     SCENARIO(rings_one_too_high),
        SCENARIO(rings_the_hardware),          SCENARIO(rings_too_low),
        SCENARIO(moves_the_index_itself),      SCENARIO(fills_its_ring_once),
        SCENARIO(relies_on_a_later_signal),    SCENARIO(another_queue_waits_for_a_counter),
        SCENARIO(reads_a_counter_from_memory), SCENARIO(shares_a_signal_across_a_start),
        SCENARIO(two_users_of_a_cooperative_queue), {NULL, NULL}};
    REQUIRE(argc == 2);
    start_hsa();
    alpha = find_kernel(load_kernels(0), 0, "alpha");
    queue = new_queue(0, SLOTS);
    run_scenario(scenarios, argv[1]);
    return 0;
}
