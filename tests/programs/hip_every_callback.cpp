// A library that plays the HIP whose headers it is built with, down to the names of its ids. Its
// hipSetDevice reports a call of every function to the tracer's callback, in the header's own
// structure, and prints what callbacks should see of each.
#include <hip/hip_runtime_api.h>
#include <hip/hip_deprecated.h>
#include <hip/amd_detail/hip_prof_str.h>
#include <hsa/hsa.h>

#include "hip_values.h"

// What HIP lends a tool for one call. No installed header has it.
static struct {
    hip_api_data_t api;
    uint64_t for_the_tool[2];
    void (*enter)(uint32_t, void *), (*exit)(uint32_t, void *);
} data = {};

static int (*callback)(uint32_t domain, uint32_t id, void *data);
static unsigned place;

extern "C" const char *hipApiName(uint32_t id) { return hip_api_name(id); }

extern "C" void hipRegisterTracerCallback(decltype(callback) function) { callback = function; }

template <class T> static void set(T &argument) {
    argument = value<T>(place++);
    print(" %" PRIu64, argument);
}

static void begin(uint32_t id) {
    memset(&data, 0xff, sizeof data);
    CHECK(callback(3, id, &data));
    printf("Expect %s", hip_api_name(id));
    seed = id;
    place = 0;
}

static void end(uint32_t id) {
    printf("\n");
    fflush(stdout);
    if (data.enter) data.enter(id, &data);
    data.exit(id, &data);
}

hipError_t hipSetDevice(int) {
    CHECK(hsa_init());
    make_pattern();
#include "callbacks.h"
    return hipSuccess;
}
