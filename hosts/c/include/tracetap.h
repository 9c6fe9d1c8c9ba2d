// Probes in a C or C++ program, and the way to make another VM traceable.
//
//     static TRACETAP_PROBE(sold, "shop", "sold", "item:text, price:integer");
//
//     int main(void) {
//       tracetap_start(NULL);
//       TRACETAP_FIRE(sold, tracetap_text("tea"), tt_int(3));
//     }
//
// A struct that starts with `size` may gain members at its end. Set `size` to the struct's `sizeof`,
// name the members that you set, and leave the others zero. An older library refuses options that it
// lacks, and passes over other such members. Strings are UTF-8, and are copied unless it says otherwise.
// No function may be called in a signal's handler, and none changes `errno`. Values and their kinds are
// those of backends.

#pragma once

#include "tracetap_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Probes ----

// The state of one probe, in the program's own memory. Its layout never changes. It must be zero
// until it is declared, and from then on is never moved or freed; a library that holds one is never unloaded.
typedef struct tracetap_probe {
  // Read it with `tracetap_enabled`.
  bool enabled;
  const void *internal;
} tracetap_probe;

// What the probes of one name share: every function's `function-entry`, say.
typedef struct tracetap_shape {
  uint32_t size;
  // Its part in a call: `TT_INSTANT`, `TT_ENTRY`, `TT_RETURN` or `TT_EXCEPTION`.
  tt_role role;
  // Letters, digits, `_` and `-`.
  const char *provider;
  const char *name;
  // At most 64, as in "item:text, price:integer, basket:any"; or NULL. Where the probe has a part in
  // a call, tracetap itself answers for an argument named `depth`.
  const char *arguments;
} tracetap_shape;

// One firing. It and all that it leads to are borrowed until `tracetap_fire` returns.
typedef struct tracetap_event {
  uint32_t size;
  // Arguments past the last are `TT_NONE`.
  uint32_t argument_count;
  const tt_value *arguments;
  // The VM's own task, under 2^62; or 0 for the thread. One task's events must not overlap in time.
  uint64_t task;
  // On the probes of a call: its place in its task's stack, from 1, the same at its entry and its end.
  // With 0, tracetap pairs the calls of each thread itself.
  uint32_t level;
  // For the host's callbacks. Without it the event has no stack.
  void *context;
} tracetap_event;

// Declares a family: at one place, a probe of each of the `shapes`, which end in NULL. A call's entry,
// return and exception must be one family. `module` and `function` may be NULL. False on an error.
//
// On any thread, at any time but within a host's callback. It takes a lock and allocates.
bool tracetap_declare(tracetap_probe *probes, const char *module, const char *function,
                      const tracetap_shape *const *shapes);

// Whether some tracer wants the probe. On any thread.
static inline bool tracetap_enabled(const tracetap_probe *probe) {
  return __builtin_expect(__atomic_load_n(&probe->enabled, __ATOMIC_RELAXED), false);
}

// Shows an event to each tracer that wants its probe. On any thread; it does not block.
void tracetap_fire(const tracetap_probe *probe, const tracetap_event *event);

// Defines a `tracetap_probe` outside any function, and declares it as the program or library loads.
#define TRACETAP_PROBE(variable, provider, name, arguments)                                      \
  tracetap_probe variable;                                                                       \
  __attribute__((constructor)) static void tracetap_declare_##variable(void) {                   \
    const tracetap_shape tracetap_one = {sizeof tracetap_one, TT_INSTANT, provider, name, arguments}; \
    const tracetap_shape *const tracetap_all[] = {&tracetap_one, NULL};                          \
    tracetap_declare(&variable, NULL, NULL, tracetap_all);                                       \
  }                                                                                              \
  extern int tracetap_declared_##variable

