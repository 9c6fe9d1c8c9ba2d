// The ABI of tracetap backends. Generated from abi/src/raw; do not edit.
//
// A struct that starts with `size` may gain members at its end. In one that you make, set `size` to its
// `sizeof`, name the members that you set, and leave the others zero. Pass over flags that you do not know.
//
// In C++, catch every exception within your callbacks. One that leaves a callback ends the traced program.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct tt_event;

// The version of this ABI. A core refuses a backend of any other.
#define TT_ABI_VERSION 1

// The backend reads the time.
#define TT_READS_TIME 1

// The backend pairs returns with their entries, by `remember` and `recall`.
#define TT_READS_CALLS 2

// The backend reads the caller.
#define TT_READS_CALLER 4

// The backend reads the stack.
#define TT_READS_STACK 8

// The backend asks `entry_time` or `is_recursive` as calls end. It need not want their entries. Set `TT_READS_CALLS` too.
#define TT_READS_ENTRY 16

// For `tt_setup.reads`: the backend asks for tasks' names or kinds, so the host must go through all that exist.
#define TT_READS_NAMES 32

// Likewise: it asks for their groups, so the host must watch new ones.
#define TT_READS_GROUPS 64

// Likewise: it needs requests, and is to be offered `request-hop` whatever the pipeline names.
#define TT_READS_HOPS 128

// Likewise: if there are requests it is to be offered `request-hop`, and events are to have the field `hop`.
#define TT_RECORDS_HOPS 256

// Likewise: it asks where requests began; see `tt_origins`.
#define TT_READS_ORIGINS 512

// The backend only counts the probe's events, and reads nothing that could tell one from another.
// So one event, on the keeper, may stand for `times` of them.
#define TT_ONLY_COUNTS 1

// The probe's events are among those that the backend's `skip` is to pass over.
#define TT_SKIPS 2

// With `TT_SKIPS`: the probe has a count of its own, which `skip` sets only on the probe's own events. Promise it
// only if `TT_HAS(offer, circumstances)`.
#define TT_SKIPS_APART 4

// Under `TT_LIMITED`: an event uses up the limit only if the backend calls `spend`.
#define TT_SPENDS 8

// A later backend of the pipeline has tables, so what this one passes on may be aggregated.
#define TT_AGGREGATED_LATER 1

// The events that reach this backend use up the tracer's `max_events`.
#define TT_LIMITED 2

// The events may have fields, from an earlier backend or from a recording.
#define TT_MAY_HAVE_FIELDS 4

// An earlier backend holds, edits or emits events, so one may not be the event that the host has in hand.
#define TT_MAY_BE_DERIVED 8

// See `TT_PERCENTILES`.
#define TT_BUCKET_OF_ONE 131072

// Flag: `kind`, `host`, `length` and `bits` stand for this same value for as long as the tracer
// lives, so they can key a cache.
#define TT_STABLE 1

// Flag: this element is the tail of an improper list.
#define TT_TAIL 2

// What a callback answers.
typedef int32_t tt_status;

// One of the things that a task is called.
typedef uint32_t tt_naming;

// What becomes of a row that has been visited.
typedef uint32_t tt_row_fate;

// What an argument holds, whatever the event. Take one that you do not know for `TT_TYPE_ANY`.
typedef uint32_t tt_argument_type;

// A probe's part in a call. Take one that you do not know for `TT_INSTANT`.
typedef uint32_t tt_role;

// How often a backend wants a probe's events. A core refuses an answer that it does not know.
typedef uint32_t tt_interest;

// What a table keeps for each key. Every kind also counts. A core refuses one that it does not know.
typedef uint32_t tt_table_kind;

// What a value is.
typedef uint8_t tt_kind;

// An option that a backend takes. The core refuses any option that is not declared.
typedef struct tt_option {
  // `sizeof(tt_option)`.
  uint32_t size;
  // Whether the option may be given more than once.
  bool repeatable;
  // The word before the `=`.
  const char *name;
  // One line for the user.
  const char *about;
} tt_option;

// One `name=value` from the pipeline. Its layout never changes.
typedef struct tt_setting {
  // The option.
  const char *name;
  // Its value, in UTF-8, without quotes.
  const char *value;
} tt_setting;

// Bytes that need not end in NUL. Its layout never changes.
typedef struct tt_bytes {
  // The first byte, or NULL for "there is none".
  const uint8_t *start;
  // How many.
  size_t length;
} tt_bytes;

