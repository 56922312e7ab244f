#include <hip/hip_runtime.h>

// 38 vector, 22 accumulation and 51 scalar registers, which are allocated as 40, 24 and 64.
extern "C" __global__ void uses_registers() { asm volatile("" ::: "v37", "a21", "s50"); }
