// usage: rccl_job SCENARIO RANKS LIBRARY
// A job with a process for each rank. Each opens RCCL or its imitation in a local scope, as Python
// does. With the library "none", the ranks meet in a kernel that is not RCCL's.
// The rank in ABSENT_RANK never joins the others.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "check.h"
#include "rccl.h"

constexpr int MAX_MEETINGS = 64, STEPS = 6;
constexpr size_t VALUES = 1024;

extern "C" __global__ void ncclDevKernel_soft_gpu_gate(uint64_t *) {}
extern "C" __global__ void cross_device_reduce_soft_gpu_gate(uint64_t *) {}
extern "C" __global__ void attention_soft_gpu_gate(uint64_t *) {}
extern "C" __global__ void forward() {}

// Memory that all ranks have. A meeting's gate opens once all have arrived with one signature.
static struct Shared {
    uint64_t gates[MAX_MEETINGS], open, shut;
    size_t signatures[MAX_MEETINGS];
    int arrived[MAX_MEETINGS];
    unique_id_t id;
    int has_id, ready;
} *shared;

static Shared *on_gpu;
static int rank, ranks, meetings;
static bool waits = true, has_rccl;
static comm_t world;
static hipStream_t stream;
static float *data;

#define POINTER(slot, name, parameters, arguments) static int(*nccl##name) parameters;
RCCL_FUNCTIONS(POINTER)

static void range(const char *name) {
    if (auto push = (int (*)(const char *))dlsym(RTLD_DEFAULT, "roctxRangePushA")) push(name);
}

static void end_range() {
    if (auto pop = (int (*)())dlsym(RTLD_DEFAULT, "roctxRangePop")) pop();
}

static void arrive(void *word) {
    size_t meeting = (size_t)word % MAX_MEETINGS, signature = (size_t)word / MAX_MEETINGS, first = 0;
    bool is_first = __atomic_compare_exchange_n(&shared->signatures[meeting], &first, signature, false,
                                                __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    if ((is_first || first == signature) && __atomic_add_fetch(&shared->arrived[meeting], 1, __ATOMIC_SEQ_CST) == ranks)
        __atomic_store_n(&shared->gates[meeting], 1, __ATOMIC_RELEASE);
}

static void launch_collective(void *on, size_t signature) {
    uint64_t *gate = &on_gpu->open;
    if (waits) {
        gate = &on_gpu->gates[meetings];
        CHECK(hipLaunchHostFunc((hipStream_t)on, arrive, (void *)(signature * MAX_MEETINGS + meetings++)));
    }
    if (has_rccl) ncclDevKernel_soft_gpu_gate<<<1, 1, 0, (hipStream_t)on>>>(gate);
    else cross_device_reduce_soft_gpu_gate<<<signature / 256, 1, 0, (hipStream_t)on>>>(gate);
}

static void all_reduce(size_t count) {
    if (has_rccl) CHECK(ncclAllReduce(data, data, count, FLOAT32, SUM, world, stream));
    else launch_collective(stream, count);
}

static void join(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) puts(dlerror());
    REQUIRE(library);
#define LOOK_UP(slot, name, parameters, arguments) *(void **)&nccl##name = dlsym(library, "nccl" #name);
    RCCL_FUNCTIONS(LOOK_UP)
    if (auto launcher = (launcher_t *)dlsym(library, "imitation_launcher")) *launcher = launch_collective;
    else CHECK(hipSetDevice(rank));
    if (rank == 0) {
        CHECK(ncclGetUniqueId(&shared->id));
        __atomic_store_n(&shared->has_id, 1, __ATOMIC_RELEASE);
    }
    while (!__atomic_load_n(&shared->has_id, __ATOMIC_ACQUIRE)) usleep(1000);
    if (const char *absent = getenv("ABSENT_RANK"); absent && atoi(absent) == rank) {
        range("load_dataset");
        pause();
    }
    CHECK(ncclCommInitRank(&world, ranks, shared->id, rank));
}

