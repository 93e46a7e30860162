//! How far a server's certificate is checked, by libpq's `sslmode`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use postgres::config::SslMode;
use rustls::ClientConfig;
use rustls::crypto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::{Check, Verifier};
use super::server::{Endpoint, Server};

/// Unlike libpq's, the default never lets source text and a password cross a network unencrypted.
pub fn setup(server: &Server, endpoint: &Endpoint) -> Result<(SslMode, MakeRustlsConnect)> {
    let trusts_system = server.setting("sslrootcert") == Some("system");
    let root_file = file(server, "sslrootcert", "root.crt").filter(|_| !trusts_system);
    let usual = if endpoint.is_on_this_machine() { "prefer" } else { "require" };
    let named = server.setting("sslmode").unwrap_or(if trusts_system { "verify-full" } else { usual });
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
    let builder = ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let builder =
        builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { check, trusted, algorithms }));
    let config = match file(server, "sslcert", "postgresql.crt") {
        Some(certificate) => {
            let key = file(server, "sslkey", "postgresql.key").context("sslcert needs sslkey")?;
            let key = PrivateKeyDer::from_pem_file(&key).with_context(|| key.display().to_string())?;
            // Not `with_client_auth_cert`, which refuses a certificate of version 1.
            let key = crypto::aws_lc_rs::sign::any_supported_type(&key)?;
            let identity = SingleCertAndKey::from(CertifiedKey::new(certificates(&certificate)?, key));
            builder.with_client_cert_resolver(Arc::new(identity))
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
