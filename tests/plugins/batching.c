// Emits `batching:::batch` for every `of=` events, and `batching:::total` at the end. It is for one thread.

#include <stdatomic.h>
#include <stdlib.h>
#include <tracetap_backend.h>

enum { BATCH, TOTAL };

typedef struct {
  const tt_emit *emit;
  const tt_edit *edit;
  atomic_int of;
  int64_t seen;
} batching;

static tt_status reconfigure(void *instance, tt_setup *setup) {
  const char *of = tt_setting_of(setup, "of");
  if (!of || atoi(of) < 1) return setup->fail(setup, tt_string("give of=N")), TT_FAIL;
  ((batching *)instance)->of = atoi(of);
  return TT_OK;
}

static tt_status create(tt_setup *setup, void **instance) {
  static const char *const names[] = {"seen", "last"};
  batching made = {setup->extension("tracetap.emit"), setup->extension("tracetap.edit"), 0, 0};
  if (reconfigure(&made, setup) != TT_OK) return TT_FAIL;
  made.edit->open(setup);
  made.emit->declare(setup, "batch", names, 2);
  made.emit->declare(setup, "total", names, 1);
  setup->keeps_events = true;
  *instance = memcpy(malloc(sizeof made), &made, sizeof made);
  return TT_OK;
}

static tt_status probe(void *instance, tt_offer *offer) {
  (void)instance;
  offer->word = (uint64_t)tt_argument_index(offer->probe, "args");
    return TT_OK;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread;
  batching *self = instance;
  if (++self->seen % self->of) return TT_KEEP;
  tt_value first = tt_call_argument(event, event->core->argument(event, (uint32_t)event->word), 0);
  tt_value list[] = {first, tt_int(self->seen)};
  tt_value pair[] = {tt_plain(TT_TEXT, "both"), self->edit->build(event, TT_LIST, list, 2)};
  tt_value arguments[] = {tt_int(self->seen), self->edit->build(event, TT_MAP, pair, 2)};
  self->emit->emit(event, BATCH, arguments, 2);
  return TT_KEEP;
}

static tt_status finish(void *instance, const tt_event *event) {
  batching *self = instance;
  tt_value seen = tt_int(self->seen);
  self->emit->emit(event, TOTAL, &seen, 1);
  return TT_OK;
}

static const void *extension(const char *name) {
  static const tt_reconfigure table = {sizeof table, reconfigure};
  return strcmp(name, "tracetap.reconfigure") == 0 ? &table : NULL;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option of = {sizeof(tt_option), false, "of", "how many events make a batch"};
  static const tt_option *const options[] = {&of, NULL};
  static const tt_backend backend = {
      .size = sizeof backend,
      .abi_version = TT_ABI_VERSION,
      .name = "batching",
      .options = options,
      .create = create,
      .probe = probe,
      .trace = trace,
      .finish = finish,
      .destroy = free,
      .extension = extension,
  };
  return &backend;
}
