//! A sandbox refuses a system call, from the start or once tracing has begun.

use crate::{at_once, embedder, number, recorded};
use libc::*;
use tracetap_tests::Scratch;

/// Each that tracetap makes, but for those without which the program itself cannot run or print.
const CALLS: &[&[c_long]] = &[
    &[SYS_membarrier],
    &[SYS_close_range, SYS_unshare],
    &[SYS_clone, SYS_clone3],
    &[SYS_mmap],
    &[SYS_mprotect],
    &[SYS_munmap, SYS_mremap, SYS_madvise],
    &[SYS_openat],
    &[SYS_statx, SYS_newfstatat],
    &[SYS_read],
    &[SYS_pipe2],
    &[SYS_memfd_create, SYS_readlinkat, SYS_getcwd],
    &[SYS_socket],
    &[SYS_bind, SYS_connect],
    &[SYS_accept4],
    &[SYS_setsockopt, SYS_getsockopt, SYS_shutdown],
    &[SYS_recvfrom],
    &[SYS_sendto],
    &[SYS_clock_nanosleep, SYS_nanosleep, SYS_sched_yield],
    &[SYS_sched_getaffinity, SYS_prlimit64, SYS_prctl],
    &[SYS_getrandom],
    &[SYS_rt_sigaction, SYS_sigaltstack],
    &[SYS_flock, SYS_ftruncate, SYS_fcntl, SYS_lseek],
];

/// Returns whether the tracers ran to the end, with every event.
fn run(when: &str, calls: &[c_long]) -> bool {
    let (scratch, calls) =
        (Scratch::default(), calls.iter().map(c_long::to_string).collect::<Vec<_>>().join(","));
    let command = embedder("sandboxed", &format!("{when} {calls}"));
    let run =
        scratch.trace(&command, &["shop:::sold | counter by=args.price", "shop:::sold | file path=a.tap"]);
    let is_refused = run.status == 1 && !run.stdout.contains("summary") && !run.stderr.contains("signal");
    let has_run = run.stdout.contains("done\n") && !run.stderr.contains("ended with");
    assert!(has_run || is_refused && when == "before", "{when} {calls}: {run:#?}");
    assert!(!run.stderr.contains("panicked"), "{when} {calls}: {run:#?}");
    let is_whole =
        |tracer| run.json("summary", tracer).pop().is_some_and(|it| it["stopped"] == "target-exit");
    if !(is_whole(1) && is_whole(2)) {
        return false;
    }
    let dropped = [1, 2].map(|tracer| number(&run.summary(tracer), "dropped"));
    let kept = [run.counts(1).iter().sum(), recorded(&scratch, "a.tap")];
    assert_eq!([kept[0] + dropped[0], kept[1] + dropped[1]], [3000; 2], "{when} {calls}: {}", run.stderr);
    dropped == [0; 2]
}

#[test]
fn whatever_call_is_refused_the_program_runs_and_no_count_is_wrong() {
    for some in CALLS.chunks(6) {
        at_once(some.iter().flat_map(|calls| [("before", calls), ("after", calls)]), |(when, calls)| {
            _ = run(when, calls)
        });
    }
}

#[test]
fn without_the_kernel_s_barrier_every_event_is_still_counted() {
    assert!(run("before", &[SYS_membarrier]) && run("after", &[SYS_membarrier]));
}

#[test]
fn a_program_that_is_near_its_limit_of_memory_refuses_a_tracer() {
    let command = format!("sh -c \"ulimit -d 40000; exec {}\"", embedder("shop", ""));
    Scratch::default().trace(&command, &["shop:::sold | file path=a.tap"]).says(1, "of its limit of memory");
}
