// A host that runs far ahead of the GPU, with no wait until the end.
// usage: dispatch_deep launches|replays KERNELS
#include <hip/hip_runtime.h>

#include "check.h"

enum { GRAPH_NODES = 1500 };

extern "C" __global__ void alpha() {}

static void launch(hipStream_t stream, int count) {
    for (int i = 0; i < count; i++) alpha<<<1 + i % 7, 64, 0, stream>>>();
}

int main(int, char **argv) {
    int kernels = atoi(argv[2]);
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    if (!strcmp(argv[1], "launches")) {
        launch(stream, kernels);
    } else {
        hipGraph_t graph;
        hipGraphExec_t replay;
        CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        launch(stream, GRAPH_NODES);
        CHECK(hipStreamEndCapture(stream, &graph));
        CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
        for (int i = 0; i < kernels / GRAPH_NODES; i++) CHECK(hipGraphLaunch(replay, stream));
    }
    CHECK(hipDeviceSynchronize());
}
