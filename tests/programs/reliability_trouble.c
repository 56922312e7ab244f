/* A program in a bad environment. Arguments: SCENARIO COUNT [LIBRARY]. Link with -rdynamic. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "reliability.h"

static const char *library;
static volatile bool disk_is_stuck, stopping;
static volatile int disk_delay_us;

/* The trace is written through this, so the program can slow its disk down or stop it. */
ssize_t pwrite64(int fd, const void *bytes, size_t length, off64_t offset) {
    while (disk_is_stuck) usleep(1000);
    if (disk_delay_us) usleep(disk_delay_us);
    return syscall(SYS_pwrite64, fd, bytes, length, offset);
}

/* Code objects are written through this. */
ssize_t write(int fd, const void *bytes, size_t length) {
    while (disk_is_stuck && length > 4 && memcmp(bytes, "\177ELF", 4) == 0) usleep(1000);
    return syscall(SYS_write, fd, bytes, length);
}

static void calls(void) {
    start_work();
    hsa_signal_t counter = new_counter();
    for (long number = 0; number < count; number++) {
        errno = EDOM;
        numbered_call(counter, number);
        REQUIRE(errno == EDOM);
    }
    announce("done");
}

static void slow_disk(void) {
    disk_delay_us = 2000;
    calls();
}

/* All the work, a module's load included, must end while the disk stands still. */
static void stuck_for_ever(void) {
    start_work();
    disk_is_stuck = true;
    uint64_t longest = 0;
    hsa_signal_t counter = new_counter();
    for (long number = 0; number < count; number++) {
        uint64_t before = boottime_ns();
        numbered_call(counter, number);
        uint64_t took = boottime_ns() - before;
        if (took > longest) longest = took;
    }
    kernel_t kernel;
    load_renamed(0, &kernel);
    printf("longest %" PRIu64 "\n", longest);
}

static void stuck_for_a_while(void) {
    stuck_for_ever();
    disk_is_stuck = false;
}

/* Records COUNT calls, at most 100,000 a second, while the disk stands still. */
static void call_during_a_stall(void) {
    start_work();
    disk_is_stuck = true;
    hsa_signal_t counter = new_counter();
    uint64_t start = boottime_ns();
    for (long number = 0; number < count; number += 100) {
        numbered_calls(counter, number, number + 100);
        while (boottime_ns() < start + number * 10000) usleep(200);
    }
}

static void stall(void) {
    call_during_a_stall();
    disk_is_stuck = false;
}

static void killed_in_a_stall(void) {
    call_during_a_stall();
    raise(SIGKILL);
}

static volatile long calls_made;

/* Frees the disk once the calls have stood still for 300 ms, well before any is dropped. */
static void *end_the_stall(void *unused) {
    for (int still = 0; still < 6;) {
        long before = calls_made;
        usleep(50000);
        still = calls_made == before ? still + 1 : 0;
    }
    disk_is_stuck = false;
    return NULL;
}

/* The GPU idles between two kernels while the calls wait for the disk. */
static void stall_between_kernels(void) {
    start_work();
    run_kernels(1);
    disk_is_stuck = true;
    start_thread(end_the_stall, 0);
    hsa_signal_t counter = new_counter();
    for (; calls_made < count; calls_made++) numbered_call(counter, calls_made);
    run_kernels(1);
}

static void sudden_exit(void) {
    start_work();
    numbered_calls(new_counter(), 0, count);
    run_kernels(10);
    _exit(0);
}

static uint64_t tmpfs_bytes_in_use(void) {
    struct statvfs rings;
    CHECK(statvfs(getenv("RINGTRACE_RING_DIR"), &rings));
    return (rings.f_blocks - rings.f_bfree) * rings.f_frsize;
}

/* COUNT workers, one alive at a time, which end as Python's do or are killed. */
static void workers(void) {
    for (long worker = 0; worker < count; worker++) {
        pid_t child = fork();
        if (child == 0) {
            start_work();
            numbered_calls(new_counter(), 0, 100);
            run_kernels(2);
            if (worker % 2) raise(SIGKILL);
            _exit(0);
        }
        REQUIRE(waitpid(child, NULL, 0) == child);
    }
}

/* Does not end until somebody has recovered their rings. */
static void workers_then_wait(void) {
    workers();
    while (tmpfs_bytes_in_use() != 0) usleep(1000);
}

static void size_limit(void) {
    start_work();
    struct rlimit limit = {100000, 100000};
    CHECK(setrlimit(RLIMIT_FSIZE, &limit));
    numbered_calls(new_counter(), 0, count);
}

static void pauses(void) {
    start_work();
    hsa_signal_t counter = new_counter();
    numbered_calls(counter, 0, count);
    announce("half way");
    wait_for_test();
    numbered_calls(counter, count, 2 * count);
    run_kernels(10);
}

static pthread_barrier_t all_alive;