// `TRACETAP_FIRE(probe, VALUE...)`. While the probe is off it is one load, and no value is computed.
// It calls through a pointer, which is bound as the program loads: binding at the first event would take 3 KB of stack.
#define TRACETAP_FIRE(...) TRACETAP_FIRE_ENDED(__VA_ARGS__, tracetap_none())
#define TRACETAP_FIRE_ENDED(probe, ...)                                                          \
  do {                                                                                           \
    if (tracetap_enabled(&(probe))) {                                                            \
      const tt_value tracetap_values[] = {__VA_ARGS__};                                          \
      const tracetap_event tracetap_fired = {                                                    \
          sizeof tracetap_fired, sizeof tracetap_values / sizeof(tt_value) - 1, tracetap_values, 0, 0, NULL}; \
      void (*volatile tracetap_bound)(const tracetap_probe *, const tracetap_event *) = tracetap_fire; \
      tracetap_bound(&(probe), &tracetap_fired);                                                 \
    }                                                                                            \
  } while (0)

// ---- Values, beside `tt_int`. None copies anything. ----

// A handle that the host's callbacks read. `host`, from 1 to 255, and `bits` mean what the host likes.
// The value's `length` is tracetap's.
static inline tt_value tracetap_lend(tt_kind kind, uint8_t host, uint64_t bits) {
  tt_value value = {kind, 0, host, 0, bits};
  return value;
}

static inline tt_value tracetap_none(void) { return tracetap_lend(TT_NONE, 0, 0); }

static inline tt_value tracetap_bool(bool truth) { return tracetap_lend(TT_BOOL, 0, truth); }

static inline tt_value tracetap_uint(uint64_t number) {
  return tracetap_lend(number >> 63 ? TT_UINT : TT_INT, 0, number);
}

static inline tt_value tracetap_float(double number) {
  tt_value value = tracetap_lend(TT_FLOAT, 0, 0);
  memcpy(&value.bits, &number, sizeof number);
  return value;
}

// A `TT_TEXT`, `TT_BYTES` or `TT_SYMBOL` of so many bytes; `TT_NONE` for NULL.
static inline tt_value tracetap_span(tt_kind kind, const void *start, size_t length) {
  tt_value value = {kind, 0, 0, length > UINT32_MAX ? UINT32_MAX : (uint32_t)length, (uintptr_t)start};
  return start ? value : tracetap_none();
}

// A string that ends in NUL; `TT_NONE` for NULL.
static inline tt_value tracetap_text(const char *text) {
  return tracetap_span(TT_TEXT, text, text ? strlen(text) : 0);
}

// ---- The program ----

// What a VM tells of itself. Any member but `size` may be NULL.
typedef struct tracetap_host {
  uint32_t size;
  // As backends and trace files are to know it; by default, `native`.
  const char *language;
  // How it writes values; see `tt_setup.notation`.
  const char *notation;
  // The shapes that it declares only as it meets their functions: at most 64, and then NULL.
  const tracetap_shape *const *shapes;
  // Bit N: some tracer may want `shapes[N]`, so set the hooks that meet it. It is called before a new
  // tracer starts, and after one ends. On any thread, one call at a time; it must not block.
  void (*arm)(uint64_t shapes);
  // Whether a task has ended, so that what tracers keep for it can be freed. On any thread.
  bool (*has_ended)(uint64_t task);

  // The rest are called within `tracetap_fire`, on its thread, and only for what a backend reads. They
  // must not block, run the program's code, throw or `longjmp`.

  // Writes up to `capacity` elements of a list or tuple, or a map's keys and values in turn, from the
  // one at `first`. Returns how many, which is fewer only at the end.
  size_t (*elements)(const tracetap_event *event, tt_value value, size_t first, tt_value *out, size_t capacity);
  // The elements of a list or tuple, keys of a map or bytes of a text. It may stop counting at `limit`.
  size_t (*length)(const tracetap_event *event, tt_value value, size_t limit);
  // What a map holds under a key, or a `TT_OTHER` under a name. A name is any plain text, bytes or symbol.
  tt_value (*lookup)(const tracetap_event *event, tt_value value, tt_value key);
  // The contents of a text, or the description of a value that has no elements: lent in place, or
  // written to `buffer` as far as it fits.
  tt_bytes (*text)(const tracetap_event *event, tt_value value, char *buffer, size_t capacity);
  // Writes a frame of the event's stack, as in `shop:bill (shop.lua:8)`; the innermost is 0. Returns its
  // length as `snprintf` does, or 0 past the last.
  size_t (*frame)(const tracetap_event *event, uint32_t index, char *buffer, size_t capacity);
} tracetap_host;

