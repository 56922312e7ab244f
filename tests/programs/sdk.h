/* The part of rocprofiler-sdk's ABI that the test clients use, under short names. It is written
 * apart from sdk-compat's own layouts, so that the two check each other. */
#pragma once
#include "check.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { CONTEXT_NOT_FOUND = 2, BUFFER_NOT_FOUND, KIND_NOT_FOUND, OPERATION_NOT_FOUND, THREAD_NOT_FOUND };
enum { ID_NOT_ZERO = 13, BUSY, ALREADY_CONFIGURED, LOCKED, NOT_IMPLEMENTED, INCOMPATIBLE_ABI };
enum { INVALID_ARGUMENT = 19, FINALIZED = 21 };
/* These are numbered alike for buffers, callbacks and requests. */
enum { HSA_CORE = 1, HSA_AMD, HIP_RUNTIME = 5, HIP_COMPILER, MARKER_CORE, MARKER_CONTROL, MARKER_NAME };
/* These for buffers, and the first three for requests too. */
enum { COPIES = 10, KERNELS, SCRATCH, RETIREMENT, RCCL, OMPT, ALLOCATIONS, HIP_RUNTIME_EXT = 21 };
enum { ON_CODE_OBJECT = 10, ON_SCRATCH, ON_KERNEL, ON_COPY, ON_ALLOCATION = 16, ON_HIP_STREAM = 20 };
enum { PAGE_MIGRATE = 29, RANGES = 32, ON_RCCL = 14, ON_OMPT, ON_RANGE = 21, ON_HIP_GRAPH };
enum { CREATE = 1, DESTROY, USE };
enum { DISCARD = 1, LOSSLESS };
enum { ENTER = 1, EXIT };
enum { CODE_OBJECT_LOAD = 1, KERNEL_SYMBOL };

typedef struct { size_t size; const char *name; uint32_t handle; } client_t;
typedef void (*finalize_client_t)(client_t);
typedef struct {
    size_t size;
    int (*initialize)(finalize_client_t, void *);
    void (*finalize)(void *);
    void *data;
} configuration_t;
typedef configuration_t *(*configure_t)(uint32_t, const char *, uint32_t, client_t *);

typedef struct { uint32_t category, kind; void *payload; } header_t;
/* How the record of every call and piece of work begins. */
typedef struct { uint64_t size; uint32_t kind, operation; uint64_t id, external; } head_t;
typedef struct { head_t head; uint64_t ancestor, start, end, thread; } call_t;
typedef struct { call_t call; uint64_t arguments[11], result[3]; } extended_call_t;
typedef struct {
    uint64_t size, agent, queue, kernel, dispatch;
    uint32_t scratch, lds, workgroup[3], grid[3];
    uint8_t reserved[56];
} dispatch_info_t;
typedef struct { head_t head; uint64_t thread, start, end; dispatch_info_t info; } dispatch_t;
typedef struct { head_t head; uint64_t thread, start, end, receiver, sender, bytes; void *to, *from; } copy_t;
typedef struct { head_t head; uint64_t ancestor, thread, start, end, agent; void *address; uint64_t bytes; } allocation_t;
typedef struct { head_t head; uint64_t ancestor, agent, queue, thread, start, end; uint32_t flags; uint64_t bytes; } scratch_t;
typedef struct { uint64_t size; uint32_t kind; uint64_t time, id; } retirement_t;
typedef struct {
    uint64_t size;
    uint32_t kind, operation;
    uint64_t start, end;
    uint32_t pid;
    uint64_t first, past, sender, receiver, prefetch, preferred;
    int32_t error;
} migration_t;

