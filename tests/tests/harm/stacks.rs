//! The event path's budget of stack, and threads that have less.

use crate::{embedder, number, recorded};
use tracetap_tests::{Otp, Run, Scratch, installed, plugin};

/// What the manual states, less the core's frames above a backend's, which the gauge cannot see.
const BUDGET: u64 = 15 << 10;
/// What a level of D beyond the sixth is said to take.
const D_LEVEL: u64 = 1 << 10;

fn fired(run: &Run) -> u64 {
    let fired = run.stdout.lines().find_map(|line| line.strip_prefix("fired "));
    fired.unwrap_or_else(|| panic!("the program did not finish: {run:#?}")).parse().unwrap()
}

/// Expressions of D that are this many levels deep, one for each way in which evaluation recurses.
fn nested_d(levels: usize) -> Vec<String> {
    let nest = |before: &str, inner: &str, after: &str| {
        format!("{}{inner}{}", before.repeat(levels), after.repeat(levels))
    };
    vec![
        format!("@a = sum({});", nest("arg1 == 9 ? 1 : ", "arg1", "")),
        format!("@b[{}] = count();", nest("strjoin(\"\", ", "stringof(arg0)", ")")),
        format!("@c[{}] = count();", nest("substr(", "stringof(arg0)", ", 1)")),
        format!("n[0] = 0; @d = sum({});", nest("n[", "arg1", "]")),
        format!("self->s[\"\"] = \"\"; @e[{}] = count();", nest("self->s[", "stringof(arg0)", "]")),
        format!("@f[stringof({})] = count();", nest("", "arg0", "[0]")),
        nest("if (arg1) { ", "@g = count();", "}"),
    ]
}

fn script(probe: &str, clauses: &[String]) -> String {
    let text: String = clauses.iter().map(|body| format!("{probe} {{ {body} }} ")).collect();
    format!("| script text='{text}'")
}

#[test]
fn with_too_little_stack_an_event_is_dropped_and_counted() {
    let deep = script("shop:::sold", &nested_d(120));
    let pipelines = ["| counter by=args.order", "| file path=a.tap", "| file path=b.tap depth=64", "| print"];
    let pipelines = pipelines.map(|backends| format!("shop:::sold {backends}"));
    let pipelines: Vec<_> = pipelines.iter().chain([&deep]).map(String::as_str).collect();
    for place in ["threads", "first"] {
        let scratch = Scratch::default();
        let run = scratch.trace(&embedder("cramped", place), &pipelines).says(0, "too little stack");
        let dropped = [1, 2, 3, 4, 5].map(|tracer| number(&run.summary(tracer), "dropped"));
        let kept = [
            run.counts(1)[0],
            recorded(&scratch, "a.tap"),
            recorded(&scratch, "b.tap"),
            run.json("event", 4).len() as u64,
        ];
        assert!((1..=5).all(|tracer| number(&run.summary(tracer), "offered") == fired(&run)), "{place}");
        assert!(kept.iter().zip(dropped).all(|(kept, dropped)| kept + dropped == fired(&run)), "{place}");
        assert!(
            0 < dropped[1] && dropped[1] < dropped[2] && dropped[2] < dropped[4] && dropped[4] < fired(&run),
            "{dropped:?}"
        );
    }
}

#[test]
fn on_a_coroutine_s_tiny_stack_no_event_is_lost() {
    let (scratch, deep) = (Scratch::default(), script("shop:::sold", &nested_d(120)));
    let run = scratch
        .trace(&embedder("cramped", "coroutines"), &["shop:::sold | file path=a.tap depth=64", &deep])
        .ok();
    assert_eq!((recorded(&scratch, "a.tap"), number(&run.summary(2), "dropped")), (fired(&run), 0));
}

