/* Answers as subject.c does, with the time of that many LTTng-UST tracepoints. Each has one
 * timestamp and wraps no call, so it does less than a traced call of ours. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"

#include "hsa_test.h"
#include "pin.h"

int main(void) {
    pin(0);
    for (long count; scanf("%*s %ld %*d", &count) == 1;) {
        REQUIRE(lttng_ust_tracepoint_enabled(bench, call));
        uint64_t start = boottime_ns();
        for (long i = 0; i < count; i++) lttng_ust_tracepoint(bench, call, 1, i, 0);
        printf("%" PRIu64 "\n", boottime_ns() - start);
        fflush(stdout);
    }
    return 0;
}
