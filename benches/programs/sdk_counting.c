/* A client of rocprofiler-sdk that only counts its buffered records of HSA calls. */
#include "sdk.h"

static uint64_t records, lost;

static void count(uint64_t context, uint64_t buffer, header_t **headers, size_t count, void *data, uint64_t dropped) {
    records += count, lost = dropped;
}

static int initialize(finalize_client_t finalize, void *data) {
    uint64_t context = new_context(), buffer = 0, thread;
    CHECK(rocprofiler_create_buffer(context, 1 << 20, 7 << 17, LOSSLESS, count, NULL, &buffer));
    CHECK(rocprofiler_create_callback_thread(&thread));
    CHECK(rocprofiler_assign_callback_thread(buffer, thread));
    buffer_kind(context, HSA_CORE, NULL, buffer);
    buffer_kind(context, HSA_AMD, NULL, buffer);
    return rocprofiler_start_context(context);
}

/* A figure is worth nothing if the layer saved time by losing records. */
static void check_counts(void *data) { REQUIRE(records != 0 && lost == 0); }

configuration_t *rocprofiler_configure(uint32_t version, const char *text, uint32_t priority, client_t *id) {
    static configuration_t configuration = {sizeof configuration, initialize, check_counts, NULL};
    return &configuration;
}
