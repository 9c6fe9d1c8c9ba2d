//! Runs each EUnit suite of `erlang/` on each release of OTP.

use tracetap_tests::{Otp, Scratch, built};

fn suite(module: &str, otp: Otp) {
    let command = otp.command(&format!("check:suite({module})"));
    Scratch::default().shell(&format!("cd '{}' && ERL_LIBS=lib {command}", built("").display())).ok();
}

macro_rules! suites {
    ($($module:ident),*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn on_the_system_s_otp() {
                suite(stringify!($module), Otp::System);
            }

            #[test]
            fn on_otp_27() {
                suite(stringify!($module), Otp::Release(27));
            }

            #[test]
            fn on_otp_29() {
                suite(stringify!($module), Otp::Release(29));
            }
        }
    )*};
}

suites!(arming_tests, counting_tests, returns_tests, values_tests);