static void *call_together(void *counter) {
    numbered_calls((hsa_signal_t){(uint64_t)counter}, 0, 100);
    pthread_barrier_wait(&all_alive);
    numbered_calls((hsa_signal_t){(uint64_t)counter}, 100, 200);
    return NULL;
}

/* COUNT threads are alive at once. */
static void call_from_live_threads(void) {
    pthread_t threads[count];
    pthread_barrier_init(&all_alive, NULL, count);
    for (long i = 0; i < count; i++) threads[i] = start_thread(call_together, new_counter().handle);
    for (long i = 0; i < count; i++) CHECK(pthread_join(threads[i], NULL));
}

/* Prints the size and the free space of the rings' tmpfs. */
static void live_threads(void) {
    start_work();
    call_from_live_threads();
    struct statvfs rings;
    CHECK(statvfs(getenv("RINGTRACE_RING_DIR"), &rings));
    printf("tmpfs %lu %lu\n", rings.f_blocks, rings.f_bfree);
}

static void live_threads_then_death(void) {
    start_work();
    disk_is_stuck = true;
    call_from_live_threads();
    raise(SIGKILL);
}

static hsa_signal_t handler_counter;
static volatile long handler_calls;

static void call_in_handler(int signal) {
    hsa_signal_exchange_scacquire(handler_counter, 0);
    handler_calls++;
}

/* A timer interrupts this thread, which is mostly inside a hook, until COUNT handlers have run. */
static void signal_handler(void) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    start_work();
    hsa_signal_t counter = new_counter();
    handler_counter = new_counter();
    signal(SIGALRM, call_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    long number = 0;
    while (handler_calls < count) numbered_call(counter, number++);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    printf("calls %ld %ld\n", number, handler_calls);
}

static void eleven_kernels(void) {
    start_work();
    run_kernels(11);
}

/* LIBRARY's constructor calls this, with the dynamic loader's lock held. */
void (*in_constructor)(void);

static void open_and_close(void) {
    void *handle = dlopen(library, RTLD_NOW);
    REQUIRE(handle && dlclose(handle) == 0);
}

static void load_and_launch(long number) {
    kernel_t kernel;
    hsa_executable_t executable = load_renamed(number, &kernel);
    launch(queue, kernel, 1, NULL, true, NO_SIGNAL);
    drain(queue);
    CHECK(hsa_executable_destroy(executable));
}

static void *keep_opening(void *unused) {
    long opened = 0;
    for (; !stopping; opened++, usleep(50)) open_and_close();
    return (void *)opened;
}

static void *load_many(void *unused) {
    for (long i = 0; i < count; i++) load_and_launch(i);
    return NULL;
}

static void call_and_launch(void) { run_kernels(1); }

static void loads_race_dlopen(void) {
    start_work();
    in_constructor = call_and_launch;
    pthread_t opener = start_thread(keep_opening, 0), loader = start_thread(load_many, 0);
    CHECK(pthread_join(loader, NULL));
    stopping = true;
    void *opened;
    CHECK(pthread_join(opener, &opened));
    printf("opened %ld\n", (long)opened);
}

static void *first_calls(void *unused) {
    numbered_calls(new_counter(), 0, count);
    run_kernels(10);
    return NULL;
}

static void start_and_join(void) {
    start_work();
    CHECK(pthread_join(start_thread(first_calls, 0), NULL));
}

/* Neither a new thread's first hook nor our own threads may need the lock that the constructor holds. */
static void all_in_a_constructor(void) {
    in_constructor = start_and_join;
    open_and_close();
}

static void *launch_mangled(void *unused) {
    launch(queue, find_kernel(kernels, 0, "_Z5gammaPi"), 1, NULL, true, NO_SIGNAL);
    drain(queue);
    return NULL;
}

static void join_a_mangled_launch(void) { CHECK(pthread_join(start_thread(launch_mangled, 0), NULL)); }

/* Nor may a filter of kernels, which has to demangle this one's name. */
static void filter_in_a_constructor(void) {
    start_work();
    in_constructor = join_a_mangled_launch;
    open_and_close();
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {
        SCENARIO(calls),          SCENARIO(slow_disk),         SCENARIO(stuck_for_ever),
        SCENARIO(stuck_for_a_while), SCENARIO(size_limit),     SCENARIO(pauses),
        SCENARIO(live_threads),   SCENARIO(live_threads_then_death), SCENARIO(signal_handler),
        SCENARIO(eleven_kernels), SCENARIO(loads_race_dlopen), SCENARIO(all_in_a_constructor),
        SCENARIO(filter_in_a_constructor), SCENARIO(stall),    SCENARIO(killed_in_a_stall),
        SCENARIO(stall_between_kernels), SCENARIO(sudden_exit), SCENARIO(workers),
        SCENARIO(workers_then_wait), {NULL, NULL}};
    library = argc > 3 ? argv[3] : NULL;
    run_main(scenarios, argc, argv);
}
