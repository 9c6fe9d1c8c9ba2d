// The least that a backend can be: its table ends at `trace`, as an older one's might.
#include <tracetap_backend.h>

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)instance, (void)thread;
  event->core->write(event, tt_string("version A\x1b[2J\n"));
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_backend backend = {
      .size = offsetof(tt_backend, thread_create),
      .abi_version = TT_ABI_VERSION,
      .name = "least",
      .trace = trace,
      .destroy = (void (*)(void *))1,
  };
  return &backend;
}
