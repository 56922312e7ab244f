// What a program may rely on across a traced call.
#include <errno.h>

#include <stdexcept>

#include "hsa_test.h"

int main() {
    start_hsa();
    hsa_queue_t *queue = new_queue(0, 64);
    kernel_t alpha = find_kernel(load_kernels(0), 0, "alpha");
    hsa_signal_t signal = new_signal(7);

    // Enough to fill a small ring many times over.
    for (int i = 0; i < 20000; i++) {
        errno = EDOM;
        REQUIRE(hsa_signal_load_relaxed(signal) == 7 && errno == EDOM);
    }
    errno = EDOM;
    launch(queue, alpha, 1, nullptr, true, NO_SIGNAL);
    REQUIRE(errno == EDOM);
    drain(queue);

    try {
        hsa_iterate_agents([](hsa_agent_t, void *) -> hsa_status_t { throw std::runtime_error("mine"); }, nullptr);
        REQUIRE(false);
    } catch (const std::runtime_error &error) {
        REQUIRE(strcmp(error.what(), "mine") == 0);
    }
    const char *text;
    REQUIRE(hsa_status_string((hsa_status_t)0x7777, &text) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    return 0;
}