// Lent to `create`. Nothing in it may be kept.
typedef struct tt_setup {
  // `sizeof(tt_setup)`.
  uint32_t size;
  // How many `settings` there are.
  uint32_t setting_count;
  // The options given, in their order.
  const struct tt_setting *settings;
  // The whole pipeline, as the user wrote it.
  const char *pipeline;
  // The traced language: `erlang`, `python`, `perl`, `native`, or what another VM calls itself.
  const char *language;
  // How the language writes values, for a reader that does not know it; or empty. These words, with a
  // tab between each two: the start and end of a list; of a tuple; the end of a tuple of one; the start
  // and end of a map; what parts elements; what parts a key from its value; the quote; what goes before
  // quoted bytes; true; false; and nothing. More may follow.
  const char *notation;
  // The node's name, or the machine's.
  const char *node;
  // The name of the traced process's executable. Ask for this and the next four here, and not of the
  // system: in a replay they are those that were recorded.
  const char *program;
  // The traced process.
  uint32_t pid;
  // Its parent.
  uint32_t parent_pid;
  // Its user.
  uint32_t uid;
  // Its group.
  uint32_t gid;
  // Where the user stands: relative paths start here.
  const char *directory;
  // When the tracer was attached, on the clock of `time`.
  uint64_t start_time;
  // The same moment in nanoseconds since 1970.
  uint64_t start_wall_time;
  // The events come from a recording, as fast as they are taken. No program waits for `trace`, so it
  // should wait where it would otherwise drop.
  bool is_replay;
  // Set this to the number of 64-bit words wanted from `task_state`.
  uint32_t task_words;
  // Set this if `trace` never passes an event on, so that no `print` is implied after it.
  bool keeps_events;
  // Set `TT_READS_CALLER` and `TT_READS_STACK` here if any offer may be so answered. Code that is
  // loaded later can fire before its probes are offered, and would otherwise lack them at first.
  uint32_t reads;
  // Says why the callback is about to return `TT_FAIL`.
  void (*fail)(struct tt_setup *setup, struct tt_bytes message);
  // Declares a table of results with at most 16 keys, and returns its number for `aggregate`:
  // 0 for the backend's first, and so on. The core merges it across threads and nodes.
  uint32_t (*table)(struct tt_setup *setup,
                    const char *name,
                    tt_table_kind kind,
                    const char *const *key_names,
                    uint32_t key_count);
  // Selects probes by a description. Selections are numbered from 0, and `probe` is told which
  // match. `BEGIN`, `END` and `tick-N` so selected come straight to this backend, on the keeper:
  // they are its timers. Other selections choose the tracer's probes if its pipeline names none.
  // On `TT_FAIL` the core has recorded why.
  tt_status (*select)(struct tt_setup *setup, const char *description);
  // Changes a setting of the tracer, as `-x name=value` does, unless the user has given it.
  // On `TT_FAIL` the core has recorded why.
  tt_status (*configure)(struct tt_setup *setup, const char *name, const char *value);
  // The table of the extension of this name, such as `tracetap.results`; or NULL if this core has none.
  const void *(*extension)(const char *name);
  // Set this if `enabled` or `trace` may take more than 2 KB of stack, beside what the core's functions take:
  // to how much more, up to 512 KB. On a thread that has too little left, events are then dropped and counted.
  // It is later than the first release, so ask `TT_HAS(setup, extra_stack)`.
  size_t extra_stack;
  // Set this to 1 if `task_end` has nothing to do. An ended task's state can then serve a new task at once, where room is
  // short. Ask `TT_HAS(setup, ignores_task_end)`.
  uint64_t ignores_task_end;
  // 1 if the user has asked, by `-x backtrace`, that a failure's message have a backtrace. Ask
  // `TT_HAS(setup, wants_backtrace)`.
  uint64_t wants_backtrace;
} tt_setup;

// One argument of a probe.
typedef struct tt_argument {
  // `sizeof(tt_argument)`.
  uint32_t size;
  // What it holds.
  tt_argument_type holds;
  // Its name.
  const char *name;
} tt_argument;

// A probe. It and its strings never change and are never freed.
typedef struct tt_probe {
  // `sizeof(tt_probe)`.
  uint32_t size;
  // A small number, its own within this process.
  uint32_t id;
  // `provider:module:function:name`, escaped so that it can be given back as a description.
  const char *full_name;
  // The length of `full_name`.
  uint32_t full_name_length;
  // Its part in a call.
  tt_role role;
  // The first field, unescaped.
  const char *provider;
  // The second field.
  const char *module;
  // The third field.
  const char *function;
  // The fourth field.
  const char *name;
  // Its arguments.
  const struct tt_argument *const *arguments;
  // How many; at most 64.
  uint32_t argument_count;
  // A description matches it only if that spells out its fourth field.
  bool by_name_only;
  // Another third field that it answers to, such as `seq` for `seq/2`; or empty.
  const char *function_alias;
} tt_probe;

// A test of a whole number in an event. It passes if the number is from `first` to `last`, a range
// that wraps round if `last` is the smaller; and it passes if there is no such number of 64 bits.
typedef struct tt_test {
  // `sizeof(tt_test)`.
  uint32_t size;
  // The place of the argument.
  uint32_t argument;
  // Which of its elements is the number; or -1, for the argument itself.
  int32_t element;
  // Unless it is 0, the number is first divided by this, and the remainder is tested, as in C.
  int64_t divisor;
  // The start of the range.
  int64_t first;
  // Its end.
  int64_t last;
} tt_test;

// A probe offered to a backend, which writes its answer in the members from `interest` to `promises`.
// They start as "always, reading every argument, the time and calls, with no promise". What is not
// declared may read as `TT_NONE`.
typedef struct tt_offer {
  // `sizeof(tt_offer)`.
  uint32_t size;
  // How many `selections` there are.
  uint32_t selection_count;
  // The backend's own selections (see `select`) that match the probe, in rising order.
  const uint32_t *selections;
  // The probe.
  const struct tt_probe *probe;
  // Says why the callback is about to return `TT_FAIL`.
  void (*fail)(struct tt_offer *offer, struct tt_bytes message);
  // How often the backend wants the events.
  tt_interest interest;
  // `TT_READS_` flags.
  uint32_t reads;
  // Bit N: the backend reads argument N.
  uint64_t arguments;
  // Comes back as `event->word` with each of the probe's events.
  uint64_t word;
  // `TT_ONLY_COUNTS` and the flags after it. With them the host may find a cheaper way to the same results.
  uint32_t promises;
  // Promises that the backend does nothing with an event that fails the test, so that the host
  // need not fire it. The host may fire it all the same.
  void (*require)(struct tt_offer *offer, const struct tt_test *test);
  // `TT_AGGREGATED_LATER` and the flags after it. An older target lacks it: ask
  // `TT_HAS(offer, circumstances)`.
  uint64_t circumstances;
} tt_offer;

