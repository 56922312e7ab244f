// Loops with one planted cause of slowness each. The arguments are the cause and the count of steps.
//
// The software GPU times a kernel by its workgroups, and the tests give each 1 µs.
#include <hip/hip_runtime.h>

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "check.h"
#include "range.hpp"

extern "C" __global__ void gemm(float *) {}
extern "C" __global__ void norm(float *) {}
extern "C" __global__ void paged_attention(float *) {}
extern "C" __global__ void ncclKernel(float *) {}
template <int> __global__ void layer(float *) {}

constexpr size_t MIB = 1 << 20;

static int steps;
static float *weights;

static void launch(void (*kernel)(float *), unsigned workgroups, hipStream_t stream = nullptr) {
    void *arguments[] = {&weights};
    CHECK(hipLaunchKernel((void *)kernel, workgroups, 256, arguments, 0, stream));
}

static void compute_on_the_host(uint64_t microseconds) {
    for (uint64_t end = boottime_ns() + 1000 * microseconds; boottime_ns() < end;) {}
}

template <typename Step> static void repeat(Step step, const char *name = "step") {
    for (int number = 0; number < steps; number++) {
        Range range(name);
        step(number);
    }
    CHECK(hipDeviceSynchronize());
}

// The host runs ahead, after a start-up that is longer than the loop.
static void healthy() {
    launch(norm, 10);
    CHECK(hipDeviceSynchronize());
    usleep(300'000);
    repeat([](int) {
        launch(gemm, 4000);
        launch(norm, 1000);
    });
}

static void launches() {
    repeat([](int) {
        compute_on_the_host(15);
        launch(norm, 1);
    });
}

static void waits() {
    repeat([](int) {
        launch(gemm, 1000);
        CHECK(hipDeviceSynchronize());
        usleep(4000);
    });
}

static void copies() {
    std::vector<char> batch(32 * MIB, 1);
    void *input;
    CHECK(hipMalloc(&input, batch.size()));
    repeat([&](int) {
        CHECK(hipMemcpy(input, batch.data(), batch.size(), hipMemcpyHostToDevice));
        launch(gemm, 100);
    });
}

// GPU 0 waits for GPU 1, computes beside a longer collective, copies, and waits for the host.
// It prints the times before and after each launch, by name.
static void every_part() {
    hipStream_t compute, transfer, other;
    hipEvent_t ready;
    void *batch;
    CHECK(hipHostMalloc(&batch, 16 * MIB));
    CHECK(hipStreamCreateWithFlags(&compute, hipStreamNonBlocking));
    CHECK(hipStreamCreateWithFlags(&transfer, hipStreamNonBlocking));
    CHECK(hipSetDevice(1));
    CHECK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    CHECK(hipEventCreate(&ready));

    std::map<std::string, std::string> times;
    auto timed = [&](const char *name, auto call) {
        uint64_t before = boottime_ns();
        call();
        uint64_t after = boottime_ns();
        times[name] += " " + std::to_string(before) + " " + std::to_string(after);
    };
    repeat([&](int) {
        CHECK(hipSetDevice(1));
        timed("norm", [&] { launch(norm, 4000, other); });
        CHECK(hipEventRecord(ready, other));
        CHECK(hipSetDevice(0));
        CHECK(hipStreamWaitEvent(compute, ready, 0));
        CHECK(hipStreamWaitEvent(transfer, ready, 0));
        timed("gemm", [&] { launch(gemm, 2000, compute); });
        timed("ncclKernel", [&] { launch(ncclKernel, 5000, transfer); });
        timed("copy", [&] { CHECK(hipMemcpyAsync(weights, batch, 16 * MIB, hipMemcpyHostToDevice, transfer)); });
        CHECK(hipDeviceSynchronize());
        usleep(3000);
    });
    for (auto &[name, list] : times) printf("%s%s\n", name.c_str(), list.c_str());
}

// Each step keeps a part of the cache, and gives back a larger workspace.
static void leak() {
    repeat([](int) {
        void *workspace, *kept;
        CHECK(hipMalloc(&workspace, 64 * MIB));
        {
            Range range("append_cache");
            CHECK(hipMalloc(&kept, 4 * MIB));
        }
        launch(gemm, 10'000);
        CHECK(hipFree(workspace));
    });
}

static void out_of_memory() {
    void *cache;
    {
        Range range("kv_cache");
        CHECK(hipMalloc(&cache, 10240 * MIB));
    }
    repeat([&](int number) {
        Range range("prefill");
        // Some are more than is left, and some more than the GPU has.
        void *memory = cache;
        REQUIRE(hipMalloc(&memory, (number % 2 ? 65536 : 8192) * MIB) == hipErrorOutOfMemory);
        launch(gemm, 1000);
    });
}

// A server whose middle step is slow, as `spike` makes it.
template <typename Spike> static void serve(Spike spike) {
    auto step = [&](int number) {
        bool is_slow = number == steps / 2;
        {
            Range range("schedule");
            spike(is_slow);
        }
        launch(gemm, 1000);
        launch(paged_attention, is_slow && spike.is_in_kernel ? 300'000 : 200);
        CHECK(hipDeviceSynchronize());
    };
    repeat(step, "decode_step");
}

static void kernel_spike() {
    struct {
        bool is_in_kernel = true;
        void operator()(bool) {}
    } spike;
    serve(spike);
}

static void host_spike() {
    struct {
        bool is_in_kernel = false;
        void operator()(bool is_slow) {
            if (is_slow) usleep(300'000);
        }
    } spike;
    serve(spike);
}

static void lock_spike() {
    struct {
        bool is_in_kernel = false;
        void operator()(bool is_slow) {
            if (!is_slow) return;
            static std::mutex lock;
            std::atomic<bool> is_held{false};
            std::thread other([&] {
                std::lock_guard<std::mutex> guard(lock);
                Range range("evict_cache");
                is_held = true;
                usleep(300'000);
            });
            while (!is_held) usleep(100);
            std::lock_guard<std::mutex> guard(lock);
            other.join();
        }
    } spike;
    serve(spike);
}

template <int... numbers> static void launch_layers(std::integer_sequence<int, numbers...>) {
    (launch(layer<numbers>, 1 + numbers % 5), ...);
}

// The job that the benchmark records: 480 kernels to a step.
static void train() {
    void *batch;
    CHECK(hipHostMalloc(&batch, 4096));
    repeat([&](int) {
        CHECK(hipMemcpyAsync(weights, batch, 4096, hipMemcpyHostToDevice, nullptr));
        for (const char *phase : {"forward", "backward"}) {
            Range range(phase);
            for (int block = 0; block < 10; block++) launch_layers(std::make_integer_sequence<int, 24>());
        }
        CHECK(hipStreamSynchronize(nullptr));
    });
}

static const scenario_t SCENARIOS[] = {
    SCENARIO(healthy),    SCENARIO(launches),      SCENARIO(waits),        SCENARIO(copies),
    SCENARIO(leak),       SCENARIO(out_of_memory), SCENARIO(kernel_spike), SCENARIO(host_spike),
    SCENARIO(lock_spike), SCENARIO(train),         SCENARIO(every_part),   {NULL, NULL},
};

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    steps = atoi(arguments[2]);
    {
        Range range("load_weights");
        CHECK(hipMalloc(&weights, 256 * MIB));
    }
    run_scenario(SCENARIOS, arguments[1]);
}
