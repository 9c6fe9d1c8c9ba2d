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
