// A backend that opens a file as it is created, and writes a line to it on the program's threads.

#include <fcntl.h>
#include <tracetap_backend.h>
#include <unistd.h>

static tt_status create(tt_setup *setup, void **instance) {
  *instance = (void *)(intptr_t)open("journal", O_WRONLY | O_CREAT | O_APPEND, 0600);
  setup->keeps_events = true;
  return TT_OK;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread, (void)event;
  return write((int)(intptr_t)instance, "event\n", 6) == 6 ? TT_KEEP : TT_FAIL;
}

static void destroy(void *instance) { close((int)(intptr_t)instance); }

const tt_backend *tracetap_backend(void) {
  static const tt_backend backend = {
      .size = sizeof backend, .abi_version = TT_ABI_VERSION, .name = "journal", .create = create, .trace = trace, .destroy = destroy};
  return &backend;
}
