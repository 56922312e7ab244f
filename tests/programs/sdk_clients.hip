// What XLA, Kineto and rpd rely on, beyond the SDK's headers. The first argument names a scenario.
#include <hip/hip_runtime.h>

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "sdk.h"

extern "C" __global__ void step() {}

static uint64_t context, buffer;
static std::mutex mutex;

static void on_four_threads(void (*work)(int)) {
    std::vector<std::thread> threads;
    for (int number = 1; number <= 4; number++) threads.emplace_back(work, number);
    for (auto &thread : threads) thread.join();
}

// By workgroups and external id, how many kernels were delivered.
static std::map<std::pair<uint32_t, uint64_t>, int> kernels;
static std::atomic<int> delivered;

static void count_kernels(uint64_t, uint64_t, header_t **headers, size_t count, void *, uint64_t) {
    for (size_t n = 0; n < count; n++) {
        dispatch_t *kernel = (dispatch_t *)headers[n]->payload;
        kernels[{kernel->info.grid[0], kernel->head.external}]++;
    }
    delivered += count;
}

static void want_kernels() {
    buffer = new_buffer(context = new_context(), count_kernels, nullptr);
    buffer_kind(context, KERNELS, nullptr, buffer);
    CHECK(rocprofiler_start_context(context));
}

// The ids of the streams or graphs that this thread's calls are using.
static thread_local std::vector<uint64_t> in_use;

static void follow_use(event_t event, uint64_t *user_data, void *) {
    hip_object_t *object = (hip_object_t *)event.payload;
    REQUIRE(object->size == sizeof *object);
    if (event.operation != USE) {
        const char *name;
        CHECK(rocprofiler_query_callback_tracing_kind_operation_name(event.kind, event.operation, &name, nullptr));
        REQUIRE(event.phase == 0 && object->handle);
        printf("event %s %" PRIu64 "\n", name, object->id);
    } else if (event.phase == ENTER) {
        in_use.push_back(*user_data = object->id);
    } else {
        REQUIRE(*user_data == object->id && in_use.back() == object->id);
        in_use.pop_back();
    }
}

// How many kernels were asked about on another thread than their own, inside a use of that one's.
static std::atomic<int> strays;

static int give_innermost(uint64_t thread, uint64_t, uint32_t, uint32_t, uint64_t, uint64_t *external, void *) {
    strays += thread != (uint64_t)gettid() && in_use.size() > 1;
    *external = in_use.empty() ? 0 : in_use.back();
    return 0;
}

static void ignore(event_t, uint64_t *, void *) {}

// As XLA does: one context follows the objects, and another asks for each kernel's.
template <int KIND> static void follow() {
    want_kernels();
    CHECK(rocprofiler_configure_external_correlation_id_request_service(context, nullptr, 0, give_innermost, nullptr));
    for (on_event_t callback : {ignore, follow_use}) {
        uint64_t follower = new_context();
        call_back(follower, KIND, callback);
        CHECK(rocprofiler_start_context(follower));
    }
}

static void say_kernels() {
    CHECK(hipDeviceSynchronize());
    CHECK(rocprofiler_flush_buffer(buffer));
    for (auto &[key, count] : kernels) printf("kernels %d of %u under %" PRIu64 "\n", count, key.first, key.second);
}

static hipStream_t made[5];

static void streams() {
    become_client(follow<ON_HIP_STREAM>);
    for (int number = 1; number <= 4; number++) CHECK(hipStreamCreate(&made[number]));
    on_four_threads([](int number) {
        for (int n = 0; n < 50; n++) step<<<number, 1, 0, made[number]>>>();
    });
    CHECK(hipStreamDestroy(made[2]));
    CHECK(hipStreamCreateWithFlags(&made[2], hipStreamNonBlocking));
    step<<<5, 1, 0, made[2]>>>();
    step<<<6, 1>>>();
    step<<<7, 1, 0, hipStreamPerThread>>>();
    say_kernels();
}

// All four streams have one HSA queue, so one thread's doorbell may release another's packet.
// They work until that has happened a few times.
static void share_one_queue(void (*work)(int)) {
    for (int round = 0; strays < 3; round++) {
        REQUIRE(round < 1000);
        on_four_threads(work);
    }
    CHECK(hipDeviceSynchronize());
    CHECK(rocprofiler_flush_buffer(buffer));
    for (auto &[key, count] : kernels) printf("kernels of %u under %" PRIu64 "\n", key.first, key.second);
}

static void launch_many(int number) {
    for (int n = 0; n < 500; n++) step<<<number, 1, 0, made[number]>>>();
}

static void shared_queue() {
    setenv("GPU_MAX_HW_QUEUES", "1", 1);
    become_client(follow<ON_HIP_STREAM>);
    for (int number = 1; number <= 4; number++) CHECK(hipStreamCreate(&made[number]));
    share_one_queue(launch_many);
}

