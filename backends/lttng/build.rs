//! Compiles the tracepoint provider, where LTTng-UST's headers are. Elsewhere it is left empty.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// Every version of the backend shares a provider of this name, so its functions and its record never change.
const NAME: &str = "libtracetap-lttng-provider.so.1";

fn main() {
    let provider = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("provider.so");
    let compiler = || Command::new(env::var_os("CC").unwrap_or("cc".into()));
    println!("cargo::rerun-if-changed=provider");
    println!("cargo::rustc-env=PROVIDER_NAME={NAME}");
    let search = compiler().args(["-E", "-include", "lttng/ust-fork.h", "-x", "c", "/dev/null"]).output();
    if !search.is_ok_and(|search| search.status.success()) {
        // A file that is missing has cargo ask again at each build.
        println!("cargo::rerun-if-changed=lttng-is-not-installed");
        return fs::write(provider, []).unwrap();
    }
    let flags =
        ["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-s", "-I", "provider", "provider/provider.c", "-o"];
    let status = compiler()
        .args(flags)
        .arg(provider)
        .args(["-llttng-ust", "-ldl", &format!("-Wl,-soname,{NAME}")])
        .status()
        .unwrap();
    assert!(status.success(), "the provider does not compile; it needs LTTng-UST 2.13 or later");
}
