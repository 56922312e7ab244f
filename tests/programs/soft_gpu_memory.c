/* Copies, and what the software GPU refuses. The first argument names a scenario. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "hsa_test.h"

#define BYTES (5 << 20)

static void copy(void *to, hsa_agent_t receiver, const void *from, hsa_agent_t sender,
                 size_t bytes) {
    hsa_signal_t done = new_signal(1);
    CHECK(hsa_amd_memory_async_copy(to, receiver, from, sender, bytes, 0, NULL, done));
    wait_for(done);
    CHECK(hsa_signal_destroy(done));
}

static char *patterned(void) {
    char *memory = host_memory(BYTES);
    for (int i = 0; i < BYTES; i++) memory[i] = i % 251;
    return memory;
}

/* From the host to the first GPU, within it, to the last GPU, and back. */
static void round_trip(void) {
    int last = machine.gpu_count - 1;
    hsa_agent_t cpu = machine.cpu, gpu = machine.gpus[0], peer = machine.gpus[last];
    char *sent = patterned(), *received = host_memory(BYTES), *relay = host_memory(BYTES);
    char *a = device_memory(0, BYTES), *b = device_memory(0, BYTES),
         *c = device_memory(last, BYTES);
    copy(a, gpu, sent, cpu, BYTES);
    copy(b, gpu, a, gpu, BYTES);
    copy(b + 1, gpu, a + 102, gpu, 70001);
    memmove(sent + 1, sent + 102, 70001);
    CHECK(hsa_amd_memory_fill(b + 400000, 0x07070707, 1001));
    memset(sent + 400000, 7, 4004);
    copy(relay, cpu, b, gpu, BYTES);
    copy(c, peer, relay, cpu, BYTES);
    copy(received, cpu, c, peer, BYTES);
    REQUIRE(memcmp(sent, received, BYTES) == 0);
    printf("b %" PRIuPTR "\n", (uintptr_t)b);
}

/* Locked memory has another address on the GPU than on the host. */
static void locked(void) {
    char *sent = patterned(), *received = calloc(1, BYTES), *vram = device_memory(0, BYTES);
    void *on_gpu;
    CHECK(hsa_amd_memory_lock(received, BYTES, NULL, 0, &on_gpu));
    copy(vram, machine.gpus[0], sent, machine.cpu, BYTES);
    copy(on_gpu, machine.cpu, vram, machine.gpus[0], BYTES);
    REQUIRE(memcmp(sent, received, BYTES) == 0);
}

static void timed_copy(void) {
    CHECK(hsa_amd_profiling_async_copy_enable(true));
    hsa_signal_t hold = new_signal(1), done = new_signal(1);
    CHECK(hsa_amd_memory_async_copy(device_memory(0, BYTES), machine.gpus[0], patterned(),
                                    machine.cpu, 123456, 1, &hold, done));
    usleep(30000);
    uint64_t released = boottime_ns();
    hsa_signal_store_screlease(hold, 0);
    wait_for(done);
    hsa_amd_profiling_async_copy_time_t time;
    CHECK(hsa_amd_profiling_get_async_copy_time(done, &time));
    printf("times %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", released, time.start, time.end);
}

static void touch_vram(void) { *(volatile char *)device_memory(0, 4096) = 1; }

static hsa_status_t report_fault(const hsa_amd_event_t *event, void *unused) {
    REQUIRE(event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT);
    REQUIRE(event->memory_fault.agent.handle == machine.gpus[1].handle);
    REQUIRE(event->memory_fault.fault_reason_mask == HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT);
    printf("fault %" PRIu64 "\n", event->memory_fault.virtual_address);
    fflush(stdout);
    _exit(0);
}

/* Has the second GPU run a packet, expecting it to fault at `address`. */
static void expect_fault(hsa_kernel_dispatch_packet_t packet, uint64_t address) {
    CHECK(hsa_amd_register_system_event_handler(report_fault, NULL));
    printf("expected %" PRIu64 "\n", address);
    hsa_queue_t *queue = new_queue(1, 64);
    submit(queue, &packet);
    drain(queue);
}

static hsa_kernel_dispatch_packet_t packet_for(int gpu, const char *name, void *kernarg) {
    return kernel_packet(find_kernel(load_kernels(gpu), gpu, name), 1, kernarg, false, NO_SIGNAL);
}

static void kernarg_on_the_heap(void) {
    void *kernarg = malloc(64);
    expect_fault(packet_for(1, "alpha", kernarg), (uint64_t)kernarg);
}

static void kernarg_of_another_gpu(void) {
    void *kernarg;
    CHECK(hsa_amd_memory_pool_allocate(machine.host_pool, 4096, 0, &kernarg));
    CHECK(hsa_amd_agents_allow_access(1, &machine.gpus[0], NULL, kernarg));
    expect_fault(packet_for(1, "alpha", kernarg), (uint64_t)kernarg);
}

static void code_of_another_gpu(void) {
    hsa_kernel_dispatch_packet_t packet = packet_for(0, "alpha", NULL);
    expect_fault(packet, packet.kernel_object);
}

static void signal_on_the_heap(void) {
    hsa_kernel_dispatch_packet_t packet = packet_for(1, "alpha", NULL);
    packet.completion_signal.handle = (uint64_t)calloc(1, 64);
    expect_fault(packet, packet.completion_signal.handle);
}

static void vram_of_another_gpu(void) {
    gate_t *gate = new_gate();
    open_gate(gate, (uint64_t)device_memory(0, 4096));
    expect_fault(packet_for(1, "soft_gpu_gate", gate), gate->word);
}

static void copy_from_the_heap(void) {
    CHECK(hsa_amd_register_system_event_handler(report_fault, NULL));
    void *from = malloc(64);
    printf("expected %" PRIuPTR "\n", (uintptr_t)from);
    copy(device_memory(1, 64), machine.gpus[1], from, machine.cpu, 64);
}

/* The runtime never makes such a queue, so this asks the driver itself. */
static void ring_on_the_heap(void) {
    CHECK(hsa_amd_register_system_event_handler(report_fault, NULL));
    uint64_t *header = host_memory(4096), *write_index = &header[7], *read_index = &header[16];
    struct {
        void *ring, *write_index, *read_index;
        uint64_t doorbell_offset;
        uint32_t ring_bytes, gpu_id, type, rest[11];
    } queue = {aligned_alloc(4096, 4096), write_index,    read_index,
               .ring_bytes = 4096,        .gpu_id = 1002, .type = 2 /* AQL */};
    printf("expected %" PRIuPTR "\n", (uintptr_t)queue.ring);
    int driver = open("/dev/kfd", O_RDWR);
    CHECK(ioctl(driver, _IOWR('K', 2, queue), &queue));
    uint64_t *doorbells =
        mmap(NULL, 8192, PROT_WRITE, MAP_SHARED, driver, queue.doorbell_offset & -8192);
    *write_index = 1;
    __atomic_store_n(&doorbells[queue.doorbell_offset % 8192 / 8], 0, __ATOMIC_RELEASE);
    pause();
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(round_trip),          SCENARIO(locked),
                                    SCENARIO(timed_copy),          SCENARIO(touch_vram),
                                    SCENARIO(kernarg_on_the_heap), SCENARIO(kernarg_of_another_gpu),
                                    SCENARIO(code_of_another_gpu), SCENARIO(signal_on_the_heap),
                                    SCENARIO(vram_of_another_gpu), SCENARIO(copy_from_the_heap),
                                    SCENARIO(ring_on_the_heap),    {NULL, NULL}};
    start_hsa();
    run_scenario(scenarios, argv[1]);
}
