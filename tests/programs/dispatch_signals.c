/* The ways in which programs use their own completion signals. No two kernels have the same grid,
 * and so none lasts as long as another. It never calls a wait, after which the tracer would
 * harvest. usage: dispatch_signals SCENARIO */
#include "hsa_test.h"

enum { ROUNDS = 40 };

static hsa_queue_t *queue;
static kernel_t alpha;
static uint32_t workgroups;

static void run_on(hsa_queue_t *target, bool barrier_bit, hsa_signal_t done) {
    launch(target, alpha, ++workgroups, NULL, barrier_bit, done);
}

static void spin_until(hsa_signal_t signal, hsa_signal_value_t value) {
    while (hsa_signal_load_scacquire(signal) > value) usleep(5);
    REQUIRE(hsa_signal_load_scacquire(signal) == value);
}

static void run_and_wait(hsa_signal_t signal) {
    hsa_signal_silent_store_relaxed(signal, 1);
    run_on(queue, true, signal);
    spin_until(signal, 0);
}

/* Holds back what follows on the queue until the result is set to 0. */
static hsa_signal_t hold(hsa_queue_t *target) {
    hsa_signal_t gate = new_signal(1);
    barrier(target, gate, NO_SIGNAL);
    return gate;
}

static void reset_at_once(void) {
    for (int i = 0; i < ROUNDS; i++) {
        hsa_signal_t signal = new_signal(1);
        run_and_wait(signal);
        hsa_signal_store_relaxed(signal, 1);
    }
}

static void reused_by_a_kernel(void) {
    hsa_signal_t signal = new_signal(1);
    for (int i = 0; i < ROUNDS; i++) run_and_wait(signal);
}

static void reused_by_a_barrier(void) {
    hsa_signal_t signal = new_signal(1);
    for (int i = 0; i < ROUNDS; i++) {
        run_and_wait(signal);
        hsa_signal_store_relaxed(signal, 1);
        barrier(queue, NO_SIGNAL, signal);
        spin_until(signal, 0);
    }
}

static void reused_by_a_copy(void) {
    CHECK(hsa_amd_profiling_async_copy_enable(true));
    void *host = host_memory(4096), *device = device_memory(0, 4096), *other = device_memory(0, 4096);
    hsa_agent_t gpu = machine.gpus[0];
    hsa_signal_t signal = new_signal(1);
    for (int i = 0; i < ROUNDS; i++) {
        run_and_wait(signal);
        hsa_signal_store_relaxed(signal, 1);
        /* A copy within the GPU is a kernel of the runtime's, which writes a kernel's times. */
        if (i % 2) CHECK(hsa_amd_memory_async_copy(other, gpu, device, gpu, 4096, 0, NULL, signal));
        else CHECK(hsa_amd_memory_async_copy(device, gpu, host, machine.cpu, 4096, 0, NULL, signal));
        spin_until(signal, 0);
    }
}

static void destroyed_at_once(void) {
    for (int i = 0; i < ROUNDS; i++) {
        hsa_signal_t signal = new_signal(1);
        run_and_wait(signal);
        CHECK(hsa_signal_destroy(signal));
    }
}

static void preset_and_counted_down(void) {
    hsa_signal_t signal = new_signal(ROUNDS);
    for (int i = 1; i <= ROUNDS; i++) {
        run_on(queue, i % 2, signal);
        /* So that the last one finds the value at 1. */
        if (i % 3 == 0) spin_until(signal, ROUNDS - i);
    }
    spin_until(signal, 0);
}

static void initial_value_two(void) {
    hsa_signal_t signal = new_signal(2);
    for (int i = 0; i < ROUNDS; i++) {
        hsa_signal_store_relaxed(signal, 2);
        run_on(queue, true, signal);
        if (i % 2) barrier(queue, NO_SIGNAL, signal);
        spin_until(signal, i % 2 ? 0 : 1);
    }
}

static void add_then_launch(hsa_queue_t *second) {
    hsa_signal_t signal = new_signal(0), gate = hold(queue);
    for (int i = 0; i < ROUNDS; i++) {
        hsa_signal_add_screlease(signal, 1);
        run_on(i % 2 ? second : queue, false, signal);
        if (i == 3) hsa_signal_store_screlease(gate, 0);
        if (i % 8 == 7) spin_until(signal, 0);
    }
    spin_until(signal, 0);
}

static void add_on_one_queue(void) { add_then_launch(queue); }
static void add_on_two_queues(void) { add_then_launch(new_queue(0, 64)); }

static void counted_below_zero(void) {
    hsa_signal_t signal = new_signal(1), gate = hold(queue);
    for (int i = 0; i < ROUNDS; i++) run_on(queue, true, signal);
    hsa_signal_store_screlease(gate, 0);
    spin_until(signal, 1 - ROUNDS);
}

/* The value is 1 when the kernel is launched, but the barrier's end comes first. */
static void counted_below_zero_behind_a_barrier(void) {
    for (int i = 0; i < ROUNDS; i++) {
        hsa_signal_t signal = new_signal(1), gate = new_signal(1);
        barrier(queue, gate, signal);
        run_on(queue, true, signal);
        hsa_signal_store_screlease(gate, 0);
        spin_until(signal, -1);
    }
}

/* Prints "times WORKGROUPS START END" for each kernel, as the runtime gives them. */
static void asks_for_its_times(void) {
    CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    hsa_signal_t signal = new_signal(1);
    for (int i = 0; i < ROUNDS; i++) {
        hsa_signal_value_t initial = 1 + i / 2 % 2;
        hsa_signal_store_relaxed(signal, initial);
        run_on(queue, true, signal);
        spin_until(signal, initial - 1);
        hsa_amd_profiling_dispatch_time_t time;
        CHECK(hsa_amd_profiling_get_dispatch_time(machine.gpus[0], signal, &time));
        printf("times %u %" PRIu64 " %" PRIu64 "\n", workgroups, time.start, time.end);
    }
}

static void turns_profiling_off(void) {
    CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 0));
    reused_by_a_kernel();
}

/* Each is shorter than the one before, and every other has a signal that must be moved. */
static void completes_in_order(void) {
    hsa_signal_t signals[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        signals[i] = new_signal(1 + i % 2);
        launch(queue, alpha, ROUNDS - i, NULL, true, signals[i]);
    }
    for (bool all_done = false; !all_done;) {
        bool later_done = false;
        all_done = true;
        for (int i = ROUNDS - 1; i >= 0; i--) {
            bool done = hsa_signal_load_scacquire(signals[i]) == i % 2;
            REQUIRE(done || !later_done);
            later_done |= done;
            all_done &= done;
        }
    }
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(reset_at_once),      SCENARIO(reused_by_a_kernel),
        SCENARIO(reused_by_a_barrier), SCENARIO(reused_by_a_copy),
        SCENARIO(destroyed_at_once),  SCENARIO(preset_and_counted_down),
        SCENARIO(initial_value_two),  SCENARIO(add_on_one_queue),
        SCENARIO(add_on_two_queues),  SCENARIO(counted_below_zero),
        SCENARIO(asks_for_its_times), SCENARIO(counted_below_zero_behind_a_barrier),
        SCENARIO(turns_profiling_off), SCENARIO(completes_in_order),
        {NULL, NULL}};
    REQUIRE(argc == 2);
    start_hsa();
    alpha = find_kernel(load_kernels(0), 0, "alpha");
    queue = new_queue(0, 256);
    run_scenario(scenarios, argv[1]);
    return 0;
}
