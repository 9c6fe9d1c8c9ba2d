// The LTTng-UST tracepoint of peer.c. LTTng's macros read this file many times.

#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "fired.h"

#if !defined(FIRED_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define FIRED_H

#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(bench, fired, LTTNG_UST_TP_ARGS(uint64_t, number, uint64_t, size, const char *, name),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint64_t, number, number)
                                               lttng_ust_field_integer(uint64_t, size, size)
                                               lttng_ust_field_string(name, name)))

#endif

#include <lttng/tracepoint-event.h>
