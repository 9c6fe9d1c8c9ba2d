//! The runtime under many threads at once, and what it costs them in memory.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use tracetap_abi::Value;
use tracetap_dlang::runtime::{Firing, Runtime, Scratch};
use tracetap_dlang::{ProbeInfo, Script};

const THREADS: i64 = 8;

/// A program whose two descriptions are `go` and `last`, and whose aggregations are plain sums.
struct Rig {
    runtime: Runtime,
    task_words: usize,
    sums: [AtomicI64; 4],
    sent: AtomicI64,
    dropped: AtomicI64,
}

struct Task<'a> {
    rig: &'a Rig,
    argument: Cell<i64>,
    state: Vec<Cell<u64>>,
}

impl Rig {
    fn new(code: &str) -> Self {
        let program = Script::of(code).compile().unwrap();
        let descriptions: Vec<_> = program.descriptions().map(String::from).collect();
        let (task_words, runtime) = (program.task_words(), Runtime::new(program));
        for (id, name) in [(0, "go"), (1, "last")] {
            let matching: Vec<_> =
                (0..descriptions.len()).filter(|place| descriptions[*place] == name).collect();
            runtime.offer(ProbeInfo { id, fields: ["demo", "", "", name], arguments: vec!["n"] }, &matching);
        }
        Self { runtime, task_words, sums: Default::default(), sent: 0.into(), dropped: 0.into() }
    }

    fn task(&self) -> Task<'_> {
        Task { rig: self, argument: Cell::new(0), state: vec![Cell::new(0); self.task_words] }
    }

    /// Each thread fires `go` with the numbers below `each`; then `last` fires. Returns the sums.
    fn run(&self, each: i64) -> [i64; 4] {
        std::thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| self.task().fire(&mut Scratch::default(), 0, 0..each));
            }
        });
        self.task().fire(&mut Scratch::default(), 1, 0..1);
        self.sums.each_ref().map(|sum| sum.load(Relaxed))
    }
}

impl Task<'_> {
    fn fire(&self, scratch: &mut Scratch, word: usize, arguments: std::ops::Range<i64>) {
        for argument in arguments {
            self.argument.set(argument);
            self.rig.runtime.fire(scratch, word, &self);
        }
    }
}

impl<'a> Firing<'a> for &'a Task<'a> {
    fn argument(&self, _: usize) -> Value<'a> {
        self.argument.get().into()
    }

    fn task(&self) -> Value<'a> {
        Value::NONE
    }

    fn task_id(&self) -> u64 {
        1
    }

    fn time(&self) -> u64 {
        1
    }

    fn format<'b>(&self, _: Value, _: &'b mut [u8]) -> &'b str {
        panic!("nothing here needs a value's text")
    }

    fn task_state(&self, _: bool) -> Option<&'a [Cell<u64>]> {
        Some(&self.state)
    }

    fn aggregate(&self, table: usize, _: &[Value], value: Value, _: i64) {
        let value = value.as_int().unwrap();
        self.rig.sums[table].fetch_add(value, Relaxed);
    }

    fn send(&self, _: &[u8]) {
        self.rig.sent.fetch_add(1, Relaxed);
    }

    fn count_error(&self) {
        panic!("a clause has faulted")
    }

    fn count_drop(&self) {
        self.rig.dropped.fetch_add(1, Relaxed);
    }

    fn stop(&self, _: i32) {}
}

#[test]
fn no_update_of_a_global_or_an_array_is_lost() {
    let rig = Rig::new(
        r#"#pragma D option dynvarsize=1k
        go { n++; a[arg0 % 2] += 2; b["gone again", arg0 % 3]++; b["gone again", arg0 % 3]--; }
        last { @n = sum(n); @a = sum(a[0] + a[1]); @b = sum(b["gone again", 0] | b["gone again", 1]); }"#,
    );
    assert_eq!(rig.run(10_000), [THREADS * 10_000, THREADS * 20_000, 0, 0]);
    assert_eq!(rig.dropped.into_inner(), 0);
}

#[test]
fn a_shared_string_is_never_seen_half_written() {
    let (long, other) = ("x".repeat(200), "y".repeat(90));
    let rig = Rig::new(&format!(
        r#"go {{ s = arg0 % 2 ? "{long}" : "{other}"; this->s = s; @whole = sum(this->s == "{long}" || this->s == "{other}"); }}"#
    ));
    assert_eq!(rig.run(5_000)[0], THREADS * 5_000);
}

#[test]
fn a_full_store_keeps_or_counts_every_entry() {
    let rig = Rig::new(
        "#pragma D option dynvarsize=64k
        go { this->key = n++; a[this->key] = 1; @kept = sum(a[this->key]); }",
    );
    let kept = rig.run(2_000)[0];
    assert!((500..=1024).contains(&kept), "{kept}");
    assert_eq!(kept + rig.dropped.into_inner(), THREADS * 2_000);
}

#[test]
fn tasks_that_end_leave_room_for_ever() {
    let rig = Rig::new("#pragma D option dynvarsize=64k\n go { self->a[arg0] = 1; }");
    for _ in 0..500 {
        let task = rig.task();
        task.fire(&mut Scratch::default(), 0, 0..10);
        rig.runtime.task_ended(0, &task.state);
    }
    assert_eq!(rig.dropped.into_inner(), 0);
}

#[test]
fn speculations_that_threads_share_commit_each_record_once() {
    let own = Rig::new(
        "#pragma D option nspec=64
        go { this->s = speculation(); } go { speculate(this->s); trace(1); } go { speculate(this->s); trace(2); }
        go /arg0 % 2/ { commit(this->s); } go /arg0 % 2 == 0/ { discard(this->s); }",
    );
    own.run(4_000);
    assert_eq!((own.sent.into_inner(), own.dropped.into_inner()), (THREADS * 4_000, 0));

    let contested = Rig::new(
        "go { speculation(); speculate(1); tries++; trace(arg0); } go /arg0 % 5 == 0/ { commit(1); }
        last { commit(1); } last { @tries = sum(tries); @free = sum(speculation()); }",
    );
    let [tries, free, ..] = contested.run(4_000);
    assert!((1..=tries).contains(&contested.sent.into_inner()));
    assert_eq!(free, 1);
}

#[test]
fn a_warm_thread_allocates_nothing() {
    let rig = Rig::new(
        r#"go { this->s = strjoin(probename, lltostr(arg0 % 10)); self->s = this->s; g = toupper(self->s);
                a[g, arg0 % 10]++; self->a[arg0 % 10] = g; @[g, strtok(g, "0")] = quantize(arg0);
                printf("%s %d\n", cleanpath(g), index(g, "O")); this->spec = speculation(); }
           go { speculate(this->spec); trace(g); } go { commit(this->spec); }"#,
    );
    let (task, mut scratch) = (rig.task(), Scratch::default());
    task.fire(&mut scratch, 0, 0..100);
    assert_eq!(allocation_counter::measure(|| task.fire(&mut scratch, 0, 100..2000)).count_total, 0);
    assert_eq!(rig.sent.load(Relaxed), 2 * 2000);
}