typedef struct {
    uint64_t context, thread, id, external, ancestor;
    uint32_t kind, operation, phase;
    void *payload;
} event_t;
typedef struct { uint64_t size, arguments[11], result[3]; } hip_data_t;
typedef struct { uint64_t size, id; void *handle; } hip_object_t;
typedef struct {
    uint64_t size, id, agent, hsa_agent;
    const char *uri;
    uint64_t base, bytes, delta;
    uint32_t storage;
    const void *elf;
    uint64_t elf_bytes;
} load_t;
typedef struct {
    uint64_t size, id, code_object;
    const char *name;
    uint64_t object;
    uint32_t kernarg_bytes, kernarg_alignment, lds, scratch, registers[3];
    int64_t entry_offset;
    uint64_t entry;
} symbol_t;
typedef struct {
    uint64_t size, id;
    uint32_t type, before_wave[11], wave, xccs, compute_units, before_name[43];
    const char *name, *vendor, *product, *model;
    uint32_t node, logical_node, place_in_type, visibility;
    uint8_t uuid[16];
} agent_t;

typedef void (*deliver_t)(uint64_t context, uint64_t buffer, header_t **, size_t, void *, uint64_t dropped);
typedef void (*on_event_t)(event_t, uint64_t *user_data, void *);
typedef int (*request_t)(uint64_t thread, uint64_t context, uint32_t kind, uint32_t operation,
                         uint64_t id, uint64_t *external, void *);
typedef int (*live_argument_t)(uint32_t kind, uint32_t operation, uint32_t number, const void *, int,
                               const char *type, const char *name, const char *text, int, void *);
typedef int (*kept_argument_t)(uint32_t kind, uint32_t operation, uint32_t number, const void *, int,
                               const char *type, const char *name, const char *text, void *);

int rocprofiler_force_configure(configure_t);
int rocprofiler_is_initialized(int *), rocprofiler_is_finalized(int *);
int rocprofiler_get_timestamp(uint64_t *), rocprofiler_get_thread_id(uint64_t *);
const char *rocprofiler_get_status_name(int), *rocprofiler_get_status_string(int);
int rocprofiler_create_context(uint64_t *);
int rocprofiler_start_context(uint64_t), rocprofiler_stop_context(uint64_t);
int rocprofiler_context_is_active(uint64_t, int *), rocprofiler_context_is_valid(uint64_t, int *);
int rocprofiler_create_buffer(uint64_t, size_t, size_t, int policy, deliver_t, void *, uint64_t *);
int rocprofiler_flush_buffer(uint64_t), rocprofiler_destroy_buffer(uint64_t);
int rocprofiler_create_callback_thread(uint64_t *), rocprofiler_assign_callback_thread(uint64_t, uint64_t);
int rocprofiler_at_internal_thread_create(void (*)(int, void *), void (*)(int, void *), int, void *);
int rocprofiler_configure_buffer_tracing_service(uint64_t, int, const uint32_t *, size_t, uint64_t);
int rocprofiler_configure_callback_tracing_service(uint64_t, int, const uint32_t *, size_t, on_event_t, void *);
int rocprofiler_configure_external_correlation_id_request_service(uint64_t, const uint32_t *, size_t, request_t, void *);
int rocprofiler_push_external_correlation_id(uint64_t, uint64_t thread, uint64_t);
int rocprofiler_pop_external_correlation_id(uint64_t, uint64_t thread, uint64_t *);
int rocprofiler_iterate_buffer_tracing_kinds(int (*)(uint32_t, void *), void *);
int rocprofiler_iterate_callback_tracing_kinds(int (*)(uint32_t, void *), void *);
int rocprofiler_iterate_buffer_tracing_kind_operations(uint32_t, int (*)(uint32_t, uint32_t, void *), void *);
int rocprofiler_query_buffer_tracing_kind_name(uint32_t, const char **, uint64_t *);
int rocprofiler_query_callback_tracing_kind_name(uint32_t, const char **, uint64_t *);
int rocprofiler_query_buffer_tracing_kind_operation_name(uint32_t, uint32_t, const char **, uint64_t *);
int rocprofiler_query_callback_tracing_kind_operation_name(uint32_t, uint32_t, const char **, uint64_t *);
int rocprofiler_iterate_callback_tracing_kind_operation_args(event_t, live_argument_t, int, void *);
int rocprofiler_iterate_buffer_tracing_record_args(header_t, kept_argument_t, void *);
int rocprofiler_query_available_agents(int, int (*)(int, const agent_t **, size_t, void *), size_t, void *);
int rocprofiler_configure_pc_sampling_service(uint64_t, uint64_t, int, int, uint64_t, uint64_t, int);
int rocprofiler_attach_iterate_all_code_objects(void (*)(uint64_t, void *), void *);
int rocprofiler_attach_add_code_object_cb(void (*)(uint64_t, int, void *), void *);
int rocprofiler_attach_remove_code_object_cb(void (*)(uint64_t, int, void *));
int rocprofiler_attach_lookup_memory_codeobj_data(uint64_t, const void **, uint64_t *);

