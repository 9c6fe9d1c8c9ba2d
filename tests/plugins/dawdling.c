// Takes two milliseconds over each event.
#include <time.h>
#include <tracetap_backend.h>

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)instance, (void)thread, (void)event;
  nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_backend backend = {
      .size = sizeof backend,
      .abi_version = TT_ABI_VERSION,
      .name = "dawdling",
      .trace = trace,
  };
  return &backend;
}
