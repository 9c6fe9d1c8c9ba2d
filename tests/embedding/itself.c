// A small VM that traces itself, and asserts what it sees. Its arguments are the path of plugin.c's
// library, and a pipeline that keeps a histogram of the sizes of messages.

#define _POSIX_C_SOURCE 200809L
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tracetap.h>
#include <unistd.h>

static TRACETAP_PROBE(sold, "shop", "sold", "item:any, price:integer");
static TRACETAP_PROBE(sent, "shop", "sent", "message:any");

// ---- The VM: the value N is the list of the numbers under N, or a text of N letters ----

static _Atomic uint64_t armed, asked;
static int readings;

static void arm(uint64_t shapes) { armed = shapes; }

static bool has_ended(uint64_t task) { return asked = task; }

static size_t elements(const tracetap_event *event, tt_value list, size_t first, tt_value *out, size_t capacity) {
  size_t count = 0;
  for (; count < capacity && first + count < list.bits; count++) out[count] = tt_int((int64_t)(first + count));
  readings += event->context == &readings;
  errno = EDOM;
  return count;
}

static tt_bytes text(const tracetap_event *event, tt_value value, char *buffer, size_t capacity) {
  (void)event;
  memset(buffer, 'a', value.bits < capacity ? value.bits : capacity);
  return (tt_bytes){(uint8_t *)buffer, value.bits};
}

static size_t frame(const tracetap_event *event, uint32_t index, char *buffer, size_t capacity) {
  (void)event;
  return index < 3 ? (size_t)snprintf(buffer, capacity, "f%u", index) : 0;
}

static const tracetap_shape line = {sizeof line, TT_INSTANT, "toy", "line", NULL};
static const tracetap_shape entry = {sizeof entry, TT_ENTRY, "toy", "function-entry", NULL};
static const tracetap_shape *const shapes[] = {&line, &entry, NULL};
static const tracetap_host host = {.size = sizeof host, .language = "toy", .shapes = shapes, .arm = arm,
                                   .has_ended = has_ended, .elements = elements, .text = text, .frame = frame};

// ---- Its tests ----

static char seen[4096];
#define NOTE(...) snprintf(seen + strlen(seen), sizeof seen - strlen(seen), __VA_ARGS__)

static void note_row(void *context, const tracetap_row *row) {
  assert(context == seen && row->size == sizeof *row);
  NOTE("%s/%u", row->table, row->kind);
  for (uint32_t i = 0; i < row->key_count; i++) {
    tt_value key = row->keys[i].value;
    if (key.kind == TT_TEXT) NOTE(" %s", (const char *)(uintptr_t)key.bits);
    else NOTE(" %s=%lld", row->keys[i].name, (long long)key.bits);
  }
  NOTE(" %lld~%lld", (long long)row->count, (long long)row->estimate);
  if (row->value.kind == TT_INT) NOTE(" is %lld", (long long)row->value.bits);
  for (uint32_t i = 0; i < row->bucket_count; i++)
    NOTE(" %lld:%lld", (long long)row->buckets[i].value, (long long)row->buckets[i].count);
  NOTE(";");
}

static void expect(tracetap_tracer *tracer, const char *rows) {
  *seen = 0;
  tracetap_read(tracer, true, note_row, seen);
  if (strcmp(seen, rows)) fprintf(stderr, "expected %s\n     got %s\n", rows, seen), exit(1);
}

static tracetap_tracer *attach(const char *pipeline) {
  tracetap_tracer *tracer = tracetap_attach(pipeline, NULL);
  if (!tracer) fprintf(stderr, "%s\n", tracetap_error()), exit(1);
  return tracer;
}

static void sell(tt_value item, int price) {
  const tt_value arguments[] = {item, tt_int(price)};
  tracetap_fire(&sold, &(tracetap_event){sizeof(tracetap_event), 2, arguments, 77, 0, &readings});
}

static void arguments_are_computed_only_while_wanted(void) {
  int computed = 0;
  TRACETAP_FIRE(sold, tt_int(computed++));
  tracetap_tracer *tracer = attach("shop:::sold | counter by=args.item");
  TRACETAP_FIRE(sold, tt_int(computed++));
  tracetap_detach(tracer);
  TRACETAP_FIRE(sold, tt_int(computed++));
  expect(tracer, "count/0 args.item=0 1~1;");
  assert(computed == 1 && !strcmp(tracetap_read(tracer, false, NULL, NULL)->stopped, "detached"));
  tracetap_free(tracer);
}

static void values_are_read_only_when_asked_for(void) {
  tracetap_tracer *prices = attach("shop:::sold | sampler every=2 | counter by=args.price,task");
  for (int i = 0; i < 4; i++) sell(tracetap_lend(TT_LIST, 1, 1000000), 5);
  expect(prices, "count/0 args.price=5 task=77 2~4;");
  assert(readings == 0);
  tracetap_tracer *items = attach("shop:::sold | counter by=args.item");
  errno = 0;
  sell(tracetap_lend(TT_TUPLE, 1, 18), 0);
  assert(readings > 0 && errno == 0);
  expect(items, "count/0 (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17) 1~1;");
  sell(tracetap_lend(TT_TEXT, 1, 3), 0);
  expect(items, "count/0 \"aaa\" 1~1;");
  tracetap_free(items);
  tracetap_free(prices);
}

