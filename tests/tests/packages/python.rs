//! The wheel, in a virtual environment.

use crate::user::User;
use std::env;
use tracetap_tests::installed;

pub fn install_and_trace(user: &User, heading: &str) {
    let python =
        |version: &str| format!("'{}'", installed(&format!("python-{version}/bin/python")).display());
    let pip = format!(r#"pip() {{ {} -m pip --python venv --no-cache-dir "$@"; }}"#, python("3.14"));
    let prepare = r#"-m venv --without-pip venv; cp "$CHECKOUT"/tests/packages/itself.py ."#;
    user.follow(heading, &format!("{pip}; {} {prepare}", python("3.11")));

    let packages = "venv/lib/python3.11/site-packages";
    let others = ["3.12", "3.13", "3.14"].map(|version| format!("PYTHONPATH={packages} {}", python(version)));
    for python in others.iter().map(String::as_str).chain(["venv/bin/python"]) {
        let run = user.elsewhere(&format!("{python} itself.py"));
        assert!(run.stdout.starts_with("[3] ") && run.stdout.contains(packages), "{run:?}");
    }

    // The command traces a program that traces itself too, whether or not its Python has the package.
    for python in ["venv/bin/python".into(), python("3.14")] {
        let tracer = "python:json:dumps:function-entry | counter";
        let run =
            user.elsewhere(&format!(r#"venv/bin/tracetap --json -c "{python} itself.py" -t '{tracer}'"#));
        assert!(run.counts(1) == [6] && run.stdout.contains("[3] "), "{run:?}");
    }
}

#[test]
fn pip_installs_the_package_and_the_command() {
    install_and_trace(&User::with_the_build(), "From the repository");
}

#[test]
#[ignore = "make test-install"]
fn cold_pip_builds_them_where_there_is_no_erlang() {
    let mut user = User::cold();
    user.build("mkdir broken; for program in erl erlc elixirc; do ln -s /bin/false broken/$program; done");
    user.environment
        .push(("PATH", format!("{}:{}", user.home.path("broken").display(), env::var("PATH").unwrap())));
    install_and_trace(&user, "From the repository");
    user.shell("venv/bin/tracetap -c erl -t 'erlang:::process-exit'").says(1, "there was no Erlang");
}
