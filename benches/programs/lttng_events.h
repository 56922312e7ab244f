/* LTTng includes this several times over, to generate the probe. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_events.h"

#if !defined(BENCH_LTTNG_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_LTTNG_EVENTS_H
#include <lttng/tracepoint.h>
#include <stdint.h>

LTTNG_UST_TRACEPOINT_EVENT(
    bench, call, LTTNG_UST_TP_ARGS(uint16_t, operation, uint64_t, correlation, int64_t, result),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint16_t, operation, operation)
                            lttng_ust_field_integer(uint64_t, correlation, correlation)
                                lttng_ust_field_integer(int64_t, result, result)))
#endif

#include <lttng/tracepoint-event.h>
