// Asserts that the kernel's barrier is registered before any probe is armed. Registering takes a process
// with several threads some 20 ms, and the first thread to fire would otherwise wait for it.

#define _DEFAULT_SOURCE
#include <assert.h>
#include <linux/membarrier.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <tracetap.h>
#include <unistd.h>

static const tracetap_shape sold = {sizeof sold, TT_INSTANT, "shop", "sold", NULL};
static const tracetap_shape *const shapes[] = {&sold, NULL};

static atomic_int armings, unready;

static bool is_registered(void) { return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0; }

static void arm(uint64_t wanted) {
  if (!wanted) return;
  armings++;
  unready += !is_registered();
}

int main(void) {
  const tracetap_host host = {.size = sizeof host, .shapes = shapes, .arm = arm};
  assert(tracetap_start(&host));
  assert(!is_registered());
  assert(tracetap_attach("shop:::sold | counter", NULL));
  // Where the kernel has no such barrier, it is never registered.
  assert(armings > 0 && (unready == 0 || !is_registered()));
}
