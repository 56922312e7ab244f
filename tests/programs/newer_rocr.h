/* What newer_rocr.c shows the program. */
#pragma once
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "check.h"

/* The layout of hsa_amd_queue_create_desc_t, for a compute queue. */
typedef struct {
    uint16_t version, flags;
    uint8_t engine, reserved[3];
    uint32_t bytes, priority;
    void *callback, *data;
    hsa_queue_t *queue;
    const uint32_t *mask;
    uint32_t type, scratch, mask_bits, reserved_too[9];
} queue_description_t;

enum { COPY_BROADCAST = 1 };

/* The layout of hsa_amd_memory_copy_op_t. With `entries`, `source` and `destination` are lists. */
typedef struct {
    uint16_t version, form, entries, traffic_class;
    hsa_signal_t done;
    void *source;
    hsa_agent_t sender;
    union {
        hsa_agent_t receiver, *receivers;
    };
    void *destination;
    union {
        size_t bytes, *sizes;
    };
    uint64_t rest[9];
} copy_operation_t;

typedef struct {
    /* The slot of hsa_amd_memory_async_batch_copy. */
    hsa_status_t (**batch_copy)(const copy_operation_t *, uint32_t, uint32_t, const hsa_signal_t *);
    /* The slot of hsa_amd_queue_create. */
    hsa_status_t (**create)(hsa_agent_t, queue_description_t *, uint32_t);
    const hsa_queue_t *prioritised, *masked;
    int batches_off_the_end;
} newer_rocr_t;
