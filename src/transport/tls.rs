//! TLS that trusts the certificates in given files, and no others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, WebPkiServerVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore,
    SignatureScheme,
};
use webpki::{RawPublicKeyEntity, anchor_from_trusted_cert};

use super::Error;

/// Accepts a server whose certificate is in the list or is signed by one in the list. Salt's
/// servers often have a self-signed certificate, which the standard verifier rejects even if it is
/// trusted.
#[derive(Debug)]
struct PinningVerifier {
    certificates: Vec<CertificateDer<'static>>,
    signed: Arc<WebPkiServerVerifier>,
}

/// Call this before any use of TLS that does not name a provider.
pub fn install_provider() {
    // It fails only when one is installed already.
    let _ = provider().install_default();
}

#[expect(deprecated, reason = "the other provider is far heavier to build")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The certificates in one PEM file.
#[derive(Clone, Debug)]
pub struct Certificates {
    file: PathBuf,
    all: Vec<CertificateDer<'static>>,
}

impl Certificates {
    pub fn read(file: &Path) -> Result<Self, Error> {
        let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
        let (all, file) = (all.map_err(|error| unusable(file, &error))?, file.into());
        Ok(Self { file, all })
    }
}

pub fn trusting(certificates: &Certificates) -> Result<ClientConfig, Error> {
    Ok(builder(certificates)?.with_no_client_auth())
}

/// For the master's request port, which also requires a client certificate.
pub fn with_master_certificate(certificate: &Path, key: &Path) -> Result<ClientConfig, Error> {
    let chain = Certificates::read(certificate)?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, &error))?;
    let config = builder(&chain)?.with_client_auth_cert(chain.all, private);
    config.map_err(|error| unusable(key, &error))
}

fn builder(trusted: &Certificates) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
    let Certificates { file, all } = trusted;
    let provider = Arc::new(provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(all.iter().cloned());
    let signed =
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
    let signed = signed.map_err(|_| unusable(file, &"it holds no certificate"))?;
    let verifier = Arc::new(PinningVerifier {
        certificates: all.clone(),
        signed,
    });
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| unusable(file, &error))?.dangerous();
    Ok(builder.with_custom_certificate_verifier(verifier))
}

fn unusable(file: &Path, error: &dyn std::fmt::Display) -> Error {
    Error::config(format!(
        "cannot use {} for TLS: {error}. It must be a PEM file that you may read",
        file.display()
    ))
}

impl PinningVerifier {
    /// The public key of a certificate that is in the list. It is parsed as a CA certificate,
    /// because the parser for server certificates rejects X.509 version 1.
    fn pinned_key(&self, own: &CertificateDer) -> Option<SubjectPublicKeyInfoDer<'static>> {
        let own = self.certificates.iter().find(|trusted| *trusted == own)?;
        let fields = anchor_from_trusted_cert(own).ok()?.subject_public_key_info;
        // The anchor holds the key without the DER header of its SEQUENCE.
        let [high, low] = u16::try_from(fields.len()).ok()?.to_be_bytes();
        let header: &[u8] = match fields.len() {
            ..0x80 => &[0x30, low],
            0x80..0x100 => &[0x30, 0x81, low],
            _ => &[0x30, 0x82, high, low],
        };
        Some([header, &fields].concat().into())
    }
}

impl ServerCertVerifier for PinningVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.certificates.iter().any(|trusted| trusted == own) {
            Ok(ServerCertVerified::assertion())
        } else {
            self.signed.verify_server_cert(own, chain, name, ocsp, now)
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(key) = self.pinned_key(cert) else {
            return self.signed.verify_tls12_signature(message, cert, signature);
        };
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let known = provider().signature_verification_algorithms.mapping.iter();
        let mut algorithms = known
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        let signature = signature.signature();
        if algorithms.any(|it| key.verify_signature(*it, message, signature).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(key) = self.pinned_key(cert) else {
            return self.signed.verify_tls13_signature(message, cert, signature);
        };
        let algorithms = provider().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key, signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signed.supported_verify_schemes()
    }
}
