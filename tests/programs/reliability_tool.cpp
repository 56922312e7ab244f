// Somebody else's HSA tool. Like a profiler, it makes intercept queues and wraps a function.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>

#include <atomic>

#include "check.h"

static CoreApiTable core;
static AmdExtTable amd;
static std::atomic<int> kernels, freezes;

static void see(const void *packets, uint64_t count, uint64_t, void *, hsa_amd_queue_intercept_packet_writer writer) {
    for (uint64_t i = 0; i < count; i++)
        kernels += (((const hsa_kernel_dispatch_packet_t *)packets)[i].header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
    writer(packets, count);
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    core = *table->core_;
    amd = *table->amd_ext_;
    table->core_->hsa_queue_create_fn = [](hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                           void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
                                           uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
        CHECK(amd.hsa_amd_queue_intercept_create_fn(agent, size, type, callback, data, scratch, lds, queue));
        return amd.hsa_amd_queue_intercept_register_fn(*queue, see, nullptr);
    };
    table->core_->hsa_executable_freeze_fn = [](hsa_executable_t executable, const char *options) {
        freezes++;
        return core.hsa_executable_freeze_fn(executable, options);
    };
    return true;
}

__attribute__((destructor)) static void tell() {
    if (core.hsa_init_fn) printf("tool %d %d\n", kernels.load(), freezes.load());
}
