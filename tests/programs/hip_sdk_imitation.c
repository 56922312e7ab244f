/* Stands for AMD's librocprofiler-sdk.so, which no package has, in what matters to a tracer beside
 * it: how it starts, and the shadow that it keeps of each queue's write index while it traces
 * kernels. It prints "sdk" and then each table that it gets, and at exit what it has counted. */
#include <dlfcn.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <pthread.h>

#include "check.h"

/* Slots of the runtime's core table, after its head of two words. */
enum { LOAD_WRITE_INDEX = 14, ADD_WRITE_INDEX = 24, STORE_SIGNAL = 41, STORE_SIGNAL_RELEASE = 42 };

static bool started;
static unsigned kernels;
static void *next[64];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct shadow {
    amd_queue_t *queue;
    uint64_t reserved, stored;
} shadows[64];

/* The caller holds the lock. */
static struct shadow *shadow_of(amd_queue_t *queue) {
    struct shadow *shadow = shadows;
    while (shadow->queue && shadow->queue != queue) shadow++;
    if (!shadow->queue) *shadow = (struct shadow){queue, queue->write_dispatch_id, queue->write_dispatch_id};
    return shadow;
}

static uint64_t add_write_index(amd_queue_t *queue, uint64_t count) {
    pthread_mutex_lock(&lock);
    uint64_t first = (shadow_of(queue)->reserved += count) - count;
    pthread_mutex_unlock(&lock);
    return first;
}

static uint64_t load_write_index(amd_queue_t *queue) { return add_write_index(queue, 0); }

/* A doorbell publishes every packet that is ready, whichever thread wrote it. */
static void store_signal(amd_signal_t *signal, int64_t value) {
    void (*store)(void *, int64_t) = next[STORE_SIGNAL_RELEASE];
    if (signal->kind != AMD_SIGNAL_KIND_DOORBELL) return store(signal, value);
    pthread_mutex_lock(&lock);
    struct shadow *shadow = shadow_of((amd_queue_t *)signal->queue_ptr);
    hsa_queue_t *queue = &shadow->queue->hsa_queue;
    for (; shadow->stored < shadow->reserved; shadow->stored++) {
        uint8_t *header = (uint8_t *)queue->base_address + 64 * (shadow->stored % queue->size);
        uint8_t type = __atomic_load_n(header, __ATOMIC_ACQUIRE);
        if (type == HSA_PACKET_TYPE_INVALID) break;
        kernels += type == HSA_PACKET_TYPE_KERNEL_DISPATCH;
    }
    __atomic_store_n(&shadow->queue->write_dispatch_id, shadow->stored, __ATOMIC_RELEASE);
    if (shadow->stored) store((void *)queue->doorbell_signal.handle, shadow->stored - 1);
    pthread_mutex_unlock(&lock);
}

static void hook(void **slots, int slot, void *function) {
    if (!next[slot]) next[slot] = slots[slot];
    slots[slot] = function;
}

static void report(void) { printf("sdk kernels %u\n", kernels); }

int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void ***tables, uint64_t count);

/* It takes its own path from a function that a preloaded library may have defined too. */
static void start(void) {
    started = true;
    atexit(report);
    const char *enabled = getenv("ROCPROFILER_SET_ROCPROFILER_REGISTER_LIBRARY");
    if (enabled && strcmp(enabled, "0") == 0) return;
    Dl_info own;
    REQUIRE(dladdr(rocprofiler_set_api_table, &own));
    setenv("ROCPROFILER_REGISTER_LIBRARY", own.dli_fname, false);
    if (strcmp(getenv("ROCPROFILER_REGISTER_LIBRARY"), own.dli_fname) != 0) abort();
}

int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void ***tables, uint64_t count) {
    if (!started) start();
    printf("sdk %s %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", name, version, instance, count);
    if (strcmp(name, "hsa") != 0) return 0;
    void **core = (void **)tables[0][2] + 2;
    hook(core, LOAD_WRITE_INDEX, load_write_index);
    hook(core, ADD_WRITE_INDEX, add_write_index);
    hook(core, STORE_SIGNAL, store_signal);
    hook(core, STORE_SIGNAL_RELEASE, store_signal);
    /* It has more to set up, during which the program goes on launching. */
    usleep(500);
    return 0;
}

/* A client may come once, before any table. It then asks the register for those that it missed. */
int rocprofiler_force_configure(void) {
    printf("sdk configured %d\n", !started);
    if (started) return 1;
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", true);
    start();
    int (*replay)(void) = dlsym(RTLD_DEFAULT, "rocprofiler_register_invoke_all_registrations");
    return replay();
}
