// Launches from a deep stack. As a program it answers lines "JOB COUNT THREADS" as subject.c does.
// As a library it serves stacks_subject.py.
#include <hip/hip_runtime.h>
#include <sched.h>

#include "check.h"
#include "pin.h"

// With the frames of `timed_launches`, main and libc's start, a launch has 20.
enum { BURST = 1000, NESTED_FRAMES = 15 };

__global__ void step() {}

extern "C" void prepare() {
    step<<<1, 64>>>();
    CHECK(hipDeviceSynchronize());
    // Threads inherit the pin, so the tracer's must have started by then.
    pin(0);
}

// Times only the launching, in bursts that the queue has room for.
extern "C" __attribute__((noinline)) uint64_t timed_launches(uint64_t count) {
    uint64_t total = 0, done = 0;
    for (; done < count; done += BURST) {
        uint64_t start = boottime_ns();
        for (int i = 0; i < BURST; i++) CHECK(hipLaunchKernel((void *)step, 1, 64, nullptr, 0, nullptr));
        total += boottime_ns() - start;
        CHECK(hipDeviceSynchronize());
    }
    return total * count / done;
}

// Each depth is a function of its own, as in a real program.
template <int depth> __attribute__((noinline)) uint64_t nested(uint64_t count) {
    volatile uint64_t ns;
    if constexpr (depth == 1) ns = timed_launches(count);
    else ns = nested<depth - 1>(count);
    return ns;
}

int main() {
    prepare();
    for (long count; scanf("%*s %ld %*d", &count) == 1;) {
        printf("%" PRIu64 "\n", nested<NESTED_FRAMES>(count));
        fflush(stdout);
    }
}
