/* The virtual memory API of ROCr 6 and later. The first argument names a scenario. */
#include "hsa_test.h"

enum { PART = 2 << 20 };
static char *range;
static hsa_amd_vmem_alloc_handle_t handles[2];

static void allow(char *address, size_t bytes, hsa_agent_t agent) {
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, agent};
    CHECK(hsa_amd_vmem_set_access(address, bytes, &access, 1));
}

static void copy_by(int gpu, void *to, const void *from, size_t bytes) {
    hsa_signal_t done = new_signal(1);
    hsa_agent_t agent = machine.gpus[gpu];
    CHECK(hsa_amd_memory_async_copy(to, agent, from, agent, bytes, 0, NULL, done));
    wait_for(done);
}

/* One copy runs through both buffers, which are then mapped the other way round. */
static void remapped(void) {
    char *written = host_memory(2 * PART), *read = host_memory(2 * PART);
    for (int i = 0; i < 2 * PART; i++) written[i] = i % 251;
    copy_by(0, range, written, 2 * PART);
    for (int i = 0; i < 2; i++) CHECK(hsa_amd_vmem_unmap(range + i * PART, PART));
    for (int i = 0; i < 2; i++) CHECK(hsa_amd_vmem_map(range + i * PART, PART, 0, handles[1 - i], 0));
    allow(range, 2 * PART, machine.gpus[1]);
    allow(range, 2 * PART, machine.cpu);
    copy_by(1, read, range, 2 * PART);
    REQUIRE(memcmp(read, written + PART, PART) == 0 && memcmp(read + PART, written, PART) == 0);
    REQUIRE(memcmp(range, read, 2 * PART) == 0);
}

static uint64_t free_vram(void) {
    uint64_t bytes;
    CHECK(hsa_agent_get_info(machine.gpus[0], (hsa_agent_info_t)HSA_AMD_AGENT_INFO_MEMORY_AVAIL,
                             &bytes));
    return bytes;
}

static void released(void) {
    uint64_t before = free_vram();
    CHECK(hsa_amd_vmem_unmap(range, PART));
    CHECK(hsa_amd_vmem_handle_release(handles[0]));
    REQUIRE(free_vram() == before + PART);
}

static void unmapped(void) {
    CHECK(hsa_amd_vmem_unmap(range, PART));
    copy_by(0, range, host_memory(64), 64);
}

static void without_access(void) { copy_by(1, range, host_memory(64), 64); }

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(remapped), SCENARIO(released), SCENARIO(unmapped),
                                    SCENARIO(without_access), {NULL, NULL}};
    start_hsa();
    CHECK(hsa_amd_vmem_address_reserve((void **)&range, 2 * PART, 0, 0));
    printf("range %" PRIuPTR "\n", (uintptr_t)range);
    fflush(stdout);
    for (int i = 0; i < 2; i++) {
        CHECK(hsa_amd_vmem_handle_create(machine.vram[0], PART, MEMORY_TYPE_PINNED, 0, &handles[i]));
        CHECK(hsa_amd_vmem_map(range + i * PART, PART, 0, handles[i], 0));
    }
    allow(range, 2 * PART, machine.gpus[0]);
    run_scenario(scenarios, argv[1]);
}
