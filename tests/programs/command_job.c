/* A small job for the tests of the command. The first argument names a scenario. */
#include "hsa_test.h"

static hsa_executable_t kernels;
static hsa_queue_t *queue;

/* Ten of alpha, with 1 to 10 workgroups, and one of gamma. */
static void small(void) {
    kernel_t alpha = find_kernel(kernels, 0, "alpha");
    for (int workgroups = 1; workgroups <= 10; workgroups++)
        launch(queue, alpha, workgroups, NULL, true, NO_SIGNAL);
    launch(queue, find_kernel(kernels, 0, "_Z5gammaPi"), 1, NULL, true, NO_SIGNAL);
    drain(queue);
}

/* Leaves a kernel running, and waits for the end of its input. */
static void stuck(void) {
    small();
    launch(queue, find_kernel(kernels, 0, "soft_gpu_gate"), 1, new_gate(), true, NO_SIGNAL);
    puts("stuck");
    fflush(stdout);
    while (getchar() != EOF) {}
}

/* Launches a kernel whose name would upset a terminal, a spreadsheet and a UTF-8 decoder. */
static void odd_name(void) {
    const char name[] = "=\"a\",\n\033[2J\xff!";
    size_t bytes;
    char *elf = read_file(KERNELS_PATH, &bytes);
    for (char *found; (found = memmem(elf, bytes, "uses_scratch", 12));) memcpy(found, name, 12);
    kernel_t kernel = find_kernel(load_elf(0, elf, bytes), 0, name);
    kernel.scratch_bytes = 0;
    launch(queue, kernel, 1, NULL, true, NO_SIGNAL);
    drain(queue);
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(small), SCENARIO(stuck), SCENARIO(odd_name), {NULL, NULL}};
    start_hsa();
    kernels = load_kernels(0);
    queue = new_queue(0, 64);
    printf("pid %d\n", getpid());
    run_scenario(scenarios, argc > 1 ? argv[1] : NULL);
}
