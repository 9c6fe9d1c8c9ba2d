/* What other NIFs may do in a VM that is being profiled. */
#define _GNU_SOURCE
#include <erl_nif.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NIF(name) \
    static ERL_NIF_TERM name(ErlNifEnv *env, __attribute__((unused)) int count, \
                             __attribute__((unused)) const ERL_NIF_TERM arguments[])

static ERL_NIF_TERM outcome(ErlNifEnv *env, int failed) { return enif_make_atom(env, failed ? "error" : "ok"); }

static void burn(ErlNifEnv *env, int turns) {
    if (enif_thread_type() == ERL_NIF_THR_NORMAL_SCHEDULER) {
        enif_consume_timeslice(env, 100);
    }
    for (volatile int turn = 0; turn < turns; turn++) {
    }
}

NIF(spin) {
    burn(env, 500000);
    return outcome(env, 0);
}

/* Works and sleeps by turns. It fails if a sleep is interrupted. */
NIF(nap) {
    burn(env, 300000);
    return outcome(env, nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL));
}

static void ignore(__attribute__((unused)) int signal) {}

NIF(take_sigurg) {
    return outcome(env, sigaction(SIGURG, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_ONSTACK}, NULL));
}

NIF(drop_signal_stack) { return outcome(env, sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL)); }

static int filter(unsigned call, unsigned verdict) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = sizeof steps / sizeof *steps, .filter = steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
}

/* As a container does. */
NIF(refuse_perf) { return outcome(env, filter(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM)); }

/* As systemd's SystemCallFilter does. */
NIF(punish_perf) { return outcome(env, filter(SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS)); }

NIF(refuse_reading) { return outcome(env, filter(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM)); }

static ErlNifFunc functions[] = {
    {"spin", 0, spin, 0},
    {"dirty_spin", 0, spin, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"nap", 0, nap, 0},
    {"dirty_nap", 0, nap, ERL_NIF_DIRTY_JOB_IO_BOUND},
    {"take_sigurg", 0, take_sigurg, 0},
    {"drop_signal_stack", 0, drop_signal_stack, 0},
    {"refuse_perf", 0, refuse_perf, 0},
    {"punish_perf", 0, punish_perf, 0},
    {"refuse_reading", 0, refuse_reading, 0},
};

ERL_NIF_INIT(profile_native, functions, NULL, NULL, NULL, NULL)
