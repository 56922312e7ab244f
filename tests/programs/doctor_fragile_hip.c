/* A library in front of the real HIP, which does the rest of its work. It fails under a tracer. */
#include <stdlib.h>

int hipInit(unsigned flags) { return flags; }

int hipFree(void *memory) {
    (void)memory;
    if (getenv("HSA_TOOLS_LIB")) abort();
    return 0;
}
