// The tracepoint tracetap:event. LTTng's macros read this file many times.

#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER tracetap
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "event.h"

#if !defined(TRACETAP_EVENT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define TRACETAP_EVENT_H

#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(
    tracetap, event, LTTNG_UST_TP_ARGS(const struct record *, record),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_string(probe, record->probe)
        lttng_ust_field_string(task, record->task)
        lttng_ust_field_string(args, record->args)
        lttng_ust_field_sequence(int64_t, numbers, record->numbers, uint8_t, record->count)
        lttng_ust_field_string(stack, record->stack)))

#endif

#include <lttng/tracepoint-event.h>
