/* A client that tries the SDK's statuses, names and agents. The first argument names a scenario. */
#include <dlfcn.h>
#include <sys/wait.h>

#include "hsa_test.h"
#include "sdk.h"

#define FAILS(status, call) REQUIRE((call) == (status))

static uint64_t context, buffer;
static kept_t kept;

static void ignore(event_t event, uint64_t *user_data, void *data) {}

static void say_thread(int library, void *data) { printf("thread %d\n", library); }

static int stage_of(int (*ask)(int *)) {
    int stage;
    CHECK(ask(&stage));
    return stage;
}

static bool is_active(uint64_t id) {
    int active;
    CHECK(rocprofiler_context_is_active(id, &active));
    return active;
}

static void misconfigure(void) {
    uint64_t taken = 5, thread, other = 0;
    uint32_t too_high = 5000, of_a_later_release = 600, host_symbols = 3;
    FAILS(LOCKED, rocprofiler_force_configure(configure_forced));
    FAILS(ID_NOT_ZERO, rocprofiler_create_context(&taken));
    FAILS(INVALID_ARGUMENT, rocprofiler_create_context(NULL));
    buffer = new_buffer(context = new_context(), keep, &kept);
    FAILS(ALREADY_CONFIGURED, rocprofiler_create_buffer(context, 64, 64, LOSSLESS, keep, NULL, &buffer));
    FAILS(INVALID_ARGUMENT, rocprofiler_create_buffer(context, 64, 64, LOSSLESS, NULL, NULL, &other));
    FAILS(INVALID_ARGUMENT, rocprofiler_create_buffer(context, 64, 64, 9, keep, NULL, &other));

    int (*buffered)(uint64_t, int, const uint32_t *, size_t, uint64_t) = rocprofiler_configure_buffer_tracing_service;
    FAILS(CONTEXT_NOT_FOUND, buffered(99, KERNELS, NULL, 0, buffer));
    FAILS(BUFFER_NOT_FOUND, buffered(context, KERNELS, NULL, 0, 0));
    FAILS(KIND_NOT_FOUND, buffered(context, 0, NULL, 0, buffer));
    FAILS(KIND_NOT_FOUND, buffered(context, 77, NULL, 0, buffer));
    FAILS(OPERATION_NOT_FOUND, buffered(context, HIP_RUNTIME, &too_high, 1, buffer));
    FAILS(INVALID_ARGUMENT, buffered(context, HIP_RUNTIME, NULL, 1, buffer));
    CHECK(buffered(context, HIP_RUNTIME, &of_a_later_release, 1, buffer));
    CHECK(buffered(context, KERNELS, NULL, 0, buffer));
    FAILS(ALREADY_CONFIGURED, buffered(context, KERNELS, NULL, 0, buffer));

    int (*called)(uint64_t, int, const uint32_t *, size_t, on_event_t, void *) = rocprofiler_configure_callback_tracing_service;
    FAILS(INVALID_ARGUMENT, called(context, MARKER_CORE, NULL, 0, NULL, NULL));
    CHECK(called(context, MARKER_CORE, NULL, 0, ignore, NULL));
    FAILS(ALREADY_CONFIGURED, called(context, MARKER_CORE, NULL, 0, ignore, NULL));
    for (int twice = 0; twice < 2; twice++) {
        FAILS(NOT_IMPLEMENTED, buffered(context, OMPT, NULL, 0, buffer));
        FAILS(NOT_IMPLEMENTED, called(context, ON_OMPT, NULL, 0, ignore, NULL));
        FAILS(NOT_IMPLEMENTED, called(context, ON_CODE_OBJECT, &host_symbols, 1, ignore, NULL));
        FAILS(NOT_IMPLEMENTED, rocprofiler_configure_pc_sampling_service(context, 1, 1, 1, 1, buffer, 0));
    }

    CHECK(rocprofiler_at_internal_thread_create(say_thread, say_thread, 1, NULL));
    CHECK(rocprofiler_create_callback_thread(&thread));
    FAILS(THREAD_NOT_FOUND, rocprofiler_assign_callback_thread(buffer, thread + 1));
    FAILS(BUFFER_NOT_FOUND, rocprofiler_assign_callback_thread(1, thread));
    CHECK(rocprofiler_assign_callback_thread(buffer, thread));
    REQUIRE(!is_active(context));
    CHECK(rocprofiler_start_context(context));
    REQUIRE(is_active(context));
}

static void statuses(void) {
    uint64_t other = 0;
    int valid = 1;
    FAILS(LOCKED, rocprofiler_create_context(&other));
    REQUIRE(stage_of(rocprofiler_is_initialized) == 0);
    become_client(misconfigure);
    REQUIRE(stage_of(rocprofiler_is_initialized) == 1 && stage_of(rocprofiler_is_finalized) == 0);

    FAILS(LOCKED, rocprofiler_force_configure(configure_forced));
    FAILS(LOCKED, rocprofiler_create_context(&other));
    FAILS(LOCKED, rocprofiler_create_buffer(context, 64, 64, LOSSLESS, keep, NULL, &other));
    FAILS(LOCKED, rocprofiler_create_callback_thread(&other));
    FAILS(LOCKED, rocprofiler_configure_buffer_tracing_service(context, COPIES, NULL, 0, buffer));
    FAILS(LOCKED, rocprofiler_configure_callback_tracing_service(context, ON_COPY, NULL, 0, ignore, NULL));
    FAILS(CONTEXT_NOT_FOUND, rocprofiler_start_context(0));
    FAILS(CONTEXT_NOT_FOUND, rocprofiler_context_is_valid(99, &valid));
    REQUIRE(!valid && rocprofiler_context_is_valid(context, &valid) == 0 && valid);
    FAILS(INVALID_ARGUMENT, rocprofiler_context_is_valid(context, NULL));
    FAILS(INVALID_ARGUMENT, rocprofiler_get_timestamp(NULL));
    CHECK(rocprofiler_flush_buffer(buffer));
    CHECK(rocprofiler_destroy_buffer(buffer));
    FAILS(BUFFER_NOT_FOUND, rocprofiler_flush_buffer(buffer));

    finalize_client(*own_id);
    REQUIRE(stage_of(rocprofiler_is_finalized) == 1 && !is_active(context));
    FAILS(LOCKED, rocprofiler_start_context(context));
    FAILS(FINALIZED, rocprofiler_flush_buffer(buffer));
    CHECK(rocprofiler_stop_context(context));
    printf("status %s: %s\n", rocprofiler_get_status_name(LOCKED), rocprofiler_get_status_string(LOCKED));
    REQUIRE(!rocprofiler_get_status_name(999));
}

