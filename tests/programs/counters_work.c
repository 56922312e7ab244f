/* Programs to run under `record --pmc` or `--att`. A workgroup here is one wave. */
#include "hsa_test.h"

static kernel_t alpha, beta, mangled, gate_kernel;
static int count;

static void load(int gpu) {
    hsa_executable_t executable = load_kernels(gpu);
    alpha = find_kernel(executable, gpu, "alpha");
    beta = find_kernel(executable, gpu, "beta");
    mangled = find_kernel(executable, gpu, "_Z5gammaPi");
    gate_kernel = find_kernel(executable, gpu, "soft_gpu_gate");
}

static void run_one(hsa_queue_t *queue, kernel_t kernel, uint32_t workgroups) {
    hsa_signal_t done = new_signal(1);
    launch(queue, kernel, workgroups, NULL, false, done);
    wait_for(done);
}

/* It ends the moment that its last kernel does, before that kernel's counters are read. */
static void four(void) {
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, alpha, 11, NULL, false, NO_SIGNAL);
    launch(queue, beta, 3, NULL, true, NO_SIGNAL);
    launch(queue, mangled, 700, NULL, false, NO_SIGNAL);
    run_one(queue, alpha, 1);
    puts("ran");
}

static void shut_down(void) {
    four();
    CHECK(hsa_shut_down());
}

static void restart(void) {
    shut_down();
    start_hsa();
    load(0);
    four();
}

static void one(void) { run_one(new_queue(0, 64), alpha, count); }

static void three_queues(void) {
    hsa_queue_t *queues[] = {new_queue(0, 64), new_queue(0, 64), new_queue(0, 64)};
    for (int i = 0; i < count; i++) {
        launch(queues[i % 3], i % 2 ? beta : alpha, 1 + i % 50, NULL, false, NO_SIGNAL);
    }
    for (int i = 0; i < 3; i++) drain(queues[i]);
}

/* A queue is filled behind a barrier, which a kernel that is launched later releases. */
static void backlog(void) {
    hsa_queue_t *held = new_queue(0, 64), *other = new_queue(0, 64);
    hsa_signal_t release = new_signal(1);
    barrier(held, release, NO_SIGNAL);
    for (int i = 1; i <= 63; i++) launch(held, alpha, i, NULL, false, NO_SIGNAL);
    launch(other, beta, 100, NULL, false, release);
    drain(held);
}

/* The first kernel runs until the second, on `second`, has stored to its word. */
static void launch_pair(hsa_queue_t *first, hsa_queue_t *second, gate_t *waits) {
    gate_t *releases = new_gate();
    open_gate(releases, (uint64_t)&waits->word);
    launch(first, gate_kernel, 1, waits, false, NO_SIGNAL);
    usleep(100000);
    launch(second, gate_kernel, 2, releases, false, NO_SIGNAL);
}

static void pair_across_queues(void) {
    hsa_queue_t *first = new_queue(0, 64), *second = new_queue(0, 64);
    launch_pair(first, second, new_gate());
    drain(first);
    drain(second);
    run_one(first, alpha, 9);
}

/* Gives up on the pair when its input ends. */
static void pair_in_one_queue(void) {
    hsa_queue_t *queue = new_queue(0, 64);
    gate_t *waits = new_gate();
    launch_pair(queue, queue, waits);
    getchar();
    open_gate(waits, 1);
    drain(queue);
}

static void two_gpus(void) {
    hsa_queue_t *first = new_queue(0, 64);
    gate_t *gate = new_gate();
    launch(first, gate_kernel, 5, gate, false, NO_SIGNAL);
    load(1);
    run_one(new_queue(1, 64), alpha, 6);
    open_gate(gate, 1);
    drain(first);
}

static void destroy_at_once(void) {
    hsa_queue_t *queue = new_queue(0, 1024);
    for (int i = 1; i <= 20; i++) launch(queue, alpha, i, NULL, false, NO_SIGNAL);
    CHECK(hsa_queue_destroy(queue));
}

static void destroy_hung(void) {
    hsa_queue_t *queue = new_queue(0, 64);
    launch(queue, gate_kernel, 1, new_gate(), false, NO_SIGNAL);
    CHECK(hsa_queue_destroy(queue));
    run_one(new_queue(0, 64), alpha, 9);
}

int main(int argc, char **argv) {
    static const scenario_t scenarios[] = {
        SCENARIO(four),     SCENARIO(shut_down),          SCENARIO(restart),
        SCENARIO(one),      SCENARIO(three_queues),       SCENARIO(backlog),
        SCENARIO(two_gpus), SCENARIO(pair_across_queues), SCENARIO(pair_in_one_queue),
        SCENARIO(destroy_at_once), SCENARIO(destroy_hung), {NULL, NULL},
    };
    count = argc > 2 ? atoi(argv[2]) : 1;
    start_hsa();
    load(0);
    run_scenario(scenarios, argv[1]);
}
