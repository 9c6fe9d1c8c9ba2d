//! `set`, ready scripts and buckets, in each language's API.

use crate::python;
use tracetap_tests::{Scratch, built, plugin};

#[test]
fn python_changes_a_tracer_and_runs_a_script() {
    let scratch = Scratch::default();
    let program = r#"
import sys, tracetap
def f(n): pass
def calls(count): [f(n) for n in range(count)]
with tracetap.attach("python:__main__:f:function-entry | sampler every=100 | counter top=5") as tracer:
    calls(1000); tracer.set(every=10); calls(1000)
    for refused in {"counter.every": 2}, {"every": 0}, {"by": "task"}, {"evry": 1}:
        try: tracer.set(refused)
        except tracetap.Error as error: print(error)
    calls(1000)
    [row] = tracer.read()
    assert (row.count, row.estimate) == (210, 3000), row
with tracetap.attach(f"python:__main__:f:function-entry | {sys.argv[1]} of=2 | counter") as tracer:
    calls(4); tracer.set(of=1); calls(4)
    assert tracer.read()[0].count == 6
with tracetap.attach("| script text='python:__main__:f:function-entry { @q = quantize(args.args.n); @p = percentiles(args.args.n); }'") as tracer:
    calls(8)
    values = {row.table: row.value for row in tracer.read(reset=True)}
    assert values["@q"] == {0: 1, 1: 1, 2: 2, 4: 4} and values["@p"]["max"] == 7, values
with tracetap.script("latency", "__main__:f"):
    calls(7)
"#;
    let command = format!(
        "PYTHONPATH={} {} '{}'",
        built("lib/python").display(),
        python(&scratch, program),
        plugin("batching")
    );
    let run = scratch.shell(&command).ok();
    for wanted in [
        "every= cannot be changed",
        "above 0",
        "write sampler.by or counter.by",
        "did you mean 'every'",
        "TOTAL us",
    ] {
        assert!(run.stdout.contains(wanted), "{wanted} in {run:#?}");
    }
}

#[test]
fn erlang_and_elixir_change_a_tracer_and_run_a_script() {
    let scratch = Scratch::default();
    scratch.write(
        "main.exs",
        r##"calls = fn count -> for n <- 1..count, do: :calendar.is_leap_year(n) end
           probe = "erlang:calendar:is_leap_year:function-entry"
           {:ok, tracer} = Tracetap.attach("#{probe} | sampler every=100 per=task | counter")
           calls.(1000)
           :ok = Tracetap.set(tracer, every: 10)
           {:error, _} = :tracetap.set(tracer, %{"sampler.every" => "none"})
           calls.(1000)
           {:ok, %{rows: [%{count: 110, estimate: 2000}]}} = Tracetap.detach(tracer)
           {:ok, tracer} = Tracetap.attach("| script text='#{probe} { @q = quantize(args.args[0]); @p = percentiles(args.args[0]); }'")
           calls.(7)
           {:ok, rows} = Tracetap.read(tracer, reset: true)
           [%{percentiles: %{max: 7}}, %{buckets: [{1, 1}, {2, 2}, {4, 4}]}] = Enum.sort_by(rows, & &1.table)
           Tracetap.detach(tracer)
           {:error, _} = Tracetap.script(:latncy, "calendar:is_leap_year")
           {:ok, tracer} = Tracetap.script(:latency, "calendar:is_leap_year")
           calls.(7)
           Tracetap.detach(tracer)"##,
    );
    let run = scratch.shell(&format!("ERL_LIBS={} elixir main.exs", built("lib").display())).ok();
    let row: Vec<_> = run
        .stdout
        .lines()
        .skip_while(|line| !line.contains("CALLS"))
        .nth(1)
        .unwrap()
        .split_whitespace()
        .collect();
    assert!(row[6] == "7" && row[7].ends_with("is_leap_year/1"), "{run:#?}");
}