// Seven steps. `before` and `reduce` are given the step, from 1.
template <class Before, class Reduce> static void train(Before before, Reduce reduce) {
    for (int step = 1; step <= STEPS + 1; step++) {
        range("step");
        forward<<<1, 1, 0, stream>>>();
        before(step);
        reduce(step);
        forward<<<1, 1, 0, stream>>>();
        CHECK(hipStreamSynchronize(stream));
        end_range();
    }
}

template <class Before> static void train(Before before) {
    train(before, [](int) { all_reduce(VALUES); });
}

// In the last step, rank 2 does this before its collective.
template <class Trouble> static void train_with(Trouble trouble) {
    train([=](int step) {
        if (step > STEPS && rank == 2) trouble();
    });
}

static void healthy() {
    train([](int) {});
}

static void idle() {
    healthy();
    if (__atomic_add_fetch(&shared->ready, 1, __ATOMIC_SEQ_CST) == 2 * ranks) puts("idle");
    pause();
}

static void slow() {
    for (int epoch = 0; epoch < 4; epoch++) {
        train([](int) {
            CHECK(hipStreamSynchronize(stream));
            range("load_batch");
            if (rank == 5) usleep(150000);
            end_range();
        });
    }
}

static void asleep() {
    train_with([] {
        range("save_checkpoint");
        pause();
    });
}

static void stuck() {
    train_with([] { attention_soft_gpu_gate<<<1, 1, 0, stream>>>(&on_gpu->shut); });
}

static void dies() {
    train_with([] {
        CHECK(hipStreamSynchronize(stream));
        raise(SIGKILL);
    });
}

static void other_size() {
    train([](int) {}, [](int step) { all_reduce(step > STEPS && rank == 2 ? VALUES / 2 : VALUES); });
}

static void other_operation() {
    train([](int) {}, [](int step) {
        if (step > STEPS && rank == 2) CHECK(ncclBroadcast(data, data, VALUES, FLOAT32, 0, world, stream));
        else all_reduce(VALUES);
    });
}

// Rank 2's kernel writes to `address`, once the rank has launched its collective behind it.
static void fault_at(char *address) {
    uint64_t *gate;
    CHECK(hipHostMalloc(&gate, 8));
    *gate = 0;
    range("decode");
    attention_soft_gpu_gate<<<1, 1, 0, stream>>>(gate);
    end_range();
    all_reduce(VALUES);
    printf("address %" PRIu64 "\n", (uint64_t)address);
    __atomic_store_n(gate, (uint64_t)address, __ATOMIC_RELEASE);
    // With core dumps off, HIP leaves the abort to the program.
    while (hipStreamQuery(stream) == hipErrorNotReady) usleep(1000);
    abort();
}

static char *grow_cache() {
    char *cache;
    range("kv_grow");
    CHECK(hipMalloc(&cache, 64 << 20));
    end_range();
    return cache;
}

static void overruns() {
    train_with([] { fault_at(grow_cache() + (64 << 20) + 128); });
}

static void uses_freed() {
    train_with([] {
        char *cache = grow_cache();
        CHECK(hipFree(cache));
        fault_at(cache + (32 << 20));
    });
}

