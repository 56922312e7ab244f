/* The program that is measured, with or without a tracer. It answers each line "JOB COUNT THREADS"
 * on its input with the nanoseconds that the job took. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <x86intrin.h>

#include "hsa_test.h"
#include "pin.h"

enum { BURST = 1000, MAX_THREADS = 2 };

static hsa_queue_t *queue;
static kernel_t alpha;
static hsa_signal_t probe, counter, own[BURST];
static long count;

static uint64_t calls(void) {
    uint64_t start = boottime_ns();
    for (long i = 0; i < count; i++) hsa_signal_load_relaxed(probe);
    return boottime_ns() - start;
}

static int ascending(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* The 99.9th percentile of single calls, each with one reading of the clock. */
static uint64_t slow_call(void) {
    uint32_t *ticks = memset(malloc(count * sizeof *ticks), 1, count * sizeof *ticks);
    uint64_t start = boottime_ns(), first = __rdtsc(), last = first;
    for (long i = 0; i < count; i++) {
        hsa_signal_load_relaxed(probe);
        uint64_t now = __rdtsc();
        ticks[i] = now - last, last = now;
    }
    double ns_per_tick = (double)(boottime_ns() - start) / (last - first);
    qsort(ticks, count, sizeof *ticks, ascending);
    uint64_t slow = ticks[count - 1 - count / 1000] * ns_per_tick;
    free(ticks);
    return slow * count;
}

static uint64_t ranges(void) {
    int (*push)(const char *) = dlsym(RTLD_DEFAULT, "roctxRangePushA");
    int (*pop)(void) = dlsym(RTLD_DEFAULT, "roctxRangePop");
    REQUIRE(push && pop);
    uint64_t start = boottime_ns();
    for (long i = 0; i < count; i++) push("forward"), pop();
    return boottime_ns() - start;
}

static void at_once(long kernels);

/* Times only the enqueueing, in bursts that the queue has room for. */
static uint64_t in_bursts(void (*enqueue)(long kernels)) {
    uint64_t total = 0;
    for (long left = count; left > 0; left -= BURST) {
        hsa_signal_store_relaxed(counter, BURST + 1);
        for (int i = 0; i < BURST; i++) hsa_signal_silent_store_relaxed(own[i], 1);
        /* On ROCr 7.2, a pass-through queue crashes if a large batch wraps around its ring. */
        while (enqueue == at_once && hsa_queue_load_write_index_relaxed(queue) % queue->size + BURST > queue->size) drain(queue);
        uint64_t start = boottime_ns();
        enqueue(left < BURST ? left : BURST);
        total += boottime_ns() - start;
        drain(queue);
    }
    return total;
}

static void without_signals(long kernels) {
    for (long i = 0; i < kernels; i++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
}

static void with_own_signals(long kernels) {
    for (long i = 0; i < kernels; i++) launch(queue, alpha, 1, NULL, true, own[i]);
}

static void with_one_signal(long kernels) {
    for (long i = 0; i < kernels; i++) launch(queue, alpha, 1, NULL, true, counter);
}

/* As a graph is replayed: one reservation and one ring of the doorbell. */
static void at_once(long kernels) {
    hsa_kernel_dispatch_packet_t *ring = queue->base_address;
    hsa_kernel_dispatch_packet_t packet = kernel_packet(alpha, 1, NULL, true, NO_SIGNAL);
    uint64_t first = hsa_queue_add_write_index_scacq_screl(queue, kernels);
    for (long i = 0; i < kernels; i++) ring[(first + i) & (queue->size - 1)] = packet;
    hsa_signal_store_screlease(queue->doorbell_signal, first + kernels - 1);
}

static uint64_t enqueue(void) { return in_bursts(without_signals); }
static uint64_t enqueue_own(void) { return in_bursts(with_own_signals); }
static uint64_t enqueue_shared(void) { return in_bursts(with_one_signal); }
static uint64_t enqueue_graph(void) { return in_bursts(at_once); }

__attribute__((noipa)) static void held_kernels(long kernels) { without_signals(kernels); }

/* No kernel finishes during its burst, so every burst takes the same instructions. */
static void behind_a_barrier(long kernels) {
    barrier(queue, own[0], NO_SIGNAL);
    held_kernels(kernels);
    hsa_signal_store_screlease(own[0], 0);
}

static uint64_t enqueue_held(void) { return in_bursts(behind_a_barrier); }

/* Bursts in which the program itself makes no system call. */
static uint64_t enqueue_spinning(void) {
    uint64_t start = boottime_ns();
    for (long left = count; left > 0; left -= BURST) {
        hsa_signal_silent_store_relaxed(counter, 1);
        without_signals(left < BURST ? left : BURST);
        barrier(queue, NO_SIGNAL, counter);
        while (hsa_signal_load_scacquire(counter) != 0) _mm_pause();
    }
    return boottime_ns() - start;
}

static uint64_t sustained(void) {
    uint64_t start = boottime_ns();
    without_signals(count);
    drain(queue);
    return boottime_ns() - start;
}

/* The processor time so far of the threads whose names begin with "ringtrace". */
static uint64_t tracer_cpu_ns(void) {
    uint64_t total = 0, ns;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        if (!file) continue;
        bool ours = fgets(name, sizeof name, file) && strncmp(name, "ringtrace", 9) == 0;
        fclose(file);
        snprintf(path, sizeof path, "/proc/self/task/%s/schedstat", task->d_name);
        if (!ours || !(file = fopen(path, "r"))) continue;
        if (fscanf(file, "%" SCNu64, &ns) == 1) total += ns;
        fclose(file);
    }
    closedir(tasks);
    return total;
}

