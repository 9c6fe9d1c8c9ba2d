//! The real VMs that the tests run on.

use crate::{Running, Scratch, built, wait_until};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

/// A release of OTP. A missing one fails the test.
#[derive(Clone, Copy, Debug)]
pub enum Otp {
    /// The one on the path, which built the modules: on Debian 12, OTP 25.
    System,
    /// One that `scripts/need` has installed from conda-forge.
    Release(u32),
}

impl Otp {
    pub const ALL: [Self; 3] = [Self::System, Self::Release(27), Self::Release(29)];

    /// Its `erl`.
    pub fn program(self) -> PathBuf {
        let Self::Release(release) = self else { return "erl".into() };
        crate::installed(&format!("otp-{release}/bin/erl"))
    }

    /// Runs an EUnit module of `erlang/`.
    pub fn suite(self, module: &str) {
        let command = self.command(&format!("check:suite({module})"));
        let run =
            Scratch::default().shell(&format!("cd '{}' && ERL_LIBS=lib {command}", built("").display())).ok();
        assert!(run.stdout.contains(" passed."), "the suite did not finish: {run:?}");
    }

    /// A command that evaluates `expressions`, with the fixtures on its code path, and halts. It has
    /// four schedulers however many cores there are, so that processes move between threads.
    pub fn command(self, expressions: &str) -> String {
        let quote = |word: String| format!("'{}'", word.replace('\'', r"'\''"));
        let [program, fixtures] =
            [self.program(), built("fixtures")].map(|path| quote(path.display().to_string()));
        format!(
            "{program} +S 4:4 +sbwt none -noshell -noinput -pa {fixtures} -eval {}",
            quote(format!("{expressions}, halt()."))
        )
    }
}

/// [`Otp::command`] on the system's OTP.
pub fn erl(expressions: &str) -> String {
    Otp::System.command(expressions)
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// An epmd of the test's own, on loopback.
pub struct Epmd {
    pub port: u16,
    _running: Running,
}

impl Epmd {
    pub fn start(scratch: &Scratch) -> Self {
        let port = free_port();
        let running =
            scratch.spawn(Command::new("epmd").args(["-address", "127.0.0.1", "-port", &port.to_string()]));
        wait_until("epmd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, _running: running }
    }
}

/// Makes a test of each of these EUnit modules on each release of OTP.
#[macro_export]
macro_rules! suites {
    ($($module:ident),*) => {$(
        mod $module {
            #[test]
            fn on_the_system_s_otp() {
                $crate::Otp::System.suite(stringify!($module));
            }

            #[test]
            fn on_otp_26() {
                $crate::Otp::Release(26).suite(stringify!($module));
            }

            #[test]
            fn on_otp_27() {
                $crate::Otp::Release(27).suite(stringify!($module));
            }

            #[test]
            fn on_otp_28() {
                $crate::Otp::Release(28).suite(stringify!($module));
            }

            #[test]
            fn on_otp_29() {
                $crate::Otp::Release(29).suite(stringify!($module));
            }
        }
    )*};
}
