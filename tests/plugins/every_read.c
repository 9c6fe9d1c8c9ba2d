// Reads each event in every way that the ABI has, and counts an error where two ways disagree. Its one table has
// the most stack that the reading took. It is for programs that fire on one thread.
#include "tracetap_backend.h"

#define COUNT(array) (sizeof array / sizeof *array)

enum { MOST_VALUES = 120, PAGE = 40, PAINTED = 8192, PAINT = 0xa5 };

static tt_value values[MOST_VALUES], page[PAGE];
static size_t value_count;
static uint8_t buffer[2048];
static const char *complaint;

static void check(bool holds, const char *what) {
  if (!holds) complaint = what;
}

static void add(tt_value value) {
  if (value_count < MOST_VALUES) values[value_count++] = value;
}

static bool is_collection(tt_value value) { return value.kind >= TT_LIST && value.kind <= TT_MAP; }

// Two handles of one value may differ, so only plain ones are compared in full.
static bool is_same(tt_value a, tt_value b) { return a.kind == b.kind && (a.host || a.bits == b.bits); }

static void read_text(const tt_event *event, tt_value value) {
  static const size_t sizes[] = {0, 1, 7, sizeof buffer};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    event->core->text(event, value, buffer, sizes[i]);
    size_t length = event->core->format(event, value, buffer, sizes[i]);
    check(length <= sizes[i], "a text is longer than its buffer");
    while (length--) check(buffer[length] >= ' ' || value.kind == TT_STACK, "a text has a control character");
  }
}

static void read_elements(const tt_event *event, tt_value value) {
  const tt_core *core = event->core;
  tt_value cursor = value, element;
  const size_t count = core->elements(event, &cursor, 0, page, PAGE), length = core->length(event, value, PAGE);
  const bool is_map = value.kind == TT_MAP;
  // A map's last entry may stand for those that could not be reached.
  const bool is_cut = is_map && count >= 2 && page[count - 2].kind == TT_OTHER;
  check(!is_collection(value) || is_cut || count == PAGE || count == length * (1 + is_map), "a length is wrong");
  cursor = value;
  for (size_t i = 0; i < count && !is_cut; i++) {
    check(core->elements(event, &cursor, 0, &element, 1) == 1 && is_same(element, page[i]), "a cursor is wrong");
    check(is_same(tt_element(event, value, i), page[i]), "a skip is wrong");
    if (is_map && i % 2 == 0 && page[i].kind == TT_TEXT && page[i].length < 100)
      check(is_same(core->lookup(event, value, page[i]), page[i + 1]), "a look-up is wrong");
  }
  check(tt_element(event, value, SIZE_MAX).kind == TT_NONE, "there is an element past the end");
  for (size_t i = 0; i < count && i < 6; i++) add(page[i]);
}

__attribute__((noinline)) static void read_all(const tt_event *event) {
  const tt_core *core = event->core;
  value_count = event->probe->argument_count;
  core->arguments(event, values, (uint32_t)value_count);
  add(core->task(event)), add(core->caller(event)), add(core->stack(event, 0));
  for (size_t i = 0; i < value_count; i++) {
    read_text(event, values[i]);
    read_elements(event, values[i]);
    core->memory(event, values[i]);
    core->lookup(event, values[i], tt_int(1));
    core->lookup(event, values[i], tt_plain(TT_SYMBOL, "missing \u00e9"));
    core->lookup(event, values[i], values[value_count - 1]);
  }
}

// Returns how far below its caller the stack has been written since the last time, and paints it again.
__attribute__((noinline)) static size_t repaint(void) {
  uint8_t area[PAINTED];
  volatile uint8_t *bytes = area;
  size_t untouched = 0;
  __asm__ volatile("" : "+r"(bytes) : : "memory");
  while (untouched < PAINTED && bytes[untouched] == PAINT) untouched++;
  for (size_t i = 0; i < PAINTED; i++) bytes[i] = PAINT;
  return PAINTED - untouched;
}

static tt_status create(tt_setup *setup, void **instance) {
  (void)instance;
  setup->table(setup, "stack", TT_MAX, NULL, 0);
  setup->keeps_events = true;
  setup->reads = TT_READS_CALLER | TT_READS_STACK;
  return TT_OK;
}

static tt_status probe(void *instance, tt_offer *offer) {
  (void)instance;
  offer->reads |= TT_READS_CALLER | TT_READS_STACK;
  return TT_OK;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)instance, (void)thread;
  complaint = NULL;
  repaint();
  read_all(event);
  const size_t taken = repaint();
  event->core->aggregate(event, 0, NULL, 0, (int64_t)taken, 1);
  if (complaint) event->core->error(event, tt_string(complaint));
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_backend table = {.size = sizeof table, .abi_version = TT_ABI_VERSION, .name = "every_read",
                                   .create = create, .probe = probe, .trace = trace};
  return &table;
}
