/* Knows nothing of tracers. It overfills a small queue with 750 alpha and 250 beta kernels, some
 * with signals of their own. */
#include "hsa_test.h"

int main(void) {
    start_hsa();
    hsa_executable_t executable = load_kernels(0);
    kernel_t alpha = find_kernel(executable, 0, "alpha"), beta = find_kernel(executable, 0, "beta");
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t shared = new_signal(100);
    for (int i = 0; i < 1000; i++)
        launch(queue, i % 4 ? alpha : beta, 1, NULL, i % 3 == 0, i % 10 ? NO_SIGNAL : shared);
    wait_for(shared);
    drain(queue);
    REQUIRE(hsa_signal_load_relaxed(shared) == 0);
}
