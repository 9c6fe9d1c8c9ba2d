//! The kernel raises a probe's semaphore in the first writable mapping of its page of the file. lld lets
//! two segments share such a page, and then it is the wrong one, and the probe never fires. GNU ld keeps
//! them apart by itself.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,separate-loadable-segments");
}