// A value. Its layout never changes.
//
// A *plain* value (`host` is 0) stands alone, and a backend may make one: a number is in `bits`,
// and a text, symbol or bytes is `length` bytes at the address in `bits`. Numbers are always
// plain. Any other value is *live*: a handle, read through the event that lent it.
typedef struct tt_value {
  // What it is.
  tt_kind kind;
  // `TT_STABLE` and `TT_TAIL`.
  uint8_t flags;
  // 0 for a plain value; otherwise the host's own.
  uint16_t host;
  // The length of a plain text; the host's own in a live value.
  uint32_t length;
  // The number, the address or the handle.
  uint64_t bits;
} tt_value;

// A named value. Its layout never changes.
typedef struct tt_field {
  // The name. It must last as long as the tracer.
  const char *name;
  // The value.
  struct tt_value value;
} tt_field;

// One frame of a stack. Its texts are UTF-8, and last until the visit returns.
typedef struct tt_frame {
  // `sizeof(tt_frame)`.
  uint32_t size;
  // The line that the frame is at; 0 if that is not known.
  uint32_t line;
  // The module or package, as the language writes it. It is empty where the host gives only a text.
  struct tt_bytes module;
  // What the language writes between the module and the function.
  struct tt_bytes separator;
  // The function's qualified name within its module: `seq/2`, or `Cart.total`.
  struct tt_bytes function;
  // The path of its source; empty if that is not known.
  struct tt_bytes file;
} tt_frame;

