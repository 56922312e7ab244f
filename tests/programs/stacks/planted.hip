// A training loop with a slow line, a needless wait and a leak, which the tests find by their
// comments. With the argument `idle` the host is slow after each wait. With `hang` it ends in a
// kernel that never finishes, and is killed.
#include <hip/hip_runtime.h>
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <string>
#include <unistd.h>
#include <vector>

#define CHECK(call) ((call) == hipSuccess ? (void)0 : std::abort())

extern "C" __attribute__((weak)) int roctxRangePushA(const char*);
extern "C" __attribute__((weak)) int roctxRangePop();

__global__ void scale(float*) {}
extern "C" __global__ void soft_gpu_gate(unsigned long*) {}

namespace model {

// It is inlined, and launches the same kernel as the rest.
static inline void slow_metric(float* data, int step) {
    scale<<<step == 7 ? 20000 : 2000, 64>>>(data); // slow line
}

__attribute__((noinline)) void forward(float* data) {
    std::vector<int> layers = {10, 20, 30};
    std::for_each(layers.begin(), layers.end(), [data](int workgroups) {
        scale<<<workgroups, 64>>>(data); // usual line
    });
}

} // namespace model

int main(int count, char** arguments) {
    std::string scenario = count > 1 ? arguments[1] : "";
    float *data, *kept;
    CHECK(hipMalloc(&data, 64 << 20)); // weights
    std::vector<char> batch(1 << 20);
    // The runtime's first copy sets it up, which is not to count as a wait.
    CHECK(hipMemcpyAsync(data, batch.data(), batch.size(), hipMemcpyHostToDevice));
    CHECK(hipMemcpy(data, batch.data(), batch.size(), hipMemcpyHostToDevice)); // upload

    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t update;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    scale<<<5, 64, 0, stream>>>(data);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&update, graph, nullptr, nullptr, 0));

    for (int step = 0; step < 20; step++) {
        roctxRangePushA("step");
        model::forward(data);
        CHECK(hipGraphLaunch(update, stream)); // replay
        model::slow_metric(data, step);
        CHECK(hipDeviceSynchronize()); // needless wait
        CHECK(hipMalloc(&kept, 2 << 20)); // leak
        roctxRangePop();
        usleep(scenario == "idle" ? 30000 : 2000);
    }
    if (hipMalloc(&kept, size_t(1) << 50) == hipSuccess) std::abort(); // too much

    if (scenario == "hang") {
        unsigned long* closed;
        CHECK(hipHostMalloc(&closed, sizeof *closed));
        *closed = 0;
        soft_gpu_gate<<<1, 1>>>(closed); // hang
        std::raise(SIGKILL);
    }
}
