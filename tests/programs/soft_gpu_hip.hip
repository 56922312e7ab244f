// Ordinary uses of HIP on the software GPU. The first argument names a scenario.
#include <hip/hip_runtime.h>

#include <vector>

#include "check.h"

extern "C" __global__ void step(int *out) { out[threadIdx.x] = 1; }

extern "C" __global__ void spill(int *out) {
    volatile int spilled[256];
    spilled[out[0]] = 1;
    out[1] = spilled[out[2]];
}

// Device memory, and what it should hold.
struct Mirrored {
    static constexpr size_t bytes = 1 << 20;
    std::vector<char> expected;
    char *device;

    explicit Mirrored(int period) : expected(bytes) {
        for (size_t i = 0; i < bytes; i++) expected[i] = i % period;
        CHECK(hipMalloc(&device, bytes));
        CHECK(hipMemcpy(device, expected.data(), bytes, hipMemcpyHostToDevice));
    }

    bool agrees() const {
        std::vector<char> actual(bytes);
        CHECK(hipDeviceSynchronize());
        CHECK(hipMemcpy(actual.data(), device, bytes, hipMemcpyDeviceToHost));
        return actual == expected;
    }
};

static void linear() {
    Mirrored from(251), to(241);
    for (size_t bytes : {1, 3, 4, 16, 1000, 4096, 65539, 500000})
        for (size_t source : {0, 1, 4, 16})
            for (size_t target : {0, 2, 4, 32}) {
                CHECK(hipMemcpy(to.device + target, from.device + source, bytes,
                                hipMemcpyDeviceToDevice));
                memcpy(&to.expected[target], &from.expected[source], bytes);
                REQUIRE(to.agrees());
                // HIP 5.2 turns a fill that ends before the next multiple of 8 into an endless one.
                if (bytes < 8 && (target + source) % 8 != 0) continue;
                CHECK(hipMemset(to.device + target + source, 0x55 + source, bytes));
                memset(&to.expected[target + source], 0x55 + source, bytes);
                REQUIRE(to.agrees());
            }
    CHECK(hipMemsetD32(to.device + 4, 0x04030201, 999));
    for (int i = 0; i < 4 * 999; i++) to.expected[4 + i] = 1 + i % 4;
    CHECK(hipMemsetD16(to.device + 8002, 0x0201, 999));
    for (int i = 0; i < 2 * 999; i++) to.expected[8002 + i] = 1 + i % 2;
    REQUIRE(to.agrees());
}

static void rectangles() {
    Mirrored from(251), to(241);
    char *pinned;
    CHECK(hipHostMalloc(&pinned, from.bytes));
    memcpy(pinned, from.expected.data(), from.bytes);
    const size_t rows = 37, from_pitch = 512, to_pitch = 768;
    for (size_t width : {33, 100, 256})
        for (size_t offset : {0, 3, 4, 16}) {
            for (char *source : {from.device, pinned, from.expected.data()}) {
                auto kind = source == from.device ? hipMemcpyDeviceToDevice : hipMemcpyHostToDevice;
                CHECK(hipMemcpy2D(to.device + offset, to_pitch, source + 2 * offset, from_pitch,
                                  width, rows, kind));
                for (size_t row = 0; row < rows; row++)
                    memcpy(&to.expected[offset + row * to_pitch],
                           pinned + 2 * offset + row * from_pitch, width);
                REQUIRE(to.agrees());
                CHECK(hipMemset2D(to.device + offset, to_pitch, 9, width, rows));
                for (size_t row = 0; row < rows; row++)
                    memset(&to.expected[offset + row * to_pitch], 9, width);
                REQUIRE(to.agrees());
            }
        }
}

static void streams() {
    hipStream_t first, second;
    hipEvent_t before, after;
    CHECK(hipStreamCreate(&first));
    CHECK(hipStreamCreate(&second));
    CHECK(hipEventCreate(&before));
    CHECK(hipEventCreate(&after));
    CHECK(hipEventRecord(before, first));
    step<<<dim3(10, 2), 128, 0, first>>>(nullptr);
    CHECK(hipEventRecord(after, first));
    CHECK(hipStreamWaitEvent(second, after, 0));
    spill<<<1, 64, 0, second>>>(nullptr);
    CHECK(hipDeviceSynchronize());
    float ms;
    CHECK(hipEventElapsedTime(&ms, before, after));
    printf("elapsed_us %.0f\n", ms * 1000);
}

