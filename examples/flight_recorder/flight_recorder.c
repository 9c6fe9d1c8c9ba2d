// An example backend in C. It keeps each process's last few events, and writes them out if that process
// crashes:
//
//     erlang:shop::function-entry, erlang:::message-receive, erlang:::process-exit | ./flight_recorder.so
//
// Values are only lent, so it keeps their text. The ring is the task's state, which needs no lock and
// is freed when the task ends.

#include <stdio.h>
#include <stdlib.h>
#include <tracetap_backend.h>

enum { MOST_EVENTS = 1000, TEXT = 112, LINE = 1024 };

typedef struct {
  uint64_t time;
  const tt_probe *probe; // A probe may be kept.
  char text[TEXT];
} entry;

typedef struct {
  uint64_t count;
  entry entries[];
} ring;

typedef struct {
  uint64_t capacity;
} recorder;

// A probe's word: the place of the argument that says most about it, and whether it is an exit.
enum { PLACE = 0xff, EXIT = 0x100 };

static tt_status refuse(tt_setup *setup, const char *why) {
  setup->fail(setup, tt_string(why));
  return TT_FAIL;
}

static tt_status create(tt_setup *setup, void **instance) {
  const char *given = tt_setting_of(setup, "last");
  char *rest;
  long last = strtol(given ? given : "16", &rest, 10);
  if (*rest || last < 1 || last > MOST_EVENTS) return refuse(setup, "last= takes a number from 1 to 1000");
  if (setup->configure(setup, "dynvarsize", "32m") != TT_OK) return TT_FAIL;

  recorder *self = malloc(sizeof *self);
  if (!self) return refuse(setup, "out of memory");
  self->capacity = (uint64_t)last;
  setup->task_words = (uint32_t)((sizeof(ring) + self->capacity * sizeof(entry)) / sizeof(uint64_t));
  setup->keeps_events = true;
  *instance = self;
  return TT_OK;
}

static tt_status probe(void *instance, tt_offer *offer) {
  (void)instance;
  static const char *const telling[] = {"reason", "args", "value", "message", "mfa"};
  int place = -1;
  for (size_t i = 0; place < 0 && i < sizeof telling / sizeof *telling; i++)
    place = tt_argument_index(offer->probe, telling[i]);
  offer->reads = TT_READS_TIME;
  offer->arguments = place < 0 ? 0 : UINT64_C(1) << place;
  offer->word = (uint64_t)(place & PLACE) | (strcmp(offer->probe->name, "process-exit") == 0 ? EXIT : 0);
  return TT_OK;
}

static void spell(const tt_event *event, tt_value value, char *text, size_t size) {
  text[event->core->format(event, value, (uint8_t *)text, size - 1)] = '\0';
}

static bool is_symbol(const tt_event *event, tt_value value, const char *name) {
  uint8_t buffer[16];
  if (value.kind != TT_SYMBOL) return false;
  tt_bytes text = event->core->text(event, value, buffer, sizeof buffer);
  return text.length == strlen(name) && memcmp(text.start, name, text.length) == 0;
}

// As OTP has it: any reason but normal, shutdown and {shutdown, _}.
static bool is_crash(const tt_event *event, tt_value reason) {
  tt_value tag = reason.kind == TT_TUPLE ? tt_element(event, reason, 0) : reason;
  return !is_symbol(event, reason, "normal") && !is_symbol(event, tag, "shutdown");
}

static void report(const recorder *self, const tt_event *event, tt_value reason) {
  const tt_core *core = event->core;
  char task[64], why[LINE / 2], line[LINE];
  spell(event, core->task(event), task, sizeof task);
  spell(event, reason, why, sizeof why);
  snprintf(line, sizeof line, "%s crashed: %s\n", task, why);
  core->write(event, tt_string(line));

  const ring *past = (const ring *)core->task_state(event, false);
  if (!past) return;
  for (uint64_t i = past->count < self->capacity ? 0 : past->count - self->capacity; i < past->count; i++) {
    const entry *it = &past->entries[i % self->capacity];
    double ago = (double)(int64_t)(core->time(event) - it->time) / 1e9;
    snprintf(line, sizeof line, "  -%.6f %.600s %s\n", ago, it->probe->full_name, it->text);
    core->write(event, tt_string(line));
  }
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread;
  const recorder *self = instance;
  tt_value value = event->core->argument(event, event->word & PLACE);
  if (event->word & EXIT) {
    if (is_crash(event, value)) report(self, event, value);
    return TT_KEEP;
  }
  // If there is no room for the ring, the core counts the event as dropped.
  ring *past = (ring *)event->core->task_state(event, true);
  if (past) {
    entry *next = &past->entries[past->count++ % self->capacity];
    next->time = event->core->time(event);
    next->probe = event->probe;
    spell(event, value, next->text, sizeof next->text);
  }
  return TT_KEEP;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option last = {sizeof(tt_option), false, "last", "events kept of each process; 16 by default"};
  static const tt_option *const options[] = {&last, NULL};
  static const tt_backend backend = {
      .size = sizeof(tt_backend),
      .abi_version = TT_ABI_VERSION,
      .name = "flight_recorder",
      .about = "writes out the last events of each process that crashes",
      .options = options,
      .create = create,
      .probe = probe,
      .trace = trace,
      .destroy = free,
  };
  return &backend;
}