#ifdef __cplusplus
}
#endif

static client_t *own_id;
static finalize_client_t finalize_client;

static inline int run_setup(finalize_client_t finalize, void *setup) {
    finalize_client = finalize;
    ((void (*)(void))setup)();
    return 0;
}

static configuration_t forced = {sizeof forced, run_setup, NULL, NULL};

static inline configuration_t *configure_forced(uint32_t version, const char *text, uint32_t priority,
                                                client_t *id) {
    REQUIRE(version == 10201 && strcmp(text, "1.2.1") == 0 && priority == 0);
    own_id = id;
    return &forced;
}

/* Makes the program a client, whose initialiser is `setup`. */
static inline void become_client(void (*setup)(void)) {
    forced.data = (void *)setup;
    CHECK(rocprofiler_force_configure(configure_forced));
}

static inline uint64_t new_context(void) {
    uint64_t context = 0;
    CHECK(rocprofiler_create_context(&context));
    return context;
}

static inline uint64_t new_buffer(uint64_t context, deliver_t deliver, void *data) {
    uint64_t buffer = 0;
    CHECK(rocprofiler_create_buffer(context, 1 << 16, 1 << 15, LOSSLESS, deliver, data, &buffer));
    return buffer;
}

static inline const char *operation_name(uint32_t buffer_kind, uint32_t operation) {
    const char *name;
    CHECK(rocprofiler_query_buffer_tracing_kind_operation_name(buffer_kind, operation, &name, NULL));
    return name;
}

static inline uint32_t operation_called(uint32_t buffer_kind, const char *name) {
    uint32_t operation = 0;
    while (strcmp(operation_name(buffer_kind, operation), name) != 0) operation++;
    return operation;
}

/* Sends one operation of a kind to a buffer, or with NULL all of them. */
static inline void buffer_kind(uint64_t context, int kind, const char *name, uint64_t buffer) {
    uint32_t only = name ? operation_called(kind, name) : 0;
    CHECK(rocprofiler_configure_buffer_tracing_service(context, kind, &only, name != NULL, buffer));
}

static inline void call_back(uint64_t context, int kind, on_event_t callback) {
    CHECK(rocprofiler_configure_callback_tracing_service(context, kind, NULL, 0, callback, NULL));
}

/* The records that keep() has been given, in their order. */
typedef struct {
    size_t count;
    union {
        head_t head;
        call_t call;
        dispatch_t dispatch;
        copy_t copy;
        allocation_t allocation;
        scratch_t scratch;
        retirement_t retirement;
        migration_t migration;
    } records[256];
} kept_t;

static inline void keep(uint64_t context, uint64_t buffer, header_t **headers, size_t count, void *data,
                        uint64_t dropped) {
    kept_t *kept = (kept_t *)data;
    REQUIRE(context != 0 && buffer != 0 && count > 0 && dropped == 0 && kept->count + count <= 256);
    for (size_t n = 0; n < count; n++) {
        head_t *head = (head_t *)headers[n]->payload;
        REQUIRE(headers[n]->category == 1 && headers[n]->kind == head->kind);
        REQUIRE(head->size <= sizeof *kept->records);
        memcpy(&kept->records[kept->count++], head, head->size);
    }
}

/* The record of a kind that came after `skip` others of that kind, or NULL. */
static inline void *nth(kept_t *kept, uint32_t kind, size_t skip) {
    for (size_t n = 0; n < kept->count; n++) {
        if (kept->records[n].head.kind == kind && skip-- == 0) return &kept->records[n];
    }
    return NULL;
}
