// A tracetap backend. It passes on the returns whose value is a number above a limit, and keeps the
// greatest for each function. tracetap_backend.h shows all that a backend can do.

#include "tracetap_backend.h"
#include <errno.h>
#include <stdlib.h>

typedef struct {
  int64_t above;
  uint32_t greatest;
} plugin;

static tt_status refuse(tt_setup *setup, const char *why) {
  setup->fail(setup, tt_string(why));
  return TT_FAIL;
}

// Runs as a tracer is attached. The setup and its strings are only lent: copy what you keep.
static tt_status create(tt_setup *setup, void **instance) {
  const char *given = tt_setting_of(setup, "above");
  char *rest;
  errno = 0;
  int64_t above = strtoll(given ? given : "0", &rest, 10);
  if (errno || *rest || rest == given) return refuse(setup, "above= takes a whole number");

  plugin *self = malloc(sizeof *self);
  if (!self) return refuse(setup, "out of memory");
  const char *keys[] = {"probe"};
  self->above = above;
  self->greatest = setup->table(setup, "value", TT_MAX, keys, 1);
  *instance = self;
  return TT_OK;
}

// Runs once for each probe. The word comes back with each of that probe's events.
static tt_status probe(void *instance, tt_offer *offer) {
  (void)instance;
  int place = tt_argument_index(offer->probe, "value");
  if (place < 0) {
    offer->interest = TT_NEVER;
    return TT_OK;
  }
  offer->reads = 0;
  offer->arguments = UINT64_C(1) << place;
  offer->word = (uint64_t)place;
  return TT_OK;
}

// Runs for each event, on the program's own threads: do not block, lock or allocate. The event and
// its values are only lent.
static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread;
  const plugin *self = instance;
  tt_value value = event->core->argument(event, (uint32_t)event->word);
  if (value.kind != TT_INT || (int64_t)value.bits <= self->above) return TT_KEEP;

  tt_value key = tt_plain(TT_TEXT, event->probe->full_name);
  event->core->aggregate(event, self->greatest, &key, 1, (int64_t)value.bits, 1);
  return TT_PASS;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option above = {sizeof(tt_option), false, "above", "the limit; 0 by default"};
  static const tt_option *const options[] = {&above, NULL};
  static const tt_backend backend = {
      .size = sizeof(tt_backend),
      .abi_version = TT_ABI_VERSION,
      .name = "my_backend",
      .about = "passes on the returns whose value is above a limit",
      .options = options,
      .create = create,
      .probe = probe,
      .trace = trace,
      .destroy = free,
  };
  return &backend;
}