static int count_operation(uint32_t kind, uint32_t operation, void *count) {
    REQUIRE(operation == (*(uint32_t *)count)++);
    return 0;
}

static int say_kind(uint32_t kind, void *data) {
    const char *name;
    uint64_t length;
    uint32_t count = 0;
    CHECK(rocprofiler_query_buffer_tracing_kind_name(kind, &name, &length));
    REQUIRE(length == strlen(name));
    REQUIRE(rocprofiler_iterate_buffer_tracing_kind_operations(kind, count_operation, &count) == (kind ? 0 : INVALID_ARGUMENT));
    if (count) printf("kind %u %s %u %s\n", kind, name, count, operation_name(kind, count - 1));
    return 0;
}

static int stop_at_third(uint32_t kind, void *count) { return ++*(int *)count == 3; }

static void names(void) {
    const char *name;
    int visited = 0;
    CHECK(rocprofiler_iterate_buffer_tracing_kinds(say_kind, NULL));
    CHECK(rocprofiler_iterate_callback_tracing_kinds(stop_at_third, &visited));
    CHECK(rocprofiler_query_callback_tracing_kind_name(ON_KERNEL, &name, NULL));
    REQUIRE(visited == 3 && strcmp(name, "KERNEL_DISPATCH") == 0);
    CHECK(rocprofiler_query_callback_tracing_kind_operation_name(ON_CODE_OBJECT, 1, &name, NULL));
    REQUIRE(strcmp(name, "CODE_OBJECT_LOAD") == 0);
    FAILS(KIND_NOT_FOUND, rocprofiler_query_buffer_tracing_kind_name(-1, &name, NULL));
    REQUIRE(!name);
    FAILS(OPERATION_NOT_FOUND, rocprofiler_query_buffer_tracing_kind_operation_name(COPIES, -1, &name, NULL));
    FAILS(INVALID_ARGUMENT, rocprofiler_iterate_buffer_tracing_kinds(NULL, NULL));

    /* Clients that open the library by its other name must get this same copy. */
    void *library = dlopen("librocprofiler-sdk.so", RTLD_NOW);
    REQUIRE(library && dlsym(library, "rocprofiler_flush_buffer") == dlsym(RTLD_DEFAULT, "rocprofiler_flush_buffer"));
    uint64_t before = boottime_ns(), now, thread;
    CHECK(rocprofiler_get_timestamp(&now));
    CHECK(rocprofiler_get_thread_id(&thread));
    REQUIRE(before <= now && now <= boottime_ns() && thread == gettid());
}

static int say_agents(int version, const agent_t **agents, size_t count, void *data) {
    for (const agent_t **it = agents; it < agents + count; it++) {
        const agent_t *agent = *it;
        REQUIRE(agent->size == sizeof *agent);
        printf("agent %" PRIu64 " type %u node %u place %u seen %u %s", agent->id, agent->type, agent->node,
               agent->place_in_type, agent->visibility, agent->vendor);
        if (agent->type == 2) printf(" %s %u of %u", agent->name, agent->compute_units, agent->wave);
        printf("\n");
    }
    return 0;
}

/* No runtime is up. */
static void agents(void) {
    CHECK(rocprofiler_query_available_agents(1, say_agents, sizeof(agent_t), NULL));
    FAILS(INCOMPATIBLE_ABI, rocprofiler_query_available_agents(1, say_agents, sizeof(agent_t) + 8, NULL));
    FAILS(INVALID_ARGUMENT, rocprofiler_query_available_agents(2, say_agents, sizeof(agent_t), NULL));
}

/* For the clients in libraries: three kernels, and a child that exits normally. */
static void work(void) {
    /* The search for clients opens every library, and must keep none of the program's. */
    void *plugin = dlopen("libBrokenLocale.so.1", RTLD_NOW);
    start_hsa();
    REQUIRE(plugin && dlclose(plugin) == 0 && !dlopen("libBrokenLocale.so.1", RTLD_NOW | RTLD_NOLOAD));
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_queue_t *queue = new_queue(0, 64);
    for (int n = 0; n < 3; n++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    drain(queue);
    fflush(stdout);
    int status;
    pid_t child = fork();
    if (child == 0) exit(rocprofiler_stop_context(1) == CONTEXT_NOT_FOUND ? 0 : 1);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

int main(int count, char **arguments) {
    static const scenario_t scenarios[] = {SCENARIO(statuses), SCENARIO(names), SCENARIO(agents), SCENARIO(work), {0}};
    run_scenario(scenarios, arguments[1]);
}
