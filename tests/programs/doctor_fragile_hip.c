/* A library in front of the real HIP, which does the rest of its work. It fails under a tracer,
 * or only on the kind of queue that FRAGILE_ON names. */
#include <stdlib.h>
#include <string.h>

int hipInit(unsigned flags) { return flags; }

int hipFree(void *memory) {
    (void)memory;
    const char *only = getenv("FRAGILE_ON");
    if (getenv("HSA_TOOLS_LIB") && (!only || strcmp(only, getenv("RINGTRACE_QUEUES")) == 0)) abort();
    return 0;
}
