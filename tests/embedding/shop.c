// A program for the command to trace. Its argument says what it does.

#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tracetap.h>
#include <unistd.h>

static TRACETAP_PROBE(opened, "shop", "opened", NULL);
static TRACETAP_PROBE(sold, "shop", "sold", "item:text, price:integer");

static void sell(const char *item, int times) {
  while (times--) TRACETAP_FIRE(sold, tracetap_text(item), tt_int(3));
}

static void *till(void *item) {
  sell(item, 50000);
  return NULL;
}

static void *last_till(void *item) {
  till(item);
  exit(0);
}

static void threads(void) {
  pthread_t all[8];
  for (int i = 0; i < 8; i++) pthread_create(&all[i], NULL, till, i % 2 ? "tea" : "чай");
  for (int i = 0; i < 8; i++) pthread_join(all[i], NULL);
  pthread_create(&all[0], NULL, last_till, "milk");
  pthread_join(all[0], NULL);
}

static void forks(void) {
  for (int starts = 0; starts < 2; starts++) {
    int status;
    sell("parent", 1);
    if (fork() == 0) {
      if (starts) tracetap_start(NULL);
      sell(starts ? "started" : "untraced", 5);
      exit(0);
    }
    if (wait(&status) < 0 || status != 0) abort();
  }
}

static void serve(void) {
  printf("%d\n", (int)getpid());
  fflush(stdout);
  for (;;) {
    sell("tea", 1);
    nanosleep(&(struct timespec){0, 2000000}, NULL);
  }
}

static tracetap_probe dig_probes[2], site_probes[2];
static jmp_buf surface;

static void dig(int levels, bool escapes) {
  TRACETAP_FIRE(dig_probes[0], tt_int(levels));
  if (levels > 1) dig(levels - 1, escapes);
  if (escapes) longjmp(surface, 1);
  TRACETAP_FIRE(dig_probes[1], tt_int(levels));
}

static void calls(void) {
  static const tracetap_shape entry = {sizeof entry, TT_ENTRY, "shop", "entry", "n:integer, depth:integer"};
  static const tracetap_shape end = {sizeof end, TT_RETURN, "shop", "return", "n:integer, depth:integer"};
  static const tracetap_shape *const shapes[] = {&entry, &end, NULL};
  tracetap_declare(dig_probes, "mine", "dig", shapes);
  tracetap_declare(site_probes, "mine", "site", shapes);
  TRACETAP_FIRE(site_probes[0], tt_int(0));
  if (!setjmp(surface)) dig(2, true);
  TRACETAP_FIRE(site_probes[1], tt_int(0));
  dig(2, false);
}

static void faulty(void) {
  static const tracetap_shape shape = {sizeof shape, TT_INSTANT, "shop", "closed", "hour:int"};
  static tracetap_probe closed;
  tracetap_declare(&closed, NULL, NULL, (const tracetap_shape *const[]){&shape, NULL});
}

static void killed(void) {
  sell("tea", 4);
  raise(SIGTERM);
  pause();
}

// As many libraries' handlers do, it passes the signal on to the handler that it replaced.
static void (*replaced)(int);
static void chain(int signal) {
  if (replaced != SIG_DFL) replaced(signal);
}

static void handles(void) {
  struct sigaction action = {.sa_handler = chain}, old;
  sigaction(SIGTERM, &action, &old);
  replaced = old.sa_handler;
  raise(SIGTERM);
  sell("tea", 4);
}

// With `unready` it forgets to start.
int main(int count, char **words) {
  const char *what = count > 1 ? words[1] : "";
  if (!strcmp(what, "faulty")) faulty();
  if (strcmp(what, "unready") && !tracetap_start(NULL)) abort();
  TRACETAP_FIRE(opened);
  if (!strcmp(what, "threads")) threads();
  if (!strcmp(what, "forks")) forks();
  if (!strcmp(what, "serve") || !strcmp(what, "unready")) serve();
  if (!strcmp(what, "calls")) calls();
  if (!strcmp(what, "killed")) killed();
  if (!strcmp(what, "handles")) handles();
  puts("done");
}