// The functions on an event. Call them only within the callback that was lent the event, on its
// thread. None blocks. None copies or formats anything but what it is asked for.
typedef struct tt_core {
  // `sizeof(tt_core)`.
  uint32_t size;
  // The argument at this place in the probe's list, or `TT_NONE`.
  struct tt_value (*argument)(const struct tt_event *event, uint32_t index);
  // Writes to `out` the first `count` arguments. It costs less than asking for each.
  void (*arguments)(const struct tt_event *event, struct tt_value *out, uint32_t count);
  // The task, as the language names it.
  struct tt_value (*task)(const struct tt_event *event);
  // Nanoseconds on `CLOCK_MONOTONIC`, read once for all tracers.
  uint64_t (*time)(const struct tt_event *event);
  // The function to which the traced call will return, or `TT_NONE`.
  struct tt_value (*caller)(const struct tt_event *event);
  // The task's stack, of at most `frames` frames (0 for all that the host has), or `TT_NONE`.
  struct tt_value (*stack)(const struct tt_event *event, uint32_t frames);
  // A field that an earlier backend added; past the last one, its name is NULL.
  struct tt_field (*field)(const struct tt_event *event, uint32_t index);
  // Writes to `out` up to `capacity` elements of a list, tuple, map or function, after skipping
  // `skip`, and returns how many. `*cursor` becomes the rest, of use only to this function.
  size_t (*elements)(const struct tt_event *event,
                     struct tt_value *cursor,
                     size_t skip,
                     struct tt_value *out,
                     size_t capacity);
  // The elements of a list or tuple, keys of a map or bytes of a text, counting up to `limit`.
  size_t (*length)(const struct tt_event *event, struct tt_value value, size_t limit);
  // What a map holds under a key, or a `TT_OTHER` that is an object under a name; or `TT_NONE`.
  struct tt_value (*lookup)(const struct tt_event *event, struct tt_value map, struct tt_value key);
  // The contents of a text, bytes or symbol, or of a list that the language takes for a string.
  // They are lent in place if they can be; otherwise as much as fits is written to `buffer`, in
  // UTF-8. `start` is NULL for any other value.
  struct tt_bytes (*text)(const struct tt_event *event,
                          struct tt_value value,
                          uint8_t *buffer,
                          size_t capacity);
  // Writes the value as the traced language would, in UTF-8 with no control characters (but for
  // a stack's line ends), and returns the length. What does not fit is cut, and ends in `...`.
  size_t (*format)(const struct tt_event *event,
                   struct tt_value value,
                   uint8_t *buffer,
                   size_t capacity);
  // The memory that the value takes, in the host's unit (words, in Erlang), or -1. It visits
  // the whole value, and gives up on a huge one.
  int64_t (*memory)(const struct tt_event *event, struct tt_value value);
  // Adds a field for the backends further down. A plain text is copied. False if the event
  // already has 8 fields, or 2 KB of such text.
  bool (*add_field)(const struct tt_event *event, const char *name, struct tt_value value);
  // Multiplies the event's weight, for the backends further down.
  void (*weigh)(const struct tt_event *event, double factor);
  // Has the next `count` events on this thread, of the probes promised `TT_SKIPS`, go no further
  // without the backend being called. False if that cannot be done, and they will come as usual.
  bool (*skip)(const struct tt_event *event, uint64_t count);
  // This backend's `task_words` words for the event's task, zero at first. They are freed when
  // the task ends, or when a callback leaves them all zero.
  // NULL if the task has none yet and `create` is false; or if there is no room, which
  // is counted as a drop.
  uint64_t *(*task_state)(const struct tt_event *event, bool create);
  // On a paired entry, keeps a word until the call ends. False if there is no room, which is
  // counted as a drop.
  bool (*remember)(const struct tt_event *event, uint64_t word);
  // On a return or an exception, the word that this backend kept at the entry, or 0.
  uint64_t (*recall)(const struct tt_event *event);
  // The word that this backend has kept for the nearest open call round this event that has one, or 0.
  // The event's own call is left out.
  uint64_t (*recall_parent)(const struct tt_event *event);
  // The same for the outermost such call.
  uint64_t (*recall_root)(const struct tt_event *event);
  // Adds `value`, `times` times, to a table's row. `keys` has a value for each of the table's
  // keys; one that is no number is keyed by its text, with a digest if that is cut. Returns 0 if there is no room,
  // which is counted as a drop; otherwise 1, or for `TT_RUNNING_COUNT` the key's count so far.
  uint64_t (*aggregate)(const struct tt_event *event,
                        uint32_t table,
                        const struct tt_value *keys,
                        uint32_t key_count,
                        int64_t value,
                        int64_t times);
  // Shows the event to the user, with these fields, each cut at `width` bytes. This and the next
  // two reach the client in the order of their events; false means a counted drop.
  bool (*show)(const struct tt_event *event,
               const struct tt_field *fields,
               uint32_t count,
               uint32_t width);
  // Writes text to the user's output. End lines yourself.
  bool (*write)(const struct tt_event *event, struct tt_bytes text);
  // Sends bytes to this backend's presenter (see `tt_presenter`).
  bool (*send)(const struct tt_event *event, struct tt_bytes data);
  // Like `send`, but only in `collect` and `finish`, and what it takes is never dropped. False means
  // that the client is behind: nothing is counted, so try again at the next `collect`. In `finish`
  // it takes everything. Its bytes keep their own order, and not their place among other output.
  bool (*stream)(const struct tt_event *event, struct tt_bytes data);
  // Tells the user something, on standard error.
  void (*warn)(const struct tt_event *event, struct tt_bytes message);
  // Counts an error that the backend survives, and warns with the message unless it is empty.
  void (*error)(const struct tt_event *event, struct tt_bytes message);
  // Counts events that the backend should have handled and could not.
  void (*lose)(const struct tt_event *event, uint64_t count);
  // How many events the whole tracer has dropped so far. Not for the event path. A call on the keeper that
  // needs more than ten seconds shows that it is still at work by asking this.
  uint64_t (*dropped)(const struct tt_event *event);
  // Stops the tracer. The `tracetap` command stops its others too, and exits with `status`.
  void (*stop)(const struct tt_event *event, int32_t status);
  // Says why the callback is about to return `TT_FAIL`.
  void (*fail)(const struct tt_event *event, struct tt_bytes message);
  // Visits the frames of a `TT_STACK`, innermost first, until `visit` returns false. Returns whether those were
  // all of the task's frames. An older target lacks it: ask `TT_HAS(event->core, frames)`.
  bool (*frames)(const struct tt_event *event,
                 struct tt_value stack,
                 bool (*visit)(void *context, const struct tt_frame *frame),
                 void *context);
  // Like `aggregate`, for a value that is any plain number: a `TT_UINT` or a `TT_FLOAT` too. This and the members
  // after it are in every core that has `frames`.
  uint64_t (*aggregate_number)(const struct tt_event *event,
                               uint32_t table,
                               const struct tt_value *keys,
                               uint32_t key_count,
                               struct tt_value value,
                               int64_t times);
  // Given `TT_READS_ENTRY`, on a return or an exception: the `time` at which the call began. Otherwise 0.
  uint64_t (*entry_time)(const struct tt_event *event);
  // Given `TT_READS_CALLS`: whether the event's call is within another of the same function that the tracer has seen.
  bool (*is_recursive)(const struct tt_event *event);
  // Given `TT_SPENDS`: uses up one of `max_events`. If it is false there was none left, so do nothing with the event.
  bool (*spend)(const struct tt_event *event);
  // In `finish`: why the tracer has stopped, as JSON names it; and then each of its warnings, after a NUL.
  struct tt_bytes (*ending)(const struct tt_event *event);
  // Writes a number that tells the whole value from others that are written alike when they are cut. False if the
  // value is too large for that.
  bool (*digest)(const struct tt_event *event, struct tt_value value, uint64_t *out);
  // Whether the event is the end of a call that has raised an exception, in any language. Where a probe has the
  // argument `raised`, declare that you read it.
  bool (*has_raised)(const struct tt_event *event);
  // How many times the tracer has been reconfigured. When that changes, the thread's skips have been cancelled.
  uint64_t (*revision)(const struct tt_event *event);
  // Given `TT_READS_ENTRY`, as a call ends: the nanoseconds of the tracer's calls within it.
  uint64_t (*inner_time)(const struct tt_event *event);
  // The id of the request that the task is working for, or 0. It is also the event's field `request`.
  uint64_t (*request)(const struct tt_event *event);
  // What a task is called, or `TT_NONE`. Say in `create` which you will ask for: see `TT_READS_NAMES`.
  struct tt_value (*task_text)(const struct tt_event *event, struct tt_value task, tt_naming which);
  // Has a task's name looked up soon, off the event path. That costs the program less than `task_text`.
  void (*ask_name)(const struct tt_event *event, struct tt_value task);
  // In `collect` and `finish`: writes to `out` the text and the name of the task that was the `index`th to be looked
  // up. They last as long as the tracer. False if there have not been so many.
  bool (*named_task)(const struct tt_event *event, size_t index, struct tt_bytes *out);
} tt_core;

