//! The real VMs that the tests run on.

use crate::built;
use std::env;
use std::path::PathBuf;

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

    fn program(self) -> PathBuf {
        let Self::Release(release) = self else { return "erl".into() };
        let cache = env::var_os("XDG_CACHE_HOME")
            .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
        let program = cache.join(format!("tracetap/otp-{release}/bin/erl"));
        assert!(program.exists(), "{} is missing; run make test", program.display());
        program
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
