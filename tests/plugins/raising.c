// Raises SIGUSR1 and then SIGUSR2 within each event, once or `times=` times.
#include "tracetap_backend.h"
#include <signal.h>
#include <stdlib.h>

static tt_status create(tt_setup *setup, void **instance) {
  const char *times = tt_setting_of(setup, "times");
  *instance = (void *)(intptr_t)(times ? atoi(times) : 1);
  setup->keeps_events = true;
  return TT_OK;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread, (void)event;
  for (intptr_t left = (intptr_t)instance; left > 0; left--) raise(SIGUSR1), raise(SIGUSR2);
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option times = {.size = sizeof times, .name = "times", .about = "How many of each"};
  static const tt_option *const options[] = {&times, NULL};
  static const tt_backend table = {.size = sizeof table, .abi_version = TT_ABI_VERSION, .name = "raising",
                                   .options = options, .create = create, .trace = trace};
  return &table;
}