// Each kind of call that two ranks can make, with kernels that wait for nothing.
static void tour() {
    waits = false;
    all_reduce(VALUES);
    REQUIRE(ncclAllReduce(data, data, VALUES, -1, SUM, world, stream) == REFUSED);
    CHECK(ncclAllToAll(data, data + VALUES, 100, INT8, world, stream));

    CHECK(ncclGroupStart());
    CHECK(ncclGroupStart());
    CHECK(ncclAllGather(data, data + VALUES, 64, FLOAT16, world, stream));
    CHECK(ncclGroupEnd());
    CHECK(ncclBroadcast(data, data, 32, FLOAT32, 1, world, stream));
    CHECK(ncclGroupEnd());

    CHECK(ncclGroupStart());
    CHECK(ncclSend(data, 10 + rank, FLOAT32, 1 - rank, world, stream));
    CHECK(ncclRecv(data + VALUES, 11 - rank, FLOAT32, 1 - rank, world, stream));
    CHECK(ncclGroupEnd());

    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    all_reduce(256);
    forward<<<1, 1, 0, stream>>>();
    CHECK(ncclAllGather(data, data + VALUES, 16, FLOAT32, world, stream));
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    CHECK(hipGraphDestroy(graph));
    for (int replay = 0; replay < 2; replay++) CHECK(hipGraphLaunch(executable, stream));
    all_reduce(VALUES);
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipGraphExecDestroy(executable));

    comm_t reversed;
    CHECK(ncclCommSplit(world, 0, 1 - rank, &reversed, nullptr));
    CHECK(ncclAllReduce(data, data, 8, FLOAT32, SUM, reversed, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(ncclCommAbort(reversed));
}

// Two communicators are made in one group, through one variable.
static void grouped_joins() {
    waits = false;
    comm_t made, both[2];
    CHECK(ncclGroupStart());
    for (comm_t &each : both) {
        CHECK(ncclCommInitRank(&made, ranks, shared->id, rank));
        each = made;
    }
    CHECK(ncclGroupEnd());
    for (comm_t each : both) CHECK(ncclAllReduce(data, data, VALUES, FLOAT32, SUM, each, stream));
    CHECK(hipStreamSynchronize(stream));
}

// Captures fail, and HIP frees their graphs, until a new graph has the address of one of those.
static void failed_captures() {
    waits = false;
    hipGraph_t failed[64], graph;
    hipGraphExec_t executable;
    for (int count = 0;; count++) {
        hipStreamCaptureStatus status;
        REQUIRE(count < 64);
        CHECK(hipStreamCreate(&stream));
        CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
        CHECK(hipStreamGetCaptureInfo_v2(stream, &status, nullptr, &failed[count], nullptr, nullptr));
        bool is_reused = false;
        for (int earlier = 0; earlier < count; earlier++) is_reused |= failed[earlier] == failed[count];
        if (is_reused) break;
        all_reduce(1);
        REQUIRE(hipStreamSynchronize(stream) != hipSuccess);
        REQUIRE(hipStreamEndCapture(stream, &graph) == hipErrorStreamCaptureInvalidated);
    }
    all_reduce(VALUES);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
}

static const scenario_t SCENARIOS[] = {
    SCENARIO(healthy),    SCENARIO(idle),     SCENARIO(slow),       SCENARIO(asleep),
    SCENARIO(stuck),      SCENARIO(dies),     SCENARIO(other_size), SCENARIO(other_operation),
    SCENARIO(uses_freed), SCENARIO(overruns), SCENARIO(tour),       SCENARIO(grouped_joins),
    SCENARIO(failed_captures), {nullptr, nullptr},
};

static void run_rank(const char *scenario, const char *library) {
    char number[16];
    snprintf(number, sizeof number, "%d", rank);
    setenv("RANK", number, 1);
    has_rccl = strcmp(library, "none") != 0;
    if (has_rccl) join(library);
    CHECK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
    CHECK(hipHostRegister(shared, sizeof *shared, hipHostRegisterDefault));
    CHECK(hipHostGetDevicePointer((void **)&on_gpu, shared, 0));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMalloc(&data, 4 * VALUES * sizeof(float)));
    forward<<<1, 1, 0, stream>>>();
    CHECK(hipStreamSynchronize(stream));
    __atomic_add_fetch(&shared->ready, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&shared->ready, __ATOMIC_SEQ_CST) < ranks) usleep(1000);
    run_scenario(SCENARIOS, scenario);
    // An orderly end would wait for what RCCL's kernels send, and here they send nothing.
    if (has_rccl) CHECK(ncclCommAbort(world));
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    ranks = atoi(argv[2]);
    shared = (Shared *)mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    shared->open = 1;
    for (rank = 0; rank < ranks; rank++) {
        if (fork() == 0) {
            run_rank(argv[1], argv[3]);
            return 0;
        }
    }
    bool has_failed = false;
    for (int status; wait(&status) > 0; has_failed |= status != 0)
        if (WIFSIGNALED(status)) printf("signal %d\n", WTERMSIG(status));
    return has_failed;
}
