// One rank of a data-parallel training job. RANK and WORLD_SIZE say which, the ranks meet in the
// file named by the first argument, and the second is the number of steps. Rank 5 has a slow
// loader, and rank 0 writes a checkpoint half-way.
//
// The software GPU times a kernel by its workgroups. The all-reduce is one of its held kernels,
// which runs, as RCCL's does, until every rank has come.
#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <sys/mman.h>

#include <atomic>

#include "check.h"
#include "range.hpp"

struct soft_gpu_gate;
__global__ void ncclDevKernel_Generic(soft_gpu_gate *) {}

extern "C" __global__ void Cijk_Alik_Bljk_BBS_BH_MT128x128x32_MI32x32x8x1_SE_1LDSB1_GRVW8_ISA90a_WG64_4_1(float *) {}
extern "C" __global__ void Cijk_Ailk_Bjlk_BBS_BH_MT256x128x32_MI32x32x8x1_SE_1LDSB0_GRVW4_ISA90a_WG64_4_1(float *) {}
template <int head, bool causal> __global__ void flash_attention_forward(float *) {}
template <int head, bool causal> __global__ void flash_attention_backward(float *) {}
namespace at::native {
template <typename T> struct AddFunctor;
template <typename T> struct GeluFunctor;
template <int width, typename Functor> __global__ void vectorized_elementwise_kernel(float *) {}
template <typename T> __global__ void layer_norm_kernel(float *) {}
__global__ void fused_adam_kernel(float *) {}
}  // namespace at::native
using namespace at::native;

constexpr int LAYERS = 4;
constexpr size_t BATCH_BYTES = 1 << 20;

static float *weights;
static hipStream_t compute, network;
static std::atomic<int> *arrivals;
static int ranks;

static void launch(void (*kernel)(float *), unsigned workgroups) {
    void *arguments[] = {&weights};
    CHECK(hipLaunchKernel((void *)kernel, workgroups, 256, arguments, 0, compute));
}

static void meet() {
    static int meetings;
    ++*arrivals;
    for (meetings++; *arrivals < meetings * ranks;) usleep(500);
}

static void forward_layer() {
    launch(layer_norm_kernel<float>, 60);
    launch(Cijk_Alik_Bljk_BBS_BH_MT128x128x32_MI32x32x8x1_SE_1LDSB1_GRVW8_ISA90a_WG64_4_1, 900);
    launch(flash_attention_forward<128, true>, 500);
    launch(vectorized_elementwise_kernel<4, GeluFunctor<float>>, 80);
}

static void backward_layer() {
    launch(Cijk_Ailk_Bjlk_BBS_BH_MT256x128x32_MI32x32x8x1_SE_1LDSB0_GRVW4_ISA90a_WG64_4_1, 1700);
    launch(flash_attention_backward<128, true>, 1200);
    launch(vectorized_elementwise_kernel<4, AddFunctor<float>>, 40);
}

static hipGraphExec_t capture_forward() {
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamBeginCapture(compute, hipStreamCaptureModeGlobal));
    for (int layer = 0; layer < LAYERS; layer++) forward_layer();
    CHECK(hipStreamEndCapture(compute, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

// The all-reduce starts half-way through the backward pass, which hides a part of it.
static void backward(volatile uint64_t *gate) {
    Range range("backward");
    for (int layer = 0; layer < LAYERS / 2; layer++) backward_layer();
    CHECK(hipStreamSynchronize(compute));
    for (int layer = LAYERS / 2; layer < LAYERS; layer++) backward_layer();
    Range inner("all_reduce");
    *gate = 0;
    ncclDevKernel_Generic<<<16, 256, 0, network>>>((soft_gpu_gate *)gate);
    CHECK(hipStreamSynchronize(compute));
    meet();
    *gate = 1;
    CHECK(hipStreamSynchronize(network));
}

int main(int count, char **arguments) {
    REQUIRE(count == 3 && getenv("RANK") && getenv("WORLD_SIZE"));
    int rank = atoi(getenv("RANK")), steps = atoi(arguments[2]);
    ranks = atoi(getenv("WORLD_SIZE"));
    int file = open(arguments[1], O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, sizeof *arrivals));
    arrivals = (std::atomic<int> *)mmap(nullptr, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    char *batch, *activations;
    uint64_t *gate;
    CHECK(hipSetDevice(rank));
    CHECK(hipMalloc(&weights, size_t(2) << 30));
    CHECK(hipHostMalloc(&batch, BATCH_BYTES));
    CHECK(hipHostMalloc(&gate, sizeof *gate));
    CHECK(hipStreamCreateWithFlags(&compute, hipStreamNonBlocking));
    CHECK(hipStreamCreateWithFlags(&network, hipStreamNonBlocking));
    hipGraphExec_t forward = capture_forward();
    meet();

    for (int step = 0; step < steps; step++) {
        Range whole("step");
        {
            Range range("load_batch");
            usleep(rank == 5 ? 150000 : 3000);
            CHECK(hipMemcpyAsync(weights, batch, BATCH_BYTES, hipMemcpyHostToDevice, compute));
        }
        CHECK(hipMalloc(&activations, size_t(1) << 30));
        {
            Range range("forward");
            CHECK(hipGraphLaunch(forward, compute));
        }
        backward(gate);
        {
            Range range("optimizer");
            launch(fused_adam_kernel, 600);
            CHECK(hipStreamSynchronize(compute));
        }
        CHECK(hipFree(activations));
        if (rank == 0 && step == steps / 2) {
            Range range("checkpoint");
            CHECK(hipMemcpy(batch, weights, BATCH_BYTES, hipMemcpyDeviceToHost));
            usleep(400000);
        }
    }
    meet();
}