// One firing of a probe. `collect`, `task_end` and `finish` get one too, without arguments, so
// that they can report.
typedef struct tt_event {
  // `sizeof(tt_event)`.
  uint32_t size;
  // The operating system's number for the thread.
  uint32_t thread;
  // The functions on an event.
  const struct tt_core *core;
  // What fired.
  const struct tt_probe *probe;
  // What the backend answered to the offer of this probe.
  uint64_t word;
  // The task's number: never 0, and no other living task's.
  uint64_t task;
  // How many events this one stands for: 1 unless it has been sampled.
  double weight;
  // Given `TT_READS_CALLS`: on an entry, that the tracer will see the call end; on a return or
  // an exception, that the tracer has the entry probe too.
  bool paired;
  // How many events this is: 1 unless the backend has promised `TT_ONLY_COUNTS`.
  uint64_t times;
} tt_event;

// A backend: what `tracetap_backend()` returns. Every function but `trace` may be NULL.
//
// `instance` is what `create` made, one for each use of the backend in a pipeline. `thread` is
// what `thread_create` made, and is never used by two threads at once. "The keeper" is a thread
// of the tracer's own, where blocking does not hold up the traced program; a call that takes ten
// seconds there fails the tracer. "The event path" is the traced program's threads, many at once: do
// not block, lock or allocate there.
typedef struct tt_backend {
  // `sizeof(tt_backend)`.
  uint32_t size;
  // `TT_ABI_VERSION`.
  uint32_t abi_version;
  // The name in messages.
  const char *name;
  // One line for the user.
  const char *about;
  // The options, ended by NULL; or NULL for none.
  const struct tt_option *const *options;
  // On the keeper, before anything else. After `TT_FAIL` nothing else is called.
  tt_status (*create)(struct tt_setup *setup, void **instance);
  // On any thread, at attach and when a probe appears later; perhaps twice for one probe.
  // Without it the backend gets every event, and may read its arguments.
  tt_status (*probe)(void *instance, struct tt_offer *offer);
  // On the event path, before `trace`, for the probes answered with `TT_SOMETIMES`.
  tt_status (*enabled)(void *instance, void *thread, const struct tt_event *event);
  // On the event path. The event and its values are borrowed until it returns.
  tt_status (*trace)(void *instance, void *thread, const struct tt_event *event);
  // On a traced thread, before its first event. NULL is a failure. The state may later serve
  // another thread, when the first has ended.
  void *(*thread_create)(void *instance);
  // After `finish`, for each state that `thread_create` made.
  void (*thread_destroy)(void *instance, void *thread);
  // On the keeper, to read and reset a thread's state: as the tracer starts, at least twice a second,
  // before results are read, and before `finish`. A backend that has `collect` gets two states for
  // each thread, the keeper included; the thread writes one while the keeper collects the other.
  tt_status (*collect)(void *instance, void *thread, const struct tt_event *event);
  // On the keeper, some time after a task that has state ends, and before that state is freed.
  // `event->task` is the task.
  tt_status (*task_end)(void *instance, const struct tt_event *event);
  // On the keeper, after the last event: flush, join threads, and report.
  tt_status (*finish)(void *instance, const struct tt_event *event);
  // On any thread, last. If the attach was refused, `finish` has not been called.
  void (*destroy)(void *instance);
  // On any thread: the table of the named extension, or NULL.
  const void *(*extension)(const char *name);
} tt_backend;

// What `tt_setup.extension` returns for `tracetap.edit`. It lasts for ever.
//
// The program's own values are never changed. These functions make new ones, which refer to the old for all that
// is the same, and last as long as the event. A plain text that they are given is copied. An event has 128 KB for
// all that, of which each call takes about 64 bytes. Past that they give `TT_NONE`, and the event is dropped and counted.
typedef struct tt_edit {
  // `sizeof(tt_edit)`.
  uint32_t size;
  // In `create`: says that the backend uses the functions below.
  void (*open)(struct tt_setup *setup);
  // From now on the argument at this place is `value`; `TT_NONE` hides it. The places after the probe's last argument
  // are those of the event's fields. Declare in `probe` each argument that you read to make the new one.
  void (*replace)(const struct tt_event *event, uint32_t index, struct tt_value value);
  // A list, tuple or map like `whole`, but with `part` as the element at this place, as `elements` counts them: in a
  // map, the value of pair N is at 2N + 1. For a `TT_OTHER` and the place 0, it is written as `part` and has no
  // elements, but its members can still be looked up. For any other `whole` it gives `TT_NONE`.
  struct tt_value (*with_element)(const struct tt_event *event,
                                  struct tt_value whole,
                                  uint32_t index,
                                  struct tt_value part);
  // The same, but cut after `count` elements. It shows as cut, and its `length` is still that of the whole.
  struct tt_value (*cut)(const struct tt_event *event, struct tt_value whole, uint32_t count);
  // A new `TT_LIST`, `TT_TUPLE` or `TT_MAP`. A map's elements are its keys and values in turn.
  struct tt_value (*build)(const struct tt_event *event,
                           tt_kind kind,
                           const struct tt_value *elements,
                           uint32_t count);
  // In `create`, after `open`. An object's members cannot be listed, but a later backend can `lookup` one by its name.
  // It then gets what `filter` returns for the value that was found. That is called on the event path, with your
  // instance, and may only read values and make new ones.
  void (*filter_members)(struct tt_setup *setup,
                         struct tt_value (*filter)(void *instance,
                                                   const struct tt_event *event,
                                                   struct tt_value name,
                                                   struct tt_value found));
} tt_edit;

