//! The source keeps to its layers. Paths are read as text, so only `crate::` and `super::` are followed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use tracetap_tests::root;

/// For each top-level module of a crate, the others that it names.
type Uses = BTreeMap<String, BTreeSet<String>>;

fn crates() -> Vec<PathBuf> {
    let manifest = fs::read_to_string(root().join("Cargo.toml")).unwrap();
    let members = manifest.split_once("members = [").unwrap().1.split_once(']').unwrap().0;
    members.split('"').skip(1).step_by(2).map(PathBuf::from).collect()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// A file without its comments and its tests.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
    lines.map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

/// The first name of each path that follows the prefix, alone or in braces.
fn names_after(code: &str, prefix: &str) -> BTreeSet<String> {
    let name =
        |text: &str| text.trim_start().chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect();
    let mut names = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        names.insert(name(rest));
        let mut depth = 0;
        for (index, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (..=0, _) => break,
                (1, '{' | ',') => _ = names.insert(name(&rest[index + 1..])),
                _ => {}
            }
        }
    }
    names
}

fn uses(folder: &Path) -> Uses {
    let (source, mut uses) = (root().join(folder).join("src"), Uses::new());
    for path in rust_files(&source) {
        let module = path.strip_prefix(&source).unwrap().with_extension("");
        let parts: Vec<_> =
            module.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        let code = code(&path).replace(&"super::".repeat(parts.len()), "crate::");
        uses.entry(parts[0].into()).or_default().extend(names_after(&code, "crate::"));
    }
    let modules: BTreeSet<_> = uses.keys().cloned().collect();
    uses.iter_mut().for_each(|(module, used)| used.retain(|name| name != module && modules.contains(name)));
    uses
}

fn reachable<'a>(uses: &'a Uses, start: &str) -> BTreeSet<&'a str> {
    let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(&uses[start]));
    while let Some(module) = pending.pop() {
        if seen.insert(module.as_str()) {
            pending.extend(&uses[module]);
        }
    }
    seen
}

fn largest_circle(uses: &Uses) -> Vec<&str> {
    let circle = |module: &String| {
        let others = reachable(uses, module).into_iter();
        others.filter(|other| reachable(uses, other).contains(module.as_str())).collect::<Vec<_>>()
    };
    uses.keys().map(circle).max_by_key(Vec::len).unwrap_or_default()
}

#[test]
fn a_circle_is_found_however_its_paths_are_written() {
    let codes = [
        ("a", "use crate::{d::{e, f}, b::B};"),
        ("b", "crate::c::run()"),
        ("c", "use crate::{a};"),
        ("d", ""),
    ];
    let named = |code| names_after(code, "crate::").into_iter().filter(|name| !name.is_empty()).collect();
    let uses = Uses::from(codes.map(|(module, code)| (module.into(), named(code))));
    assert_eq!(largest_circle(&uses), ["a", "b", "c"]);
}

#[test]
fn no_crate_has_a_circle_of_more_than_two_modules() {
    for folder in crates() {
        let uses = uses(&folder);
        let circle = largest_circle(&uses);
        assert!(circle.len() <= 2, "in {}, these use one another: {circle:?}", folder.display());
    }
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let core = "sys model backend event tracer results control program host lib";
    let nif =
        "enif tables vm jit functions filter event probes profile plan arm api callbacks host entry lib";
    for (folder, order) in [("core", core), ("hosts/erlang/nif", nif)] {
        let rank = |module: &str| order.split(' ').position(|layer| layer == module).expect(module);
        for (module, used) in uses(folder.as_ref()) {
            let later: Vec<_> = used.iter().filter(|other| rank(other) > rank(&module)).collect();
            assert!(later.is_empty(), "in {folder}, {module} uses {later:?}");
        }
    }
}

#[test]
fn only_one_layer_of_the_core_knows_linux() {
    let source = root().join("core/src");
    for path in rust_files(&source).iter().filter(|path| !path.starts_with(source.join("sys"))) {
        for word in ["libc::", "rustix::", "\"/proc"] {
            assert!(!code(path).contains(word), "{} has {word}", path.display());
        }
    }
}

#[test]
fn hosts_use_only_the_kit_and_backends_only_the_abi() {
    for folder in crates() {
        let manifest = fs::read_to_string(root().join(&folder).join("Cargo.toml")).unwrap();
        let has = |word| manifest.split("[dev-dependencies]").next().unwrap().contains(word);
        if folder.starts_with("hosts") && !folder.ends_with("kit") {
            assert!(has("tracetap-host") && !has("tracetap-core"), "{}", folder.display());
        } else if folder.starts_with("backends") {
            assert!(has("cdylib") && !has("tracetap-core") && !has("tracetap-host"), "{}", folder.display());
        }
    }
}