static void stacks_sums_and_histograms_come_back(const char *sizes) {
  tracetap_tracer *tracer = attach(
      "shop:::sold | script x=quiet text='sold { @a[ustack(2)] = sum(arg1); @b[caller] = max(arg1); self->x = 1; }'");
  sell(tracetap_none(), 3);
  sell(tracetap_none(), 8);
  expect(tracer, "@a/2 f0\nf1\n... 2~2 is 11;@b/4 f1 2~2 is 8;");
  while (asked != 77) tracetap_read(tracer, false, NULL, NULL);
  tracetap_free(tracer);
  tracer = attach(sizes);
  for (size_t size = 1; size < 4; size++) TRACETAP_FIRE(sent, tracetap_span(TT_BYTES, "abc", size));
  *seen = 0;
  tracetap_read(tracer, false, note_row, seen);
  assert(strstr(seen, "bytes/6 ") && strstr(seen, " 3~3 1:1 2:2;"));
  tracetap_free(tracer);
}

static void the_host_is_told_what_to_arm(void) {
  tracetap_tracer *tracer = attach("toy:later::function-* | counter");
  assert(armed == 2);
  tracetap_detach(tracer);
  assert(armed == 0 && strstr(tracetap_read(tracer, false, NULL, NULL)->warnings, "never matched"));
  tracetap_free(tracer);
}

static void options_are_obeyed(void) {
  tracetap_options options = {.size = sizeof options, .max_events = 2, .settings = (const char *[]){"zdefs", "bufsize=1m", NULL}};
  tracetap_tracer *tracer = tracetap_attach("shop:::sold, shop:::sols | counter", &options);
  for (int i = 0; i < 5; i++) sell(tracetap_none(), 0);
  tracetap_detach(tracer);
  const tracetap_summary *summary = tracetap_read(tracer, false, NULL, NULL);
  assert(summary->size == sizeof *summary && summary->offered == 2 && !strcmp(summary->stopped, "max-events"));
  tracetap_free(tracer);
  // A program that was built when the struct was shorter.
  options.size = offsetof(tracetap_options, settings);
  assert(!tracetap_attach("shop:::sols | counter", &options) && strstr(tracetap_error(), "did you mean 'sold'"));
}

static bool refuses(tracetap_shape shape, const char *why) {
  static tracetap_probe probe;
  return !tracetap_declare(&probe, NULL, NULL, (const tracetap_shape *[]){&shape, NULL}) && strstr(tracetap_error(), why);
}

static void mistakes_are_named(void) {
  const uint32_t size = sizeof(tracetap_shape);
  assert(refuses((tracetap_shape){0, TT_INSTANT, "a", "b", NULL}, "sizeof(tracetap_shape)"));
  assert(refuses((tracetap_shape){size, 9, "a", "b", NULL}, "9 is no role"));
  assert(refuses((tracetap_shape){size, TT_INSTANT, NULL, "b", NULL}, "cannot name a provider"));
  assert(refuses((tracetap_shape){size, TT_INSTANT, "profile", "b", NULL}, "is tracetap's"));
  assert(refuses((tracetap_shape){size, TT_INSTANT, "a", "b", "x:text, x:any"}, "two arguments are named x"));
  assert(refuses((tracetap_shape){size, TT_INSTANT, "a", "b", "x"}, "NAME:integer"));
  assert(!tracetap_declare(&sold, NULL, NULL, (const tracetap_shape *[]){&line, NULL}) && strstr(tracetap_error(), "already"));
  assert(!tracetap_start(&(tracetap_host){.size = sizeof host}) && strstr(tracetap_error(), "has a host already"));
  assert(!tracetap_attach("shop:::sold | countre", NULL) && strstr(tracetap_error(), "did you mean 'counter'"));
}

static void a_child_has_tracers_of_its_own(void) {
  int status;
  tracetap_tracer *tracer = attach("shop:::sold | counter");
  sell(tracetap_none(), 0);
  if (fork() == 0) {
    sell(tracetap_none(), 0);
    assert(!tracetap_attach("shop:::sold | counter", NULL) && tracetap_start(NULL) && !tracetap_enabled(&sold));
    assert(!strcmp(tracetap_read(tracer, false, NULL, NULL)->stopped, "failed"));
    tracetap_free(tracer);
    tracer = attach("shop:::sold | counter");
    for (int i = 0; i < 3; i++) sell(tracetap_none(), 0);
    expect(tracer, "count/0 shop:::sold 3~3;");
    exit(0);
  }
  assert(wait(&status) > 0 && status == 0);
  expect(tracer, "count/0 shop:::sold 1~1;");
  tracetap_free(tracer);
}

static void a_library_with_probes_comes_and_goes(const char *path) {
  tracetap_tracer *tracer = attach("plugin:::used | counter");
  for (int i = 0; i < 2; i++) {
    void *library = dlopen(path, RTLD_NOW), (*use)(void);
    *(void **)&use = dlsym(library, "use");
    use();
    dlclose(library);
  }
  expect(tracer, "count/0 plugin:::used 2~2;");
  tracetap_free(tracer);
}

int main(int count, char **words) {
  assert(count == 3 && tracetap_start(&host) && tracetap_start(&host));
  arguments_are_computed_only_while_wanted();
  values_are_read_only_when_asked_for();
  stacks_sums_and_histograms_come_back(words[2]);
  the_host_is_told_what_to_arm();
  options_are_obeyed();
  a_child_has_tracers_of_its_own();
  a_library_with_probes_comes_and_goes(words[1]);
  mistakes_are_named();
  attach("| script x=quiet text='END { printf(\"flushed at exit\\n\"); }'");
}