// What `tt_setup.extension` returns for `tracetap.emit`. It lasts for ever.
typedef struct tt_emit {
  // `sizeof(tt_emit)`.
  uint32_t size;
  // In `create`: declares the probe `BACKEND:::name`, with at most 64 arguments, and returns its number: 0 for the
  // backend's first, and so on. Only the later backends of the pipeline are offered it, and they may follow even if
  // this one sets `keeps_events`.
  uint32_t (*declare)(struct tt_setup *setup,
                      const char *name,
                      const char *const *argument_names,
                      uint32_t argument_count);
  // In any callback that has an event: gives the later backends an event of that probe, before it returns. It has
  // the task, time, caller and stack of `event`, and a weight of 1. The arguments may be live values of `event`.
  void (*emit)(const struct tt_event *event,
               uint32_t probe,
               const struct tt_value *arguments,
               uint32_t count);
} tt_emit;

// What `tt_setup.extension` returns for `tracetap.hold`. It lasts for ever.
//
// A backend has a queue of held events for each task, in which the oldest is number 0. Call these functions in
// `trace`, where they act on the queue of the event's task. What is still held when a task ends is discarded.
typedef struct tt_hold {
  // `sizeof(tt_hold)`.
  uint32_t size;
  // In `create`: says that the backend holds events. Do not set `keeps_events` too.
  void (*open)(struct tt_setup *setup);
  // Adds a copy of the event to the queue, after discarding the oldest if there are `most` already. It copies what
  // the later backends will read, and cuts the values at about `size` bytes, or for 0 at 4096. False if there is no
  // room, which is counted as a drop; and for the keeper's own events, such as a tick.
  bool (*hold)(const struct tt_event *event, size_t most, uint32_t size);
  // How many events the queue has.
  size_t (*held)(const struct tt_event *event);
  // Takes up to `count` events out of the queue, from number `first`, and gives them in order to the later backends
  // before it returns. Each has its own time, thread, weight, values, fields and stack. Returns how many.
  size_t (*release)(const struct tt_event *event, size_t first, size_t count);
  // The same, but they go nowhere.
  size_t (*discard)(const struct tt_event *event, size_t first, size_t count);
  // In `create`, after `open`: has the queues be those of requests. An event of no request cannot be held, and one
  // that is released has its own task. It implies `TT_READS_HOPS`.
  void (*by_request)(struct tt_setup *setup);
} tt_hold;

// What `tt_setup.extension` returns for `tracetap.mailboxes`, in a host whose tasks take messages. It
// lasts for ever. Nothing here bounds a mailbox: that is the backend's duty.
typedef struct tt_mailboxes {
  // `sizeof(tt_mailboxes)`.
  uint32_t size;
  // Not on the event path: the number of the living task that the language writes or names so, or 0.
  uint64_t (*find)(struct tt_bytes name);
  // Not on the event path: how many messages wait for a task that was found, or -1 if it has ended.
  int64_t (*backlog)(uint64_t task);
  // Within `trace`: sends a task that was found a copy of the event, as the VM's own tracing would have.
  // False if the task has ended, or the VM has no such message for this event. Refuse an offer that has
  // `TT_MAY_BE_DERIVED`, since what is sent is always the host's own event.
  bool (*deliver)(const struct tt_event *event, uint64_t task);
} tt_mailboxes;

// Where a request began.
typedef struct tt_origin {
  // Its id there.
  uint64_t request;
  // The id of that node's OS process.
  uint64_t pid;
  // The trace that the program's own OpenTelemetry context named, with its upper half first. Zeros if there was none.
  uint64_t trace[2];
} tt_origin;

// What `tt_setup.extension` returns for `tracetap.origins`. It lasts for ever.
//
// Nothing is added to the program's messages, so a call from another node is a request of its own here. While both
// nodes have a backend that has set `TT_READS_ORIGINS`, the caller's says a moment later whose it was.
typedef struct tt_origins {
  // `sizeof(tt_origins)`.
  uint32_t size;
  // Not on the event path: false if nothing has been said of this request, or that has been forgotten.
  bool (*find)(uint64_t request, struct tt_origin *origin);
} tt_origins;

// A 128-bit number, in two's complement where it is signed. Its layout never changes.
typedef struct tt_wide {
  // The low half.
  uint64_t low;
  // The high half.
  uint64_t high;
} tt_wide;

// One row of a table, merged from every thread and target. A histogram has a row for each bucket.
typedef struct tt_row {
  // `sizeof(tt_row)`.
  uint32_t size;
  // How many `keys` there are.
  uint32_t key_count;
  // The key, as plain values.
  const struct tt_value *keys;
  // In a histogram, the bucket.
  int64_t bucket;
  // The sum of `times`.
  int64_t count;
  // The sum, the least or the greatest value; signed.
  struct tt_wide value;
  // For `TT_MEAN`, the sum of squares; unsigned.
  struct tt_wide squares;
  // How many events `count` stands for: the same, unless they were sampled.
  double estimate;
  // What floats have added to `value`. This and the members after it are not in release 0.1.0: ask
  // `TT_HAS(row, floats)`.
  double floats;
  // What they have added to `squares`.
  double float_squares;
  // The sum of the values, each as often as its event's weight says.
  double sum_estimate;
  // The same for their squares.
  double squares_estimate;
} tt_row;

