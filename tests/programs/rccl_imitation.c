/* Stands for RCCL where ranks must wait for one another, which the software GPU cannot make RCCL's
 * own kernels do. As in RCCL, each export calls through a table that the first call fills in, and
 * a group's kernel is launched at its end. With HANDS_OVER it is like AMD's builds. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "rccl.h"

enum { SLOTS = 37, ERROR_STRING = 24 };

struct communicator {
    int rank, size;
};

/* Set by the program. Without one, a call does nothing. */
launcher_t imitation_launcher;

static struct {
    uint64_t bytes;
    void *slots[SLOTS];
} table;

static __thread int groups;
static __thread void *group_stream;
static __thread size_t group_signature;

#define DECLARE(slot, name, parameters, arguments) int nccl##name parameters;
RCCL_FUNCTIONS(DECLARE)

static int enqueue(int operation, size_t count, int type, void *stream) {
    if (type < 0) return REFUSED;
    size_t signature = count << 8 | operation;
    if (groups) {
        group_stream = stream;
        group_signature += signature;
    } else if (imitation_launcher) {
        imitation_launcher(stream, signature);
    }
    return 0;
}

static int AllGather(void *in, void *out, size_t n, int type, comm_t c, void *s) { return enqueue(1, n, type, s); }
static int AllReduce(void *in, void *out, size_t n, int type, int op, comm_t c, void *s) { return enqueue(2, n, type, s); }
static int Broadcast(void *in, void *out, size_t n, int type, int root, comm_t c, void *s) { return enqueue(3, n, type, s); }
static int Send(void *in, size_t n, int type, int peer, comm_t c, void *s) { return enqueue(4, n, type, s); }
static int Recv(void *out, size_t n, int type, int peer, comm_t c, void *s) { return enqueue(4, n, type, s); }

/* RCCL too makes this of its own exports. */
static int AllToAll(void *in, void *out, size_t n, int type, comm_t c, void *s) {
    ncclGroupStart();
    for (int peer = 0; peer < c->size; peer++) {
        ncclSend(in, n, type, peer, c, s);
        ncclRecv(out, n, type, peer, c, s);
    }
    return ncclGroupEnd();
}

static int GroupStart(void) {
    groups++;
    return 0;
}

static int GroupEnd(void) {
    if (--groups == 0 && group_signature) {
        imitation_launcher(group_stream, group_signature);
        group_signature = 0;
    }
    return 0;
}

static int GetUniqueId(unique_id_t *id) {
    *id = (unique_id_t){"the job"};
    return 0;
}

static int CommInitRank(comm_t *made, int size, unique_id_t id, int rank) {
    if (getenv("ABSENT_RANK")) pause();
    *made = malloc(sizeof **made);
    **made = (struct communicator){rank, size};
    return 0;
}

static int CommAbort(comm_t c) {
    free(c);
    return 0;
}

/* All ranks have one colour, and their keys are their new ranks. */
static int CommSplit(comm_t c, int colour, int key, comm_t *made, void *config) {
    return CommInitRank(made, c->size, (unique_id_t){""}, key);
}

static int CommCount(comm_t c, int *size) {
    *size = c->size;
    return 0;
}

static int CommUserRank(comm_t c, int *rank) {
    *rank = c->rank;
    return 0;
}

static const char *error_string(int code) { return "an error"; }

int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

static uint32_t version(void) { return 22707; }

static void **slots(void) {
    if (table.bytes) return table.slots;
    table.bytes = sizeof table;
    for (int slot = 0; slot < SLOTS; slot++) table.slots[slot] = version;
    table.slots[ERROR_STRING] = error_string;
#define FILL(slot, name, parameters, arguments) table.slots[slot] = name;
    RCCL_FUNCTIONS(FILL)
#ifdef HANDS_OVER
    uint64_t id;
    rocprofiler_register_library_api_table("rccl", version, version(), (void *[]){&table}, 1, &id);
#endif
    return table.slots;
}

#define EXPORT(slot, name, parameters, arguments) \
    int nccl##name parameters { return ((int(*) parameters)slots()[slot])arguments; }
RCCL_FUNCTIONS(EXPORT)

const char *ncclGetErrorString(int code) { return ((const char *(*)(int))slots()[ERROR_STRING])(code); }
