//! A collector of the test's own, and the programs that report to it.

use serde_json::Value;
use std::process::Command;
use tracetap_tests::{Run, Running, Scratch, built, installed, root, wait_until};

/// The entry and the return of `order` and of `price`: four events an order.
pub const CALLS: &str = "python:__main__:order:function-*, python:__main__:price:function-*";
pub const ORDERS: &str = "python:__main__:order:function-entry";

pub struct Collector {
    pub scratch: Scratch,
    running: Running,
    /// `127.0.0.1:PORT`.
    pub address: String,
}

fn python(program: &str) -> Command {
    let mut command = Command::new(installed("python-3.11/bin/python"));
    command.arg(root().join("tests/python/programs").join(program));
    command
}

/// `orders.py`, with tracetap loaded as it starts.
pub fn orders(arguments: &str) -> Command {
    let mut command = python("orders.py");
    command.args(arguments.split(' ')).env("PYTHONPATH", built("lib/python/boot"));
    command
}

/// Runs `orders.py` under the command, with one tracer and these variables.
pub fn trace_orders(scratch: &Scratch, count: u64, pipeline: &str, variables: &[(&str, &str)]) -> Run {
    let python = python("orders.py");
    let words = [python.get_program()].into_iter().chain(python.get_args());
    let program: String = words.map(|word| format!("'{}' ", word.display())).collect();
    let mut command = Command::new(built("tracetap"));
    command
        .args(["--json", "-c", &format!("{program}{count}"), "-t", pipeline])
        .envs(variables.iter().copied());
    scratch.spawn(&mut command).finish()
}

impl Collector {
    /// `collector.py` says what a plan is.
    pub fn start(plan: Value) -> Self {
        Self::start_in(Scratch::default(), plan)
    }

    pub fn start_in(scratch: Scratch, plan: Value) -> Self {
        let running = scratch.spawn(python("collector.py").arg(plan.to_string()));
        let address = format!("127.0.0.1:{}", running.await_output("\n").trim());
        Self { scratch, running, address }
    }

    /// The end of a pipeline, which waits as long as it may on a busy machine.
    pub fn forwarder(&self) -> String {
        format!("forwarder to=otlp+http://{} linger=8s", self.address)
    }

    /// Each request so far, whatever the answer was.
    pub fn requests(&self) -> Vec<Value> {
        let output = self.running.await_output("");
        let lines = output.split_inclusive('\n').skip(1).filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The spans, log records or metrics that it has accepted.
    pub fn items(&self, signal: &str) -> Vec<Value> {
        let its =
            self.requests().into_iter().filter(|it| it["signal"] == signal && it["is_accepted"] == true);
        its.flat_map(|request| request["items"].as_array().unwrap().clone()).collect()
    }

    /// The points of a sum, in the order of their coming.
    pub fn sums(&self, name: &str) -> Vec<Value> {
        let its = self.items("metrics").into_iter().filter(|metric| metric["name"] == name);
        its.flat_map(|metric| metric["sum"]["data_points"].as_array().unwrap().clone()).collect()
    }

    pub fn await_requests(&self, count: usize) {
        wait_until("the collector has its requests", || self.requests().len() >= count);
    }
}
