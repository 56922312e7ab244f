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

typedef struct {
    /* The slot of hsa_amd_queue_create. */
    hsa_status_t (**create)(hsa_agent_t, queue_description_t *, uint32_t);
    const hsa_queue_t *prioritised, *masked;
    int batches_off_the_end;
} newer_rocr_t;
