//! `redact`, the forwarder's masking, and the fields that a struct hides.

use crate::{arguments, erlang, perl, python};
use std::io::Read;
use std::os::unix::net::UnixListener;
use tracetap_tests::Scratch;

/// Each gives `f` the secret `hunter2` in every way that the language can name one, and the plain value `ann`.
fn programs(scratch: &Scratch) -> [(String, &'static str); 3] {
    let in_erlang = r#"run() -> X = #{user => ann, password => <<"hunter2">>, n => [{api_key, "hunter2"}, {"Cookie", hunter2}],
                                      <<"accessToken">> => {[#{a => hunter2}]}}, X = ?MODULE:f(X).
                       f(X) -> X."#;
    let in_python = "class U:\n  def __init__(self): self.password, self.conf = 'hunter2', {'secret': 'hunter2'}\n\
                     def f(password, user, headers, u): return KeyError({'token': password})\n\
                     assert f('hunter2', 'ann', [(b'Authorization', b'hunter2')], U()).args[0]['token'] == 'hunter2'";
    let in_perl = "sub f { +{@_} } f(user => 'ann', password => 'hunter2', more => {token => ['hunter2']})->{password} eq 'hunter2' or die";
    [
        (erlang(scratch, in_erlang), "erlang:s:f:function-*"),
        (python(scratch, in_python), "python:__main__:f:function-*"),
        (perl(scratch, in_perl), "perl:main:f:sub-*"),
    ]
}

#[test]
fn no_later_backend_sees_a_secret_and_other_tracers_still_do() {
    let scratch = Scratch::default();
    for (command, probes) in programs(&scratch) {
        let later = "counter by=args.args,args.value pass=true | file path=a.tap overwrite=true pass=true | print width=999";
        let pipelines = [
            format!("{probes} | redact | {later}"),
            format!("{probes} | redact keys=User | print width=999"),
        ];
        let run = scratch.trace(&command, &[&pipelines[0], &pipelines[1]]).ok();
        assert!(!run.stderr.contains("status"), "{run:#?}");
        let shown = |tracer| format!("{:?}", (run.json("event", tracer), run.json("count", tracer)));
        let recorded =
            scratch.tracetap(&["report", "a.tap", "--format", "text", "--width", "999"]).ok().stdout;
        for masked in [shown(1), recorded] {
            assert!(
                masked.contains("***") && masked.contains("ann") && !masked.contains("hunter2"),
                "{masked}"
            );
        }
        assert!(shown(2).contains("hunter2") && !shown(2).contains("ann"), "{}", shown(2));
    }
}

#[test]
fn a_member_that_is_looked_up_in_an_object_is_masked() {
    let scratch = Scratch::default();
    let [_, (command, _), _] = programs(&scratch);
    let pipeline = "python:__main__:f:function-entry | redact | counter by=args.args.u.password,args.args.u.conf,args.args.0";
    let key = scratch.trace(&command, &[pipeline]).ok().json("count", 1)[0]["key"].to_string();
    assert!(key.matches("***").count() == 3 && !key.contains("hunter2"), "{key}");
}

#[test]
fn what_is_too_large_to_search_is_cut_off() {
    let scratch = Scratch::default();
    let functions =
        "run() -> Deep = lists:foldl(fun(_, T) -> [T] end, {password, hunter2}, lists:seq(1, 40)),
                              ?MODULE:f(lists:duplicate(2000, a) ++ [{password, hunter2}]), ?MODULE:f(Deep).
                     f(_) -> ok.";
    let run = scratch
        .trace(&erlang(&scratch, functions), &["erlang:s:f:function-entry | redact | print width=8000"])
        .ok();
    let shown: Vec<_> = arguments(&run, 1, "args").iter().map(ToString::to_string).collect();
    assert!(
        shown.len() == 2 && shown.iter().all(|text| text.contains("...") && !text.contains("hunter2")),
        "{shown:?}"
    );
}

#[test]
fn the_forwarder_sends_no_secret_unless_it_is_told_to() {
    let scratch = Scratch::default();
    let receiver = UnixListener::bind(scratch.path("events.sock")).unwrap();
    for (command, probes) in programs(&scratch) {
        for (option, has_secret) in [("", false), ("redact=false", true)] {
            let pipeline = format!(
                "{probes} | forwarder to='unix://{}' {option}",
                scratch.path("events.sock").display()
            );
            scratch.trace(&command, &[&pipeline]).ok();
            let mut sent = Vec::new();
            receiver.accept().unwrap().0.read_to_end(&mut sent).unwrap();
            scratch.write("sent.tap", sent);
            let text =
                scratch.tracetap(&["report", "sent.tap", "--format", "text", "--width", "999"]).ok().stdout;
            assert!(text.contains("ann") && text.contains("hunter2") == has_secret, "{text}");
        }
    }
}

#[test]
fn the_fields_that_a_struct_hides_are_masked_wherever_it_is_shown() {
    let scratch = Scratch::default();
    scratch.write(
        "shop.exs",
        r##"defmodule User do
             @derive {Inspect, except: [:pin]}
             defstruct [:name, :pin]
           end
           defmodule Key, do: defstruct([:id, :bits])
           defimpl Inspect, for: Key, do: def(inspect(key, _), do: "#Key<#{key.id}>")
           defmodule Shop do
             def f(x), do: x
             def run, do: f([%User{name: "ann", pin: 918273}, %Key{id: 564738, bits: 918273}])
           end
           Process.sleep(1000)
           Shop.run()"##,
    );
    let probe = "erlang:Elixir.Shop:f:function-entry";
    let pipeline =
        format!("{probe} | counter by=args.args pass=true | file path=a.tap pass=true | print width=999");
    let shown = |arguments: &[&str]| {
        scratch.tracetap(&[arguments, &["-Z", "-c", "elixir shop.exs"]].concat()).ok().stdout
    };
    let (printed, calls) = (shown(&["-t", &pipeline]), shown(&["calls", "Shop.f -> return"]));
    let recorded = scratch.tracetap(&["report", "a.tap", "--format", "text", "--width", "999"]).ok().stdout;
    for text in [printed, calls, recorded] {
        assert!(text.contains("ann") && text.contains("564738") && !text.contains("918273"), "{text}");
    }
    assert_eq!(
        shown(&["-x", "reveal", "-t", &format!("{probe} | print width=999")]).matches("918273").count(),
        2
    );
}
