//! What can be said of a pattern with no target. The tests of `tests/` try the rest on real VMs.

use tracetap_pattern::Patterns;

const CASES: &str = include_str!("mistakes.txt");

fn refusal(pattern: &str) -> Option<String> {
    Patterns::parse(&[pattern]).err().map(|error| error.to_string())
}

/// Each case is a pattern, and under it a mark and the message.
fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    CASES.trim_end().split("\n\n").map(|case| case.split_once('\n').unwrap())
}

#[test]
fn a_mistake_is_named_in_its_language_and_pointed_at() {
    for (pattern, expected) in cases() {
        let (indent, message) = expected.split_once("^ ").unwrap();
        assert_eq!(refusal(pattern), Some(format!("{message}\n    {pattern}\n    {indent}^")));
    }
}

#[test]
fn a_pasted_pattern_may_have_a_byte_order_mark_and_line_ends() {
    assert_eq!(refusal("\u{feff} lists:seq(X,\r\n _)\r\n when X > 1.\r\n"), None);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    for (pattern, why) in [
        (format!("m:f({})", "[".repeat(3000)), "nested at most 64 deep"),
        (format!("m:f(X) when {}1", "X+".repeat(1000)), "nested at most 64 deep"),
        (format!("M.f(x) when x{}", ".a".repeat(1000)), "nested at most 64 deep"),
        (format!("m:f({})", "1,".repeat(3000)), "at most 4096 bytes"),
        (format!("m:{}", "a".repeat(256)), "at most 255 characters"),
        (String::new(), "expected a module's name"),
    ] {
        assert!(refusal(&pattern).unwrap().contains(why), "{why}");
    }
}

#[test]
fn no_mangled_pattern_panics_or_lets_a_control_character_through() {
    let (patterns, mut random): (Vec<_>, _) =
        (cases().map(|(pattern, _)| pattern).collect(), fastrand::Rng::with_seed(5));
    let characters: Vec<_> = patterns.concat().chars().chain("\x1b\0é$?~\\".chars()).collect();
    for _ in 0..20_000 {
        let mut pattern: Vec<_> = random.choice(&patterns).unwrap().chars().collect();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..=pattern.len());
            pattern.splice(
                place..(place + random.usize(..9)).min(pattern.len()),
                random.choice(&characters).copied(),
            );
        }
        let message = refusal(&String::from_iter(pattern)).unwrap_or_default();
        assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
    }
}
