/* What the tests of reliability share: work whose records can be checked one by one. */
#pragma once
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "hsa_test.h"

static hsa_executable_t kernels;
static kernel_t alpha;
static hsa_queue_t *queue;
/* The program's second argument. */
static long count;

static inline void start_work(void) {
    start_hsa();
    kernels = load_kernels(0);
    alpha = find_kernel(kernels, 0, "alpha");
    queue = new_queue(0, 64);
}

/* A call that returns how many were made on this signal before it, so that its record is numbered. */
static inline void numbered_call(hsa_signal_t counter, long number) {
    REQUIRE(hsa_signal_exchange_relaxed(counter, number + 1) == number);
}

/* A signal that takes no event from the driver, so that it is quick. */
static inline hsa_signal_t new_counter(void) {
    hsa_signal_t counter;
    CHECK(hsa_amd_signal_create(0, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &counter));
    return counter;
}

static inline void numbered_calls(hsa_signal_t counter, long first, long end) {
    for (long number = first; number < end; number++) numbered_call(counter, number);
}

static inline void run_kernels(long how_many) {
    for (long i = 0; i < how_many; i++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    drain(queue);
}

/* Leaves a kernel running for ever, on a queue of its own. */
static inline void hold_a_kernel(hsa_signal_t done) {
    launch(new_queue(0, 64), find_kernel(kernels, 0, "soft_gpu_gate"), 1, new_gate(), true, done);
}

/* Loads kernels.hip with alpha renamed after `number`, and finds that kernel. */
static inline hsa_executable_t load_renamed(long number, kernel_t *kernel) {
    size_t bytes;
    char *elf = (char *)read_file(KERNELS_PATH, &bytes), name[8];
    snprintf(name, sizeof name, "k%04x", (unsigned)number & 0xffff);
    for (void *found; (found = memmem(elf, bytes, "alpha", 5));) memcpy(found, name, 5);
    hsa_executable_t executable = load_elf(0, elf, bytes);
    *kernel = find_kernel(executable, 0, name);
    return executable;
}

static inline pthread_t start_thread(void *(*run)(void *), long argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, (void *)argument));
    return thread;
}

static inline void announce(const char *line) {
    puts(line);
    fflush(stdout);
}

/* Waits until the test closes our input. */
static inline void wait_for_test(void) {
    while (getchar() != EOF) {}
}

static inline void reap(pid_t child) {
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* A figure of /proc/self/status, such as "Threads:". */
static inline uint64_t own_status(const char *label, int base) {
    char line[256];
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0) {
            fclose(file);
            return strtoull(line + strlen(label), NULL, base);
        }
    REQUIRE(!"the label is there");
    return 0;
}

static inline void run_main(const scenario_t *scenarios, int argc, char **argv) {
    count = argc > 2 ? atol(argv[2]) : 0;
    run_scenario(scenarios, argc > 1 ? argv[1] : NULL);
}
