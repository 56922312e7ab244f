/* A tool that, loaded before the tracer, makes the real ROCr look like a newer one: its handlers
 * get all ready packets in one call, and from ROCr 6 on it has hsa_amd_queue_create and
 * hsa_amd_memory_async_batch_copy. */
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
static __typeof__(hsa_amd_memory_async_copy) *real_copy;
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

hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, queue_description_t *all, uint32_t count) {
    for (queue_description_t *it = all; it < all + count; it++) {
        if (it->bytes & (it->bytes - 1)) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
        CHECK(real_create(agent, it->bytes / 64, it->type, NULL, NULL, it->scratch, UINT32_MAX, &it->queue));
    }
    return HSA_STATUS_SUCCESS;
}

/* Only the last entry of a list completes the operation's signal. Other forms are plain copies. */
hsa_status_t hsa_amd_memory_async_batch_copy(const copy_operation_t *all, uint32_t count, uint32_t waits,
                                             const hsa_signal_t *after) {
    for (const copy_operation_t *it = all; it < all + count; it++) {
        if (!it->entries)
            CHECK(real_copy(it->destination, it->receiver, it->source, it->sender, it->bytes, waits, after, it->done));
        for (int i = 0; i < it->entries; i++) {
            bool is_broadcast = it->form == COPY_BROADCAST, is_last = i + 1 == it->entries;
            hsa_signal_t done = it->done;
            if (!is_last) CHECK(hsa_signal_create(1, 0, NULL, &done));
            CHECK(real_copy(((void **)it->destination)[i], it->receivers[i],
                            is_broadcast ? it->source : ((void **)it->source)[i], it->sender,
                            is_broadcast ? it->bytes : it->sizes[i], waits, after, done));
            while (!is_last && hsa_signal_load_scacquire(done)) usleep(10);
        }
    }
    return HSA_STATUS_SUCCESS;
}

/* A runtime with this function has the layout of copy_operation_t. */
hsa_status_t hsa_amd_external_semaphore_handle_open(void) { return HSA_STATUS_ERROR; }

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
    real_copy = longer.slots[15];
    longer.slots[78] = hsa_amd_memory_async_batch_copy;
    newer_rocr.batch_copy = (void *)&longer.slots[78];
    longer.slots[82] = hsa_amd_external_semaphore_handle_open;
    longer.slots[86] = hsa_amd_queue_create;
    newer_rocr.create = (void *)&longer.slots[86];
    root->slots[1] = &longer;
    return true;
}
