/* Counts every allocation in the process, the tracer's included, while it launches kernels.
 * usage: dispatch_allocations KERNELS; prints "allocations THIS_THREAD OTHER_THREADS". */
#include <errno.h>

#include "hsa_test.h"

enum { DEPTH = 48 };

static __thread long on_this_thread;
static long on_all_threads;

static void count(void) {
    on_this_thread++;
    __atomic_fetch_add(&on_all_threads, 1, __ATOMIC_RELAXED);
}

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);

void *malloc(size_t bytes) { return count(), __libc_malloc(bytes); }
void *calloc(size_t number, size_t bytes) { return count(), __libc_calloc(number, bytes); }
void *realloc(void *old, size_t bytes) { return count(), __libc_realloc(old, bytes); }
void *aligned_alloc(size_t align, size_t bytes) { return count(), __libc_memalign(align, bytes); }
int posix_memalign(void **out, size_t align, size_t bytes) {
    return (*out = aligned_alloc(align, bytes)) ? 0 : ENOMEM;
}

static hsa_queue_t *queue;
static kernel_t alpha;
static hsa_signal_t gate, own, shared;

/* All are in flight at once, so the first burst brings the pool to its peak. */
static void burst(void) {
    hsa_signal_store_relaxed(gate, 1);
    hsa_signal_store_relaxed(own, 1);
    hsa_signal_store_relaxed(shared, DEPTH / 2);
    barrier(queue, gate, NO_SIGNAL);
    for (int i = 0; i < DEPTH; i++)
        launch(queue, alpha, 1, NULL, true, i % 2 ? shared : i == 0 ? own : NO_SIGNAL);
    hsa_signal_store_screlease(gate, 0);
    while (hsa_signal_load_scacquire(shared) != 0) usleep(10);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    start_hsa();
    alpha = find_kernel(load_kernels(0), 0, "alpha");
    queue = new_queue(0, 256);
    gate = new_signal(1), own = new_signal(1), shared = new_signal(1);
    long before_first = on_this_thread;
    burst();
    REQUIRE(on_this_thread > before_first); /* the count does see the tracer */

    long mine = on_this_thread, all = __atomic_load_n(&on_all_threads, __ATOMIC_RELAXED);
    for (long launched = 0; launched < atol(argv[1]); launched += DEPTH) burst();
    mine = on_this_thread - mine, all = __atomic_load_n(&on_all_threads, __ATOMIC_RELAXED) - all;
    printf("allocations %ld %ld\n", mine, all - mine);
    return 0;
}
