// A HIP program that is its own client, in the manner of Kineto or of rpd. Usage: SCENARIO [COUNT].
// With HIP_TABLE set, HIP 6.3.3's own tables are handed over first.
#include <hip/hip_runtime.h>

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "hip_tables.h"
#include "sdk.h"

extern "C" const char *hipApiName(uint32_t id);

extern "C" __global__ void step(int *out) { if (out) out[threadIdx.x] = 1; }

static uint64_t context, buffer;
static kept_t kept;
static int count, host[25], *memory;
static hipStream_t stream;

static std::vector<uint32_t> operations(std::vector<const char *> names) {
    std::vector<uint32_t> numbers;
    for (const char *name : names) numbers.push_back(operation_called(HIP_RUNTIME, name));
    return numbers;
}

// Reads an argument by its name and at its address, as those clients do.
static int describe(uint32_t, uint32_t, uint32_t, const void *place, int, const char *, const char *name,
                    const char *text, void *data) {
    std::string &line = *(std::string *)data, called = name;
    if (called == "numBlocks" || called == "dimBlocks") {
        const dim3 *size = (const dim3 *)place;
        line += " " + called + "=" + std::to_string(size->x) + "x" + std::to_string(size->y) + "x" + std::to_string(size->z);
    } else if (called == "size" || called == "sizeBytes" || called == "sharedMemBytes") {
        REQUIRE(std::to_string(*(const size_t *)place) == text);
        line += " " + called + "=" + text;
    } else if (called == "kind") {
        line += " kind=" + std::to_string(*(const hipMemcpyKind *)place) + "," + text;
    } else if (called == "stream") {
        line += *(const hipStream_t *)place == stream ? " stream" : " another stream";
    } else if (called == "ptr") {
        line += **(int **const *)place == memory ? " ptr" : " another ptr";
    } else if (called == "dst") {
        line += strtoull(text, nullptr, 16) == (uintptr_t)memory ? " dst" : " another dst";
    }
    return 0;
}

static int describe_live(uint32_t kind, uint32_t operation, uint32_t number, const void *place, int pointers,
                         const char *type, const char *name, const char *text, int, void *data) {
    return describe(kind, operation, number, place, pointers, type, name, text, data);
}

static void three_calls() {
    CHECK(hipStreamCreate(&stream));
    CHECK(rocprofiler_start_context(context));
    CHECK(hipMalloc(&memory, 4096));
    CHECK(hipMemcpyAsync(memory, host, 100, hipMemcpyHostToDevice, stream));
    step<<<dim3(5, 6, 7), dim3(2, 3, 4), 128, stream>>>(memory);
    CHECK(hipStreamSynchronize(stream));
    CHECK(rocprofiler_flush_buffer(buffer));
}

static uint64_t launch_id, allocator_id;

static void on_allocation(event_t event, uint64_t *, void *) { allocator_id = event.ancestor; }

// Pushes the stream around a launch, so that the kernel's record has it.
static void on_call(event_t event, uint64_t *, void *) {
    std::string line = operation_name(HIP_RUNTIME, event.operation);
    hip_data_t *data = (hip_data_t *)event.payload;
    if (line == "hipLaunchKernel") {
        launch_id = event.id;
        CHECK(event.phase == ENTER ? rocprofiler_push_external_correlation_id(context, event.thread, data->arguments[6])
                                   : rocprofiler_pop_external_correlation_id(context, event.thread, nullptr));
    }
    if (event.phase == ENTER) return;
    REQUIRE(event.ancestor == 0 && (line != "hipMalloc" || allocator_id == event.id));
    CHECK(rocprofiler_iterate_callback_tracing_kind_operation_args(event, describe_live, 1, &line));
    REQUIRE(data->size == sizeof *data && data->result[0] == hipSuccess);
    printf("call %s\n", line.c_str());
}

