// Two ranks of RCCL, a process and a GPU for each, that reduce gradients and gather weights.
#include <hip/hip_runtime_api.h>
#include <rccl/rccl.h>
#include <sys/wait.h>

#include <vector>

#include "check.h"

constexpr int RANKS = 2, STEPS = 10;
constexpr size_t VALUES = 1 << 20;

static void train(int rank, ncclUniqueId id) {
    ncclComm_t peers;
    hipStream_t stream;
    float *gradients, *weights;
    std::vector<float> batch(VALUES);
    CHECK(hipSetDevice(rank));
    CHECK(ncclCommInitRank(&peers, RANKS, id, rank));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMalloc(&gradients, VALUES * sizeof(float)));
    CHECK(hipMalloc(&weights, VALUES * sizeof(float)));
    for (int step = 0; step < STEPS; step++) {
        CHECK(hipMemcpy(gradients, batch.data(), VALUES * sizeof(float), hipMemcpyHostToDevice));
        CHECK(ncclAllReduce(gradients, gradients, VALUES, ncclFloat, ncclSum, peers, stream));
        CHECK(ncclAllGather(gradients, weights, VALUES / RANKS, ncclFloat, peers, stream));
        CHECK(hipStreamSynchronize(stream));
    }
    // An orderly end would wait for what the kernels send, and the software GPU runs none of their
    // code.
    CHECK(ncclCommAbort(peers));
}

int main() {
    // The fork comes first, since a child cannot use a runtime that its parent has started.
    int channel[2], status;
    ncclUniqueId id;
    CHECK(pipe(channel));
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(read(channel[0], &id, sizeof id) == sizeof id);
        train(1, id);
        return 0;
    }
    CHECK(ncclGetUniqueId(&id));
    REQUIRE(write(channel[1], &id, sizeof id) == sizeof id);
    train(0, id);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}
