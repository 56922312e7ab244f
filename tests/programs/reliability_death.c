/* A busy program that dies: HOW MICROSECONDS PROGRESS_FILE. It keeps its progress in that file. */
#include <sys/mman.h>

#include "reliability.h"

enum { WORKERS = 2, MOMENTS = 64 };

/* death.rs has the same layout. */
static volatile struct {
    uint64_t pid;
    struct {
        uint64_t thread, calls, launches;
        /* The time before call n is at n % MOMENTS. */
        uint64_t moments[MOMENTS];
    } workers[WORKERS];
} *progress;

/* A launch's count of workgroups tells it from all others. Worker 0 keeps loading new names. */
static void *work(void *argument) {
    long worker = (long)argument, calls = 0;
    __auto_type own = &progress->workers[worker];
    own->thread = gettid();
    hsa_queue_t *own_queue = new_queue(0, 64);
    hsa_signal_t counter = new_counter();
    kernel_t kernel = alpha;
    for (long launches = 0;; launches++) {
        if (worker == 0 && launches % 32 == 31 && launches < 4096) load_renamed(launches, &kernel);
        for (int i = 0; i < 100; i++) {
            own->moments[calls % MOMENTS] = boottime_ns();
            numbered_call(counter, calls);
            own->calls = ++calls;
        }
        launch(own_queue, kernel, 2 + launches * WORKERS + worker, NULL, true, NO_SIGNAL);
        own->launches = launches + 1;
        usleep(20);
    }
    return NULL;
}

static void killed(void) {
    for (;;) pause();
}

static void segfault(void) { *(volatile int *)8 = 1; }

static void aborted(void) { abort(); }

static void sudden_exit(void) { _exit(7); }

static void replaced(void) { execl("/bin/sh", "sh", "-c", "exit 9", NULL); }

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(killed),      SCENARIO(segfault), SCENARIO(aborted),
                                    SCENARIO(sudden_exit), SCENARIO(replaced), {NULL, NULL}};
    REQUIRE(argc == 4);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[3], O_RDWR), 0);
    REQUIRE(progress != MAP_FAILED);
    progress->pid = getpid();
    start_work();
    hold_a_kernel(NO_SIGNAL);
    for (long worker = 0; worker < WORKERS; worker++) start_thread(work, worker);
    while (progress->workers[0].launches == 0 || progress->workers[1].launches == 0) usleep(100);
    announce("busy");
    usleep(atol(argv[2]));
    run_main(scenarios, argc, argv);
}
