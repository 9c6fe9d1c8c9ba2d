// Counts calls by their first argument and its length, and wants no other probe.
#include "tracetap_backend.h"

static tt_status create(tt_setup *setup, void **instance) {
  static const char *const keys[] = {"first", "length"};
  (void)instance;
  setup->table(setup, "count", TT_COUNT, keys, 2);
  setup->keeps_events = true;
  return TT_OK;
}

static tt_status probe(void *instance, tt_offer *offer) {
  int place = tt_argument_index(offer->probe, "args");
  (void)instance;
  offer->interest = place < 0 ? TT_NEVER : TT_ALWAYS;
  offer->word = (uint64_t)place;
  return TT_OK;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  tt_value first = tt_call_argument(event, event->core->argument(event, (uint32_t)event->word), 0);
  tt_value keys[] = {first, tt_int((int64_t)event->core->length(event, first, 1000))};
  (void)instance, (void)thread;
  event->core->aggregate(event, 0, keys, 2, 0, 1);
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_backend table = {.size = sizeof table, .abi_version = TT_ABI_VERSION, .name = "first",
                                   .create = create, .probe = probe, .trace = trace};
  return &table;
}
