/* A client whose records never come. It prints how much the heap grows over many such, and how many
 * of the ids that it was shown are not retired. The first argument names a scenario. */
#include <malloc.h>
#include <semaphore.h>

#include "hsa_test.h"
#include "sdk.h"

enum { ROUND = 20000 };

static uint64_t buffer, retirements, shown, retired, drops;
static int is_stalled;
static sem_t resumed;

static void stall(uint64_t context, uint64_t id, header_t **headers, size_t count, void *data, uint64_t dropped) {
    if (__atomic_exchange_n(&is_stalled, 0, __ATOMIC_SEQ_CST)) sem_wait(&resumed);
    drops = dropped;
}

static void count_retired(uint64_t context, uint64_t id, header_t **headers, size_t count, void *data, uint64_t dropped) {
    retired += count;
}

static void count_shown(event_t event, uint64_t *user_data, void *data) { shown += event.phase == ENTER; }

static int give_id(uint64_t thread, uint64_t context, uint32_t kind, uint32_t operation, uint64_t id,
                   uint64_t *external, void *data) {
    *external = id;
    return 0;
}

static void set_up(void) {
    uint64_t context = new_context();
    CHECK(rocprofiler_create_buffer(context, 8192, 4096, DISCARD, stall, NULL, &buffer));
    retirements = new_buffer(context, count_retired, NULL);
    buffer_kind(context, ALLOCATIONS, NULL, buffer);
    buffer_kind(context, KERNELS, NULL, buffer);
    buffer_kind(context, HSA_AMD, "hsa_amd_memory_pool_allocate", buffer);
    buffer_kind(context, RETIREMENT, NULL, retirements);
    uint32_t allocate = operation_called(HSA_AMD, "hsa_amd_memory_pool_allocate");
    CHECK(rocprofiler_configure_callback_tracing_service(context, HSA_AMD, &allocate, 1, count_shown, NULL));
    CHECK(rocprofiler_configure_external_correlation_id_request_service(context, NULL, 0, give_id, NULL));
    CHECK(rocprofiler_start_context(context));
}

static void fail_to_allocate(void) {
    void *memory;
    for (int n = 0; n < ROUND / 10; n++)
        REQUIRE(hsa_amd_memory_pool_allocate(machine.vram[0], 0, 0, &memory) != HSA_STATUS_SUCCESS);
}

static hsa_queue_t *queue;
static kernel_t alpha;

static void run_kernels(void) {
    for (int n = 0; n < ROUND / 10; n++) launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    drain(queue);
}

static size_t heap_after(void (*work)(void), int times) {
    for (int n = 0; n < times; n++) {
        __atomic_store_n(&is_stalled, 1, __ATOMIC_SEQ_CST);
        work();
        if (!__atomic_exchange_n(&is_stalled, 0, __ATOMIC_SEQ_CST)) sem_post(&resumed);
        CHECK(rocprofiler_flush_buffer(retirements));
    }
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void measure(void (*work)(void)) {
    size_t before = heap_after(work, 2), after = heap_after(work, 10);
    printf("bytes_each %zu\n", after > before ? (after - before) / ROUND : 0);
    printf("dropped %" PRIu64 "\n", drops);
    printf("unretired %" PRIu64 "\n", shown > retired ? shown - retired : 0);
}

static void allocations(void) { measure(fail_to_allocate); }

static void kernels(void) {
    alpha = find_kernel(load_kernels(0), 0, "alpha");
    queue = new_queue(0, 64);
    measure(run_kernels);
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(allocations), SCENARIO(kernels), {NULL, NULL}};
    sem_init(&resumed, 0, 0);
    become_client(set_up);
    start_hsa();
    run_scenario(scenarios, argc > 1 ? argv[1] : NULL);
}