// Lets `tracetap -p` attach. If `tracetap -c` has started the program, it waits until the tracers are
// attached, and exits if they are refused. `host` may be NULL. False on an error.
//
// On any thread, first in `main`; never in a constructor. A host must be given to the first call, before
// any `tracetap_attach`. The child of a `fork` is untraced until it calls this, before it starts a thread.
bool tracetap_start(const tracetap_host *host);

// Why the last function to fail on this thread did so. It lasts until the next fails.
const char *tracetap_error(void);

// ---- A program that traces itself ----

// These functions may block, so call none within a host's callback. Any thread may use a tracer, but
// only one at a time. In the child of a `fork`, the parent's tracers have failed and have no rows.
typedef struct tracetap_tracer tracetap_tracer;

typedef struct tracetap_options {
  uint32_t size;
  // Stop after so many nanoseconds.
  uint64_t duration;
  // Stop when so many events have reached the last backend.
  uint64_t max_events;
  // Stop when it takes more than this percentage of one thread's time. 0 stands for 25, and 100 for no limit.
  double max_overhead;
  // Each as the command's `-x` takes it, as in "bufsize=4m", and then NULL.
  const char *const *settings;
} tracetap_options;

// A bucket of a histogram. Its layout never changes.
typedef struct tracetap_bucket {
  int64_t value;
  int64_t count;
} tracetap_bucket;

// A row of results. tracetap sets its `size`.
typedef struct tracetap_row {
  uint32_t size;
  // `TT_COUNT`, `TT_SUM`, `TT_MIN`, `TT_MAX`, `TT_MEAN` or `TT_HISTOGRAM`.
  tt_table_kind kind;
  const char *table;
  // Plain values. A text also ends in NUL.
  const tt_field *keys;
  uint32_t key_count;
  uint32_t bucket_count;
  const tracetap_bucket *buckets;
  int64_t count;
  // What the count would have been with no sampler.
  int64_t estimate;
  // The sum, least, greatest or mean. A mean, or a sum past 64 bits, is a `TT_FLOAT`.
  tt_value value;
  // What `value` and `buckets` would have been with no sampler. Not in release 0.1.0: ask
  // `TT_HAS(row, estimated_buckets)`.
  tt_value estimated_value;
  const tracetap_bucket *estimated_buckets;
} tracetap_row;

// The account of a tracer. tracetap sets its `size`.
typedef struct tracetap_summary {
  uint32_t size;
  uint64_t offered;
  uint64_t dropped;
  uint64_t errors;
  // Why it has stopped, as in JSON; NULL while it runs.
  const char *stopped;
  // A line for each thing that one must know to trust the results.
  const char *warnings;
} tracetap_summary;

// Attaches `PROBES | BACKEND key=value ... | BACKEND ...`. What it prints goes to standard output.
// `options` may be NULL. NULL on an error.
tracetap_tracer *tracetap_attach(const char *pipeline, const tracetap_options *options);

// Lends `visit`, if it is not NULL, each row so far. With `reset` the rows start again, and each event
// is in exactly one such reading. The summary lasts until the tracer's next reading, or its end.
const tracetap_summary *tracetap_read(tracetap_tracer *tracer, bool reset,
                                      void (*visit)(void *context, const tracetap_row *row), void *context);

// Stops a tracer and flushes its backends, as `exit` also does. It can still be read.
void tracetap_detach(tracetap_tracer *tracer);

// Detaches a tracer and frees it. It may be NULL.
void tracetap_free(tracetap_tracer *tracer);

#ifdef __cplusplus
}
#endif
