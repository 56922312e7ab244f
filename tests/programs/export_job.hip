// Twenty kernels and two copies, on two streams.
#include <hip/hip_runtime.h>

#include "check.h"

template <typename T> __global__ void scale(T *values) { if (values) values[threadIdx.x] *= 2; }

int main() {
    const size_t bytes = 1 << 20;
    float *device, *host;
    CHECK(hipMalloc(&device, bytes));
    CHECK(hipHostMalloc(&host, bytes));
    for (int round = 0; round < 2; round++) {
        hipStream_t stream;
        CHECK(hipStreamCreate(&stream));
        CHECK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, stream));
        for (int step = 0; step < 10; step++) scale<<<64, 64, 0, stream>>>(device);
    }
    CHECK(hipDeviceSynchronize());
    CHECK(hipFree(device));
}
