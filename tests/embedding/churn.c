// A program for a memory checker. Twice over, it attaches each pipeline that it is given, reads them while
// threads fire, and frees them. All that it lends is on the heap, and is freed as soon as the event is over.

#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracetap.h>

enum { THREADS = 2, CALLS = 10, MOST_TRACERS = 32 };

// Under a memory checker every event is slow.
static const tracetap_options UNLIMITED = {.size = sizeof UNLIMITED, .max_overhead = 100};

static TRACETAP_PROBE(sent, "toy", "message-send", "sender:any, receiver:any, message:any");
static TRACETAP_PROBE(ended, "toy", "process-exit", "reason:any");
static tracetap_probe call[2];

// The one compound value is the tuple of the symbol `order` and a text, to which its bits point.
static size_t elements(const tracetap_event *event, tt_value tuple, size_t first, tt_value *out, size_t capacity) {
  (void)event;
  const char *text = (const char *)(uintptr_t)tuple.bits;
  const tt_value all[] = {tracetap_span(TT_SYMBOL, "order", 5), tracetap_span(TT_BYTES, text, strlen(text))};
  size_t count = 0;
  for (; count < capacity && first + count < 2; count++) out[count] = all[first + count];
  return count;
}

static size_t frame(const tracetap_event *event, uint32_t index, char *buffer, size_t capacity) {
  (void)event;
  return index < 3 ? (size_t)snprintf(buffer, capacity, "f%u", index) : 0;
}

static void *work(void *nothing) {
  for (int i = 0; i < CALLS; i++) {
    // The longest is past each of the limits at which a text is cut.
    size_t length = (size_t)(i * i * i * i);
    char *text = memset(calloc(length + 1, 1), 'a' + i, length);
    tt_value order = tracetap_lend(TT_TUPLE, 1, (uintptr_t)text);
    TRACETAP_FIRE(call[0], order);
    TRACETAP_FIRE(sent, tt_int(i), tracetap_text(text), order);
    TRACETAP_FIRE(call[1], order);
    if (i == CALLS - 1) TRACETAP_FIRE(ended, order);
    free(text);
  }
  return nothing;
}

static void measure_keys(void *length, const tracetap_row *row) {
  for (uint32_t i = 0; i < row->key_count; i++)
    if (row->keys[i].value.kind == TT_TEXT) *(size_t *)length += strlen((const char *)(uintptr_t)row->keys[i].value.bits);
}

static void churn(int count, char **pipelines) {
  tracetap_tracer *tracers[MOST_TRACERS];
  pthread_t threads[THREADS];
  size_t length = 0;
  for (int i = 0; i < count; i++)
    if (!(tracers[i] = tracetap_attach(pipelines[i], &UNLIMITED))) fprintf(stderr, "%s\n", tracetap_error()), exit(1);
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, NULL);
  for (int i = 0; i < count; i++) tracetap_read(tracers[i], true, measure_keys, &length);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < count; i++) {
    tracetap_detach(tracers[i]);
    const tracetap_summary *summary = tracetap_read(tracers[i], false, measure_keys, &length);
    fprintf(stderr, "%s after %llu events\n", summary->stopped, (unsigned long long)summary->offered);
    tracetap_free(tracers[i]);
  }
}

int main(int count, char **words) {
  static const tracetap_host host = {.size = sizeof host, .language = "toy", .elements = elements, .frame = frame};
  static const tracetap_shape entry = {sizeof entry, TT_ENTRY, "toy", "function-entry", "args:any"};
  static const tracetap_shape end = {sizeof end, TT_RETURN, "toy", "function-return", "value:any"};
  if (count > MOST_TRACERS || !tracetap_start(&host)) abort();
  if (!tracetap_declare(call, "shop", "order", (const tracetap_shape *const[]){&entry, &end, NULL})) abort();
  for (int round = 0; round < 2; round++) churn(count - 1, words + 1);
}
