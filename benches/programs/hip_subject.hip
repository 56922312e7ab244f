// The HIP program that is measured. It answers lines "JOB COUNT THREADS" as subject.c does.
// Under callgrind it is instrumented only from its first job on, since HIP is slow to start.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <sched.h>

#include <atomic>

#include "check.h"
#include "hip_tables.h"
#include "pin.h"
#include "rccl.h"

enum { BURST = 1000, GRAPH_NODES = 1000 };

__global__ void step(int *counter) { *counter += 1; }

static hipStream_t stream;
static hipGraphExec_t replay;
static int *counter;
static std::atomic<bool> is_held;

// Valgrind's client request for CALLGRIND_START_INSTRUMENTATION, which does nothing natively.
static void start_counting() {
#ifndef __HIP_DEVICE_COMPILE__
    volatile uint64_t request[6] = {('C' << 24 | 'T' << 16) + 4};
    uint64_t answer = 0;
    asm volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                 : "+d"(answer) : "a"(request) : "cc", "memory");
#endif
}

static void launch(long kernels) {
    void *arguments[] = {&counter};
    for (long i = 0; i < kernels; i++) CHECK(hipLaunchKernel((void *)step, 1, 64, arguments, 0, stream));
}

static void replay_nodes(long nodes) {
    for (long i = 0; i < nodes; i += GRAPH_NODES) CHECK(hipGraphLaunch(replay, stream));
}

// Callgrind counts what these two do.
extern "C" __attribute__((noinline)) void launches_counted(long kernels) { launch(kernels); asm volatile(""); }
extern "C" __attribute__((noinline)) void nodes_counted(long nodes) { replay_nodes(nodes); asm volatile(""); }

// A collective of the library that RCCL_LIBRARY names, and a HIP call that does as little.
static int (*all_reduce)(void *, void *, size_t, int, int, comm_t, void *);
static comm_t world;

static void load_rccl() {
    const char *path = getenv("RCCL_LIBRARY");
    void *library = path ? dlopen(path, RTLD_NOW) : nullptr;
    if (!library) return;
    *(void **)&all_reduce = dlsym(library, "ncclAllReduce");
    CHECK(((int (*)(comm_t *, int, unique_id_t, int))dlsym(library, "ncclCommInitRank"))(&world, 2, {}, 0));
}

extern "C" __attribute__((noinline)) void collectives_counted(long calls) {
    for (long i = 0; i < calls; i++) all_reduce(counter, counter, 1, FLOAT32, SUM, world, stream);
}

extern "C" __attribute__((noinline)) void queries_counted(long calls) {
    for (long i = 0; i < calls; i++) (void)hipPeekAtLastError();
}

static void hold(hipStream_t, hipError_t, void *) {
    while (is_held) usleep(100);
}

// Times only the launching, in bursts that the queue has room for. No kernel of a `held` burst
// finishes during it, so every such burst takes the same instructions.
static uint64_t in_bursts(void (*burst)(long), long count, bool held) {
    uint64_t total = 0, done = 0;
    for (; done < (uint64_t)count; done += BURST) {
        is_held = held;
        if (held) CHECK(hipStreamAddCallback(stream, hold, nullptr, 0));
        uint64_t start = boottime_ns();
        burst(BURST);
        total += boottime_ns() - start;
        is_held = false;
        CHECK(hipStreamSynchronize(stream));
    }
    return total * count / done;
}

int main() {
    hand_over_if_asked();
    CHECK(hipMalloc(&counter, sizeof *counter));
    CHECK(hipStreamCreate(&stream));
    load_rccl();
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(GRAPH_NODES);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    // Threads inherit the pin, so the tracer's must have started by then.
    launch(1);
    CHECK(hipStreamSynchronize(stream));
    pin(0);
    start_counting();

    char job[32];
    for (long count, threads; scanf("%31s %ld %ld", job, &count, &threads) == 3;) {
        void (*burst)(long) = nullptr;
        if (strncmp(job, "launches", 8) == 0) burst = launches_counted;
        if (strncmp(job, "nodes", 5) == 0) burst = nodes_counted;
        if (strcmp(job, "collectives") == 0) burst = collectives_counted;
        if (strcmp(job, "queries") == 0) burst = queries_counted;
        REQUIRE(burst && count > 0 && threads == 1);
        printf("%" PRIu64 "\n", in_bursts(burst, count, strstr(job, "_held")));
        fflush(stdout);
    }
}
