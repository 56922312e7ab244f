// Copies that HIP makes with a copy engine or with kernels of its own, as it sees fit. The first
// argument names a scenario. For each copy it prints the direction and the bytes.
#include <hip/hip_runtime.h>

#include <vector>

#include "hip_tables.h"

enum { TO_DEVICE = 1, TO_HOST = 2, ON_DEVICE = 3 };

static hipStream_t stream;

// Plays a copy kernel of a later HIP, whose arguments mean something else.
extern "C" __global__ void __amd_rocclr_copyBufferBatch(void *, void *, size_t) {}

static void expect(int direction, size_t bytes) { printf("copy %d %zu\n", direction, bytes); }

static char *on_device(size_t bytes) {
    char *memory;
    CHECK(hipMalloc(&memory, bytes));
    return memory;
}

static char *pinned(size_t bytes) {
    char *memory;
    CHECK(hipHostMalloc(&memory, bytes));
    return memory;
}

static void copy(void *to, void *from, size_t bytes, int direction, bool says_so) {
    CHECK(hipMemcpyAsync(to, from, bytes, says_so ? (hipMemcpyKind)direction : hipMemcpyDefault, stream));
    CHECK(hipStreamSynchronize(stream));
    expect(direction, bytes);
}

// Five sizes, to and from pinned and pageable memory, and within the device.
static void sizes_and_ways(bool says_so) {
    for (size_t bytes : {4, 4096, 16384, 1 << 20, 64 << 20}) {
        char *device = on_device(bytes);
        std::vector<char> pageable(bytes);
        for (char *host : {pinned(bytes), pageable.data()}) {
            copy(device, host, bytes, TO_DEVICE, says_so);
            copy(host, device, bytes, TO_HOST, says_so);
        }
        copy(on_device(bytes), device, bytes, ON_DEVICE, says_so);
    }
}

static void stated() { sizes_and_ways(true); }

static void unstated() { sizes_and_ways(false); }

// Sizes and addresses of every alignment, for which HIP has different kernels.
static void unaligned() {
    char *from = on_device(8192), *to = on_device(8192);
    for (size_t offset : {0, 1, 4})
        for (size_t bytes : {1, 3, 1000, 1001, 1024}) copy(to + offset, from, bytes, ON_DEVICE, true);
}

static void rectangles() {
    char *from = on_device(8192), *to = on_device(8192);
    for (size_t width : {33, 36, 48}) {
        CHECK(hipMemcpy2DAsync(to, 256, from, 128, width, 3, hipMemcpyDeviceToDevice, stream));
        expect(ON_DEVICE, width * 3);
    }
    hipMemcpy3DParms box = {};
    box.srcPtr = {from, 64, 64, 8};
    box.dstPtr = {to, 64, 64, 8};
    box.extent = {32, 4, 2};
    box.kind = hipMemcpyDeviceToDevice;
    CHECK(hipMemcpy3DAsync(&box, stream));
    expect(ON_DEVICE, 32 * 4 * 2);
    CHECK(hipMemcpy2DAsync(to, 256, pinned(8192), 128, 64, 5, hipMemcpyHostToDevice, stream));
    expect(TO_DEVICE, 64 * 5);
}

// Two copies and a fill, which is no copy.
static void replays() {
    char *from = on_device(8192), *to = on_device(8192), *host = pinned(8192);
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    CHECK(hipMemsetAsync(from, 1, 64, stream));
    CHECK(hipMemcpyAsync(to, from, 5000, hipMemcpyDeviceToDevice, stream));
    CHECK(hipMemcpyAsync(host, to, 300, hipMemcpyDeviceToHost, stream));
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int replay = 0; replay < 3; replay++) {
        CHECK(hipGraphLaunch(executable, stream));
        expect(ON_DEVICE, 5000);
        expect(TO_HOST, 300);
    }
}

static void unknown_kernel() { __amd_rocclr_copyBufferBatch<<<1, 64, 0, stream>>>(on_device(64), on_device(64), 64); }

static void pooled() {
    void *from, *to;
    CHECK(hipMallocAsync(&from, 8192, stream));
    CHECK(hipMallocAsync(&to, 8192, stream));
    copy((char *)to + 16, from, 777, ON_DEVICE, true);
}

int main(int, char **arguments) {
    hand_over_if_asked();
    static const scenario_t scenarios[] = {SCENARIO(stated),     SCENARIO(unstated), SCENARIO(unaligned),
                                           SCENARIO(rectangles), SCENARIO(replays),  SCENARIO(pooled),
                                           SCENARIO(unknown_kernel), {nullptr, nullptr}};
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    run_scenario(scenarios, arguments[1]);
    CHECK(hipDeviceSynchronize());
}
