//! The C header is generated from `src/raw`. `UPDATE_HEADER=1` writes it again.

use std::{env, fs, path::Path};

fn generate(root: &Path) -> String {
    let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    config.trailer = Some(fs::read_to_string(root.join("src/raw/inline.h")).unwrap());
    let mut header = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/raw/mod.rs"));
    builder.generate().unwrap().write(&mut header);
    String::from_utf8(header).unwrap()
}

#[test]
fn the_header_says_what_the_rust_types_say() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (path, header) = (root.join("include/tracetap_backend.h"), generate(root));
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == header, "run this test with UPDATE_HEADER=1");
}
