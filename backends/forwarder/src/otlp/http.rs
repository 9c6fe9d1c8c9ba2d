//! One request to a collector, and what OTLP/HTTP says of its answer.

use super::proto::{Refusal, Response};
use crate::post::Failure;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::io::Write;
use std::time::{Duration, SystemTime};
use tracetap_abi::Result;
use tracetap_tls::rustls::pki_types::CertificateDer;
use tracetap_tls::{Pems, unmarked};
use ureq::Agent;
use ureq::config::Config;
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout, time};
use url::{Position, Url};

/// The only statuses after which a request may be sent again.
const TRANSIENT: [u16; 4] = [429, 502, 503, 504];
const PROTOBUF: &str = "application/x-protobuf";
const MAX_ANSWER: u64 = 4 << 20;
/// The characters of a collector's message that are passed on.
const MAX_MESSAGE: usize = 300;
/// A shorter word of a header's value is no secret, and would be found in any message.
const MIN_SECRET: usize = 4;

/// Looks a name up on the forwarder's own thread. ureq would start another for each, and panic if it could not.
#[derive(Debug, Default)]
struct InPlace(DefaultResolver);

impl Resolver for InPlace {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> std::result::Result<ResolvedSocketAddrs, ureq::Error> {
        self.0.resolve(uri, config, NextTimeout { after: time::Duration::NotHappening, ..timeout })
    }
}

#[derive(Clone)]
pub struct Endpoint {
    agent: Agent,
    uri: Uri,
    headers: HeaderMap,
    compresses: bool,
}

/// An answer after which the request must not be sent again.
pub enum Answer {
    /// The message may be a warning, with nothing rejected.
    Accepted {
        rejected: u64,
        message: String,
    },
    Refused(String),
}

fn configure(pems: Pems) -> Result<TlsConfig> {
    let convert = |all: &[CertificateDer]| {
        all.iter().map(|der| Certificate::from_der(der).to_owned()).collect::<Vec<_>>()
    };
    let client = match pems.identity()?.zip(pems.key.as_ref()) {
        Some((identity, key)) => {
            Some(ClientCert::new_with_certs(&convert(&identity.cert), PrivateKey::from_pem(unmarked(key))?))
        }
        None => None,
    };
    let config = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&convert(&pems.authorities()?)));
    Ok(config.client_cert(client).unversioned_rustls_crypto_provider(tracetap_tls::provider()).build())
}

/// A number of seconds, or a date.
fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

impl Endpoint {
    /// A `timeout` of zero is none.
    pub fn new(
        url: &Url,
        headers: HeaderMap,
        compresses: bool,
        timeout: Duration,
        tls: Option<Pems>,
    ) -> Result<Self> {
        // Neither a redirect nor a proxy is followed, so the headers go only where the user has said.
        let config = Agent::config_builder()
            .max_redirects(0)
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(timeout).filter(|timeout| !timeout.is_zero()))
            .user_agent(concat!("tracetap/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.map(configure).transpose()?.unwrap_or_default());
        let uri =
            url[..Position::AfterQuery].parse().map_err(|error| format!("the collector's URL: {error}"))?;
        Ok(Self {
            agent: Agent::with_parts(config.build(), DefaultConnector::new(), InPlace::default()),
            uri,
            headers,
            compresses,
        })
    }

    /// After a failure the same request is to be sent again.
    pub fn send(&self, body: &[u8]) -> std::result::Result<Answer, Failure> {
        let mut request = self.agent.post(&self.uri);
        let mut headers = self.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
        let packed;
        let body = if self.compresses {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(body)?;
            packed = encoder.finish()?;
            &packed
        } else {
            body
        };
        request.headers_mut().into_iter().for_each(|own| own.clone_from(&headers));
        let mut response = request.send(body)?;
        let status = response.status();
        // The status stands, even if the rest of the answer is lost.
        let answer = response.body_mut().with_config().limit(MAX_ANSWER).read_to_vec().unwrap_or_default();
        if status.is_success() {
            // The usual response has no bytes, and then some collectors give it no type.
            let kind = response.headers().get(CONTENT_TYPE).map(|kind| kind.to_str().unwrap_or_default());
            let is_protobuf =
                kind.map_or(answer.is_empty(), |kind| kind.to_ascii_lowercase().starts_with(PROTOBUF));
            let decoded = Response::decode(&answer[..]).ok().filter(|_| status == 200 && is_protobuf);
            let Some(Response { partial_success: partial }) = decoded else {
                let kind = self.quote(kind.unwrap_or("no type").into());
                return Ok(Answer::Refused(format!(
                    "{status} with {kind} is not OTLP's response; check the URL and the headers"
                )));
            };
            return Ok(Answer::Accepted {
                rejected: partial.rejected.max(0) as u64,
                message: self.quote(partial.message),
            });
        }
        let why = match Refusal::decode(&answer[..]).unwrap_or_default().message {
            _ if status.is_redirection() => {
                format!("{status}: a redirect is not followed; give the final URL")
            }
            message if message.is_empty() => status.to_string(),
            message => format!("{status}: {}", self.quote(message)),
        };
        if TRANSIENT.contains(&status.as_u16()) {
            return Err(Failure {
                why,
                retry_after: response.headers().get(RETRY_AFTER).and_then(retry_after),
            });
        }
        Ok(Answer::Refused(why))
    }

    /// Ends a request that another thread is waiting on, and refuses any more.
    pub fn close(&self) {
        self.agent.clone().shutdown();
    }

    /// A collector's message, which may repeat the secret that it has refused.
    fn quote(&self, message: String) -> String {
        let values = self.headers.values().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let words = values.chain(self.uri.query()).flat_map(|value| value.split([' ', '&', '=']));
        let secrets = words.filter(|word| word.len() >= MIN_SECRET);
        secrets
            .fold(message, |message, secret| message.replace(secret, "***"))
            .chars()
            .take(MAX_MESSAGE)
            .collect()
    }
}