/// The most stack that these tracers took for any event.
fn deepest(command: &str, probe: &str, pipelines: &[String]) -> u64 {
    let gauge = format!("{probe} | {}", plugin("gauge"));
    let all = [std::slice::from_ref(&gauge), pipelines, &[format!("{gauge} reads=true")]].concat();
    let run = Scratch::default().trace(command, &all.iter().map(String::as_str).collect::<Vec<_>>()).ok();
    let said = run.stderr.split_once("deepest ").and_then(|(_, rest)| rest.lines().next()?.parse().ok());
    said.filter(|bytes| *bytes > 0).unwrap_or_else(|| panic!("{run:#?}"))
}

#[test]
fn every_host_and_stock_backend_keeps_to_the_budget() {
    let python = |version| {
        let program = "def f(x): pass\nv = \"é\"\nfor n in range(99): v = [{n: (v, 1.5, 10**40)}]; f(v)";
        format!("'{}' -c '{program}'", installed(&format!("python-{version}/bin/python")).display())
    };
    let perl = "perl -e 'sub f {} my $v = 1.5; f($v = [{a => bless [\\$v, $v], \"Shop\"}]) for 1..99'";
    let erlang = |otp: Otp| {
        otp.command("lists:foldl(fun(N, V) -> served:f(V), [#{N => {V, 1.5, 1 bsl 99, self(), <<\"é\">>}}] end, a, lists:seq(1, 99))")
    };
    for (command, probe) in [
        (embedder("cramped", "threads"), "shop:::sold"),
        (python("3.11"), "python:__main__:f:function-entry"),
        (python("3.14"), "python:__main__:f:function-entry"),
        (perl.into(), "perl:main:f:sub-entry"),
        (erlang(Otp::System), "erlang:served:f:function-entry"),
        (erlang(Otp::Release(29)), "erlang:served:f:function-entry"),
    ] {
        let value = if probe == "shop:::sold" { "args.order" } else { "args.args" };
        let d = format!(
            "this->a = {value}; this->b = this->a; this->c = this->a; this->d = this->a; this->e = this->a; \
             @[strjoin(stringof(this->a[0]), \"!\"), ustack()] = quantize(length(this->e)); printf(\"%s\", stringof({value}));"
        );
        let backends = [
            format!("counter by={value},caller,stack"),
            "sampler every=1 stack=true | file path=a.tap".into(),
            "forwarder to=unix://nobody linger=0s".into(),
            "print".into(),
        ];
        let pipelines: Vec<_> =
            backends.iter().map(|it| format!("{probe} | {it}")).chain([script(probe, &[d])]).collect();
        let taken = deepest(&command, probe, &pipelines);
        assert!(taken <= BUDGET, "{taken} bytes in {command}");
    }
}

#[test]
fn deep_scripts_and_recordings_take_no_more_than_they_say() {
    let taken = |pipeline| deepest(&embedder("cramped", "threads"), "shop:::sold", &[pipeline]);
    for (shallow, deep) in nested_d(3).into_iter().zip(nested_d(53)) {
        let [shallow, more] = [shallow, deep.clone()].map(|body| taken(script("shop:::sold", &[body])));
        assert!(
            shallow <= BUDGET && more.saturating_sub(shallow) <= 50 * D_LEVEL,
            "{shallow}, {more}: {deep}"
        );
    }
    let [shallow, more] = [16, 64].map(|depth| taken(format!("shop:::sold | file path=a.tap depth={depth}")));
    assert!(more - shallow <= 48 * 256, "{shallow}, {more}");
}

#[test]
fn a_python_thread_with_the_least_stack_is_recorded() {
    let program = "import threading\ndef f(x): pass\nthreading.stack_size(32768)\n\
                   t = threading.Thread(target=f, args=([1, {2: (3,)}],)); t.start(); t.join()";
    for version in ["3.11", "3.13"] {
        let (scratch, python) = (Scratch::default(), installed(&format!("python-{version}/bin/python")));
        let command = format!("'{}' -c '{program}'", python.display());
        scratch.trace(&command, &["python:__main__:f:function-entry | file path=a.tap"]).ok();
        assert_eq!(recorded(&scratch, "a.tap"), 1, "{version}");
    }
}
