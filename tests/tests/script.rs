//! D programs through the command, with no target.

use tracetap_tests::Scratch;

const HELLO: &str = "#!/usr/bin/env -S tracetap -qZs
/* 挨拶 */
#pragma D option strsize=64

// приветствие
BEGIN
/$1 > 0/
{
    printf(\"привет %d\\n\", $1);
    exit(0);
}
";

#[test]
fn a_script_runs_the_same_however_it_was_saved() {
    let scratch = Scratch::default();
    let windows = format!("\u{feff}{}\r\n\r\n", HELLO.replace('\n', "\r\n"));
    let leftover = HELLO.replace("/usr/bin/env -S tracetap", "/usr/sbin/dtrace");
    for text in [HELLO, &windows, &leftover, HELLO.trim_end()] {
        scratch.write("привет 1.d", text);
        assert_eq!(scratch.tracetap(&["-s", "привет 1.d", "7"]).ok().stdout, "привет 7\n\n", "{text}");
    }
}

#[test]
fn a_script_is_a_command_and_a_backend_s_file() {
    let scratch = Scratch::default();
    scratch.write("hello.d", HELLO);
    assert_eq!(scratch.shell("chmod +x hello.d; ./hello.d 1").ok().stdout, "привет 1\n\n");
    assert_eq!(scratch.tracetap(&["-t", "BEGIN | script file=hello.d arg=2"]).ok().stdout, "привет 2\n\n");
    scratch.tracetap(&["-t", "BEGIN | script file=absent.d"]).says(1, "cannot read absent.d");
}

#[test]
fn programs_and_files_form_one_whose_exit_is_the_command_s() {
    let scratch = Scratch::default();
    scratch.write("end.d", "END { printf(\"%d\\n\", n); }");
    let run = scratch.tracetap(&["-q", "-o", "out", "-n", "BEGIN { n = 4; exit(3); }", "-s", "end.d"]);
    assert_eq!((run.status, run.stdout.as_str()), (3, ""));
    assert_eq!(std::fs::read_to_string(scratch.path("out")).unwrap(), "4\n\n");
}

#[test]
fn a_mistake_is_shown_before_the_target_is_started() {
    let scratch = Scratch::default();
    scratch.write("bad.d", "BEGIN {}\n\nerlang:::function-entry /copyinstr(arg1) = \"m\"/ {}\n");
    let run =
        scratch.tracetap(&["-c", "erl -noshell -eval 'file:write_file(ran, []), halt().'", "-s", "bad.d"]);
    run.says(1, "bad.d:3:42").says(1, "did you mean `==`?");
    assert_eq!(scratch.files(), ["bad.d"]);
    scratch.tracetap(&["-n", "tick-5parsecs {}"]).says(1, "tick-5parsecs");
    scratch.tracetap(&["-x", "strsise=9", "-n", "BEGIN"]).says(1, "did you mean `strsize`?");
}

#[test]
fn every_fault_is_counted_and_the_first_are_described() {
    let program = "tick-2000hz { n++; trace(1 / (n - n)); } ERROR /n == 150/ { exit(0); }";
    let run = Scratch::default().tracetap(&["--json", "-n", program]).says(0, "only counted");
    assert_eq!(run.stderr.matches("divide-by-zero in action #2 at ").count(), 100);
    assert_eq!(run.summary(1)["errors"], 150);
}

#[test]
fn dates_are_in_the_user_s_time_zone() {
    let command = r#"TZ=JST-9 tracetap -qn 'BEGIN { printf("%Y | %T\n", 0, 86400 * 1000000000); exit(0); }'"#;
    assert_eq!(
        Scratch::default().shell(command).ok().stdout,
        "1970 Jan  1 09:00:00 | Fri, 02 Jan 1970 09:00:00 JST\n\n"
    );
}
