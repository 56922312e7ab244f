/* Jobs that strain a flight recorder. Arguments: SCENARIO COUNT. */
#include <dlfcn.h>
#include <grp.h>

#include "reliability.h"

enum { NOBODY = 65534 };

static void busy(long calls) { numbered_calls(new_counter(), 0, calls); }

/* COUNT workers in turn, of which the second crashes. Then the parent fills the quota. */
static void workers_and_a_crash(void) {
    for (long worker = 0; worker < count; worker++) {
        pid_t child = fork();
        if (child == 0) {
            start_work();
            run_kernels(worker == 1 ? 7 : 1);
            if (worker == 1) abort();
            if (worker % 2) exit(0);
            _exit(0);
        }
        REQUIRE(waitpid(child, NULL, 0) == child);
        if (worker == 1) printf("crashed %d\n", child);
        fflush(stdout);
    }
    start_work();
    busy(400000);
}

/* COUNT idle workers, and a busy parent. All live until the test closes their input. */
static void idle_workers(void) {
    int ready[2];
    CHECK(pipe(ready));
    for (long worker = 0; worker < count; worker++) {
        if (fork() == 0) {
            start_work();
            REQUIRE(write(ready[1], "", 1) == 1);
            wait_for_test();
            exit(0);
        }
        char byte;
        REQUIRE(read(ready[0], &byte, 1) == 1);
    }
    start_work();
    busy(count * 20000);
    announce("busy");
    wait_for_test();
    while (wait(NULL) > 0) {}
}

static long listings;

/* A survey of the trace's folder lists its code objects through this. Link with -rdynamic. */
DIR *opendir(const char *path) {
    if (strstr(path, "/code-objects")) __atomic_add_fetch(&listings, 1, __ATOMIC_RELAXED);
    return ((DIR * (*)(const char *)) dlsym(RTLD_NEXT, "opendir"))(path);
}

static void loads(void) {
    start_work();
    for (long number = 0; number < count; number++) {
        kernel_t kernel;
        CHECK(hsa_executable_destroy(load_renamed(number, &kernel)));
    }
    printf("listings %ld\n", __atomic_load_n(&listings, __ATOMIC_RELAXED));
}

/* Makes COUNT calls as another user, with a kernel that never ends and some memory from before. */
static void drops_privileges(void) {
    start_work();
    hold_a_kernel(NO_SIGNAL);
    device_memory(0, 64 << 20);
    REQUIRE(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    hsa_signal_t counter = new_counter();
    numbered_calls(counter, 0, count);
    announce("half way");
    wait_for_test();
    numbered_calls(counter, count, 2 * count);
    run_kernels(10);
}

/* Holds 256 MiB and COUNT pages from before the cut, and 8 MiB from after it. */
static void holds_memory(void) {
    start_work();
    device_memory(0, 256 << 20);
    CHECK(hsa_amd_memory_pool_free(device_memory(0, 32 << 20)));
    void *first_page = device_memory(0, 4096);
    for (long page = 0; page < count; page++) device_memory(0, 4096);
    busy(400000);
    CHECK(hsa_amd_memory_pool_free(first_page));
    device_memory(0, 8 << 20);
    run_kernels(1);
}

static void roctx(const char *name) { REQUIRE(((int (*)(uint64_t))dlsym(RTLD_DEFAULT, name))(0) == 0); }

/* Frees in the second window, before the cut, what it allocated in the first. Holds 8 MiB after it. */
static void frees_in_a_later_window(void) {
    start_work();
    void *memory = device_memory(0, 64 << 20);
    roctx("roctxProfilerPause");
    roctx("roctxProfilerResume");
    CHECK(hsa_amd_memory_pool_free(memory));
    busy(400000);
    device_memory(0, 8 << 20);
    run_kernels(1);
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(workers_and_a_crash), SCENARIO(idle_workers), SCENARIO(loads),
                                    SCENARIO(drops_privileges),    SCENARIO(holds_memory),
                                    SCENARIO(frees_in_a_later_window), {NULL, NULL}};
    run_main(scenarios, argc, argv);
}
