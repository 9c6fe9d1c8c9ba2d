// `peer EVENTS`: the loop of benches/probe, with its three fields as an LTTng-UST tracepoint or a USDT probe.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef PEER_lttng
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "fired.h"
#define FIRE lttng_ust_tracepoint
#else
#include <sys/sdt.h>
#define FIRE STAP_PROBE3
#endif

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e9 * time.tv_sec + time.tv_nsec;
}

__attribute__((noinline)) static double run(uint64_t events) {
  const char *name = "name";
  double start = now();
  for (uint64_t number = 0; number < events; number++) FIRE(bench, fired, number, 64, name);
  return (now() - start) / events;
}

int main(int count, char **words) {
  uint64_t events = strtoull(words[count - 1], NULL, 10);
  run(events);
  printf("nanoseconds\t%f\n", run(events));
}
