/* A tool that, loaded before the tracer, makes the real ROCr look like a newer one: its handlers
 * get all ready packets in one call, and from ROCr 6 on it has hsa_amd_queue_create. */
#include "newer_rocr.h"

typedef struct {
    uint32_t major, bytes, step, reserved;
    void *slots[93];
} table_t;

typedef void (*handler_t)(const void *, uint64_t, uint64_t, void *, void *);

typedef struct {
    hsa_queue_t *queue;
    handler_t handler;
    void *data;
    uint64_t handled;
} batcher_t;

newer_rocr_t newer_rocr;
static table_t longer;
static hsa_status_t (*real_register)(hsa_queue_t *, handler_t, void *);
static __typeof__(hsa_queue_create) *real_create;
static __typeof__(hsa_amd_queue_set_priority) *real_set_priority;
static __typeof__(hsa_amd_queue_cu_set_mask) *real_set_mask;

/* As ROCr did in late 2025, it lets a batch run off the end of the ring. */
static void batch(const void *first, uint64_t count, uint64_t index, void *data, void *writer) {
    batcher_t *batcher = data;
    if (index < batcher->handled) return;
    batcher->handled = hsa_queue_load_write_index_scacquire(batcher->queue);
    count = batcher->handled - index;
    newer_rocr.batches_off_the_end += index % batcher->queue->size + count > batcher->queue->size;
    batcher->handler(first, count, index, batcher->data, writer);
}

static hsa_status_t register_handler(hsa_queue_t *queue, handler_t handler, void *data) {
    if (!handler) return real_register(queue, handler, data);
    batcher_t *batcher = malloc(sizeof *batcher);
    *batcher = (batcher_t){queue, handler, data, 0};
    return real_register(queue, batch, batcher);
}

static hsa_status_t set_priority(hsa_queue_t *queue, hsa_amd_queue_priority_t priority) {
    newer_rocr.prioritised = queue;
    return real_set_priority(queue, priority);
}

static hsa_status_t set_mask(const hsa_queue_t *queue, uint32_t bits, const uint32_t *mask) {
    newer_rocr.masked = queue;
    return real_set_mask(queue, bits, mask);
}

static hsa_status_t create(hsa_agent_t agent, queue_description_t *all, uint32_t count) {
    for (queue_description_t *it = all; it < all + count; it++) {
        if (it->bytes & (it->bytes - 1)) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
        CHECK(real_create(agent, it->bytes / 64, it->type, NULL, NULL, it->scratch, UINT32_MAX, &it->queue));
    }
    return HSA_STATUS_SUCCESS;
}

bool OnLoad(table_t *root) {
    table_t *core = root->slots[0], *amd = root->slots[1];
    bool is_old = amd->bytes < 456;
    real_register = amd->slots[is_old ? 36 : 38];
    amd->slots[is_old ? 36 : 38] = register_handler;
    if (is_old) return true;
    memcpy(&longer, amd, amd->bytes);
    longer.bytes = sizeof longer;
    real_create = core->slots[7];
    real_set_mask = longer.slots[10];
    longer.slots[10] = set_mask;
    real_set_priority = longer.slots[39];
    longer.slots[39] = set_priority;
    longer.slots[86] = create;
    newer_rocr.create = (void *)&longer.slots[86];
    root->slots[1] = &longer;
    return true;
}
