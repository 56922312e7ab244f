// Heat spreading through a plate: an ordinary HIP program, which knows nothing of ringtrace.
// One stream steps the simulation, while another brings snapshots of it back to the host.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

constexpr int side = 1024, thumbnail_side = 128, steps = 200, steps_per_snapshot = 20;

#define CHECK(call)                                                        \
    do {                                                                   \
        hipError_t error = (call);                                         \
        if (error == hipSuccess) break;                                    \
        std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error)); \
        std::exit(1);                                                      \
    } while (0)

__global__ void heat_edge(float *plate, const float *burners) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    plate[x] = burners[x];
}

__global__ void diffuse(const float *plate, float *next) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x == 0 || y == 0 || x == side - 1 || y == side - 1) return;
    int at = y * side + x;
    next[at] = (plate[at - 1] + plate[at + 1] + plate[at - side] + plate[at + side]) / 4;
}

__global__ void shrink(const float *plate, float *thumbnail) {
    int x = threadIdx.x, y = blockIdx.x, scale = side / thumbnail_side;
    thumbnail[y * thumbnail_side + x] = plate[y * scale * side + x * scale];
}

__global__ void total_heat(const float *plate, float *total) {
    __shared__ float sums[256];
    sums[threadIdx.x] = plate[blockIdx.x * 256 + threadIdx.x];
    for (int half = 128; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(total, sums[0]);
}

static float *zeroed_on_device(size_t count) {
    float *memory;
    CHECK(hipMalloc(&memory, count * sizeof(float)));
    CHECK(hipMemset(memory, 0, count * sizeof(float)));
    return memory;
}

int main() {
    constexpr int pixels = thumbnail_side * thumbnail_side;
    float *plate = zeroed_on_device(side * side), *next = zeroed_on_device(side * side);
    float *burners = zeroed_on_device(side), *thumbnail = zeroed_on_device(pixels);
    float *total = zeroed_on_device(1), *snapshot;
    CHECK(hipHostMalloc(&snapshot, pixels * sizeof(float)));

    float temperatures[side];
    for (int x = 0; x < side; x++) temperatures[x] = x / 128 % 2 * 100.0f;
    CHECK(hipMemcpy(burners, temperatures, sizeof temperatures, hipMemcpyHostToDevice));

    hipStream_t compute, transfer;
    hipEvent_t shrunk;
    CHECK(hipStreamCreate(&compute));
    CHECK(hipStreamCreate(&transfer));
    CHECK(hipEventCreate(&shrunk));

    for (int step = 1; step <= steps; step++) {
        heat_edge<<<side / 256, 256, 0, compute>>>(plate, burners);
        diffuse<<<dim3(side / 16, side / 16), dim3(16, 16), 0, compute>>>(plate, next);
        std::swap(plate, next);
        if (step % steps_per_snapshot != 0) continue;

        CHECK(hipStreamSynchronize(transfer));  // The last snapshot must be out of the way.
        shrink<<<thumbnail_side, thumbnail_side, 0, compute>>>(plate, thumbnail);
        CHECK(hipEventRecord(shrunk, compute));
        CHECK(hipStreamWaitEvent(transfer, shrunk, 0));
        CHECK(hipMemcpyAsync(snapshot, thumbnail, pixels * sizeof(float), hipMemcpyDeviceToHost,
                             transfer));
    }
    total_heat<<<side * side / 256, 256, 0, compute>>>(plate, total);
    CHECK(hipGetLastError());

    float heat;
    CHECK(hipMemcpy(&heat, total, sizeof heat, hipMemcpyDeviceToHost));
    CHECK(hipDeviceSynchronize());
    std::printf(
        "%d steps done. Total heat: %.0f (always 0 on the software GPU, which runs no kernel "
        "code).\n",
        steps, heat);

    for (float *memory : {plate, next, burners, thumbnail, total}) CHECK(hipFree(memory));
    CHECK(hipHostFree(snapshot));
}
