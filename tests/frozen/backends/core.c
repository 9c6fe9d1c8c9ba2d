// A core of another release, for a backend that takes brief=true: `core BACKEND.so first|later`.
//
// The first release's structs each end where memory does, so a backend that reads on will crash. A later
// one's are longer, and it has a role, a type, a kind and flags that no release has.
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <tracetap_backend.h>
#include <unistd.h>

enum { UNUSED = 2048, UNKNOWN = 200 };

static bool is_later;

static void *lend(const void *original, size_t known) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), size = known + (is_later ? UNUSED : 0);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  uint32_t *copy = memcpy(pages + page - size, original, known);
  *copy = (uint32_t)size;
  return copy;
}
#define LEND(type, ...) ((type *)lend(&(type){__VA_ARGS__}, sizeof(type)))

static const void *no_extension(const char *name) {
  (void)name;
  return NULL;
}

static tt_value argument(const tt_event *event, uint32_t index) {
  (void)event, (void)index;
  return is_later ? (tt_value){.kind = UNKNOWN, .flags = 0x80, .host = 1} : tt_int(3);
}

static bool write_text(const tt_event *event, tt_bytes text) {
  (void)event;
  return fwrite(text.start, 1, text.length, stdout);
}

int main(int count, char **words) {
  assert(count == 3);
  is_later = !strcmp(words[2], "later");
  const tt_backend *(*entry)(void) = dlsym(dlopen(words[1], RTLD_NOW), "tracetap_backend");
  const tt_backend *backend = entry();
  assert(backend->abi_version == 1 && backend->size >= sizeof *backend && !backend->extension("example.none"));

  void *instance;
  tt_setup *setup = LEND(tt_setup, .setting_count = 1, .settings = &(tt_setting){"brief", "true"}, .pipeline = "",
                         .language = "native", .notation = "", .node = "", .program = "", .directory = "",
                         .extension = no_extension);
  assert(backend->create(setup, &instance) == TT_OK);

  const tt_argument *arguments[] = {LEND(tt_argument, .holds = is_later ? UNKNOWN : TT_TYPE_INTEGER, .name = "cups")};
  tt_probe *probe = LEND(tt_probe, .full_name = "shop:::sold", .full_name_length = 11, .provider = "shop", .module = "",
                         .function = "", .name = "sold", .function_alias = "", .arguments = arguments,
                         .argument_count = 1, .role = is_later ? UNKNOWN : TT_INSTANT);
  tt_offer *offer = LEND(tt_offer, .selection_count = 1, .selections = &(uint32_t){0}, .probe = probe);
  assert(backend->probe(instance, offer) == TT_OK && offer->interest == TT_SOMETIMES);

  tt_event *event = LEND(tt_event, .core = LEND(tt_core, .argument = argument, .write = write_text), .probe = probe,
                         .word = offer->word, .task = 1, .weight = 1, .times = 1);
  void *thread = backend->thread_create(instance);
  assert(backend->enabled(instance, thread, event) == TT_PASS && backend->trace(instance, thread, event) == TT_KEEP);
  assert(backend->collect(instance, thread, event) == TT_OK && backend->finish(instance, event) == TT_OK);
  backend->thread_destroy(instance, thread);
  backend->destroy(instance);
}
