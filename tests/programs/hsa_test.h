/* The HSA boilerplate of test programs, in C or C++. Call start_hsa() first. Any failure ends the
 * program with a message. */
#pragma once
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "check.h"

typedef struct {
    hsa_agent_t cpu, gpus[8];
    int gpu_count;
    hsa_amd_memory_pool_t host_pool, vram[8];
} machine_t;

static machine_t machine;

static inline hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *out) {
    hsa_amd_segment_t segment;
    uint32_t flags;
    CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment != HSA_AMD_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
    CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    uint32_t wanted = out == &machine.host_pool ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
                                                : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    if (flags & wanted) *(hsa_amd_memory_pool_t *)out = pool;
    return HSA_STATUS_SUCCESS;
}

static inline hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
    (void)unused;
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_CPU) {
        machine.cpu = agent;
        return hsa_amd_agent_iterate_memory_pools(agent, note_pool, &machine.host_pool);
    }
    machine.gpus[machine.gpu_count] = agent;
    return hsa_amd_agent_iterate_memory_pools(agent, note_pool, &machine.vram[machine.gpu_count++]);
}

static inline void *host_memory(size_t bytes);
static void *no_arguments;

/* Initialises HSA and fills in `machine`. It may be called again after hsa_shut_down(). */
static inline void start_hsa(void) {
    memset(&machine, 0, sizeof machine);
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(note_agent, NULL));
    REQUIRE(machine.gpu_count > 0);
    /* A real GPU reads a kernel's arguments even when the test gives it none. */
    const char *real_gpu = getenv("RINGTRACE_TEST_GPU");
    no_arguments = real_gpu && *real_gpu ? host_memory(4096) : NULL;
}

/* Zeroed host memory that every GPU can reach. It serves for kernel arguments too. */
static inline void *host_memory(size_t bytes) {
    void *memory;
    CHECK(hsa_amd_memory_pool_allocate(machine.host_pool, bytes, 0, &memory));
    CHECK(hsa_amd_agents_allow_access(machine.gpu_count, machine.gpus, NULL, memory));
    return memset(memory, 0, bytes);
}

/* VRAM that only its own GPU can reach. */
static inline void *device_memory(int gpu, size_t bytes) {
    void *memory;
    CHECK(hsa_amd_memory_pool_allocate(machine.vram[gpu], bytes, 0, &memory));
    return memory;
}

/* The bytes of a file, from malloc. */
static inline void *read_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    *bytes = ftell(file);
    rewind(file);
    void *contents = malloc(*bytes);
    REQUIRE(fread(contents, 1, *bytes, file) == *bytes);
    fclose(file);
    return contents;
}

/* Loads and freezes a code object from memory. */
static inline hsa_executable_t load_elf(int gpu, const void *elf, size_t bytes) {
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    CHECK(hsa_code_object_reader_create_from_memory(elf, bytes, &reader));
    CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                    &executable));
    CHECK(hsa_executable_load_agent_code_object(executable, machine.gpus[gpu], reader, NULL, NULL));
    CHECK(hsa_executable_freeze(executable, NULL));
    CHECK(hsa_code_object_reader_destroy(reader));
    return executable;
}

/* Loads kernels.hip, from memory that is never freed. */
static inline hsa_executable_t load_kernels(int gpu) {
    size_t bytes;
    void *elf = read_file(KERNELS_PATH, &bytes);
    return load_elf(gpu, elf, bytes);
}

typedef struct {
    uint64_t object;
    uint32_t lds_bytes, scratch_bytes;
} kernel_t;

/* The name is the symbol's, without ".kd". */
static inline kernel_t find_kernel(hsa_executable_t executable, int gpu, const char *name) {
    char descriptor[1024];
    snprintf(descriptor, sizeof descriptor, "%s.kd", name);
    hsa_executable_symbol_t symbol;
    kernel_t kernel;
    CHECK(hsa_executable_get_symbol_by_name(executable, descriptor, &machine.gpus[gpu], &symbol));
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                         &kernel.object));
    CHECK(hsa_executable_symbol_get_info(
        symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, &kernel.lds_bytes));
    CHECK(hsa_executable_symbol_get_info(
        symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, &kernel.scratch_bytes));
    return kernel;
}

