// Copies and allocations as a HIP program makes them, timed with its own events.
#include <hip/hip_runtime.h>

#include "check.h"

int main() {
    const size_t bytes = 3 << 20;
    char *host, *device;
    hipStream_t stream;
    hipEvent_t before, after;
    CHECK(hipHostMalloc(&host, 2 * bytes));
    CHECK(hipMalloc(&device, bytes));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipEventCreate(&before));
    CHECK(hipEventCreate(&after));
    for (int round = 0; round < 100; round++) {
        memset(host, round, 4096);
        CHECK(hipEventRecord(before, stream));
        CHECK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, stream));
        CHECK(hipMemcpyAsync(host + bytes, device, bytes, hipMemcpyDeviceToHost, stream));
        CHECK(hipEventRecord(after, stream));
        CHECK(hipStreamSynchronize(stream));
        float ms;
        CHECK(hipEventElapsedTime(&ms, before, after));
        REQUIRE(ms > 0 && memcmp(host, host + bytes, 4096) == 0);
    }
    printf("device %" PRIuPTR "\n", (uintptr_t)device);
    CHECK(hipFree(device));
}
