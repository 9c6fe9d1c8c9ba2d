// Measures the stack that other tracers take. Attach it before them, and after them with reads=true. The first
// paints the stack below its frame, and the second sees how much of the paint has gone.

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracetap_backend.h>

enum { DEPTH = 100 << 10, MARGIN = 256, PAINT = 0xa5 };

static atomic_long deepest;

static tt_status create(tt_setup *setup, void **instance) {
  *instance = tt_setting_of(setup, "reads") ? &deepest : NULL;
  setup->keeps_events = true;
  if (TT_HAS(setup, extra_stack)) setup->extra_stack = DEPTH;
  return TT_OK;
}

static void *thread_create(void *instance) {
  (void)instance;
  return calloc(1, sizeof(bool));
}

static void thread_destroy(void *instance, void *thread) {
  (void)instance;
  free(thread);
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)event;
  volatile uint8_t *frame = __builtin_frame_address(0);
  bool *has_fired = thread;
  long depth = DEPTH;
  if (!instance) {
    for (; depth > MARGIN; depth--) frame[-depth] = PAINT;
  } else if (*has_fired) {
    // A thread's first event makes the backends' states, where there is room for that.
    while (frame[-depth] == PAINT) depth--;
    if (depth > deepest) deepest = depth;
  }
  *has_fired = true;
  return TT_KEEP;
}

static tt_status finish(void *instance, const tt_event *event) {
  char text[40];
  int length = snprintf(text, sizeof text, "deepest %ld", (long)deepest);
  if (instance) event->core->warn(event, (tt_bytes){(const uint8_t *)text, (size_t)length});
  return TT_OK;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option reads = {sizeof reads, false, "reads", "true in the second of the two"};
  static const tt_option *const options[] = {&reads, NULL};
  static const tt_backend backend = {
      .size = sizeof backend,
      .abi_version = TT_ABI_VERSION,
      .name = "gauge",
      .options = options,
      .create = create,
      .trace = trace,
      .thread_create = thread_create,
      .thread_destroy = thread_destroy,
      .finish = finish,
  };
  return &backend;
}