static void graph() {
    hipStream_t stream;
    hipGraph_t captured;
    hipGraphExec_t executable;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int i = 0; i < 5; i++) step<<<1 + i, 64, 0, stream>>>(nullptr);
    CHECK(hipStreamEndCapture(stream, &captured));
    CHECK(hipGraphInstantiate(&executable, captured, nullptr, nullptr, 0));
    for (int i = 0; i < 3; i++) CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
}

static void stream_values() {
    hipStream_t stream;
    uint64_t *awaited, *written;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipExtMallocWithFlags((void **)&awaited, 8, hipMallocSignalMemory));
    CHECK(hipHostMalloc(&written, 8));
    *awaited = *written = 0;
    CHECK(hipStreamWaitValue64(stream, awaited, 5, hipStreamWaitValueGte));
    CHECK(hipStreamWriteValue32(stream, written, 42, 0));
    __atomic_store_n(awaited, 4, __ATOMIC_RELEASE);
    usleep(30000);
    REQUIRE(__atomic_load_n(written, __ATOMIC_ACQUIRE) == 0);
    __atomic_store_n(awaited, 6, __ATOMIC_RELEASE);
    CHECK(hipStreamSynchronize(stream));
    REQUIRE(*written == 42);
}

// HIP 7 takes a pool's memory from the virtual memory API, piece by piece as the pool grows.
static void pool() {
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    for (size_t bytes : {1 << 20, 300 << 20, 1 << 12}) {
        char *device, ends[2] = {};
        CHECK(hipMallocAsync((void **)&device, bytes, stream));
        CHECK(hipMemsetAsync(device, 7, bytes, stream));
        for (size_t end : {0, 1})
            CHECK(hipMemcpyAsync(&ends[end], device + end * (bytes - 1), 1, hipMemcpyDeviceToHost,
                                 stream));
        CHECK(hipFreeAsync(device, stream));
        CHECK(hipStreamSynchronize(stream));
        REQUIRE(ends[0] == 7 && ends[1] == 7);
    }
}

static void cooperative() {
    int *out = nullptr;
    void *arguments[] = {&out};
    step<<<1, 64>>>(out);
    CHECK(hipLaunchCooperativeKernel((void *)step, 2, 64, arguments, 0, nullptr));
    step<<<3, 64>>>(out);
    CHECK(hipDeviceSynchronize());
}

// The module is unloaded while its kernel still runs.
static void fault() {
    uint64_t *gate;
    hipModule_t module;
    hipFunction_t kernel;
    void *arguments[] = {&gate};
    CHECK(hipHostMalloc(&gate, 8));
    *gate = 0;
    CHECK(hipModuleLoad(&module, getenv("KERNELS_PATH")));
    CHECK(hipModuleGetFunction(&kernel, module, "soft_gpu_gate"));
    CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    REQUIRE(hipStreamQuery(nullptr) == hipErrorNotReady);
    // The kernel reports nothing, so a later one on another stream shows that it has launched.
    hipStream_t other;
    CHECK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    for (int i = 0; i < 2; i++) step<<<1, 1, 0, other>>>(nullptr);
    CHECK(hipStreamSynchronize(other));
    CHECK(hipModuleUnload(module));
    __atomic_store_n(gate, 0xdead000, __ATOMIC_RELEASE);
    // ROCr 5.2 can miss a fault while a second thread waits on a signal that has a handler.
    pause();
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(linear), SCENARIO(rectangles),    SCENARIO(streams),
                                    SCENARIO(graph),  SCENARIO(stream_values), SCENARIO(fault),
                                    SCENARIO(pool),   SCENARIO(cooperative),   {NULL, NULL}};
    run_scenario(scenarios, argv[1]);
}
