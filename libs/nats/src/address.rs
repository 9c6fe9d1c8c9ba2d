//! Where a stream is, and how to be let in.

use crate::Result;
use async_nats::{ConnectOptions, ServerAddr};
use std::fmt;

const EXPECTED: &str = "expected nats://HOST:PORT/NAME, or nats+tls://, with commas between servers";

/// The texts of files.
#[derive(Default)]
pub struct Credentials {
    /// A user's JWT and seed.
    pub creds: Option<String>,
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub tls_key: Option<String>,
}

/// It is displayed without its secrets.
pub struct Address {
    pub(crate) servers: Vec<ServerAddr>,
    pub(crate) stream: String,
    pub(crate) options: ConnectOptions,
    pub(crate) is_tls: bool,
    shown: String,
}

pub(crate) fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_".contains(character)
}

impl Address {
    /// Whether a text is meant as one.
    pub fn is_url(text: &str) -> bool {
        text.starts_with("nats://") || text.starts_with("nats+tls://")
    }

    /// Reads `nats[+tls]://[USER:PASSWORD@ | TOKEN@]HOST[:PORT][,HOST[:PORT]].../NAME`.
    pub fn parse(url: &str, credentials: &Credentials) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").filter(|_| Self::is_url(url)).ok_or(EXPECTED)?;
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (hosts, stream) = place.split_once('/').ok_or(EXPECTED)?;
        if !(1..=64).contains(&stream.len()) || !stream.chars().all(is_plain) {
            return Err("a stream's NAME is 1 to 64 ASCII letters, digits, '-' and '_'".into());
        }
        let server = |host: &str| {
            let server = format!("nats://{host}").parse::<ServerAddr>().ok();
            server.filter(|_| !host.is_empty() && !host.contains(['?', '#'])).ok_or(EXPECTED)
        };
        let servers = hosts.split(',').map(server).collect::<std::result::Result<_, _>>()?;
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut options = match login.split_once(':') {
            Some((user, password)) => ConnectOptions::with_user_and_password(decode(user), decode(password)),
            None if login.is_empty() => ConnectOptions::new(),
            None => ConnectOptions::with_token(decode(login)),
        };
        if let Some(creds) = &credentials.creds {
            options = options.credentials(creds).map_err(|error| format!("creds: {error}"))?;
        }
        let Credentials { ca, cert, tls_key, .. } = credentials;
        let pems = tracetap_tls::Pems { ca: ca.clone(), cert: cert.clone(), key: tls_key.clone() };
        let is_tls = scheme == "nats+tls" || !pems.is_empty();
        if is_tls {
            let config = pems.complete(tracetap_tls::builder()?.with_root_certificates(pems.roots()?))?;
            options = options.tls_client_config(config);
        }
        Ok(Self { is_tls, servers, stream: stream.into(), options, shown: format!("{scheme}://{place}") })
    }

    /// The subject of a node's messages, or with `>` of them all.
    pub(crate) fn subject(&self, node: &str) -> String {
        format!("tracetap.{}.{node}", self.stream)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
