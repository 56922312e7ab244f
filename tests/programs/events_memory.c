/* Allocations, scratch memory and the driver's events. The first argument names a scenario. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>

#include "hsa_test.h"

static void allocations(void) {
    void *host = host_memory(1001), *first = device_memory(0, 3 << 20), *region, *none;
    void *second = device_memory(1, 1003);
    CHECK(hsa_memory_allocate((hsa_region_t){machine.host_pool.handle}, 1004, &region));
    printf("addresses %" PRIuPTR " %" PRIuPTR " %" PRIuPTR " %" PRIuPTR "\n", (uintptr_t)host,
           (uintptr_t)first, (uintptr_t)second, (uintptr_t)region);
    REQUIRE(hsa_amd_memory_pool_allocate(machine.vram[0], 1ull << 50, 0, &none) != 0);
    REQUIRE(hsa_amd_memory_pool_allocate(machine.vram[0], 0, 0, &none) != 0);
    CHECK(hsa_amd_memory_pool_free(NULL));
    CHECK(hsa_amd_memory_pool_free(second));
    CHECK(hsa_memory_free(region));
    CHECK(hsa_memory_free(first));
    CHECK(hsa_amd_memory_pool_free(host));
}

static void *churn(void *bytes) {
    for (int i = 0; i < 200; i++) CHECK(hsa_amd_memory_pool_free(device_memory(0, (size_t)bytes)));
    return NULL;
}

/* The threads get one another's addresses. Each has its own size. */
static void racing(void) {
    pthread_t threads[4];
    for (long i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, churn, (void *)(100 + i)));
    for (int i = 0; i < 4; i++) CHECK(pthread_join(threads[i], NULL));
}

static void handles(void) {
    hsa_status_t (*create)(hsa_amd_memory_pool_t, size_t, int, uint64_t, uint64_t *) =
        dlsym(RTLD_DEFAULT, "hsa_amd_vmem_handle_create");
    hsa_status_t (*release)(uint64_t) = dlsym(RTLD_DEFAULT, "hsa_amd_vmem_handle_release");
    uint64_t handle;
    CHECK(create(machine.vram[1], 4 << 20, 1, 0, &handle));
    printf("handle %" PRIu64 "\n", handle);
    CHECK(release(handle));
}

/* A grant that the queue keeps, then two that are past the runtime's limit for that. */
static void scratch(void) {
    kernel_t kernel = find_kernel(load_kernels(1), 1, "uses_scratch");
    hsa_queue_t *queue = new_queue(1, 64);
    kernel.scratch_bytes = 2048;
    launch(queue, kernel, 1, NULL, false, NO_SIGNAL);
    drain(queue);
    kernel.scratch_bytes = 16384;
    for (int i = 0; i < 2; i++) launch(queue, kernel, 1024, NULL, false, NO_SIGNAL);
    drain(queue);
    printf("queue %" PRIu64 "\n", queue->id);
    /* This waits for the runtime's handler, which reports a change after it has made it. */
    CHECK(hsa_queue_destroy(queue));
}

static int emit(uint32_t gpu, uint32_t event, const char *fields, uint32_t split_at) {
    int (*send)(uint32_t, uint32_t, const char *, uint32_t) =
        dlsym(RTLD_DEFAULT, "ringtrace_soft_gpu_emit");
    return send(gpu, event, fields, split_at);
}

static void driver_events(void) {
    uint64_t before = boottime_ns();
    int taken = emit(0, 5, "@7f000(200) 0->3e9 3e9:0 1", 0);
    taken += emit(0, 7, "@7f100(3e9) W", 10);
    usleep(2000);
    taken += emit(0, 8, "@7f100(3e9) M", 1);
    taken += emit(0, 6, "@7f000(200) 0->3e9 1", 30);
    taken += emit(0, 5, "@a(1) 3e9->3ea 0:0 0", 0);
    taken += emit(0, 6, "@a(1) 3e9->3ea 0 -12", 0);
    taken += emit(1, 9, "3ea 2", 0);
    taken += emit(1, 10, "3ea R", 0);
    usleep(2000);
    taken += emit(1, 10, "3ea", 0);
    taken += emit(1, 11, "@b(2) 3ea 2", 0);
    taken += emit(1, 14, "17", 0);
    taken += emit(1, 7, "not an event", 0);
    taken += emit(1, 8, "@c(3ea) U", 0);
    taken += emit(1, 9, "3ea 3", 0);
    printf("taken %d\nbetween %" PRIu64 " %" PRIu64 "\n", taken, before, boottime_ns());
}

/* More faults than a tracer will keep open, none of which ends. */
static void endless_faults(void) {
    for (int page = 0; page < 5000; page++) {
        char fields[32];
        snprintf(fields, sizeof fields, "@%x(3e9) R", page);
        while (emit(0, 7, fields, 0) == 0) usleep(100);
    }
}

/* The tracer's descriptor is replaced by a pipe of the program's, whose bytes it must leave. */
static void replaced(void) {
    int ends[2], replaced = 0;
    char text[8];
    CHECK(pipe2(ends, O_NONBLOCK));
    REQUIRE(write(ends[1], "mine\n", 5) == 5);
    for (int descriptor = 3; descriptor < 1024; descriptor++) {
        if (fcntl(descriptor, F_GETSIG) <= 0) continue;
        REQUIRE(dup2(ends[0], descriptor) == descriptor);
        /* The other GPU's descriptor wakes the tracer. A read that is under way cannot be protected,
         * so it gets time to end. */
        if (replaced++ == 0) REQUIRE(emit(1, 14, "1", 0) == 1);
        usleep(200000);
    }
    REQUIRE(replaced == 2 && read(ends[0], text, sizeof text) == 5);
}

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {
        SCENARIO(allocations),   SCENARIO(racing),         SCENARIO(handles), SCENARIO(scratch),
        SCENARIO(driver_events), SCENARIO(endless_faults), SCENARIO(replaced), {NULL, NULL}};
    start_hsa();
    run_scenario(scenarios, argv[1]);
}