// A presenter's window on the merged results and the user's output, lent for one callback.
typedef struct tt_view {
  // `sizeof(tt_view)`.
  uint32_t size;
  // Whether the user asked for JSON.
  bool json;
  // Calls `visit` with each row of one of the backend's tables, in no particular order. `visit`
  // must not use the view.
  void (*rows)(struct tt_view *view,
               uint32_t table,
               tt_row_fate (*visit)(void *context, const struct tt_row *row),
               void *context);
  // Writes text to the user's output.
  void (*write)(struct tt_view *view, struct tt_bytes text);
  // Writes one JSON object, which has a `type`. The core adds `tracer`.
  void (*write_json)(struct tt_view *view, struct tt_bytes object);
  // Tells the user something, on standard error.
  void (*warn)(struct tt_view *view, struct tt_bytes message);
  // Says why the callback is about to return `TT_FAIL`.
  void (*fail)(struct tt_view *view, struct tt_bytes message);
  // The text of a task, function, stack or value as the user should see it: with a task's name, and in Elixir where
  // that is written. It lasts until the next call. Release 0.1.0 lacks it: ask `TT_HAS(view, spell)`.
  struct tt_bytes (*spell)(struct tt_view *view, struct tt_bytes text);
} tt_view;

// What `extension("tracetap.presenter")` returns.
//
// A backend has an instance in each target, and one presenter for them all: in the `tracetap`
// command, or in a program that traces itself. The presenter gets what the instances
// `send`, and shows their tables itself. One thread calls it at a time, never the event path.
typedef struct tt_presenter {
  // `sizeof(tt_presenter)`.
  uint32_t size;
  // Called before any target is touched, with the backend's options. Tables and selections
  // asked for here are checked, and have no other effect.
  tt_status (*create)(struct tt_setup *setup, void **instance);
  // Called with each `send`. Targets are numbered from 0. The tables already hold all that the
  // sending target had aggregated by then.
  tt_status (*present)(void *instance, struct tt_view *view, uint32_t target, struct tt_bytes data);
  // Called when every target has ended.
  tt_status (*finish)(void *instance, struct tt_view *view);
  // Called last.
  void (*destroy)(void *instance);
} tt_presenter;

// What `tt_backend.extension` returns for `tracetap.reconfigure`.
typedef struct tt_reconfigure {
  // `sizeof(tt_reconfigure)`.
  uint32_t size;
  // On the keeper, while other threads are in `trace`, so store the new values atomically. The setup's `settings` are
  // only those that the user is changing, and nothing can be declared or asked for through it. Check them all before
  // you change any: `TT_FAIL` refuses the change, and the tracer runs on.
  tt_status (*reconfigure)(void *instance, struct tt_setup *setup);
} tt_reconfigure;

// One of a tracer's tables, as its backend declared it.
typedef struct tt_table {
  // `sizeof(tt_table)`.
  uint32_t size;
  // What it keeps. A `TT_RUNNING_COUNT` is given as a `TT_COUNT`. Pass over a kind that you do not know.
  tt_table_kind kind;
  // Its name, which no other of the tracer's tables has.
  const char *name;
  // The name of each of a row's keys.
  const char *const *key_names;
  // How many `key_names` there are.
  uint32_t key_count;
  // How many `bounds` there are.
  uint32_t bound_count;
  // What was given to `set_bounds`.
  const int64_t *bounds;
} tt_table;

// What `tt_setup.extension` returns for `tracetap.results`. It lasts for ever.
typedef struct tt_results {
  // `sizeof(tt_results)`.
  uint32_t size;
  // In `create`: says that the values of one of the backend's `TT_BUCKETS` tables are the numbers of
  // buckets. Bucket N holds what is above bound N - 1 and at most bound N; bucket `count` holds the rest.
  void (*set_bounds)(struct tt_setup *setup, uint32_t table, const int64_t *bounds, uint32_t count);
  // In `create`: has the core keep the tracer's rows for this backend, and returns a reader of them. The
  // backend ends its pipeline. It may follow one that keeps its events, and is then offered no probe.
  const void *(*open)(struct tt_setup *setup);
  // On any thread, but not on the event path: calls `visit` with each row, a table at a time. They are
  // merged from every thread of this program, up to the keeper's last reading; in `finish` they are whole.
  // A row's fate affects only this reader. The keeper waits meanwhile, so `visit` must not block.
  void (*read)(const void *reader, tt_row_fate (*visit)(void *context,
                                                        const struct tt_table *table,
                                                        const struct tt_row *row), void *context);
  // Frees a reader, which may outlive its tracer.
  void (*close)(const void *reader);
  // In `create`: has the user see only the `count` greatest rows of one of the backend's tables, and one row for all
  // the others. An older target lacks it: ask `TT_HAS(results, set_top)`.
  void (*set_top)(struct tt_setup *setup, uint32_t table, uint32_t count);
} tt_results;

// The callback did its work.
#define TT_OK 0

// From `trace` or `enabled`: the event goes no further down the pipeline.
#define TT_KEEP 0

// From `trace`: the event goes on to the next backend. From `enabled`: call `trace`.
#define TT_PASS 1

// The backend cannot go on, and has said why with `fail`. Its tracer stops; others do not.
#define TT_FAIL -1

// Its name or label, or else its kind.
#define TT_TASK_NAME 0

// What it was started as.
#define TT_TASK_KIND 1

