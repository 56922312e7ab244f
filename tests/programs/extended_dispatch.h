/* AMD's extended dispatch packet, in which HIP launches every kernel on gfx1250. */
#pragma once
#include "hsa_test.h"

typedef struct {
    uint16_t header;
    uint8_t format, dimensions;
    uint16_t workgroup[3], reserved;
    uint32_t clusters_x;
    uint16_t clusters_y, clusters_z;
    /* In workgroups. */
    uint8_t cluster[3], hint;
    uint32_t scratch_bytes, lds_bytes;
    uint64_t kernel_object;
    void *kernarg;
    hsa_signal_t dependency, completion_signal;
} extended_packet_t;

/* The launch that kernel_packet() made, with one workgroup in each cluster and no dependency. */
static inline extended_packet_t extended_packet(hsa_kernel_dispatch_packet_t plain) {
    extended_packet_t packet;
    memcpy(&packet, &plain, sizeof packet);
    packet.header = (plain.header & 0xff00) | HSA_PACKET_TYPE_VENDOR_SPECIFIC;
    packet.format = 3;
    packet.dimensions = 1;
    packet.clusters_x = plain.grid_size_x / plain.workgroup_size_x;
    packet.clusters_y = packet.clusters_z = 1;
    packet.cluster[0] = packet.cluster[1] = packet.cluster[2] = 1;
    packet.hint = 0;
    return packet;
}
