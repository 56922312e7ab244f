// A second code object, beside kernels.hip. Every kernel's name begins with "other_".
#include <hip/hip_runtime.h>

extern "C" __global__ void other_first(int *out) { if (out) out[threadIdx.x] = 4; }

// Has more values alive than the registers that it is allowed.
extern "C" __global__ __attribute__((amdgpu_num_vgpr(12))) void other_spills(volatile int *out) {
    int values[48];
#pragma unroll
    for (int i = 0; i < 48; i++) values[i] = out[threadIdx.x + i];
#pragma unroll
    for (int i = 0; i < 48; i++) out[threadIdx.x + i] = values[47 - i];
}
