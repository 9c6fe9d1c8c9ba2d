//! The certificates and keys of a TLS client, from the texts of PEM files.

pub use rustls;
pub use tracetap_abi::Result;

use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use std::sync::Arc;

/// The texts of PEM files.
#[derive(Clone, Default)]
pub struct Pems {
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
}

/// Without the byte order mark that an editor may have put first.
pub fn unmarked(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').as_bytes()
}

fn certificates(name: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(unmarked(pem)).collect::<std::result::Result<Vec<_>, _>>();
    Ok(found.ok().filter(|all| !all.is_empty()).ok_or(format!("{name}: it has no certificate in PEM"))?)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    Ok(ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?)
}

impl Pems {
    pub fn is_empty(&self) -> bool {
        self.ca.is_none() && self.cert.is_none() && self.key.is_none()
    }

    /// Those that were given, or else those that this machine trusts.
    pub fn authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.ca {
            Some(pem) => certificates("ca", pem),
            None => {
                Ok(tracetap_abi::threads::isolated(|| Ok(rustls_native_certs::load_native_certs().certs))?)
            }
        }
    }

    pub fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities()?);
        Ok(roots)
    }

    /// The client's certificate, if it has one.
    pub fn identity(&self) -> Result<Option<CertifiedKey>> {
        let (chain, key) = match (&self.cert, &self.key) {
            (None, None) => return Ok(None),
            (Some(cert), Some(key)) => {
                (certificates("cert", cert)?, PrivateKeyDer::from_pem_slice(unmarked(key)))
            }
            _ => return Err("cert and tls-key go together".into()),
        };
        let key = key.map_err(|_| "tls-key: it has no unencrypted private key in PEM")?;
        let identity = CertifiedKey::from_der(chain, key, &provider());
        Ok(Some(identity.map_err(|error| format!("cert and tls-key cannot be used together: {error}"))?))
    }

    /// Adds the client's certificate.
    pub fn complete(&self, builder: ConfigBuilder<ClientConfig, WantsClientCert>) -> Result<ClientConfig> {
        Ok(match self.identity()? {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        })
    }
}
