// HIP programs whose calls, streams and graphs are known. The first argument names a scenario, and
// the next two are its sizes. With HIP_TABLE set, HIP's own tables are handed over first.
#include <hip/hip_runtime.h>

#include <atomic>
#include <thread>
#include <vector>

#include "hip_tables.h"

extern "C" __global__ void step(int *out) { if (out) out[threadIdx.x] = 1; }

extern "C" __global__ void soft_gpu_gate(volatile uint64_t *gate) {
    while (*gate == 0) {}
}

static unsigned sizes[2];

// A kernel's number of workgroups tells the test which one it is.
static void launch(unsigned workgroups, hipStream_t stream) {
    int *out = nullptr;
    void *arguments[] = {&out};
    CHECK(hipLaunchKernel((void *)step, workgroups, 64, arguments, 0, stream));
}

static hipStream_t new_stream() {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static hipGraphNode_t add_kernel(hipGraph_t graph, unsigned workgroups, std::vector<hipGraphNode_t> after) {
    int *out = nullptr;
    void *arguments[] = {&out};
    hipKernelNodeParams kernel = {64, nullptr, (void *)step, workgroups, arguments, 0};
    hipGraphNode_t node;
    CHECK(hipGraphAddKernelNode(&node, graph, after.empty() ? nullptr : after.data(), after.size(), &kernel));
    return node;
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

// Node n has `first + n` workgroups.
static hipGraphExec_t new_chain(unsigned nodes, unsigned first) {
    hipGraph_t graph;
    CHECK(hipGraphCreate(&graph, 0));
    std::vector<hipGraphNode_t> last;
    for (unsigned node = 0; node < nodes; node++) last = {add_kernel(graph, first + node, last)};
    return instantiate(graph);
}

static void calls() {
    static char host[4096];
    char *device;
    CHECK(hipMalloc(&device, 8192));
    hipStream_t stream = new_stream();
    CHECK(hipMemcpy(device, host, 1000, hipMemcpyHostToDevice));
    CHECK(hipMemcpyAsync(host, device, 2000, hipMemcpyDeviceToHost, stream));
    CHECK(hipMemsetAsync(device, -2, 64, stream));
    CHECK(hipMemcpy2DAsync(device, 256, host, 128, 64, 3, hipMemcpyHostToDevice, stream));
    hipMemcpy3DParms box = {};
    box.srcPtr = {device, 64, 64, 4};
    box.dstPtr = {device + 4096, 64, 64, 4};
    box.extent = {32, 4, 2};
    box.kind = hipMemcpyDeviceToDevice;
    CHECK(hipMemcpy3DAsync(&box, stream));
    hip_Memcpy2D plane = {};
    plane.srcMemoryType = plane.dstMemoryType = (hipMemoryType)(getenv("HIP_5") ? 1 : 2);
    plane.srcDevice = device;
    plane.dstDevice = device + 4096;
    plane.srcPitch = plane.dstPitch = 64;
    plane.WidthInBytes = 48;
    plane.Height = 5;
    CHECK(hipMemcpyParam2DAsync(&plane, stream));
    CHECK(hipMemset3DAsync({device, 64, 64, 4}, 7, {64, 4, 2}, stream));
    step<<<dim3(2, 3, 4), dim3(8, 4, 2), 128, stream>>>(nullptr);
    REQUIRE(hipSetDevice(99) == hipErrorInvalidDevice);
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipStreamDestroy(stream));
    CHECK(hipFree(device));
    REQUIRE(hipMalloc(nullptr, 16) == hipErrorInvalidValue);
    printf("addresses %zu %zu %zu %zu\n", (size_t)device, (size_t)host, (size_t)stream, (size_t)step);
}

// Stream n, of more than there are queues, launches n + 1 workgroups and copies (n + 1) << 16 bytes.
static void streams() {
    std::vector<std::thread> threads;
    for (unsigned n = 1; n <= sizes[0]; n++)
        threads.emplace_back([n, stream = new_stream()] {
            void *host, *device;
            CHECK(hipHostMalloc(&host, n << 16));
            CHECK(hipMalloc(&device, n << 16));
            for (unsigned round = 0; round < sizes[1]; round++) {
                launch(n, stream);
                if (round != sizes[1] / 2) continue;
                CHECK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) { usleep(1000); }, nullptr, 0));
                CHECK(hipMemcpyAsync(device, host, n << 16, hipMemcpyHostToDevice, stream));
            }
            CHECK(hipStreamSynchronize(stream));
        });
    for (auto &thread : threads) thread.join();
}

