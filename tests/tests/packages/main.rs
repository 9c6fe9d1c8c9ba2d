//! Each language's package, installed as docs/packages.md says and then used with the checkout hidden.
//! `make test` packs the libraries that it has built. The tests called `cold_*` have them compiled too.

mod erlang;
mod perl;
mod python;
mod rust;
mod user;

use user::User;

#[test]
#[ignore = "make test-install"]
fn cold_make_dist_leaves_a_wheel_and_a_perl_tarball() {
    let user = User::cold();
    user.build(r#"CARGO_TARGET_DIR=$BUILD make -C "$CHECKOUT" wheel perl-tarball"#);
    user.build(r#"cp "$BUILD"/packages/{*.whl,Devel-*} ."#);
    let wheel = format!("-py3-none-manylinux_2_28_{}.whl", std::env::consts::ARCH);
    assert!(user.home.files().iter().any(|name| name.ends_with(&wheel)), "{:?}", user.home.files());
    python::install_and_trace(&user, "From the wheel");
    perl::install_and_trace(&user, "From the tarball");
}
