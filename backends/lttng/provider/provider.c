// The part of the backend that is linked to liblttng-ust.

#include <lttng/ust-fork.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

// `Record` of src/lib.rs.
struct record {
  const char *probe, *task, *args, *stack;
  int64_t numbers[6];
  uint8_t count;
};

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "event.h"

bool tracetap_lttng_is_enabled(void) { return lttng_ust_tracepoint_enabled(tracetap, event); }

void tracetap_lttng_emit(const struct record *record) { lttng_ust_tracepoint(tracetap, event, record); }

static __thread sigset_t mask;
static void before_fork(void) { lttng_ust_before_fork(&mask); }
static void in_parent(void) { lttng_ust_after_fork_parent(&mask); }
static void in_child(void) { lttng_ust_after_fork_child(&mask); }

// Does what a preloaded liblttng-ust-fork would. Otherwise a child could find the library's lock held, and at
// its exit would cancel the library's threads, whose identities its own threads may by then have.
void tracetap_lttng_watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }
