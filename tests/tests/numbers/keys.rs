//! Different things have different rows.

use crate::{python, trace_python};
use tracetap_tests::{Scratch, erl};

const BY_ARGUMENT: [&str; 2] =
    ["counter by=args.args.0", "script text='function-entry { @[args.args[0]] = count(); }'"];

#[test]
fn erlang_terms_that_are_written_alike_are_told_apart() {
    let calls = "Deep = fun(X) -> lists:foldl(fun(_, A) -> {A} end, X, lists:seq(1, 70)) end, Long = binary:copy(<<1>>, 5000), \
                 [sets:is_set(X) || X <- [1 bsl 2047, (1 bsl 2047) + 1, Deep(a), Deep(b), <<Long/binary, 1>>, <<Long/binary, 2>>], _ <- [1, 2]]";
    let pipelines = BY_ARGUMENT.map(|backend| format!("erlang:sets:is_set:function-entry | {backend}"));
    let run = Scratch::default().trace(&erl(calls), &pipelines.each_ref().map(String::as_str)).ok();
    assert_eq!([run.counts(1), run.counts(2)], [[2; 6]; 2]);
}

#[test]
fn so_are_python_s_and_perl_s_values() {
    let script = "def f(x): pass\nfor last in (1, 2, 1, 2):\n    f([0] * 2000 + [last]); f('é' * 9000 + str(last)); f(2**5000 + last)\n";
    let run = trace_python(script, &["python:__main__:f:function-entry | counter by=args.args.x"]);
    assert_eq!(run.counts(1), [2; 6]);
    let perl = "perl -e 'sub f { } f([(0) x 2000, $_]), f(q(a) x 9000 . $_) for 1, 2, 1, 2'";
    assert_eq!(
        Scratch::default().trace(perl, &["perl:main:f:sub-entry | counter by=args.args.0"]).ok().counts(1),
        [2; 4]
    );
}

#[test]
fn a_key_says_if_it_is_too_large_to_tell_apart() {
    let run = trace_python(
        "def f(x): pass\nf(list(range(50000)))\n",
        &["python:__main__:f:function-entry | counter by=args.args.x"],
    );
    assert!(
        run.json("count", 1)[0]["key"]["args.args.x"].as_str().unwrap().ends_with("...#too-large"),
        "{run:?}"
    );
}

#[test]
fn methods_go_by_their_classes() {
    let script = "def f(): pass\nclass A:\n    def total(self): f()\nclass B:\n    def total(self): f()\nA().total(); B().total(); B().total()\n";
    let run = trace_python(
        script,
        &[
            "python:__main__:total:function-entry | counter",
            "python:__main__:f:function-entry | counter by=caller",
        ],
    );
    assert_eq!([run.counts(1), run.counts(2)], [[1, 2]; 2]);
    assert_eq!(run.json("count", 2)[0]["key"]["caller"], "__main__:A.total");
}

#[test]
fn code_that_two_modules_run_is_credited_to_each() {
    let script = "code = compile('def f(): pass\\nfor _ in range(n): f()', 'shared', 'exec')\n\
                  for n, name in enumerate(['one', 'two', 'three'], 1): exec(code, {'__name__': name, 'n': n})\n";
    for minor in [11, 13] {
        let scratch = Scratch::default();
        let run =
            scratch.trace(&python(&scratch, minor, script), &["python:t*:f:function-entry | counter"]).ok();
        assert_eq!(run.counts(1), [2, 3]);
    }
}

#[test]
fn a_field_does_not_hide_an_argument_of_its_name() {
    let script = "import tracetap\ntracetap.Probe('shop', 'sold', count=int).fire(7)\n";
    let run = trace_python(script, &["shop:::sold | counter every=1"]);
    assert_eq!(run.json("event", 1)[0]["args"].to_string(), r#"{"count":7,"count#2":1}"#);
}
