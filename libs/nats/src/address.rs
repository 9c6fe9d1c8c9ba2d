//! Where a stream is, and how to be let in.

use crate::Result;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use async_nats::rustls::{ClientConfig, RootCertStore, crypto::ring};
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
        if scheme == "nats+tls" || [ca, cert, tls_key].iter().any(|text| text.is_some()) {
            options = options.tls_client_config(tls(credentials)?);
        }
        Ok(Self { servers, stream: stream.into(), options, shown: format!("{scheme}://{place}") })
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

/// The text of a PEM file, without the byte order mark that an editor may have put first.
pub fn unmarked(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').as_bytes()
}

fn certificates(name: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(unmarked(pem)).collect::<std::result::Result<Vec<_>, _>>();
    Ok(found.ok().filter(|all| !all.is_empty()).ok_or(format!("{name}: it has no certificate in PEM"))?)
}

/// The certificates that this machine trusts.
pub fn system_authorities() -> Result<Vec<CertificateDer<'static>>> {
    Ok(tracetap_abi::threads::isolated(|| Ok(rustls_native_certs::load_native_certs().certs))?)
}

fn tls(credentials: &Credentials) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &credentials.ca {
        Some(pem) => certificates("ca", pem)?,
        None => system_authorities()?,
    });
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
    let provider = ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    match (&credentials.cert, &credentials.tls_key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(cert), Some(key)) => {
            let key = PrivateKeyDer::from_pem_slice(unmarked(key));
            let key = key.map_err(|_| "tls-key: it has no unencrypted private key in PEM")?;
            let config = builder.with_client_auth_cert(certificates("cert", cert)?, key);
            Ok(config.map_err(|error| format!("cert and tls-key: {error}"))?)
        }
        _ => Err("cert and tls-key go together".into()),
    }
}