// The first thread replays a graph, and the others do not.
static void graph_on_a_shared_queue() {
    static hipGraphExec_t replay;
    hipGraph_t graph;
    setenv("GPU_MAX_HW_QUEUES", "1", 1);
    become_client(follow<ON_HIP_GRAPH>);
    for (int number = 1; number <= 4; number++) CHECK(hipStreamCreate(&made[number]));
    CHECK(hipStreamBeginCapture(made[1], hipStreamCaptureModeGlobal));
    step<<<1, 1, 0, made[1]>>>();
    CHECK(hipStreamEndCapture(made[1], &graph));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    share_one_queue([](int number) {
        if (number != 1) return launch_many(number);
        for (int n = 0; n < 500; n++) CHECK(hipGraphLaunch(replay, made[1]));
    });
}

static void graphs() {
    become_client(follow<ON_HIP_GRAPH>);
    hipGraph_t graph;
    hipGraphExec_t replay;
    CHECK(hipStreamCreate(made));
    for (int number = 1; number <= 2; number++) {
        CHECK(hipStreamBeginCapture(*made, hipStreamCaptureModeGlobal));
        for (int n = 0; n < 3; n++) step<<<number, 1, 0, *made>>>();
        CHECK(hipStreamEndCapture(*made, &graph));
        CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
        for (int n = 0; n < number; n++) CHECK(hipGraphLaunch(replay, *made));
        CHECK(hipStreamSynchronize(*made));
        CHECK(hipGraphExecDestroy(replay));
    }
    step<<<3, 1, 0, *made>>>();
    say_kernels();
}

static std::set<uint64_t> ids;

static void note_id(event_t event, uint64_t *, void *) {
    std::lock_guard<std::mutex> lock(mutex);
    REQUIRE(event.phase == EXIT || ids.insert(event.id).second);
}

static void dense_ids() {
    become_client([] {
        call_back(context = new_context(), HIP_RUNTIME, note_id);
        CHECK(rocprofiler_start_context(context));
    });
    for (int round = 0; round < 25; round++) {
        on_four_threads([](int) {
            for (int n = 0; n < 10; n++) CHECK(hipSetDevice(0));
        });
    }
    printf("ids %zu %" PRIu64 " %" PRIu64 "\n", ids.size(), *ids.begin(), *ids.rbegin());
}

// The watermark is 32 KiB, which 100 kernels are short of.
static void late_kernels() {
    become_client(want_kernels);
    for (int n = 0; n < 100; n++) step<<<1, 1>>>();
    CHECK(rocprofiler_flush_buffer(buffer));
    static std::atomic<bool> has_stopped;
    CHECK(hipStreamAddCallback(nullptr, [](hipStream_t, hipError_t, void *) { while (!has_stopped) usleep(100); }, nullptr, 0));
    for (int n = 0; n < 100; n++) step<<<1, 1>>>();
    CHECK(rocprofiler_stop_context(context));
    int at_stop = delivered;
    has_stopped = true;
    CHECK(hipDeviceSynchronize());
    usleep(200000);
    REQUIRE(at_stop <= 100 && delivered == at_stop);
    CHECK(rocprofiler_flush_buffer(buffer));
    REQUIRE(delivered == 200);

    CHECK(rocprofiler_start_context(context));
    // Enough for a watermark in one ring, whichever threads write their records.
    for (int n = 0; n < 1000; n++) step<<<1, 1>>>();
    while (delivered == 200) usleep(1000);
    say_kernels();
}

static hipEvent_t event;

static int describe(uint32_t, uint32_t, uint32_t, const void *value, int pointers, const char *, const char *name,
                    const char *text, void *line) {
    bool is_handle = pointers && (*(void *const *)value == event || *(void *const *)value == *made);
    REQUIRE(!is_handle || strtoull(text, nullptr, 16) == *(const uintptr_t *)value);
    *(std::string *)line += std::string(" ") + name + (is_handle ? "" : std::string("=") + text);
    return 0;
}

static void say_calls(uint64_t, uint64_t, header_t **headers, size_t count, void *, uint64_t) {
    for (size_t n = 0; n < count; n++) {
        std::string line = operation_name(HIP_RUNTIME_EXT, ((head_t *)headers[n]->payload)->operation);
        CHECK(rocprofiler_iterate_buffer_tracing_record_args(*headers[n], describe, &line));
        printf("call %s\n", line.c_str());
    }
}

static void event_arguments() {
    become_client([] {
        buffer = new_buffer(context = new_context(), say_calls, nullptr);
        buffer_kind(context, HIP_RUNTIME_EXT, nullptr, buffer);
    });
    CHECK(hipStreamCreate(made));
    CHECK(hipEventCreate(&event));
    CHECK(rocprofiler_start_context(context));
    CHECK(hipEventRecord(event, *made));
    CHECK(hipStreamWaitEvent(*made, event, 0));
    CHECK(hipEventSynchronize(event));
    CHECK(hipStreamSynchronize(*made));
    CHECK(rocprofiler_stop_context(context));
    CHECK(rocprofiler_flush_buffer(buffer));
}

int main(int, char **arguments) {
    static const scenario_t scenarios[] = {SCENARIO(streams),      SCENARIO(graphs),          SCENARIO(dense_ids),
                                           SCENARIO(late_kernels), SCENARIO(event_arguments), SCENARIO(shared_queue),
                                           SCENARIO(graph_on_a_shared_queue), {nullptr, nullptr}};
    run_scenario(scenarios, arguments[1]);
}
