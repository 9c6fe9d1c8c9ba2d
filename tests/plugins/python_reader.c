// Reads a Python event's values in every way that the ABI has, with the widest limits. It fails if the
// host takes too much stack, or if two ways of reading a value disagree. The interpreter lock keeps its
// calls apart, so its buffers can be static, and take none of the stack that is measured.

#include <tracetap_backend.h>

enum { MOST_VALUES = 48, BATCH = 7, PAINTED = 10 << 10, MOST_STACK = 7 << 10, PAINT = 0xa5 };

static tt_value queue[MOST_VALUES], batch[2 * BATCH];
static size_t queued;
static uint8_t text[4096];

static bool is_cut(tt_value value) { return value.kind == TT_SYMBOL && value.length == 3; }

static bool same(tt_value one, tt_value other) { return one.kind == other.kind && one.bits == other.bits; }

static void enqueue(tt_value value) {
  if (queued < MOST_VALUES) queue[queued++] = value;
}

// Returns what is wrong, or NULL. A read may give up on a huge value, so those are not compared.
static const char *read_value(const tt_event *event, tt_value value, bool compares) {
  const tt_core *core = event->core;
  size_t length = core->length(event, value, SIZE_MAX), count = 0;
  core->text(event, value, text, sizeof text);
  core->text(event, value, NULL, 0);
  core->format(event, value, text, 2);
  core->format(event, value, text, sizeof text);
  core->memory(event, value);
  tt_element(event, value, SIZE_MAX);
  tt_element(event, value, length / 2);
  tt_value keys[] = {tt_plain(TT_TEXT, "x"), tt_plain(TT_TEXT, "né"), tt_plain(TT_BYTES, ""),
                     tt_plain(TT_SYMBOL, "None"), tt_int(-1), tt_int(INT64_MIN), value, queue[queued - 1]};
  for (size_t key = 0; key < sizeof keys / sizeof *keys; key++) enqueue(core->lookup(event, value, keys[key]));
  while (queued > 1 && queue[queued - 1].kind == TT_NONE) queued--;

  // The batches are odd, so that one ends between a key and its value.
  tt_value cursor = value;
  for (int round = 0; round < 2; round++) count += core->elements(event, &cursor, 0, batch + count, BATCH);
  size_t expected = value.kind == TT_MAP ? 2 * length : length;
  bool is_collection = value.kind == TT_LIST || value.kind == TT_TUPLE || value.kind == TT_MAP;
  if (compares && is_collection && count != (expected < 2 * BATCH ? expected : 2 * BATCH)) return "wrong count";
  for (size_t place = 0; place < count; place++) {
    tt_value element = batch[place], skipped_to = tt_element(event, value, place);
    if (compares && (is_cut(element) || !same(element, skipped_to))) return "skipping finds another element";
    if (value.kind == TT_MAP && place % 2 == 0) {
      tt_value found = core->lookup(event, value, element);
      if (compares && found.kind == TT_NONE) return "a key is not found";
    }
    enqueue(element);
  }
  return NULL;
}

// Its probe's first argument says whether the second is small.
__attribute__((noinline)) static const char *read_event(const tt_event *event) {
  const tt_core *core = event->core;
  bool compares = same(core->argument(event, 0), tt_int(1));
  queued = 0;
  for (uint32_t index = 0; index < 6; index++) enqueue(core->argument(event, index));
  enqueue(core->task(event));
  enqueue(core->caller(event));
  enqueue(core->stack(event, 0));
  const char *fault = NULL;
  for (size_t next = 0; next < queued && !fault; next++) fault = read_value(event, queue[next], compares);
  return fault;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)instance, (void)thread;
  volatile uint8_t *top = __builtin_frame_address(0), *place;
  for (place = top - PAINTED; place < top - 256; place++) *place = PAINT;
  const char *fault = read_event(event);
  for (place = top - PAINTED; place < top - MOST_STACK; place++)
    if (*place != PAINT) fault = "reading takes too much stack";
  if (fault) event->core->fail(event, tt_string(fault));
  return fault ? TT_FAIL : TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_backend backend = {
      .size = sizeof backend,
      .abi_version = TT_ABI_VERSION,
      .name = "python_reader",
      .trace = trace,
  };
  return &backend;
}
