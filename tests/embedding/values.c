// A host whose values are made up as they are read, so that they can be endless, deep, circular or huge.
// Usage: values SEED ROUNDS [NOTATION]
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracetap.h>

static TRACETAP_PROBE(take, "made", "take", "value:any, other:any");

enum { HUGE_TEXT = 1 << 28, FRAMES = 1 << 30 };
static const uint8_t *zeros;

static uint64_t mix(uint64_t bits) {
  bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15 + 1;
  return bits ^ bits >> 29;
}

static tt_value make(uint64_t bits) {
  static const char *const texts[] = {"", "tea", "\033[2J\n", "\xff\xe2\x98"};
  static const double floats[] = {1e-310, 1.7976931348623157e308, __builtin_inf(), __builtin_nan("")};
  const uint64_t choice = bits / 16;
  switch (bits % 16) {
    case 0: return choice % 2 ? tracetap_none() : tracetap_bool(true);
    case 1: return choice % 2 ? tt_int(INT64_MIN) : tracetap_uint(UINT64_MAX);
    case 2: return tracetap_float(floats[choice % 4]);
    case 3: return tracetap_text(texts[choice % 4]);
    case 4: return tracetap_span(TT_TEXT + choice % 3, zeros, HUGE_TEXT);
    case 5: return tracetap_lend(TT_TEXT + choice % 3, 1, choice);
    // Of the other kinds, most are not yet known.
    case 6: return tracetap_lend(TT_TASK + choice % 20, 1, choice);
    default: return tracetap_lend(TT_LIST + choice % 3, 1, choice);
  }
}

static size_t length(const tracetap_event *event, tt_value value, size_t limit) {
  static const size_t lengths[] = {0, 1, 2, 3, 17, 100000, (size_t)1 << 40};
  const size_t whole = value.kind >= TT_LIST && value.kind <= TT_MAP ? lengths[mix(value.bits) % 7] : 0;
  (void)event;
  return whole < limit ? whole : limit;
}

// A map's keys are its places. One value in five holds nothing but itself.
static tt_value element(tt_value value, size_t place) {
  if (value.kind == TT_MAP && place % 2 == 0) return tt_int((int64_t)place / 2);
  return value.bits % 5 ? make(mix(value.bits + place)) : tracetap_lend(value.kind, 1, value.bits);
}

static size_t elements(const tracetap_event *event, tt_value value, size_t first, tt_value *out, size_t capacity) {
  const size_t end = length(event, value, SIZE_MAX) * (value.kind == TT_MAP ? 2 : 1);
  size_t count = 0;
  for (; count < capacity && first + count < end; count++) out[count] = element(value, first + count);
  errno = EDOM;
  return count;
}

static tt_value lookup(const tracetap_event *event, tt_value map, tt_value key) {
  const bool has_key = key.kind == TT_INT && key.bits < length(event, map, SIZE_MAX);
  return has_key ? element(map, 2 * key.bits + 1) : tracetap_none();
}

static size_t fill(char *buffer, size_t capacity, uint64_t bits) {
  const size_t whole = bits % 3 ? bits % 40 : 5000;
  for (size_t i = 0; i < whole && i < capacity; i++) buffer[i] = (char)mix(bits + i);
  return whole;
}

static tt_bytes text(const tracetap_event *event, tt_value value, char *buffer, size_t capacity) {
  (void)event;
  if (value.bits % 7 < 2) return (tt_bytes){value.bits % 7 ? zeros : NULL, HUGE_TEXT};
  return (tt_bytes){(uint8_t *)buffer, fill(buffer, capacity, value.bits)};
}

static size_t frame(const tracetap_event *event, uint32_t index, char *buffer, size_t capacity) {
  (void)event;
  return index < FRAMES ? fill(buffer, capacity, 40 * mix(index) % 1000 + 1) : 0;
}

int main(int count, char **words) {
  const tracetap_host host = {.size = sizeof host, .notation = count > 3 ? words[3] : NULL, .elements = elements,
                              .length = length, .lookup = lookup, .text = text, .frame = frame};
  uint64_t bits = strtoull(words[1], NULL, 10);
  int changes = 0;
  zeros = calloc(1, HUGE_TEXT);
  errno = EBUSY;
  if (!tracetap_start(&host)) return 1;
  changes += errno != EBUSY;
  for (int round = atoi(words[2]); round > 0; round--) {
    const tt_value values[] = {make(bits = mix(bits)), make(mix(~bits))};
    errno = round;
    tracetap_fire(&take, &(tracetap_event){.size = sizeof(tracetap_event), .argument_count = 2, .arguments = values, .context = &bits});
    changes += errno != round;
  }
  printf("%d changes\n", changes);
}
