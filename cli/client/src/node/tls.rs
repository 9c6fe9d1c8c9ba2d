//! TLS distribution.

use anyhow::Context;
use anyhow::Result;
use anyhow::anyhow;
use std::fs;
use std::io;
use std::io::Read;
use std::io::Write;
use std::net::Shutdown;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::Mutex;
use std::thread;
use tracetap_core::host::lock;
use tracetap_tls::Pems;
use tracetap_tls::rustls;
use tracetap_tls::rustls::ClientConnection;
use tracetap_tls::rustls::DigitallySignedStruct;
use tracetap_tls::rustls::client::danger::HandshakeSignatureValid;
use tracetap_tls::rustls::client::danger::ServerCertVerified;
use tracetap_tls::rustls::client::danger::ServerCertVerifier;
use tracetap_tls::rustls::crypto::WebPkiSupportedAlgorithms;
use tracetap_tls::rustls::pki_types::CertificateDer;
use tracetap_tls::rustls::pki_types::ServerName;
use tracetap_tls::rustls::pki_types::UnixTime;

#[derive(Clone)]
pub struct Tls {
    pub pems: Pems,
    /// The port is one that the named process listens on, which says more than its certificate could.
    pub is_known: bool,
}

/// Reads the authorities, the certificate and the key.
pub fn read_pems(paths: [Option<&Path>; 3]) -> Result<Pems> {
    let read =
        |path: &Path| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
    let [ca, cert, key] = paths.map(|path| path.map(read).transpose());
    Ok(Pems { ca: ca?, cert: cert?, key: key? })
}

#[derive(Debug)]
struct Verifier {
    is_known: bool,
    /// On this machine a node goes by `localhost`, which its certificate will hardly have.
    is_local: bool,
    /// A cluster often shares one certificate that has signed itself, and is its own authority.
    authorities: Vec<CertificateDer<'static>>,
    roots: rustls::RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.is_known && !self.authorities.contains(own) {
            let own = own.try_into()?;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &own,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if !self.is_local {
                rustls::client::verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, own, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, own, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Tls {
    fn config(&self, is_local: bool) -> tracetap_tls::Result<rustls::ClientConfig> {
        let (authorities, roots) = (self.pems.authorities()?, self.pems.roots()?);
        let algorithms = tracetap_tls::provider().signature_verification_algorithms;
        let verifier = Verifier { is_known: self.is_known, is_local, authorities, roots, algorithms };
        self.pems.complete(
            tracetap_tls::builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier)),
        )
    }

    /// Shakes hands, and returns a socket that carries the plain text. Two threads can use that, as they could not a session.
    pub fn wrap(&self, mut wire: TcpStream, host: &str) -> Result<TcpStream> {
        let config = self.config(wire.peer_addr()?.ip().is_loopback()).map_err(|error| anyhow!(error))?;
        let mut session = ClientConnection::new(config.into(), host.to_owned().try_into()?)?;
        session.complete_io(&mut wire).context(
            "the TLS handshake failed; check that the node uses TLS distribution, and --ca, --cert and --tls-key",
        )?;
        session.set_buffer_limit(None);
        let (outer, inner) = UnixStream::pair()?;
        outer.set_read_timeout(wire.read_timeout()?)?;
        outer.set_write_timeout(wire.write_timeout()?)?;
        wire.set_read_timeout(None)?;
        let ends = Arc::new(Ends { session: session.into(), wire, inner });
        for carry in [Ends::encrypt, Ends::decrypt] {
            let ends = ends.clone();
            thread::spawn(move || {
                let _ = carry(&ends);
                let _ = (ends.wire.shutdown(Shutdown::Both), ends.inner.shutdown(Shutdown::Both));
            });
        }
        Ok(OwnedFd::from(outer).into())
    }
}

struct Ends {
    session: Mutex<ClientConnection>,
    wire: TcpStream,
    inner: UnixStream,
}

impl Ends {
    fn encrypt(&self) -> io::Result<()> {
        let (mut plain, mut is_open) = (vec![0; 64 << 10], true);
        while is_open {
            let length = (&self.inner).read(&mut plain).unwrap_or(0);
            let (mut session, mut records) = (lock(&self.session), Vec::new());
            is_open = length > 0;
            if is_open {
                session.writer().write_all(&plain[..length])?
            } else {
                session.send_close_notify()
            }
            while session.write_tls(&mut records)? > 0 {}
            drop(session);
            (&self.wire).write_all(&records)?;
        }
        Ok(())
    }

    fn decrypt(&self) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = (&self.wire).read(&mut buffer)? {
            let (mut session, mut records, mut plain) = (lock(&self.session), &buffer[..length], Vec::new());
            while !records.is_empty() && session.read_tls(&mut records)? > 0 {
                let more = session.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
                session.reader().take(more as u64).read_to_end(&mut plain)?;
            }
            drop(session);
            (&self.inner).write_all(&plain)?;
        }
        Ok(())
    }
}
