/* A client that prints RCCL's calls. The first argument is the library. */
#include <dlfcn.h>

#include "hsa_test.h"
#include "rccl.h"
#include "sdk.h"

typedef struct {
    uint64_t size;
    union {
        struct { void *in, *out; size_t count; int type, op; comm_t communicator; void *stream; } all_reduce;
        struct { comm_t *made; int size; unique_id_t id; int rank; void *config; } init_rank;
    };
    int result;
} rccl_data_t;

static uint64_t buffer;
static kept_t kept;

static void say_call(event_t event, uint64_t *user_data, void *data) {
    const rccl_data_t *call = event.payload;
    const char *name;
    CHECK(rocprofiler_query_callback_tracing_kind_operation_name(event.kind, event.operation, &name, NULL));
    REQUIRE(call->size == sizeof *call);
    if (event.phase == ENTER) return;
    if (strcmp(name, "ncclAllReduce") == 0)
        printf("call %s of %zu, type %d, on %p -> %d\n", name, call->all_reduce.count, call->all_reduce.type,
               call->all_reduce.stream, call->result);
    else
        printf("call %s %d of %d in %s\n", name, call->init_rank.rank, call->init_rank.size, call->init_rank.id.bytes);
}

static void want_calls(void) {
    uint64_t context = new_context();
    call_back(context, ON_RCCL, say_call);
    buffer = new_buffer(context, keep, &kept);
    buffer_kind(context, RCCL, NULL, buffer);
    CHECK(rocprofiler_start_context(context));
}

int main(int argc, char **argv) {
    become_client(want_calls);
    start_hsa();
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
#define LOOK_UP(slot, name, parameters, arguments) int(*nccl##name) parameters = dlsym(library, "nccl" #name);
    LOOK_UP(17, CommInitRank, (comm_t *, int, unique_id_t, int), )
    LOOK_UP(1, AllReduce, (void *, void *, size_t, int, int, comm_t, void *), )
    comm_t world;
    CHECK(ncclCommInitRank(&world, 4, (unique_id_t){"the job"}, 3));
    CHECK(ncclAllReduce(NULL, NULL, 256, FLOAT32, SUM, world, (void *)0x50));
    REQUIRE(ncclAllReduce(NULL, NULL, 1, -1, SUM, world, (void *)0x60) == REFUSED);
    CHECK(rocprofiler_flush_buffer(buffer));
    for (size_t n = 0; n < kept.count; n++) printf("record %s\n", operation_name(RCCL, kept.records[n].head.operation));
}
