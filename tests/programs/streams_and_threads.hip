// Names its threads after their first call, and prints each stream's handle.
#include <hip/hip_runtime.h>
#include <pthread.h>

#include <thread>

#include "check.h"

extern "C" __global__ void step() {}

static hipStream_t new_stream(const char *label) {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    printf("%s %" PRIuPTR "\n", label, (uintptr_t)stream);
    return stream;
}

int main() {
    hipStream_t kept = new_stream("kept");
    step<<<1, 1, 0, kept>>>();
    std::thread([] {
        hipStream_t own = new_stream("destroyed");
        step<<<2, 1, 0, own>>>();
        CHECK(pthread_setname_np(pthread_self(), "loader,\"1\""));
        CHECK(hipStreamSynchronize(own));
        CHECK(hipStreamDestroy(own));
    }).join();
    step<<<3, 1, 0, hipStreamPerThread>>>();
    CHECK(pthread_setname_np(pthread_self(), "trainer"));
    CHECK(hipDeviceSynchronize());
}
