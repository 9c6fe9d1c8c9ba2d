//! The stock Lua, with the host of `examples/lua`.

use crate::{rows, serve, source};
use tracetap_tests::{Run, Scratch, built, erl, root};

fn lua(script: &str) -> String {
    format!("env 'LUA_CPATH={}/?.so' lua5.4 -l traced {}", built("fixtures").display(), source(script))
}

fn script(text: &str) -> Run {
    Scratch::default().tracetap(&["-q", "-c", &lua("flows.lua"), "-n", text]).ok()
}

#[test]
fn every_call_is_counted_and_ends_once() {
    let run = Scratch::default().trace(&lua("flows.lua"), &["lua::: | counter"]).ok();
    let calls = [
        ("closer", 1, "return"),
        ("fib", 1973, "return"),
        ("guarded", 1, "exception"),
        ("main", 1, "return"),
        ("mark", 13, "return"),
        ("produce", 1, "return"),
        ("shop.order", 1, "return"),
        ("sink", 14, "exception"),
        ("spin", 100_001, "return"),
    ];
    let both =
        |(name, count, end)| ["entry", end].map(|which| format!("lua:flows:{name}:function-{which} {count}"));
    assert_eq!(rows(&run, 1), calls.map(both).concat());
    assert_eq!(run.summary(1)["dropped"], 0);
}

#[test]
fn depth_is_right_through_tail_calls_errors_and_coroutines() {
    let run = script(
        r#"lua:::function-return /args.depth < 1/ { printf("unpaired\n"); }
           lua::mark:function-entry { @[args.args[0], args.depth] = count(); }
           lua::spin:function-entry { @spin = max(args.depth); }
           lua::sink:function-exception { printf("%d ", args.depth); }
           END { printa("%d=%d:%@d ", @); printa("%@d", @spin); }"#,
    );
    assert_eq!(run.stdout.trim(), "6 5 4 3 2 5 4 3 4 3 2 1 2 1 3=3:2 2=2:11 2");
}

#[test]
fn tables_stacks_and_coroutines_are_lent() {
    let pipelines = [
        "lua::closer:function-entry | counter by=stack",
        "lua::mark:function-entry | counter by=task",
        "lua::shop.order:function-return | print width=32",
        "lua::fib:function-entry | counter by=caller",
    ];
    let run = Scratch::default().trace(&lua("flows.lua"), &pipelines).ok();
    assert_eq!(rows(&run, 1), ["flows:closer (flows.lua:22)\npcall [C]\nflows:main (flows.lua:47)\n? [C] 1"]);
    assert_eq!(rows(&run, 2), ["1 10", "2 3"]);
    assert_eq!(run.json("event", 3)[0]["args"]["value"], "{1 = {1 = 1}, 2 = {1 = 2}, 3 ...");
    assert_eq!(rows(&run, 4), ["flows:fib (flows.lua:7) 1972", "flows:main (flows.lua:42) 1"]);
    let run = script(
        r#"lua::shop.order:function-entry { this->basket = args.args[1];
           printf("%s %d %d %s", this->basket.owner.name, length(this->basket), this->basket[20][1], args.args[2]); }"#,
    );
    assert_eq!(run.stdout.trim(), "Zoë 21 20 2.5");
}

#[test]
fn one_script_gives_the_same_answer_on_lua_and_erlang() {
    let (scratch, script) = (Scratch::default(), root().join("examples/lua/deepest.d"));
    scratch.shell(&format!("erlc -Werror {}", source("numbers.erl"))).ok();
    for (command, module) in [(lua("flows.lua"), "flows"), (erl("numbers:fib(15)"), "numbers")] {
        let run = scratch.tracetap(&["-q", "-c", &command, "-s", script.to_str().unwrap(), module]).ok();
        assert_eq!(run.stdout.trim(), "1973 calls, 1973 returns, 15 deep");
    }
}

#[test]
fn a_running_lua_is_traced_again_and_again_from_within_its_calls() {
    let scratch = Scratch::default();
    let (_server, pid) = serve(&scratch, &lua("server.lua"));
    let watch = "lua:::function-return /args.depth > 2/ { printf(\"too deep\"); }
                 lua::serve:function-entry { self->serves = 1; }
                 lua::step:function-entry /self->serves/ { printf(\"%d\", args.depth); exit(0); }";
    for _ in 0..2 {
        assert_eq!(scratch.tracetap(&["-q", "-p", &pid, "-n", watch]).ok().stdout.trim(), "2");
    }
}
