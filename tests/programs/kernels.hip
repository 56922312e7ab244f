// The code object that hsa_test.h loads. The software GPU runs none of this code. A real GPU does,
// and most launches pass no arguments, so `out` may be null.
#include <hip/hip_runtime.h>

extern "C" __global__ void alpha(int *out) { if (out) out[threadIdx.x] = 1; }

extern "C" __global__ void beta(int *out) { if (out) out[threadIdx.x] = 2; }

// Its symbol is mangled: _Z5gammaPi.
__global__ void gamma(int *out) { if (out) out[threadIdx.x] = 3; }

extern "C" __global__ void uses_lds(int *out) {
    if (!out) return;
    __shared__ int shared[256];
    shared[threadIdx.x] = out[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = shared[255 - threadIdx.x];
}

extern "C" __global__ void uses_scratch(int *out) {
    if (!out) return;
    volatile int spilled[256];
    spilled[out[0]] = 1;
    out[1] = spilled[out[2]];
}

// The software GPU acts this one out, as it does any kernel whose name contains "soft_gpu_gate". It
// runs while *gate is 0. Store 1 to release it, or an unmapped address to make it fault.
extern "C" __global__ void soft_gpu_gate(volatile uint64_t *gate) {
    uint64_t value;
    while ((value = *gate) == 0) {}
    if (value != 1) *(uint64_t *)value = 1;
}
