/* Long runs. Arguments: SCENARIO COUNT. Each prints its memory after a tenth and after all. */
#include "reliability.h"

static hsa_signal_t counter;

static uint64_t memory_kib(void) { return own_status("RssAnon:", 10) + own_status("RssShmem:", 10); }

static void in_tenths(void (*work)(long first, long end)) {
    start_work();
    counter = new_counter();
    uint64_t early = 0;
    for (long tenth = 0; tenth < 10; tenth++) {
        work(count * tenth / 10, count * (tenth + 1) / 10);
        if (tenth == 0) early = memory_kib();
    }
    printf("kib %" PRIu64 " %" PRIu64 "\n", early, memory_kib());
}

static void call_and_launch(long first, long end) {
    numbered_calls(counter, first, end);
    run_kernels((end - first) / 200);
}

static void *make_call(void *number) {
    numbered_call(counter, (long)number);
    launch(queue, alpha, 1, NULL, true, NO_SIGNAL);
    return NULL;
}

static void start_threads(long first, long end) {
    for (long number = first; number < end; number++) CHECK(pthread_join(start_thread(make_call, number), NULL));
    drain(queue);
}

static void events(void) { in_tenths(call_and_launch); }

static void threads(void) { in_tenths(start_threads); }

int main(int argc, char **argv) {
    const scenario_t scenarios[] = {SCENARIO(events), SCENARIO(threads), {NULL, NULL}};
    run_main(scenarios, argc, argv);
}
