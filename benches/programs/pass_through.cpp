// The floor for a kernel's enqueue: the runtime's intercept queue, with a handler that does nothing.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

static AmdExtTable *amd;

static void pass(const void *packets, uint64_t count, uint64_t, void *,
                 hsa_amd_queue_intercept_packet_writer writer) {
    writer(packets, count);
}

static hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                           void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
                           uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
    hsa_status_t status =
        amd->hsa_amd_queue_intercept_create_fn(agent, size, type, callback, data, scratch, lds, queue);
    if (status != HSA_STATUS_SUCCESS) return status;
    return amd->hsa_amd_queue_intercept_register_fn(*queue, pass, nullptr);
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    amd = table->amd_ext_;
    table->core_->hsa_queue_create_fn = create;
    return true;
}