static void called_back() {
    become_client([] {
        auto chosen = operations({"hipMalloc", "hipMemcpyAsync", "hipLaunchKernel"});
        buffer = new_buffer(context = new_context(), keep, &kept);
        buffer_kind(context, KERNELS, nullptr, buffer);
        CHECK(rocprofiler_configure_callback_tracing_service(context, HIP_RUNTIME, chosen.data(), 3, on_call, nullptr));
        uint32_t allocate = operation_called(HSA_AMD, "hsa_amd_memory_pool_allocate");
        CHECK(rocprofiler_configure_callback_tracing_service(context, HSA_AMD, &allocate, 1, on_allocation, nullptr));
    });
    three_calls();
    dispatch_t *kernel = &kept.records[kept.count - 1].dispatch;
    REQUIRE(kernel->head.id == launch_id && kernel->head.external == (uintptr_t)stream);
    REQUIRE(kernel->info.grid[2] == 7 * 4 && kernel->info.workgroup[1] == 3 && kernel->info.lds == 128);
}

static void say_records(uint64_t, uint64_t, header_t **headers, size_t records, void *, uint64_t) {
    for (size_t n = 0; n < records; n++) {
        extended_call_t *call = (extended_call_t *)headers[n]->payload;
        REQUIRE(call->call.head.size == sizeof *call && call->call.head.kind == HIP_RUNTIME_EXT);
        std::string line = operation_name(HIP_RUNTIME_EXT, call->call.head.operation);
        CHECK(rocprofiler_iterate_buffer_tracing_record_args(*headers[n], describe, &line));
        printf("call %s\n", line.c_str());
    }
}

static void buffered() {
    become_client([] {
        auto chosen = operations({"hipMalloc", "hipMemcpyAsync", "hipLaunchKernel"});
        buffer = new_buffer(context = new_context(), say_records, nullptr);
        CHECK(rocprofiler_configure_buffer_tracing_service(context, HIP_RUNTIME_EXT, chosen.data(), 3, buffer));
    });
    three_calls();
}

// By correlation id, the kinds of record in the order of their coming.
static std::map<uint64_t, std::string> stories;

static void note_order(uint64_t, uint64_t, header_t **headers, size_t records, void *, uint64_t) {
    for (size_t n = 0; n < records; n++) {
        uint32_t kind = headers[n]->kind;
        uint64_t id = kind == RETIREMENT ? ((retirement_t *)headers[n]->payload)->id : ((head_t *)headers[n]->payload)->id;
        stories[id] += kind == RETIREMENT ? " retired" : kind == KERNELS ? " kernel" : " call";
    }
}

static void retired() {
    become_client([] {
        context = new_context();
        CHECK(rocprofiler_create_buffer(context, 4096, 0, LOSSLESS, note_order, nullptr, &buffer));
        buffer_kind(context, HIP_RUNTIME, "hipLaunchKernel", buffer);
        buffer_kind(context, KERNELS, nullptr, buffer);
        buffer_kind(context, RETIREMENT, nullptr, buffer);
    });
    hipGraph_t graph;
    hipGraphExec_t replay;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int n = 0; n < 3; n++) step<<<1, 1, 0, stream>>>(nullptr);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(replay, stream));
    CHECK(hipStreamSynchronize(stream));

    CHECK(rocprofiler_start_context(context));
    auto launch = [] { for (int n = 0; n < count; n++) step<<<1, 1, 0, stream>>>(nullptr); };
    std::thread other(launch);
    launch();
    other.join();
    CHECK(hipGraphLaunch(replay, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(rocprofiler_flush_buffer(buffer));
    std::map<std::string, int> totals;
    for (auto &[id, story] : stories) totals[story]++;
    for (auto &[story, total] : totals) printf("ids %d%s\n", total, story.c_str());
}

int main(int words, char **arguments) {
    count = words > 2 ? atoi(arguments[2]) : 0;
    if (getenv("HIP_TABLE")) {
        hipApiName(1);
        hand_over("hip_compiler", 60303, real_table(9));
        hand_over("hip", 60303, real_table(461));
    }
    static const scenario_t scenarios[] = {SCENARIO(called_back), SCENARIO(buffered), SCENARIO(retired), {nullptr, nullptr}};
    run_scenario(scenarios, arguments[1]);
}