// Its kind while it is new, and after a second the task itself. So the tasks that come and go are one key.
#define TT_TASK_GROUP 2

// It stays as it is.
#define TT_ROW_STAYS 0

// It keeps its key, and starts again from nothing.
#define TT_ROW_CLEARED 1

// It goes.
#define TT_ROW_REMOVED 2

// A whole number, or `TT_NONE` when it cannot be known.
#define TT_TYPE_INTEGER 0

// Something whose text names it: a string, a task or a function.
#define TT_TYPE_TEXT 1

// Any value of the traced language.
#define TT_TYPE_ANY 2

// It has none.
#define TT_INSTANT 0

// A call begins.
#define TT_ENTRY 1

// A call returns.
#define TT_RETURN 2

// A call ends in an exception.
#define TT_EXCEPTION 3

// Never. If nobody wants them, the probe is not armed.
#define TT_NEVER 0

// When `enabled` says so.
#define TT_SOMETIMES 1

// Always; `enabled` is not asked.
#define TT_ALWAYS 2

// The count alone.
#define TT_COUNT 0

// A count that all threads share, so that `aggregate` can return it. Dearer than `TT_COUNT`.
#define TT_RUNNING_COUNT 1

// The sum.
#define TT_SUM 2

// The least value.
#define TT_MIN 3

// The greatest value.
#define TT_MAX 4

// The sum and the sum of squares, for a mean and a standard deviation.
#define TT_MEAN 5

// A count for each power of two; a value is rounded towards zero.
#define TT_HISTOGRAM 6

// A count for each value: a histogram whose buckets the backend has chosen.
#define TT_BUCKETS 7

// Percentiles, each within 1%, and the greatest value. A row's `bucket` is 0 for zero. For a value above zero it is
// `TT_BUCKET_OF_ONE` plus `64 * log2(value)`, rounded up; and for one below zero, the negative of that. Its `value`
// is the greatest in the bucket. Not in release 0.1.0.
#define TT_PERCENTILES 8

// No value: an argument that does not exist, or a number that cannot be known.
#define TT_NONE 0

// `bits` is 0 or 1.
#define TT_BOOL 1

// `bits` is an `int64_t`.
#define TT_INT 2

// `bits` is a `uint64_t` above `INT64_MAX`.
#define TT_UINT 3

// `bits` holds a `double`.
#define TT_FLOAT 4

// A string.
#define TT_TEXT 5

// Bytes: an Erlang binary.
#define TT_BYTES 6

// An interned name: an Erlang atom.
#define TT_SYMBOL 7

// A list.
#define TT_LIST 8

// A tuple.
#define TT_TUPLE 9

// A map. Its elements are its keys and values in turn.
#define TT_MAP 10

// A task: an Erlang pid or port, or a thread.
#define TT_TASK 11

// The name of a function. Its elements are its parts: in Erlang, module, name and arity.
#define TT_FUNCTION 12

// A stack. Its elements are its frames, innermost first; its text has a line for each. `frames` gives their parts.
#define TT_STACK 13

// Anything else; it can be formatted. Treat a kind that you do not know as this one.
#define TT_OTHER 14

#ifdef __cplusplus
extern "C" {
#endif

/* The one symbol that a backend exports. The table must last for ever. */
__attribute__((visibility("default"))) const tt_backend *tracetap_backend(void);

#ifdef __cplusplus
}
#endif

/* Whether a struct that starts with `size` has a member. Ask before using one that is not in every
   release of ABI 1; such a member says so. */
#define TT_HAS(lent, member) ((lent)->size >= (size_t)((const char *)(&(lent)->member + 1) - (const char *)(lent)))

/* Lends a string that ends in NUL. */
static inline tt_bytes tt_string(const char *text) {
  tt_bytes bytes = {(const uint8_t *)text, strlen(text)};
  return bytes;
}

/* A plain integer. */
static inline tt_value tt_int(int64_t number) {
  tt_value value = {TT_INT, 0, 0, 0, (uint64_t)number};
  return value;
}

/* A plain TT_TEXT, TT_BYTES or TT_SYMBOL that borrows a string. */
static inline tt_value tt_plain(tt_kind kind, const char *text) {
  tt_value value = {kind, 0, 0, (uint32_t)strlen(text), (uint64_t)(uintptr_t)text};
  return value;
}

/* One element of a value, counted from 0, or TT_NONE. */
static inline tt_value tt_element(const tt_event *event, tt_value value, size_t index) {
  tt_value element = {TT_NONE, 0, 0, 0, 0};
  event->core->elements(event, &value, index, &element, 1);
  return element;
}

/* One of a call's own arguments, from its `args`: a list, or where they have names a map. */
static inline tt_value tt_call_argument(const tt_event *event, tt_value args, size_t index) {
  return tt_element(event, args, args.kind == TT_MAP ? 2 * index + 1 : index);
}

/* The value of an option, or NULL if it was not given. */
static inline const char *tt_setting_of(const tt_setup *setup, const char *name) {
  for (uint32_t i = 0; i < setup->setting_count; i++)
    if (strcmp(setup->settings[i].name, name) == 0) return setup->settings[i].value;
  return NULL;
}

/* The place of the argument of this name, or -1. */
static inline int tt_argument_index(const tt_probe *probe, const char *name) {
  for (uint32_t i = 0; i < probe->argument_count; i++)
    if (strcmp(probe->arguments[i]->name, name) == 0) return (int)i;
  return -1;
}
