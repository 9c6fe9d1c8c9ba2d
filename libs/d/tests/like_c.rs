//! Random integer expressions and formats mean what the C compiler takes them to mean.

mod standalone;

use crate::standalone::Standalone;
use fastrand::Rng;
use std::process::Command;
use tracetap_dlang::Script;

const TYPES: [&str; 8] = [
    "signed char",
    "unsigned char",
    "short",
    "unsigned short",
    "int",
    "unsigned int",
    "long",
    "unsigned long",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// Free of what C leaves undefined, given that signed integers wrap.
fn expression(random: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return format!("v{}", random.usize(..TYPES.len()));
    }
    let [a, b, c] = [(); 3].map(|()| {
        let depth = random.u32(..depth);
        expression(random, depth)
    });
    match random.u8(..8) {
        0 => format!("{} {a}", pick(random, &["-", "~", "!", "+"])),
        1 => format!("({})({a})", pick(random, &TYPES)),
        2 => format!("({a} ? {b} : {c})"),
        3 => format!("(({a}) {} (({b}) & 31))", pick(random, &["<<", ">>"])),
        4 => format!("(({a}) {} ((({b}) & 127) + 1))", pick(random, &["/", "%"])),
        5 => format!(
            "(({a}) {} {})",
            pick(random, &["<", "+", "=="]),
            pick(random, &["7", "-1", "3U", "-2L", "0xffffffff"])
        ),
        _ => format!(
            "{a} {} {b}",
            pick(random, &["+", "-", "*", "&", "|", "^", "<", ">=", "==", "!=", "&&", "||"])
        ),
    }
}

fn statement(random: &mut Rng) -> String {
    let (value, variable) = (expression(random, 4), random.usize(..TYPES.len()));
    if random.bool() {
        let operator = pick(random, &["=", "+=", "-=", "*=", "^=", "|="]);
        let fresh = random.u64(..) >> random.u32(..64);
        return format!(
            "v{variable} {operator} {value}; printf(\"%ld %ld %ld\\n\", (long)v{variable}, (long)({value}), sizeof({value})); v{variable} ^= {fresh}UL;"
        );
    }
    let (letter, ty) =
        [("d", "int"), ("u", "unsigned"), ("x", "int"), ("o", "unsigned"), ("lX", "long")][random.usize(..5)];
    let flags: String = "-+ #0".chars().filter(|_| random.u8(..4) == 0).collect();
    let (width, precision) = (pick(random, &["", "3", "24"]), pick(random, &["", "", ".0", ".12"]));
    format!("printf(\"[%{flags}{width}{precision}{letter}]\\n\", ({ty})({value}));")
}

#[test]
fn integers_and_their_formats_are_those_of_c() {
    let mut random = Rng::with_seed(3);
    let declarations: String =
        TYPES.iter().enumerate().map(|(place, ty)| format!("{ty} v{place};\n")).collect();
    let statements: Vec<_> = (0..1500).map(|_| statement(&mut random)).collect();
    let body = statements.join("\n");

    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("oracle.c"), folder.path().join("oracle"));
    std::fs::write(&source, format!("#include <stdio.h>\n{declarations} int main(void) {{ {body} }}"))
        .unwrap();
    assert!(
        Command::new("cc")
            .args(["-w", "-fwrapv", "-o"])
            .args([&program, &source])
            .status()
            .unwrap()
            .success()
    );
    let from_c = String::from_utf8(Command::new(program).output().unwrap().stdout).unwrap();

    let script = Script::of(&format!("{declarations} BEGIN {{ {body} }}")).with_option("quiet");
    let from_d = Standalone::start(&script, 1, false).unwrap().finish().output;
    assert_eq!(from_d.lines().count(), statements.len() + 1);
    for ((statement, c), d) in statements.iter().zip(from_c.lines()).zip(from_d.lines()) {
        assert_eq!(d, c, "{statement}");
    }
}
