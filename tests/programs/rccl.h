/* The part of RCCL's interface that the tests use. RCCL itself is too large for every run. */
#pragma once
#include <stddef.h>

typedef struct {
    char bytes[128];
} unique_id_t;
typedef struct communicator *comm_t;

enum { INT8, FLOAT16 = 6, FLOAT32, SUM = 0, REFUSED = 4 };

/* Each function's slot in RCCL's table, name, parameters and arguments. */
#define RCCL_FUNCTIONS(X)                                                                                         \
    X(0, AllGather, (void *in, void *out, size_t n, int type, comm_t c, void *s), (in, out, n, type, c, s))       \
    X(1, AllReduce, (void *in, void *out, size_t n, int type, int op, comm_t c, void *s),                         \
      (in, out, n, type, op, c, s))                                                                               \
    X(2, AllToAll, (void *in, void *out, size_t n, int type, comm_t c, void *s), (in, out, n, type, c, s))        \
    X(4, Broadcast, (void *in, void *out, size_t n, int type, int root, comm_t c, void *s),                       \
      (in, out, n, type, root, c, s))                                                                             \
    X(9, Send, (void *in, size_t n, int type, int peer, comm_t c, void *s), (in, n, type, peer, c, s))            \
    X(10, Recv, (void *out, size_t n, int type, int peer, comm_t c, void *s), (out, n, type, peer, c, s))         \
    X(13, GroupStart, (void), ())                                                                                 \
    X(14, GroupEnd, (void), ())                                                                                   \
    X(16, GetUniqueId, (unique_id_t * id), (id))                                                                  \
    X(17, CommInitRank, (comm_t * made, int size, unique_id_t id, int rank), (made, size, id, rank))              \
    X(22, CommAbort, (comm_t c), (c))                                                                             \
    X(23, CommSplit, (comm_t c, int colour, int key, comm_t *made, void *config), (c, colour, key, made, config)) \
    X(27, CommCount, (comm_t c, int *size), (c, size))                                                            \
    X(29, CommUserRank, (comm_t c, int *rank), (c, rank))

/* How the imitation has the program launch a kernel. Ranks agree if their signatures are equal. */
typedef void (*launcher_t)(void *stream, size_t signature);
