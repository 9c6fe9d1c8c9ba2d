// Fires a probe where there is little stack, and prints how many times. Its argument says where:
//   threads     on a new thread each time, with from 3 KB to 300 KB left
//   first       on the first thread, with as much left of its limit
//   coroutines  on stacks of 3 KB that the C library knows nothing of

#define _GNU_SOURCE
#include <alloca.h>
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tracetap.h>
#include <ucontext.h>

enum { PAGE = 4096, LEAST = 3 << 10, MOST = 300 << 10 };

static TRACETAP_PROBE(sold, "shop", "sold", "order:any, price:integer");

static int fired;

// Every list is its own only element.
static size_t elements(const tracetap_event *event, tt_value list, size_t first, tt_value *out, size_t capacity) {
  (void)event, (void)capacity;
  out[0] = tracetap_lend(TT_LIST, 1, list.bits);
  return first == 0;
}

static void sell(void) {
  for (int i = 0; i < 2; i++, fired++) TRACETAP_FIRE(sold, tracetap_lend(TT_LIST, 1, 0), tt_int(3));
}

static void *sell_with(void *left) {
  pthread_attr_t attributes;
  void *low;
  size_t size;
  assert(pthread_getattr_np(pthread_self(), &attributes) == 0);
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  volatile char *used = alloca((size_t)((char *)&size - (char *)low) - (size_t)left);
  used[0] = 0;
  sell();
  return (void *)(uintptr_t)used[0];
}

static void sell_in_a_coroutine(void) {
  static ucontext_t caller, coroutine;
  char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert(mprotect(pages, PAGE, PROT_NONE) == 0 && getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = pages + PAGE, .ss_size = LEAST};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, sell, 0);
  swapcontext(&caller, &coroutine);
}

static void *sell_on_a_thread_in_a_coroutine(void *nothing) {
  sell_in_a_coroutine();
  return nothing;
}

static void on_a_thread(void *(*work)(void *), size_t left) {
  pthread_t thread;
  assert(pthread_create(&thread, NULL, work, (void *)left) == 0);
  pthread_join(thread, NULL);
}

int main(int count, char **words) {
  static const tracetap_host host = {.size = sizeof host, .elements = elements};
  assert(count == 2 && tracetap_start(&host));
  for (size_t left = LEAST; left < MOST; left += left / 32) {
    if (!strcmp(words[1], "threads")) on_a_thread(sell_with, left);
    if (!strcmp(words[1], "first")) sell_with((void *)left);
    if (!strcmp(words[1], "coroutines")) sell_in_a_coroutine(), on_a_thread(sell_on_a_thread_in_a_coroutine, 0);
  }
  printf("fired %d\n", fired);
}
