// Three launches of gemm, the last two in a range, then two of scale, and a copy. With an argument,
// the second and third lie between nested resumes and pauses, and the job is paused otherwise.
#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <vector>

#include "check.h"

__global__ void gemm(float *values) {
    __shared__ float tile[64];
    tile[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = tile[63 - threadIdx.x];
}

namespace lib {
template <size_t Factor> __global__ void scale(float *values) { values[threadIdx.x] *= Factor; }
}

template <typename Argument> static void roctx(const char *name, Argument argument) {
    if (void *function = dlsym(RTLD_DEFAULT, name)) ((int (*)(Argument))function)(argument);
}

int main(int argc, char **) {
    const bool has_regions = argc > 1;
    const auto steer = [&](const char *name) { if (has_regions) roctx(name, uint64_t{0}); };
    std::vector<float> host(1 << 20);
    float *device;
    CHECK(hipMalloc(&device, host.size() * sizeof(float)));
    steer("roctxProfilerPause");
    gemm<<<1, 64>>>(device);
    roctx("roctxRangePushA", "step");
    steer("roctxProfilerResume");
    steer("roctxProfilerResume");
    gemm<<<1, 64>>>(device);
    steer("roctxProfilerPause");
    gemm<<<1, 64>>>(device);
    steer("roctxProfilerPause");
    roctx("roctxRangePop", 0);
    for (int turn = 0; turn < 2; turn++) lib::scale<2><<<1, 64>>>(device);
    CHECK(hipMemcpy(host.data(), device, host.size() * sizeof(float), hipMemcpyDeviceToHost));
    puts("ran");
}
