/* A client in a library, which says what happens to it. -DNAME names it, and one called "shy"
 * declines. */
#include "sdk.h"

static uint64_t context, buffer, kernels;

static void count(uint64_t from, uint64_t to, header_t **headers, size_t count, void *data, uint64_t dropped) {
    REQUIRE(from == context && to == buffer && dropped == 0);
    kernels += count;
}

static int initialize(finalize_client_t finalize, void *data) {
    int stage;
    CHECK(rocprofiler_is_initialized(&stage));
    printf("client %s initialised in stage %d\n", (char *)data, stage);
    buffer = new_buffer(context = new_context(), count, NULL);
    buffer_kind(context, KERNELS, NULL, buffer);
    finalize_client = finalize;
    return rocprofiler_start_context(context);
}

static void finalize(void *data) {
    int stage;
    CHECK(rocprofiler_is_finalized(&stage));
    CHECK(rocprofiler_flush_buffer(buffer));
    printf("client %s finalised in stage %d with %" PRIu64 " kernels\n", (char *)data, stage, kernels);
    /* Proton does this too. */
    finalize_client(*own_id);
}

configuration_t *rocprofiler_configure(uint32_t version, const char *text, uint32_t priority, client_t *id) {
    static configuration_t configuration = {sizeof configuration, initialize, finalize, NAME};
    printf("client %s configured with priority %u\n", NAME, priority);
    (own_id = id)->name = NAME;
    return strcmp(NAME, "shy") == 0 ? NULL : &configuration;
}
