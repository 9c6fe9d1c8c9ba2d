// A backend that uses the whole of ABI 1, but for mailboxes. With brief=true it uses next to nothing.
// Built with -DLATER, it is one from a later release: its structs are longer, and it has unknown flags.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracetap_backend.h>

// The member is far away, so that no real one ever takes its place.
#define LONGER(type) struct { type known; char unused[4096]; const char *member; }
#ifdef LATER
#define SIZE(longer) sizeof(longer)
#define UNKNOWN_FLAG 0x80000000u
#else
#define SIZE(longer) sizeof((longer).known)
#define UNKNOWN_FLAG 0
#endif
#define UNKNOWN_NUMBER 0x7fff

#define SAY(lent, function, ...)                 \
  do {                                           \
    char line[512];                              \
    snprintf(line, sizeof line, __VA_ARGS__);    \
    function(lent, tt_string(line));             \
  } while (0)

typedef struct {
  bool brief, has_unknown_interest;
  const tt_results *results;
  const void *reader;
} Tour;

static tt_status create(tt_setup *setup, void **instance) {
  Tour *tour = *instance = calloc(1, sizeof(Tour));
  const char *unknown = tt_setting_of(setup, "unknown");
  const struct { uint32_t size; char unused[4096]; const char *member; } *later = (const void *)setup;
  if (setup->extension("example.none") || TT_HAS(later, member) || !TT_HAS(setup, extension)) {
    setup->fail(setup, tt_string("the core has what no release has"));
    return TT_FAIL;
  }
  tour->brief = tt_setting_of(setup, "brief");
  if (tour->brief) return TT_OK;
  tour->has_unknown_interest = unknown && !strcmp(unknown, "interest");
  const char *const keys[] = {"item"};
  setup->table(setup, "prices", unknown && !strcmp(unknown, "table") ? UNKNOWN_NUMBER : TT_SUM, keys, 1);
  tour->results = setup->extension("tracetap.results");
  tour->results->set_bounds(setup, setup->table(setup, "sizes", TT_BUCKETS, NULL, 0), (int64_t[]){10, 20}, 2);
  tour->reader = tour->results->open(setup);
  setup->task_words = 1;
  setup->reads = TT_READS_CALLER | TT_READS_STACK | UNKNOWN_FLAG;
  return setup->configure(setup, "bufsize", "1m") == TT_OK ? setup->select(setup, "shop:::sold") : TT_FAIL;
}

static tt_status probe(void *instance, tt_offer *offer) {
  offer->interest = ((Tour *)instance)->has_unknown_interest ? UNKNOWN_NUMBER : TT_SOMETIMES;
  offer->reads |= TT_READS_CALLER | TT_READS_STACK | UNKNOWN_FLAG;
  offer->promises = UNKNOWN_FLAG;
  offer->word = offer->selection_count;
  int price = tt_argument_index(offer->probe, "price");
  LONGER(tt_test) test = {{SIZE(test), price, -1, 0, 1, INT64_MAX}, .member = "later"};
  if (price >= 0) offer->require(offer, &test.known);
  return TT_OK;
}

static tt_status enabled(void *instance, void *thread, const tt_event *event) {
  (void)instance, (void)thread;
  return strcmp(event->probe->name, "ignored") ? TT_PASS : TT_KEEP;
}

static void call(const tt_event *event) {
  const tt_core *core = event->core;
  uint8_t caller[64], stack[64];
  tt_value first = tt_call_argument(event, core->argument(event, tt_argument_index(event->probe, "args")), 0);
  core->remember(event, first.bits);
  SAY(event, core->write, "  paired %d, parent %" PRIu64 ", root %" PRIu64 ", caller %.*s, stack %.*s\n", event->paired,
      core->recall_parent(event), core->recall_root(event), (int)core->format(event, core->caller(event), caller, 64),
      caller, (int)core->format(event, tt_element(event, core->stack(event, 0), 0), stack, 64), stack);
}

