// A library through which the Python tests launch kernels. A kernel's workgroups say which it is.
#include <hip/hip_runtime.h>

__global__ void tagged() {}

extern "C" int launch(unsigned tag) {
    tagged<<<tag, 1>>>();
    return hipGetLastError();
}

extern "C" int synchronize() { return hipDeviceSynchronize(); }