// Queues kernels and host callbacks behind a kernel that is released only afterwards. Each callback
// must hold back the copy that follows it.
static void held_stream() {
    static struct { uint64_t gate, source, target[3], callbacks; } *shared;
    // The host can reach the software GPU's device memory, and HIP queues copies within it.
    CHECK(hipMalloc(&shared, sizeof *shared));
    memset(shared, 0, sizeof *shared);
    hipStream_t stream = new_stream();
    soft_gpu_gate<<<1, 64, 0, stream>>>(&shared->gate);
    for (unsigned n = 0; n < sizes[0]; n++) launch(1, stream);
    for (int round = 0; round < 3; round++) {
        auto callback = [](hipStream_t, hipError_t, void *) {
            usleep(20000);
            shared->source = ++shared->callbacks;
        };
        CHECK(hipStreamAddCallback(stream, callback, nullptr, 0));
        CHECK(hipMemcpyAsync(&shared->target[round], &shared->source, 8, hipMemcpyDeviceToDevice, stream));
    }
    __atomic_store_n(&shared->gate, 1, __ATOMIC_RELEASE);
    CHECK(hipStreamSynchronize(stream));
    printf("copied %zu %zu %zu\n", shared->target[0], shared->target[1], shared->target[2]);
}

static void special_streams() {
    launch(1, nullptr);
    launch(2, hipStreamPerThread);
    std::thread([] {
        launch(3, hipStreamPerThread);
        CHECK(hipStreamSynchronize(hipStreamPerThread));
    }).join();
    launch(4, hipStreamPerThread);
    hipStream_t stream = new_stream();
    int *out = nullptr;
    CHECK(hipConfigureCall(5, 64, 0, stream));
    CHECK(hipSetupArgument(&out, sizeof out, 0));
    CHECK(hipLaunchByPtr((void *)step));
    launch(6, stream);
    CHECK(hipDeviceSynchronize());
}

static void replays() {
    hipGraphExec_t chain = new_chain(sizes[0], 1);
    hipStream_t stream = new_stream();
    for (unsigned replay = 0; replay < sizes[1]; replay++) CHECK(hipGraphLaunch(chain, stream));
    launch(sizes[0] + 1, stream);
    CHECK(hipStreamSynchronize(stream));
}

// Each thread replays a graph of its own, on queues that the threads share.
static void rival_replays() {
    std::vector<std::thread> threads;
    for (unsigned n = 0; n < sizes[0]; n++)
        threads.emplace_back([chain = new_chain(20, 100 * n + 1), stream = new_stream()] {
            for (unsigned replay = 0; replay < sizes[1]; replay++) CHECK(hipGraphLaunch(chain, stream));
            CHECK(hipStreamSynchronize(stream));
        });
    for (auto &thread : threads) thread.join();
}

// Six kernels, a copy and a host function, in branches that HIP runs on several queues.
static void branches() {
    void *host, *device;
    CHECK(hipHostMalloc(&host, 1 << 20));
    CHECK(hipMalloc(&device, 1 << 20));
    hipGraph_t graph;
    CHECK(hipGraphCreate(&graph, 0));
    hipGraphNode_t root = add_kernel(graph, 1, {}), copy, function;
    hipGraphNode_t left = add_kernel(graph, 3, {add_kernel(graph, 2, {root})});
    CHECK(hipGraphAddMemcpyNode1D(&copy, graph, &root, 1, device, host, 1 << 20, hipMemcpyHostToDevice));
    hipGraphNode_t joined = add_kernel(graph, 5, {left, add_kernel(graph, 4, {copy})});
    hipHostNodeParams nap = {[](void *) { usleep(500); }, host};
    CHECK(hipGraphAddHostNode(&function, graph, &joined, 1, &nap));
    add_kernel(graph, 6, {function});
    hipGraphExec_t executable = instantiate(graph);
    hipStream_t stream = new_stream();
    for (unsigned replay = 0; replay < sizes[0]; replay++) {
        CHECK(hipGraphLaunch(executable, stream));
        CHECK(hipDeviceSynchronize());
    }
}

// Node n has n + 1 workgroups. All but the first and the last alternate between two streams.
static void captured() {
    hipStream_t stream = new_stream(), side = new_stream();
    hipEvent_t fork, join;
    CHECK(hipEventCreate(&fork));
    CHECK(hipEventCreate(&join));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(1, stream);
    CHECK(hipEventRecord(fork, stream));
    CHECK(hipStreamWaitEvent(side, fork, 0));
    for (unsigned n = 2; n < sizes[0]; n++) launch(n, n % 2 ? stream : side);
    CHECK(hipEventRecord(join, side));
    CHECK(hipStreamWaitEvent(stream, join, 0));
    launch(sizes[0], stream);
    hipGraph_t graph;
    CHECK(hipStreamEndCapture(stream, &graph));
    hipGraphExec_t executable = instantiate(graph);
    for (unsigned replay = 0; replay < sizes[1]; replay++) CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipDeviceSynchronize());
}

