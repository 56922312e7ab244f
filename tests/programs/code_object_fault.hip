// A kernel faults after its module has been unloaded, and the module's bytes zeroed and freed.
#include <hip/hip_runtime.h>

#include <fstream>
#include <iterator>
#include <vector>

#include "check.h"

extern "C" __global__ void bystander(int *out) { out[threadIdx.x] = 1; }

int main(int argc, char **argv) {
    std::ifstream file(argv[1], std::ios::binary);
    std::vector<char> contents(std::istreambuf_iterator<char>(file), {});
    void *elf = memcpy(malloc(contents.size()), contents.data(), contents.size());

    uint64_t *gate;
    hipModule_t module;
    hipFunction_t kernel;
    void *arguments[] = {&gate};
    CHECK(hipHostMalloc(&gate, 8));
    *gate = 0;
    CHECK(hipModuleLoadData(&module, elf));
    CHECK(hipModuleGetFunction(&kernel, module, "soft_gpu_gate"));
    CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    REQUIRE(hipStreamQuery(nullptr) == hipErrorNotReady);
    // The kernel reports nothing, so a later one on another stream shows that it has launched.
    hipStream_t other;
    CHECK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    for (int i = 0; i < 2; i++) bystander<<<1, 1, 0, other>>>(nullptr);
    CHECK(hipStreamSynchronize(other));

    CHECK(hipModuleUnload(module));
    explicit_bzero(elf, contents.size());
    free(elf);
    __atomic_store_n(gate, 0xdead000, __ATOMIC_RELEASE);
    // ROCr 5.2 can miss a fault while a second thread waits on a signal that has a handler.
    pause();
}