/* What those threads use while the program sleeps for `count` microseconds. */
static uint64_t idle(void) {
    usleep(100000);
    uint64_t before = tracer_cpu_ns();
    /* Without such threads, or without schedstat, any tracer would seem to cost nothing. */
    REQUIRE(before != 0);
    usleep(count);
    return tracer_cpu_ns() - before;
}

static uint64_t idle_behind_a_kernel(void) {
    hsa_signal_t gate = new_signal(1);
    barrier(queue, gate, NO_SIGNAL);
    without_signals(1);
    uint64_t used = idle();
    hsa_signal_store_screlease(gate, 0);
    drain(queue);
    return used;
}

/* Not a time: the bytes of resident memory. */
static uint64_t resident(void) {
    uint64_t pages;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(fscanf(file, "%*u %" SCNu64, &pages) == 1);
    fclose(file);
    return pages * getpagesize();
}

typedef uint64_t (*job_t)(void);

static void *run_beside(void *job) {
    pin(1);
    return (void *)((job_t)job)();
}

static uint64_t run_job(job_t job, int threads) {
    pthread_t other;
    void *other_ns = NULL;
    if (threads > 1) REQUIRE(pthread_create(&other, NULL, run_beside, job) == 0);
    uint64_t ns = job();
    if (threads > 1) pthread_join(other, &other_ns);
    return (ns + (uint64_t)other_ns) / threads;
}

#define JOB(function) {#function, function}

int main(void) {
    static const struct {
        const char *name;
        job_t run;
    } jobs[] = {JOB(calls),         JOB(slow_call),      JOB(ranges),    JOB(enqueue),
                JOB(enqueue_own),   JOB(enqueue_shared), JOB(sustained), JOB(idle),
                JOB(enqueue_graph), JOB(enqueue_held),   JOB(resident),  JOB(enqueue_spinning),
                JOB(idle_behind_a_kernel)};
    start_hsa();
    alpha = find_kernel(load_kernels(0), 0, "alpha");
    queue = new_queue(0, 4096);
    probe = new_signal(0), counter = new_signal(0);
    for (int i = 0; i < BURST; i++) own[i] = new_signal(1);
    /* Threads inherit the pin, so the tracer's must have started by then. */
    without_signals(1);
    drain(queue);
    pin(0);

    char name[32];
    for (int threads; scanf("%31s %ld %d", name, &count, &threads) == 3;) {
        size_t job = 0;
        while (job < sizeof jobs / sizeof *jobs && strcmp(jobs[job].name, name) != 0) job++;
        REQUIRE(job < sizeof jobs / sizeof *jobs && threads <= MAX_THREADS);
        printf("%" PRIu64 "\n", run_job(jobs[job].run, threads));
        fflush(stdout);
    }
    return 0;
}
