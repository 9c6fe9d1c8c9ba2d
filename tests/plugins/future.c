// A backend built for an ABI that does not exist yet.
#include <tracetap_backend.h>

const tt_backend *tracetap_backend(void) {
  static const tt_backend backend = {.size = sizeof(tt_backend), .abi_version = 99, .name = "future"};
  return &backend;
}
