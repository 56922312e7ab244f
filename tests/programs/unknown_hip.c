/* A library that plays a HIP of a version that nobody knows, which must not be given a callback. */
#include <hsa/hsa.h>
#include <stdlib.h>

const char *hipApiName(uint32_t id) { return id == 7 || id == 9 ? "hipSetDevice" : "unknown"; }

void hipRegisterTracerCallback(void *callback) {
    (void)callback;
    abort();
}

int hipSetDevice(int device) { return hsa_init() + device; }
