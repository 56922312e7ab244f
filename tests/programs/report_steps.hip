// A training loop. Its argument names a way in which it goes wrong, or one of these:
//   backward  runs a helper thread's kernels inside ranges, beside a thread that only logs
//   serve     holds 4 GiB, and runs as many steps as each line of input says
//
// The software GPU times a kernel by its workgroups.
#include <hip/hip_runtime.h>

#include <atomic>
#include <thread>

#include "check.h"
#include "range.hpp"

extern "C" __global__ void gemm(float *) {}
extern "C" __global__ void norm(float *) {}
extern "C" __global__ void norm_v2(float *) {}
extern "C" __global__ void extra(float *) {}

constexpr int STEPS = 20;

static const char *mode;
static float *weights;

static bool is(const char *name) { return !strcmp(mode, name); }

static void launch(void (*kernel)(float *), unsigned workgroups, unsigned size = 256) {
    void *arguments[] = {&weights};
    CHECK(hipLaunchKernel((void *)kernel, workgroups, size, arguments, 0, nullptr));
}

static void step(int number) {
    for (int layer = 0; layer < 9; layer++) launch(gemm, 400);
    if (is("shape")) launch(gemm, 200, 128);
    else launch(gemm, 100);
    if (is("renamed")) launch(norm_v2, 300);
    else launch(norm, 100);
    if (is("calls")) launch(norm, 100);
    if (is("new") && number == 3) launch(extra, 20000);
    float loss;
    if (is("copies")) CHECK(hipMemcpy(&loss, weights, sizeof loss, hipMemcpyDeviceToHost));
    CHECK(hipDeviceSynchronize());
}

static void train_with_a_helper_thread() {
    std::atomic<bool> is_logging{false}, is_done{false};
    std::thread logger([&] {
        Range range("write_log");
        is_logging = true;
        while (!is_done) usleep(1000);
    });
    while (!is_logging) usleep(100);
    for (int number = 0; number < 5; number++) {
        char name[32];
        snprintf(name, sizeof name, "step %d", number);
        Range whole(name);
        launch(norm, 1000);
        Range range("backward");
        std::thread([] { launch(gemm, 2000); }).join();
        CHECK(hipDeviceSynchronize());
    }
    std::thread([] { launch(extra, 500); }).join();
    CHECK(hipDeviceSynchronize());
    is_done = true;
    logger.join();
}

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    mode = arguments[1];
    CHECK(hipMalloc(&weights, is("memory") || is("serve") ? (size_t(4) << 30) + 4096 : 4096));
    if (is("backward")) {
        train_with_a_helper_thread();
    } else if (is("serve")) {
        for (int line = 1, steps; scanf("%d", &steps) == 1; line++) {
            while (steps--) step(0);
            printf("done %d 0\n", line);
            fflush(stdout);
        }
    } else {
        for (int number = 0; number < STEPS; number++) {
            if (is("abort") && number == 4) abort();
            if (is("exit") && number == 4) exit(1);
            step(number);
        }
    }
}
