// Empty hooks, the least that any tracer of Python's calls can cost. ctypes loads this, so it needs no
// headers.

#include <stddef.h>

extern struct object _Py_NoneStruct;

// For PyEval_SetProfile.
int profile(void *self, void *frame, int event, void *value) {
  (void)self, (void)frame, (void)event, (void)value;
  return 0;
}

// For sys.monitoring, in whose versions None is immortal.
void *monitor(void *self, void *const *arguments, size_t count, void *names) {
  (void)self, (void)arguments, (void)count, (void)names;
  return &_Py_NoneStruct;
}

// A PyMethodDef, of the convention METH_FASTCALL | METH_KEYWORDS.
const struct {
  const char *name;
  void *(*function)(void *, void *const *, size_t, void *);
  int flags;
  const char *doc;
} definition = {"monitor", monitor, 0x82, NULL};