/* A queue that any number of threads may submit to. */
static inline hsa_queue_t *new_queue(int gpu, uint32_t slots) {
    /* The runtime lists a GPU's queues without a lock, so two at once can corrupt the heap, traced or
     * not. This lock holds its process's id, which leaves it free in a forked child. */
    static pid_t creating;
    /* A tracer's callback may make a queue inside this call. */
    static __thread int depth;
    if (depth++ == 0)
        while (__atomic_exchange_n(&creating, getpid(), __ATOMIC_ACQUIRE) == getpid()) usleep(100);
    hsa_queue_t *queue;
    CHECK(hsa_queue_create(machine.gpus[gpu], slots, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX,
                           UINT32_MAX, &queue));
    if (--depth == 0) __atomic_store_n(&creating, 0, __ATOMIC_RELEASE);
    return queue;
}

static const hsa_signal_t NO_SIGNAL = {0};

static inline hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    CHECK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

/* Sleeps until the signal is 0 or less. */
static inline void wait_for(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) >= 1) {}
}

static inline uint16_t packet_header(hsa_packet_type_t type, bool barrier_bit) {
    return type << HSA_PACKET_HEADER_TYPE | barrier_bit << HSA_PACKET_HEADER_BARRIER |
           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
           HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

/* Submits any 64-byte packet, waiting for room if need be, and returns its index. */
static inline uint64_t submit(hsa_queue_t *queue, const void *packet) {
    uint64_t index = hsa_queue_add_write_index_scacq_screl(queue, 1);
    /* A nap, because on a busy machine a yield costs a whole time slice. */
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(10);
    char *slot = (char *)queue->base_address + 64 * (index & (queue->size - 1));
    uint32_t first;
    memcpy(&first, packet, 4);
    memcpy(slot + 4, (const char *)packet + 4, 60);
    __atomic_store_n((uint32_t *)slot, first, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    return index;
}

/* A one-dimensional launch of workgroups of 64. `kernarg` is NULL or points into host_memory().
 * The ledger shows it, so a different address for each launch tells launches apart. */
static inline hsa_kernel_dispatch_packet_t kernel_packet(kernel_t kernel, uint32_t workgroups,
                                                         void *kernarg, bool barrier_bit,
                                                         hsa_signal_t done) {
    hsa_kernel_dispatch_packet_t packet;
    memset(&packet, 0, sizeof packet);
    packet.header = packet_header(HSA_PACKET_TYPE_KERNEL_DISPATCH, barrier_bit);
    packet.setup = 1 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS;
    packet.workgroup_size_x = 64;
    packet.grid_size_x = 64 * workgroups;
    packet.workgroup_size_y = packet.workgroup_size_z = 1;
    packet.grid_size_y = packet.grid_size_z = 1;
    packet.private_segment_size = kernel.scratch_bytes;
    packet.group_segment_size = kernel.lds_bytes;
    packet.kernel_object = kernel.object;
    packet.kernarg_address = kernarg ? kernarg : no_arguments;
    packet.completion_signal = done;
    return packet;
}

static inline uint64_t launch(hsa_queue_t *queue, kernel_t kernel, uint32_t workgroups,
                              void *kernarg, bool barrier_bit, hsa_signal_t done) {
    hsa_kernel_dispatch_packet_t packet =
        kernel_packet(kernel, workgroups, kernarg, barrier_bit, done);
    return submit(queue, &packet);
}

/* A barrier-AND packet with the barrier bit. */
static inline hsa_barrier_and_packet_t barrier_packet(hsa_signal_t dependency, hsa_signal_t done) {
    hsa_barrier_and_packet_t packet;
    memset(&packet, 0, sizeof packet);
    packet.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND, true);
    packet.dep_signal[0] = dependency;
    packet.completion_signal = done;
    return packet;
}

static inline uint64_t barrier(hsa_queue_t *queue, hsa_signal_t dependency, hsa_signal_t done) {
    hsa_barrier_and_packet_t packet = barrier_packet(dependency, done);
    return submit(queue, &packet);
}

/* Waits until all that was submitted to the queue has completed. */
static inline void drain(hsa_queue_t *queue) {
    hsa_signal_t done = new_signal(1);
    barrier(queue, NO_SIGNAL, done);
    wait_for(done);
    CHECK(hsa_signal_destroy(done));
}

/* The arguments of the kernel soft_gpu_gate, which runs until open_gate() is called. */
typedef struct {
    uint64_t *word_address, word;
} gate_t;

static inline gate_t *new_gate(void) {
    gate_t *gate = (gate_t *)host_memory(sizeof *gate);
    gate->word_address = &gate->word;
    return gate;
}

/* 1 lets the kernel finish. An address that is not mapped makes it fault. */
static inline void open_gate(gate_t *gate, uint64_t value) {
    __atomic_store_n(&gate->word, value, __ATOMIC_RELEASE);
}
