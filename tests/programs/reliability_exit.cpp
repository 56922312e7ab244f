// Untidy exits. Arguments: SCENARIO MICROSECONDS.
#include <sys/time.h>

#include "reliability.h"

// Makes ten numbered calls when it is destroyed.
struct Parting {
    hsa_signal_t counter{};
    long first = 0;
    ~Parting() { numbered_calls(counter, first, counter.handle ? first + 10 : 0); }
};

static Parting of_the_program;
static thread_local Parting of_the_thread;
static hsa_signal_t main_counter;

__attribute__((destructor)) static void last_of_all() {
    if (main_counter.handle) numbered_calls(main_counter, 20, 30);
}

static void *part(void *) {
    of_the_thread.counter = new_counter();
    return nullptr;
}

static void *keep_calling(void *counter) {
    for (;; usleep(20))
        for (int i = 0; i < 100; i++) hsa_signal_load_relaxed({(uint64_t)counter});
}

static void *keep_launching(void *) {
    for (;;) launch(queue, alpha, 1, nullptr, true, NO_SIGNAL);
}

static void *wait_for_ever(void *signal) {
    for (;;) hsa_signal_wait_scacquire({(uint64_t)signal}, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
}

static void *keep_starting_threads(void *counter) {
    auto call = [](void *counter) { return (void *)hsa_signal_load_relaxed({(uint64_t)counter}); };
    for (;; usleep(100)) pthread_join(start_thread(call, (long)counter), nullptr);
}

// Live threads, kernels in flight, a signal that never fires, and calls from every sort of destructor.
static void untidy() {
    start_work();
    main_counter = new_counter();
    of_the_thread.counter = of_the_program.counter = main_counter;
    of_the_program.first = 10;
    CHECK(pthread_join(start_thread(part, 0), nullptr));
    hsa_signal_t never = new_signal(1), busy = new_counter();
    hold_a_kernel(never);
    start_thread(wait_for_ever, never.handle);
    start_thread(keep_calling, busy.handle);
    start_thread(keep_starting_threads, busy.handle);
    start_thread(keep_launching, 0);
    usleep(count);
}

static void exit_in(long microseconds) {
    signal(SIGALRM, [](int) { exit(0); });
    itimerval timer = {{0, 0}, {0, microseconds + 1}};
    setitimer(ITIMER_REAL, &timer, nullptr);
}

// Many programs call exit from their handler of SIGTERM, which will often have interrupted a hook.
static void exits_in_a_handler() {
    start_work();
    hsa_signal_t counter = new_counter();
    numbered_call(counter, 0);
    exit_in(count);
    for (long number = 1;; number++) numbered_call(counter, number);
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(untidy), SCENARIO(exits_in_a_handler), {nullptr, nullptr}};
    run_main(scenarios, argc, argv);
}
