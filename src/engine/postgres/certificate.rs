//! Accepts the server certificates that libpq does.
//!
//! rustls follows the rules of the public web. Certificates that are made as PostgreSQL's manual says break three of
//! them: they may be of X.509 version 1, may be marked as an authority's, and name the host only as their common name.

use std::net::IpAddr;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

const MOST_INTERMEDIATES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

#[derive(Debug)]
pub struct Verifier {
    pub check: Check,
    pub trusted: Vec<CertificateDer<'static>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn verify_by_web_rules(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted.iter().cloned());
        let parsed = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)
    }

    /// For the certificates that rustls will not look at. It refuses a chain with constraints that it does not know.
    fn verify_plain_chain(
        &self,
        server: &Certificate,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), CertificateError> {
        let parsed = |list: &[CertificateDer<'_>]| list.iter().filter_map(|it| parse(it).ok()).collect::<Vec<_>>();
        let (trusted, intermediates) = (parsed(&self.trusted), parsed(intermediates));
        let mut current = server;
        for depth in 0..=MOST_INTERMEDIATES {
            ensure_usable(current, now)?;
            if trusted.contains(current) {
                return Ok(());
            }
            let is_issuer = |issuer: &&Certificate| self.has_signed(issuer, current);
            // An authority of version 1 cannot say that it is one, so only the user's trust makes it one.
            let root = trusted.iter().filter(|it| is_version_1(it) || may_issue(it, depth)).find(is_issuer);
            let issuer = root.or_else(|| intermediates.iter().filter(|it| may_issue(it, depth)).find(is_issuer));
            current = issuer.ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer)
    }

    fn has_signed(&self, issuer: &Certificate, issued: &Certificate) -> bool {
        let named = contents(&issued.signature_algorithm);
        let algorithms = self.algorithms.all.iter().copied().filter(|it| *it.signature_alg_id() == *named);
        let is_valid = |signed: Vec<u8>| is_signed_by(issuer, algorithms, &signed, issued.signature.raw_bytes());
        issuer.tbs_certificate.subject == issued.tbs_certificate.issuer
            && issued.tbs_certificate.to_der().is_ok_and(is_valid)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let server = parse(certificate)?;
        if is_version_1(&server) || may_issue(&server, 0) || self.trusted.contains(certificate) {
            self.verify_plain_chain(&server, intermediates, now)?;
        } else {
            self.verify_by_web_rules(certificate, intermediates, now)?;
        }
        if self.check == Check::IssuerAndName && !names_host(&server, &name.to_str()) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        let is_valid = is_signed_by(&parse(certificate)?, algorithms, message, signature.signature());
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(certificate: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)
}

fn extension<'a, T: Decode<'a> + AssociatedOid>(certificate: &'a Certificate) -> Result<Option<T>, CertificateError> {
    let found = certificate.tbs_certificate.get().map_err(|_| CertificateError::BadEncoding)?;
    Ok(found.map(|(_is_critical, value)| value))
}

fn is_version_1(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.version == Version::V1
}

/// Whether it is an authority's, with `below` other authorities between it and the server.
fn may_issue(certificate: &Certificate, below: usize) -> bool {
    let allows = |it: BasicConstraints| it.ca && it.path_len_constraint.is_none_or(|most| below <= most.into());
    extension(certificate).is_ok_and(|constraints| constraints.is_some_and(allows))
        && extension::<KeyUsage>(certificate).is_ok_and(|usage| usage.is_none_or(|usage| usage.key_cert_sign()))
}

fn ensure_usable(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    let understood = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let mut extensions = certificate.tbs_certificate.extensions.iter().flatten();
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else if extensions
        .any(|it| it.extn_id == NameConstraints::OID || it.critical && !understood.contains(&it.extn_id))
    {
        Err(CertificateError::UnhandledCriticalExtension)
    } else if extension::<ExtendedKeyUsage>(certificate)?.is_some_and(|it| !it.0.contains(&rfc5280::ID_KP_SERVER_AUTH))
    {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

/// An algorithm's identifier as rustls spells it: without the header of its sequence.
fn contents(algorithm: &AlgorithmIdentifierOwned) -> Vec<u8> {
    Any::encode_from(algorithm).map(|any| any.value().to_vec()).unwrap_or_default()
}

fn is_signed_by(
    signer: &Certificate,
    algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let kind = contents(&key.algorithm);
    let mut for_key = algorithms.filter(|it| *it.public_key_alg_id() == *kind);
    for_key.any(|it| it.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
}

/// As in libpq, the common name counts unless there is an alternative name of the host's own kind, name or address.
fn names_host(certificate: &Certificate, host: &str) -> bool {
    let Ok(alternatives) = extension::<SubjectAltName>(certificate) else { return false };
    let alternatives = alternatives.map(|names| names.0).unwrap_or_default();
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let fits = |name: &GeneralName| match name {
        GeneralName::DnsName(pattern) => matches_pattern(pattern.as_str(), host),
        GeneralName::IpAddress(octets) => address.as_deref() == Some(octets.as_bytes()),
        _ => false,
    };
    let is_of_own_kind = |name: &GeneralName| match address {
        Some(_) => matches!(name, GeneralName::IpAddress(_)),
        None => matches!(name, GeneralName::DnsName(_)),
    };
    let mut subject = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = subject.find(|it| it.oid == rfc4519::CN).and_then(|it| str::from_utf8(it.value.value()).ok());
    alternatives.iter().any(fits)
        || !alternatives.iter().any(is_of_own_kind) && common_name.is_some_and(|name| matches_pattern(name, host))
}

/// A leading `*` stands for one part of a name.
fn matches_pattern(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix("*.").zip(host.split_once('.')) {
        Some((domain, (_, hosts_domain))) => domain.eq_ignore_ascii_case(hosts_domain),
        None => pattern.eq_ignore_ascii_case(host),
    }
}
