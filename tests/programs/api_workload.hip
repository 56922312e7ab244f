// Knows nothing of tracers. It launches 750 alpha and 250 beta kernels on two streams.
#include "check.h"
#include "kernels.hip"

int main() {
    hipStream_t other;
    CHECK(hipStreamCreate(&other));
    for (int i = 0; i < 250; i++) {
        for (int n = 0; n < 3; n++) alpha<<<1, 64>>>(nullptr);
        beta<<<1, 64, 0, other>>>(nullptr);
    }
    CHECK(hipDeviceSynchronize());
}