// Launch n has n workgroups. A fill comes last.
static void newer_launches() {
#if HIP_VERSION_MAJOR >= 7
    int *out = nullptr;
    void *arguments[] = {&out}, *found, *device;
    hipStream_t first = new_stream(), second = new_stream(), masked;
    hipFunction_t function;
    CHECK(hipGetFuncBySymbol(&function, (void *)step));
    hipLaunchConfig_t config = {1, 64, 0, first, nullptr, 0};
    CHECK(hipLaunchKernelExC(&config, (void *)step, arguments));
    HIP_LAUNCH_CONFIG driver_config = {2, 1, 1, 64, 1, 1, 0, second, nullptr, 0};
    CHECK(hipDrvLaunchKernelEx(&driver_config, function, arguments, nullptr));
    hipEvent_t start, stop;
    CHECK(hipEventCreate(&start));
    CHECK(hipEventCreate(&stop));
    CHECK(hipExtLaunchKernel((void *)step, 3, 64, arguments, 0, first, start, stop, 0));
    CHECK(hipGetProcAddress("hipModuleLaunchKernel", &found, HIP_VERSION, 0, nullptr));
    CHECK(((decltype(&hipModuleLaunchKernel))found)(function, 4, 1, 1, 64, 1, 1, 0, second, arguments, nullptr));
    launch(5, hipStreamLegacy);
    CHECK(hipExtLaunchKernel((void *)step, 6, 64, arguments, 0, first, nullptr, nullptr, hipExtAnyOrderLaunch));
    uint32_t mask = 3;
    CHECK(hipExtStreamCreateWithCUMask(&masked, 1, &mask));
    launch(7, masked);
    CHECK(hipMalloc(&device, 4096));
    CHECK(hipMemsetD2D32Async(device, 256, 7, 16, 5, second));
    CHECK(hipDeviceSynchronize());
#endif
}

// Each round makes a stream and a graph, at the last one's addresses if the allocator is willing.
// With a second size of 1, only the launches are traced.
static void short_lives() {
    for (unsigned round = 0; round < sizes[0]; round++) {
        hipStream_t stream = new_stream();
        hipGraphExec_t chain = new_chain(2, 10 * round + 1);
        switch_probe("kernels", true);
        CHECK(hipGraphLaunch(chain, stream));
        CHECK(hipStreamSynchronize(stream));
        switch_probe("kernels", sizes[1] != 1);
        printf("handles %zu %zu\n", (size_t)stream, (size_t)chain);
        CHECK(hipGraphExecDestroy(chain));
        CHECK(hipStreamDestroy(stream));
    }
}

static void restarts() {
    std::atomic<bool> done{false};
    CHECK(hipSetDevice(0));
    std::thread caller([&] {
        for (int device; !done; usleep(10)) CHECK(hipGetDevice(&device));
    });
    for (unsigned round = 0; round < sizes[0]; round++) {
        switch_probe("calls", true);
        CHECK(hipSetDevice(0));
        switch_probe("calls", false);
        CHECK(hipSetDevice(0));
    }
    done = true;
    caller.join();
}

// The program as a second tool, which counts its callbacks. With a size of 1 it comes after the tracer.
static void rival_tool() {
    static int seen;
    if (sizes[0] == 1) CHECK(hipSetDevice(0));
    using registration = int (*)(uint32_t, void *, void *);
    if (auto tracer = (void (*)(void *))dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback")) {
        tracer((void *)+[](uint32_t domain, uint32_t, void *) { return seen += domain == 3, 1; });
    } else {
        static uint64_t data[104];
        uint32_t id = 1;
        while (strcmp(hipApiName(id), "hipSetDevice") != 0) id++;
        auto activity = +[](uint32_t, void *, void *, void *) -> void * { return data; };
        auto api = +[](uint32_t, uint32_t, void *, void *argument) { seen += ++*(int *)argument % 2; };
        static int phases;
        CHECK(((registration)dlsym(RTLD_DEFAULT, "hipRegisterActivityCallback"))(id, (void *)activity, data));
        CHECK(((registration)dlsym(RTLD_DEFAULT, "hipRegisterApiCallback"))(id, (void *)api, &phases));
    }
    for (int call = 0; call < 5; call++) CHECK(hipSetDevice(0));
    printf("seen %d\n", seen);
}

// The constructor of the library that PLUGIN names calls this, with the loader's lock held.
extern "C" {
void (*in_constructor)();
}

// The tracer finds out that it has lost its callback while another thread is in a constructor.
static void rival_tool_during_a_load() {
    static std::atomic<bool> loading, flushed;
    auto set = (void (*)(const char *, bool))dlsym(RTLD_DEFAULT, "hip_probe_switch");
    CHECK(hipSetDevice(0));
    set("calls", true);
    rival_tool();
    in_constructor = [] {
        loading = true;
        while (!flushed) usleep(100);
    };
    std::thread loader([] { REQUIRE(dlopen(getenv("PLUGIN"), RTLD_NOW)); });
    while (!loading) usleep(100);
    alarm(30);
    set("calls", true);
    flushed = true;
    loader.join();
}

int main(int count, char **arguments) {
    for (int n = 2; n < count && n < 4; n++) sizes[n - 2] = atoi(arguments[n]);
    hand_over_if_asked();
    static const scenario_t scenarios[] = {
        SCENARIO(calls),       SCENARIO(streams),       SCENARIO(special_streams),
        SCENARIO(replays),     SCENARIO(rival_replays), SCENARIO(branches),
        SCENARIO(short_lives), SCENARIO(restarts),      SCENARIO(rival_tool),
        SCENARIO(held_stream), SCENARIO(captured),      SCENARIO(newer_launches),
        SCENARIO(rival_tool_during_a_load), {nullptr, nullptr}};
    run_scenario(scenarios, arguments[1]);
}
