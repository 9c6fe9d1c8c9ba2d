//! The crates that programs and backends depend on.

use crate::user::User;
use serde_json::Value;
use tracetap_tests::{Scratch, root};

#[test]
fn only_two_crates_can_be_published_and_each_has_its_readme_and_licence() {
    let cargo = |words: &str| {
        Scratch::default().shell(&format!("cd '{}' && cargo {words}", root().display())).ok().stdout
    };
    let metadata: Value = serde_json::from_str(&cargo("metadata --no-deps --format-version 1")).unwrap();
    let public = metadata["packages"].as_array().unwrap().iter().filter(|it| it["publish"].is_null());
    let names: Vec<_> = public.map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["tracetap-abi", "tracetap-core"]);
    for (name, own) in names.iter().zip(["include/tracetap_backend.h", "src/lib.rs"]) {
        let files = cargo(&format!("package --list --allow-dirty --offline -p {name}"));
        assert!(
            ["README.md", "LICENSE", own].iter().all(|file| files.lines().any(|it| it == *file)),
            "{files}"
        );
    }
}

#[test]
#[ignore = "make test-install"]
fn cold_the_public_crates_build_as_they_are_packed() {
    User::cold().follow("For a registry", r#"git clone -q "$REPOSITORY" ."#);
}

#[test]
#[ignore = "make test-install"]
fn cold_a_rust_program_depends_on_the_core() {
    let user = User::cold();
    user.follow("As a dependency", "cargo init --name shop");
    let page = std::fs::read_to_string(root().join("docs/rust.md")).unwrap();
    user.home.write("src/main.rs", page.split("```rust\n").nth(1).unwrap().split("```").next().unwrap());
    user.build(r#"cargo build; cp "$CARGO_TARGET_DIR"/debug/shop "$BUILD"/release/libtracetap_counter.so ."#);
    assert!(user.elsewhere("./shop").stdout.contains("count: 1"));
}
