// Like server.c, through HIP: each line of input is a number of kernels to launch.
#include <hip/hip_runtime.h>

#include "check.h"

extern "C" __global__ void step(int *out) { if (out) out[threadIdx.x] = 1; }

int main() {
    for (int number = 1, count; scanf("%d", &count) == 1; number++) {
        while (count--) step<<<1, 64>>>(nullptr);
        CHECK(hipDeviceSynchronize());
        printf("done %d 0\n", number);
        fflush(stdout);
    }
}