static void sale(const tt_event *event) {
  const tt_core *core = event->core;
  uint8_t buffer[64];
  tt_value arguments[3];
  core->arguments(event, arguments, 3);
  tt_value item = arguments[0], basket = arguments[2];
  tt_bytes text = core->text(event, item, buffer, sizeof buffer);
  SAY(event, core->write, "  %.*s, %zu in the basket, %" PRIu64 " cups, sale %" PRIu64 " of its task\n", (int)text.length,
      text.start, core->length(event, basket, 9), core->lookup(event, basket, tt_plain(TT_SYMBOL, "cups")).bits,
      ++core->task_state(event, true)[0]);
  core->aggregate(event, 0, &item, 1, (int64_t)arguments[1].bits, (int64_t)event->times);
  core->aggregate(event, 1, NULL, 0, 2, 1);
  core->weigh(event, 2);
  core->add_field(event, "till", tt_int(7));
  tt_field fields[] = {core->field(event, 0), {"by", core->task(event)}};
  core->show(event, fields, 2, 80);
  core->send(event, tt_string("a sale"));
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  const tt_probe *fired = event->probe;
  tt_kind kind = event->core->argument(event, 0).kind;
  SAY(event, event->core->write, "%s: role %u, word %" PRIu64 ", first argument of kind %u\n", fired->full_name,
      fired->role > TT_EXCEPTION ? TT_INSTANT : fired->role, event->word, kind > TT_OTHER ? TT_OTHER : kind);
  if (((Tour *)instance)->brief) return TT_KEEP;
  ++*(uint64_t *)thread;
  if (fired->role == TT_ENTRY) call(event);
  if (fired->role == TT_RETURN) SAY(event, event->core->write, "  recalled %" PRIu64 "\n", event->core->recall(event));
  if (event->word) sale(event);
  if (!strcmp(fired->name, "trouble")) {
    event->core->warn(event, tt_string("a warning"));
    event->core->error(event, tt_string("an error"));
    event->core->lose(event, 3);
  }
  return TT_KEEP;
}

static void *thread_create(void *instance) {
  (void)instance;
  return calloc(1, sizeof(uint64_t));
}

static void thread_destroy(void *instance, void *thread) {
  (void)instance;
  free(thread);
}

static tt_status collect(void *instance, void *thread, const tt_event *event) {
  (void)instance;
  for (uint64_t *events = thread; *events; --*events) event->core->stream(event, tt_string(""));
  return TT_OK;
}

static tt_row_fate export_row(void *context, const tt_table *table, const tt_row *row) {
  const tt_event *event = context;
  if (table->bound_count)
    SAY(event, event->core->write, "exported %s: kind %u, %u keys, %" PRId64 " above %" PRId64 "\n", table->name, table->kind,
        table->key_count, row->count, table->bounds[row->bucket - 1]);
  return TT_ROW_STAYS;
}

static tt_status finish(void *instance, const tt_event *event) {
  Tour *tour = instance;
  if (tour->brief) return TT_OK;
  tour->results->read(tour->reader, export_row, (void *)event);
  SAY(event, event->core->write, "dropped %" PRIu64 "\n", event->core->dropped(event));
  return TT_OK;
}

static void destroy(void *instance) {
  Tour *tour = instance;
  if (tour->reader) tour->results->close(tour->reader);
  free(tour);
}

// The presenter's instance counts what it is sent.

static tt_status presenter_create(tt_setup *setup, void **instance) {
  (void)setup;
  *instance = calloc(2, sizeof(uint64_t));
  return TT_OK;
}

static tt_status present(void *instance, tt_view *view, uint32_t target, tt_bytes data) {
  (void)view, (void)target;
  ++((uint64_t *)instance)[data.length > 0];
  return TT_OK;
}

static tt_row_fate keep_row(void *context, const tt_row *row) {
  *(tt_row *)context = *row;
  return TT_ROW_REMOVED;
}

static tt_status presenter_finish(void *instance, tt_view *view) {
  uint64_t *counts = instance;
  tt_row row = {0};
  view->rows(view, 0, keep_row, &row);
  SAY(view, view->write, "streamed %" PRIu64 ", sent %" PRIu64 "; %" PRId64 " prices make %" PRIu64 "\n", counts[0], counts[1],
      row.count, row.value.low);
  return TT_OK;
}

static const void *extension(const char *name) {
  static const LONGER(tt_presenter) presenter = {
      {SIZE(presenter), presenter_create, present, presenter_finish, free}, .member = "later"};
  return strcmp(name, "tracetap.presenter") ? NULL : &presenter;
}

const tt_backend *tracetap_backend(void) {
  static const LONGER(tt_option) brief = {{SIZE(brief), false, "brief", "true to use little"}, .member = "later"};
  static const tt_option unknown = {sizeof unknown, false, "unknown", "table or interest, to ask for an unknown one"};
  static const tt_option *const options[] = {&brief.known, &unknown, NULL};
  static const LONGER(tt_backend) backend = {
      {SIZE(backend), TT_ABI_VERSION, "tour", "uses the whole ABI", options, create, probe, enabled, trace, thread_create,
       thread_destroy, collect, NULL, finish, destroy, extension},
      .member = "later"};
  return &backend.known;
}
