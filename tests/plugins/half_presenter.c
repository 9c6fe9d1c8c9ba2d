// A backend whose presenter has none of its functions.
#include <tracetap_backend.h>

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)instance, (void)thread, (void)event;
  return TT_KEEP;
}

static const void *extension(const char *name) {
  static const tt_presenter presenter = {.size = sizeof presenter};
  return strcmp(name, "tracetap.presenter") == 0 ? &presenter : NULL;
}

const tt_backend *tracetap_backend(void) {
  static const tt_backend backend = {
      .size = sizeof backend,
      .abi_version = TT_ABI_VERSION,
      .name = "half_presenter",
      .trace = trace,
      .extension = extension,
  };
  return &backend;
}
