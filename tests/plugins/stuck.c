// A backend that never returns from the function that in= names. `timer` is `trace` on the keeper.

#include <stdlib.h>
#include <tracetap_backend.h>
#include <unistd.h>

static void stick(const char *wanted, const char *function) {
  while (wanted && strcmp(wanted, function) == 0) pause();
}

__attribute__((constructor)) static void load(void) { stick(getenv("STUCK_IN"), "load"); }

static tt_status create_presenter(tt_setup *setup, void **instance) {
  *instance = strdup(tt_setting_of(setup, "in"));
  return TT_OK;
}

static tt_status create(tt_setup *setup, void **instance) {
  create_presenter(setup, instance);
  stick(*instance, "create");
  setup->keeps_events = true;
  return strcmp(*instance, "timer") ? TT_OK : setup->select(setup, "tick-10ms");
}

static tt_status probe(void *instance, tt_offer *offer) {
  (void)offer;
  stick(instance, "probe");
  return TT_OK;
}

static tt_status trace(void *instance, void *thread, const tt_event *event) {
  (void)thread;
  stick(instance, strncmp(event->probe->name, "tick", 4) ? "trace" : "timer");
  return TT_KEEP;
}

static tt_status collect(void *instance, void *thread, const tt_event *event) {
  (void)thread, (void)event;
  stick(instance, "collect");
  return TT_OK;
}

static tt_status finish(void *instance, const tt_event *event) {
  stick(instance, "finish");
  // It takes longer than the core's patience, and shows that it is alive.
  for (int second = 0; second < 12 && strcmp(instance, "nothing, but slow") == 0; second++) {
    event->core->dropped(event);
    sleep(1);
  }
  return TT_OK;
}

static void destroy(void *instance) {
  stick(instance, "destroy");
  free(instance);
}

static tt_status present(void *instance, tt_view *view, uint32_t target, tt_bytes data) {
  (void)instance, (void)view, (void)target, (void)data;
  return TT_OK;
}

static tt_status finish_presenter(void *instance, tt_view *view) {
  (void)view;
  stick(instance, "presenter");
  return TT_OK;
}

static const void *extension(const char *name) {
  static const tt_presenter presenter = {sizeof presenter, create_presenter, present, finish_presenter, free};
  return strcmp(name, "tracetap.presenter") ? NULL : &presenter;
}

const tt_backend *tracetap_backend(void) {
  static const tt_option in = {sizeof in, false, "in", "the function"};
  static const tt_option *const options[] = {&in, NULL};
  static const tt_backend backend = {
      .size = sizeof backend,
      .abi_version = TT_ABI_VERSION,
      .name = "stuck",
      .options = options,
      .create = create,
      .probe = probe,
      .trace = trace,
      .collect = collect,
      .finish = finish,
      .destroy = destroy,
      .extension = extension,
  };
  return &backend;
}
