//! What the compiler refuses, and how it says so.

mod standalone;

use tracetap_dlang::{Script, Source, limits};

fn refusal(script: &Script) -> String {
    script.compile().err().map_or("it was accepted".into(), |diagnostic| diagnostic.render(&script.sources))
}

#[test]
fn each_mistake_is_pointed_at_with_a_hint() {
    let lines: Vec<_> = include_str!("cases/refusals.txt").lines().skip(2).collect();
    let mut failures = String::new();
    for case in lines.chunks(2) {
        let (carets, words) = case[1].split_at(case[1].find("^ ").unwrap() + 1);
        let said = refusal(&Script::of(case[0]));
        let parts = [&format!("1 | {}\n  | {carets}\n", case[0]), "script:1:", words.trim(), "= help: "];
        if !parts.iter().all(|part| said.contains(part)) {
            failures += &format!("{}\n{}\n{said}\n\n", case[0], case[1]);
        }
    }
    assert!(lines.len() > 100 && failures.is_empty(), "{failures}");
}

#[test]
fn a_diagnostic_names_the_file_and_line_however_the_file_was_saved() {
    for (start, newline) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let mut script = Script::of("BEGIN { n = 1; }");
        let text = format!("{start}/* 注释 */{newline}{newline}go {{ trace(\"é\"); n = \"s\"; }}{newline}");
        script.sources.push(Source { name: "second.d".into(), text });
        let expected = r#"error: the type of `n` is int, but the type of this is string
 --> second.d:3:22
  |
3 | go { trace("é"); n = "s"; }
  |                      ^^^
  |
  = help: it got its type at script:1; use another variable"#;
        assert_eq!(refusal(&script), expected);
    }
}

#[test]
fn unknown_options_and_unused_arguments_are_refused() {
    assert!(refusal(&Script::of("BEGIN").with_option("aggsortkye")).contains("did you mean `aggsortkey`?"));
    assert!(
        refusal(&Script::of("BEGIN").with_option("nspec=16384").with_option("specsize=1m")).contains("1g")
    );
    assert!(refusal(&Script::of("/* nothing */")).contains("no clause"));
    let with_argument = Script { arguments: vec!["7".into()], ..Script::of("BEGIN") };
    assert!(refusal(&with_argument).contains("extraneous argument '7' ($1 is not referenced)"));
    let as_a_name = Script { arguments: vec!["beam".into()], ..Script::of("BEGIN /execname == $1/ {}") };
    assert!(refusal(&as_a_name).contains("write `$$1`"));
    assert!(with_argument.with_option("argref").compile().is_ok());
}

#[test]
fn deep_nesting_is_refused_on_a_small_stack() {
    let shapes = [
        ("x = ", "(", "1", ")"),
        ("x = ", "- ", "1", ""),
        ("x = ", "(int)", "1", ""),
        ("x = 1", " + x", "", ""),
        ("", "x = ", "1", ""),
        ("x = ", "1 ? 2 : ", "3", ""),
        ("x = ", "1 + 2 * (", "1", ")"),
        ("trace(arg0", "[0]", ")", ""),
        ("x = ", "htons(", "1", ")"),
        ("a[1] = 1; x = ", "a[", "1", "]"),
        ("", "if (x++) {", "", "}"),
        ("", "if (x++) {} else ", "x = 1", ""),
    ];
    let check = move || {
        for (start, open, middle, close) in shapes {
            let nested =
                |n| Script::of(&format!("BEGIN {{ {start}{}{middle}{} }}", open.repeat(n), close.repeat(n)));
            assert!(refusal(&nested(20_000)).contains("levels deep"), "{open}");
            let deepest =
                (1..=limits::NESTING).rev().map(nested).find(|script| script.compile().is_ok()).unwrap();
            let transcript = crate::standalone::Standalone::start(&deepest, 1, false).unwrap().finish();
            assert_eq!(transcript.errors, 0);
        }
    };
    // An optimised build must fit the smallest stack that the Erlang VM gives a scheduler.
    let stack = if cfg!(debug_assertions) { 2 << 20 } else { 320 << 10 };
    std::thread::Builder::new().stack_size(stack).spawn(check).unwrap().join().unwrap();
}

#[test]
fn inlines_cannot_multiply_without_bound() {
    let chain = |each: &str, count| {
        let links: String = (1..count)
            .map(|n| each.replace('N', &format!("i{n}")).replace('P', &format!("i{}", n - 1)))
            .collect();
        Script::of(&format!("inline int i0[int k] = k; {links} BEGIN {{}}"))
    };
    assert!(refusal(&chain("inline int N[int k] = P[k] + P[k];", 40)).contains("operands and operators"));
    assert!(refusal(&chain("inline int N[int k] = P[k + k];", 100)).contains("more than"));
    assert!(refusal(&chain("inline int N[int k] = -P[k];", 1000)).contains("levels deep"));
}

#[test]
fn each_size_has_a_limit() {
    let many =
        |count, each: &str| (0..count).map(|n: usize| each.replace('N', &n.to_string())).collect::<String>();
    for (script, words) in [
        (" ".repeat(limits::SOURCE_BYTES + 1), "longer than"),
        (format!("go {{ {} }}", many(limits::NODES, "1;")), "operands and operators"),
        (many(limits::DESCRIPTIONS + 1, "go {}"), "probe descriptions"),
        (format!("go {{ @[0{}] = count(); }}", many(limits::KEYS, ", N")), "more than 16 keys"),
        (format!("go {{ {} }}", many(limits::AGGREGATIONS + 1, "@aN = count();")), "aggregations"),
        (format!("go {{ {} }}", many(limits::LOCAL_DATA + 1, "this->sN = \"\";")), "`this->`"),
        (format!("go {{ {} }}", many(300, "self->sN = \"\";")), "bytes a task"),
    ] {
        let said = refusal(&Script::of(&script));
        assert!(said.contains(words) && said.len() < 1000, "{words}: {said:.1000}");
    }
}
