// A backend with whichever fault it is asked for, for `tracetap backend check` to find.

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <tracetap_backend.h>
#include <unistd.h>

typedef struct {
  char fault[32];
  const char *option;
  const tt_event *event;
  tt_value value;
  tt_bytes text;
} faulty;

// Stores to this cannot be optimised away.
static void *volatile sink;

static bool has(const faulty *self, const char *fault) { return strcmp(self->fault, fault) == 0; }

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void use_stack(void) {
  volatile char room[1200000];
  room[0] = 1;
  (void)room[0];
}

static void *sleep_for_ever(void *nothing) {
  for (;;) pause();
  return nothing;
}

static tt_status create(tt_setup *setup, void **instance) {
  const char *fault = tt_setting_of(setup, "fault"), *size = tt_setting_of(setup, "size");
  faulty *self = *instance = calloc(1, sizeof *self);
  strncpy(self->fault, fault ? fault : "", sizeof self->fault - 1);
  self->option = fault;
  setup->keeps_events = true;
  pthread_t thread;
  if (has(self, "crash_on_option") && size) sink = (void *)(uintptr_t)(100 / atoi(size));
  if (has(self, "leak_in_create")) sink = malloc(100);
  if (has(self, "leak_file")) open("/dev/null", O_RDONLY);
  if (has(self, "leak_thread")) pthread_create(&thread, NULL, sleep_for_ever, NULL);
  return TT_OK;
}

static void use_value(const faulty *self, const tt_event *event) {
  uint8_t text[64];
  event->core->format(event, self->value, text, sizeof text);
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread;
  faulty *self = instance;
  tt_value message = event->core->argument(event, (uint32_t)tt_argument_index(event->probe, "message"));
  tt_bytes text = event->core->text(event, tt_element(event, message, 1), NULL, 0);

  // It takes every tuple to have a text in second place.
  if (has(self, "crash") && message.kind == TT_TUPLE) sink = (void *)(uintptr_t)text.start[0];
  tt_value args = event->core->argument(event, (uint32_t)tt_argument_index(event->probe, "args"));
  tt_value first = tt_call_argument(event, args, 0);
  if (has(self, "large_integer") && first.kind == TT_INT && (int64_t)first.bits > INT32_MAX) abort();
  if (has(self, "allocate")) free(sink = malloc(24));
  if (has(self, "stack")) use_stack();
  if (has(self, "lock")) {
    pthread_mutex_lock(&mutex);
    sink = self;
    pthread_mutex_unlock(&mutex);
  }
  if (has(self, "hang")) sleep_for_ever(NULL);
  if (has(self, "exit")) _exit(0);
  if (has(self, "leak")) sink = malloc(24);
  if (has(self, "keep_option")) sink = (void *)(uintptr_t)self->option[0];
  if (has(self, "keep_value")) use_value(self, event);
  if (has(self, "keep_text") && self->text.length) sink = (void *)(uintptr_t)self->text.start[0];
  if (has(self, "keep_event") && self->event) sink = (void *)(uintptr_t)self->event->probe->name[0];
  if (strncmp(self->fault, "keep", 4) == 0) {
    self->event = event;
    if (text.start) self->value = message, self->text = text;
  }
  return TT_KEEP;
}

static tt_status finish(void *instance, const tt_event *event) {
  if (has(instance, "keep_until_finish")) use_value(instance, event);
  return TT_OK;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option fault = {sizeof(tt_option), false, "fault", "what it is to do wrong"};
  static const tt_option size = {sizeof(tt_option), true, "size", "nothing, but \x1b[2J is text"};
  static const tt_option *const options[] = {&fault, &size, NULL};
  static const tt_backend backend = {
      .size = sizeof backend,
      .abi_version = TT_ABI_VERSION,
      .name = "faulty",
      .options = options,
      .create = create,
      .trace = trace,
      .finish = finish,
      .destroy = free,
  };
  return &backend;
}
