/* Versions of HIP that are not installed, played by this program on the real ROCr. The first
 * argument names a scenario. */
#include "hip_tables.h"
#include "hsa_test.h"
#include "newer_rocr.h"

enum { GRAPH_LAUNCH = 166, SET_DEVICE = 327, KNOWN_SLOTS = 517 };

static char **arguments;
static hsa_queue_t *queue;
static kernel_t kernel;

static struct {
    size_t bytes;
    void *slots[KNOWN_SLOTS + 3];
} table, untouched;

static int set_device(int device) { return device + 100; }

/* Hands over a table of `slots` slots, calls one, and prints which were hooked. */
static void table_of(void) {
    table.bytes = 8 * (atoi(arguments[3]) + 1);
    for (int slot = 1; slot < KNOWN_SLOTS + 3; slot++) table.slots[slot] = set_device;
    untouched = table;
    hand_over("hip", atoi(arguments[2]), &table);
    hand_over("hip", atoi(arguments[2]), &table);
    REQUIRE(((int (*)(int))table.slots[SET_DEVICE])(-3) == 97);
    int hooked = 0, last = 0;
    for (int slot = 0; slot < KNOWN_SLOTS + 3; slot++)
        if (table.slots[slot] != untouched.slots[slot]) hooked++, last = slot;
    printf("hooked %d %d\n", hooked, last);
}

/* Writes ten kernels, of `first` workgroups and up, and two barriers, and rings once. */
static void submit_batch(uint32_t first) {
    uint64_t index = hsa_queue_add_write_index_screlease(queue, 12);
    for (int n = 0; n < 12; n++, index++) {
        hsa_barrier_and_packet_t barrier = barrier_packet(NO_SIGNAL, NO_SIGNAL);
        hsa_kernel_dispatch_packet_t dispatch = kernel_packet(kernel, first, NULL, true, NO_SIGNAL);
        bool is_kernel = n % 6 != 2;
        first += is_kernel;
        memcpy((char *)queue->base_address + 64 * (index % queue->size), is_kernel ? (void *)&dispatch : &barrier, 64);
    }
    hsa_signal_store_screlease(queue->doorbell_signal, index - 1);
}

static int graph_launch(void *graph, void *stream) {
    (void)graph, (void)stream;
    submit_batch(1);
    submit_batch(11);
    return 0;
}

static newer_rocr_t *start_newer_rocr(void) {
    start_hsa();
    kernel = find_kernel(load_kernels(0), 0, "alpha");
    return dlsym(dlopen(arguments[2], RTLD_LAZY | RTLD_NOLOAD), "newer_rocr");
}

static void batches(void) {
    table.bytes = 8 * (KNOWN_SLOTS + 1);
    table.slots[GRAPH_LAUNCH] = graph_launch;
    hand_over("hip", 70100, &table);
    newer_rocr_t *newer = start_newer_rocr();
    queue = new_queue(0, 64);
    for (int replay = 0; replay < 50; replay++) {
        CHECK(((int (*)(void *, void *))table.slots[GRAPH_LAUNCH])(&kernel, &queue));
        drain(queue);
    }
    REQUIRE(!getenv("RINGTRACE_QUEUES") || newer->batches_off_the_end > 5);
}

/* Queue n launches n + 1 workgroups. The last is of a version that the tracer does not know. */
static void described_queues(void) {
    newer_rocr_t *newer = start_newer_rocr();
    const uint32_t mask = 0xff;
    queue_description_t plain = {.version = 1, .bytes = 128 * 64, .priority = 1, .scratch = UINT32_MAX};
    queue_description_t all[4] = {plain, plain, plain, plain};
    all[1].priority = HSA_AMD_QUEUE_PRIORITY_HIGH;
    all[2].mask = &mask;
    all[2].mask_bits = 32;
    all[3].version = 2;
    CHECK((*newer->create)(machine.gpus[0], all, 4));
    /* Only a queue that the tracer has swapped needs its settings again. */
    bool is_swapped = getenv("RINGTRACE_QUEUES");
    REQUIRE(newer->prioritised == (is_swapped ? all[1].queue : NULL));
    REQUIRE(newer->masked == (is_swapped ? all[2].queue : NULL));
    for (int n = 0; n < 4; n++) {
        REQUIRE(all[n].queue->size == 128);
        launch(all[n].queue, kernel, n + 1, NULL, true, NO_SIGNAL);
        drain(all[n].queue);
        CHECK(hsa_queue_destroy(all[n].queue));
    }
    plain.bytes++;
    REQUIRE((*newer->create)(machine.gpus[0], &plain, 1) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

/* Opens the HIP that is named, once HSA is up. */
static void opened_late(void) {
    start_hsa();
    int (*call)(int) = dlsym(dlopen(arguments[2], RTLD_LAZY | RTLD_LOCAL), "hipSetDevice");
    REQUIRE(call);
    CHECK(call(0));
}

int main(int count, char **all) {
    (void)count;
    arguments = all;
    static const scenario_t scenarios[] = {SCENARIO(table_of), SCENARIO(batches), SCENARIO(described_queues),
                                           SCENARIO(opened_late), {NULL, NULL}};
    run_scenario(scenarios, all[1]);
}
