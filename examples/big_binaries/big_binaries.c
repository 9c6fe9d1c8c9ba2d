// An example backend in C. It finds the messages that carry a large binary, within a few levels of
// tuples, and keeps a histogram of those binaries' sizes for each sender:
//
//     cc -shared -fPIC -O2 -I abi/include -o big_binaries.so big_binaries.c
//     erlang:::message-send | ./big_binaries.so bytes=4096
//
// It asks only for each binary's length. Neither the message nor the binary is copied.

#include <stdlib.h>
#include <tracetap_backend.h>

enum { DEPTH = 4, BREADTH = 8 };

typedef struct {
  size_t least;
  uint32_t table;
} big_binaries;

static tt_status refuse(tt_setup *setup, const char *why) {
  setup->fail(setup, tt_string(why));
  return TT_FAIL;
}

static tt_status create(tt_setup *setup, void **instance) {
  const char *given = tt_setting_of(setup, "bytes");
  char *rest;
  long long least = strtoll(given ? given : "1024", &rest, 10);
  if (*rest || least < 1) return refuse(setup, "bytes= takes a whole number above 0");

  big_binaries *self = malloc(sizeof *self);
  if (!self) return refuse(setup, "out of memory");
  const char *keys[] = {"sender"};
  self->least = (size_t)least;
  self->table = setup->table(setup, "bytes", TT_HISTOGRAM, keys, 1);
  setup->keeps_events = true;
  *instance = self;
  return TT_OK;
}

// Takes any probe that has a `message`, and keeps that argument's place as the probe's word.
static tt_status probe(void *instance, tt_offer *offer) {
  (void)instance;
  int place = tt_argument_index(offer->probe, "message");
  if (place < 0) {
    offer->interest = TT_NEVER;
    return TT_OK;
  }
  offer->reads = 0;
  offer->arguments = UINT64_C(1) << place;
  offer->word = (uint64_t)place;
  return TT_OK;
}

static size_t largest_binary(const tt_event *event, tt_value value, int depth) {
  if (value.kind == TT_BYTES) return event->core->length(event, value, SIZE_MAX);
  if (value.kind != TT_TUPLE || depth == 0) return 0;

  tt_value elements[BREADTH];
  size_t count = event->core->elements(event, &value, 0, elements, BREADTH), largest = 0;
  for (size_t i = 0; i < count; i++) {
    size_t size = largest_binary(event, elements[i], depth - 1);
    if (size > largest) largest = size;
  }
  return largest;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread;
  const big_binaries *self = instance;
  size_t size = largest_binary(event, event->core->argument(event, (uint32_t)event->word), DEPTH);
  if (size >= self->least) {
    tt_value sender = event->core->task(event);
    event->core->aggregate(event, self->table, &sender, 1, (int64_t)size, 1);
  }
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option bytes = {sizeof(tt_option), false, "bytes", "the least size; 1024 by default"};
  static const tt_option *const options[] = {&bytes, NULL};
  static const tt_backend backend = {
      .size = sizeof(tt_backend),
      .abi_version = TT_ABI_VERSION,
      .name = "big_binaries",
      .about = "sizes of the large binaries in messages, by sender",
      .options = options,
      .create = create,
      .probe = probe,
      .trace = trace,
      .destroy = free,
  };
  return &backend;
}
