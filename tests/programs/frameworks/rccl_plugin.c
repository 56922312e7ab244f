/* A profiler plugin for RCCL, which prints a line for each collective. */
#include <stdint.h>
#include <stdio.h>

enum { COLLECTIVE = 2 };

static int init(void **context, int *wanted) {
    *wanted = COLLECTIVE;
    return 0;
}

static int start_event(void *context, void **handle, const uint8_t *type) {
    *handle = handle; /* RCCL reports no collective of a group that has none. */
    if (*type == COLLECTIVE) puts("plugin saw a collective");
    return 0;
}

static int ignore(void) { return 0; }

void *ncclProfiler_v4[] = {"test", init, start_event, ignore, ignore, ignore};
