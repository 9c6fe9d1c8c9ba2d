// Each program here sells the same things, counts them, and prints the same two lines.
// This one is also a host, which lends an item, and it tries options from a later header.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <tracetap.h>

static TRACETAP_PROBE(sold, "shop", "sold", "item:text, price:integer");

static tt_bytes text(const tracetap_event *event, tt_value value, char *buffer, size_t capacity) {
  assert(event->size == sizeof *event && value.host == 7 && value.bits == 3);
  snprintf(buffer, capacity, "tea");
  return tt_string(buffer);
}

static void print(void *context, const tracetap_row *row) {
  assert(row->size >= sizeof *row && row->kind == TT_COUNT && row->key_count == 1 && row->estimate == row->count);
  fprintf(context, "%s %s=%s %" PRId64 "\n", row->table, row->keys[0].name, (const char *)(uintptr_t)row->keys[0].value.bits,
          row->count);
}

int main(void) {
  const char *pipeline = "shop:::sold | counter by=args.item";
  const struct { tracetap_host known; char unused[4096]; const char *member; } host = {
      {.size = sizeof host, .language = "till", .text = text}, .member = "later"};
  assert(tracetap_start(&host.known) && !tracetap_enabled(&sold));

  struct { tracetap_options known; char unused[4096]; const char *member; } options = {
      {sizeof options, 600000000000, 100, 0, (const char *[]){"bufsize=1m", NULL}}, .member = "later"};
  assert(!tracetap_attach(pipeline, &options.known) && strstr(tracetap_error(), "options"));
  options.member = NULL;
  tracetap_free(tracetap_attach(pipeline, &options.known));
  options.known.size = sizeof options.known;
  tracetap_tracer *tracer = tracetap_attach(pipeline, &options.known);
  assert(tracer && tracetap_enabled(&sold));

  TRACETAP_FIRE(sold, tracetap_text("tea"), tt_int(3));
  TRACETAP_FIRE(sold, tracetap_lend(TT_OTHER, 7, 3), tracetap_uint(4));
  tracetap_read(tracer, true, print, stdout);
  tracetap_detach(tracer);
  const tracetap_summary *summary = tracetap_read(tracer, false, print, stdout);
  printf("%" PRIu64 " offered, %" PRIu64 " dropped, %" PRIu64 " errors, %s%s\n", summary->offered, summary->dropped,
         summary->errors, summary->stopped, summary->warnings);
  tracetap_free(tracer);
}
