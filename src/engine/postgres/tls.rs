//! How far a server's certificate is checked, by libpq's `sslmode`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use postgres::config::SslMode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::server::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

pub fn setup(server: &Server) -> Result<(SslMode, MakeRustlsConnect)> {
    let trusts_system = server.setting("sslrootcert") == Some("system");
    let root_file = file(server, "sslrootcert", "root.crt").filter(|_| !trusts_system);
    let named = server.setting("sslmode").unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
    ensure!(
        !trusts_system || named.eq_ignore_ascii_case("verify-full"),
        "sslrootcert=system needs sslmode=verify-full"
    );
    let (mode, check) = match named.to_ascii_lowercase().as_str() {
        "disable" => (SslMode::Disable, Check::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
        "require" if root_file.is_none() => (SslMode::Require, Check::Nothing),
        // Anyone can get a certificate that the system trusts, so there the name must fit too.
        "require" | "verify-ca" if root_file.is_some() => (SslMode::Require, Check::Issuer),
        "require" | "verify-ca" | "verify-full" => (SslMode::Require, Check::IssuerAndName),
        _ => bail!("sslmode is one of disable, allow, prefer, require, verify-ca and verify-full"),
    };
    let trusted = match (check, root_file) {
        (Check::Nothing, _) => Vec::new(),
        (_, Some(path)) => certificates(&path)?,
        (_, None) => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let builder = ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let builder =
        builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { check, trusted, roots, algorithms }));
    let config = match file(server, "sslcert", "postgresql.crt") {
        Some(certificate) => {
            let key = file(server, "sslkey", "postgresql.key").context("sslcert needs sslkey")?;
            let key = PrivateKeyDer::from_pem_file(&key).with_context(|| key.display().to_string())?;
            builder.with_client_auth_cert(certificates(&certificate)?, key)?
        }
        None => builder.with_no_client_auth(),
    };
    Ok((mode, MakeRustlsConnect::new(config)))
}

fn file(server: &Server, setting: &str, usual_name: &str) -> Option<PathBuf> {
    let usual = || Some(std::env::home_dir()?.join(".postgresql").join(usual_name)).filter(|path| path.exists());
    server.setting(setting).map(PathBuf::from).or_else(usual)
}

fn certificates(path: &PathBuf) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let found = found.with_context(|| path.display().to_string())?;
    ensure!(!found.is_empty(), "{}: holds no PEM certificate", path.display());
    Ok(found)
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = || ParsedCertificate::try_from(certificate);
        if self.check != Check::Nothing {
            let Self { roots, algorithms, .. } = self;
            match verify_server_cert_signed_by_trust_anchor(&parsed()?, roots, intermediates, now, algorithms.all) {
                // A self-signed certificate is usual for a database. rustls checks its dates, and then objects
                // that it is an authority's.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                    if self.trusted.contains(certificate) => {}
                outcome => outcome?,
            }
        }
        if self.check == Check::IssuerAndName {
            verify_server_name(&parsed()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
