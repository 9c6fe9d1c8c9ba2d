// Reads a call's first argument and its stack in every way, and keeps the most bytes of stack that each way took.
#include "tracetap_backend.h"

#define PAINTED 32768
#define PAINT 0xa5

static const char *const WAYS[] = {"format", "memory", "text", "length", "elements", "lookup", "stack"};

// Paints the stack below the caller. Or, once it is painted, says how much of that has been used.
static __attribute__((noinline)) size_t paint(bool anew) {
  unsigned char room[PAINTED];
  volatile unsigned char *bytes = room;
  size_t clean = 0;
  __asm__("" : "+r"(bytes) : : "memory");
  for (size_t place = 0; anew && place < PAINTED; place++) bytes[place] = PAINT;
  while (clean < PAINTED && bytes[clean] == PAINT) clean++;
  return PAINTED - clean;
}

static __attribute__((noinline)) void read_value(const tt_event *event, size_t way, tt_value value) {
  static _Thread_local uint8_t buffer[65536];
  const tt_core *core = event->core;
  switch (way) {
  case 0: core->format(event, value, buffer, sizeof buffer); break;
  case 1: core->memory(event, value); break;
  case 2: core->text(event, value, buffer, sizeof buffer); break;
  case 3: core->length(event, value, 1000); break;
  case 4: tt_element(event, value, 3); break;
  case 5: core->lookup(event, value, tt_plain(TT_SYMBOL, "x")), core->lookup(event, value, value); break;
  default: core->format(event, core->stack(event, 0), buffer, sizeof buffer);
  }
}

static tt_status create(tt_setup *setup, void **instance) {
  static const char *const keys[] = {"way"};
  (void)instance;
  setup->table(setup, "bytes", TT_MAX, keys, 1);
  setup->keeps_events = true;
  return TT_OK;
}

static tt_status probe(void *instance, tt_offer *offer) {
  int place = tt_argument_index(offer->probe, "args");
  (void)instance;
  offer->interest = place < 0 ? TT_NEVER : TT_ALWAYS;
  offer->word = (uint64_t)place;
  offer->reads |= TT_READS_STACK;
  return TT_OK;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  tt_value first = tt_call_argument(event, event->core->argument(event, (uint32_t)event->word), 0);
  (void)instance, (void)thread;
  for (size_t way = 0; way < sizeof WAYS / sizeof *WAYS; way++) {
    tt_value key = tt_plain(TT_TEXT, WAYS[way]);
    // The first time, the dynamic linker may bind one of the VM's own calls.
    read_value(event, way, first);
    paint(true);
    read_value(event, way, first);
    size_t taken = paint(false);
    event->core->aggregate(event, 0, &key, 1, (int64_t)taken, 1);
  }
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_backend table = {.size = sizeof table, .abi_version = TT_ABI_VERSION, .name = "stack_taken",
                                   .create = create, .probe = probe, .trace = trace};
  return &table;
}
