// Has the kernel refuse some system calls, given by their numbers with commas between, as a sandbox does.
//   sandboxed before CALLS      refuses them from the start
//   sandboxed after CALLS       refuses them once it is being traced
//   sandboxed exec CALLS WORD...  runs another program under the refusal
// The first two fire a probe 3,000 times on two threads, and print "done".

#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <tracetap.h>
#include <unistd.h>

static TRACETAP_PROBE(sold, "shop", "sold", "price:integer");

static pthread_barrier_t begun;

static void refuse(char *calls) {
  struct sock_filter rules[32] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  unsigned short count = 1;
  for (char *call = strtok(calls, ","); call; call = strtok(NULL, ",")) {
    rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)atoi(call), 0, 1);
    rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
  }
  rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  assert(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &(struct sock_fprog){count, rules}) == 0);
}

// It lasts for more than one reading.
static void sell(void) {
  for (int price = 0; price < 1000; price++) {
    TRACETAP_FIRE(sold, tt_int(price));
    if (price % 100 == 0) poll(NULL, 0, 30);
  }
}

static void *till(void *nothing) {
  pthread_barrier_wait(&begun);
  sell();
  pthread_barrier_wait(&begun);
  for (;;) pause();
  return nothing;
}

int main(int count, char **words) {
  assert(count > 2);
  if (!strcmp(words[1], "exec")) return refuse(words[2]), execvp(words[3], &words[3]);
  bool is_early = !strcmp(words[1], "before");
  pthread_t thread;
  pthread_barrier_init(&begun, NULL, 2);
  assert(pthread_create(&thread, NULL, till, NULL) == 0);
  if (is_early) refuse(words[2]);
  tracetap_start(NULL);
  sell();
  if (!is_early) refuse(words[2]);
  pthread_barrier_wait(&begun);
  sell();
  pthread_barrier_wait(&begun);
  assert(write(1, "done\n", 5) == 5);
}
