//! TLS that trusts the certificates in given files, and no others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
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

/// A server passes if one of the certificates signed its own, or is its own. Salt's servers often
/// have a self-signed certificate, which the usual check refuses even as its own authority.
#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    signed: Arc<WebPkiServerVerifier>,
}

/// Must come before any use of TLS that names no provider.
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
        let all = certificates(file)?;
        Ok(Self {
            file: file.into(),
            all,
        })
    }
}

pub fn trusting(Certificates { file, all }: &Certificates) -> Result<ClientConfig, Error> {
    Ok(builder(all.clone(), file)?.with_no_client_auth())
}

/// For the master's own request port, which asks its clients for a certificate too.
pub fn as_the_master(certificate: &Path, key: &Path) -> Result<ClientConfig, Error> {
    let chain = certificates(certificate)?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|fault| unusable(key, &fault))?;
    let config = builder(chain.clone(), certificate)?.with_client_auth_cert(chain, private);
    config.map_err(|fault| unusable(key, &fault))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    all.map_err(|fault| unusable(file, &fault))
}

fn builder(
    certificates: Vec<CertificateDer<'static>>,
    file: &Path,
) -> Result<ConfigBuilder<ClientConfig, rustls::client::WantsClientCert>, Error> {
    let provider = Arc::new(provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    let signed =
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
    let signed = signed.map_err(|_| unusable(file, &"it holds no certificate"))?;
    let verifier = Arc::new(Trusted {
        certificates,
        signed,
    });
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(builder
        .map_err(|fault| unusable(file, &fault))?
        .dangerous()
        .with_custom_certificate_verifier(verifier))
}

fn unusable(file: &Path, fault: &dyn std::fmt::Display) -> Error {
    Error::config(format!(
        "cannot use {} for TLS: {fault}. It must be a PEM file that you may read",
        file.display()
    ))
}

impl Trusted {
    /// The public key of a certificate that is itself trusted. It is read as an authority's, since
    /// the reader for servers refuses X.509 version 1.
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

impl ServerCertVerifier for Trusted {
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
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(key) = self.pinned_key(certificate) else {
            return self
                .signed
                .verify_tls12_signature(message, certificate, signature);
        };
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let known = provider().signature_verification_algorithms.mapping.iter();
        let mut algorithms = known
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|it| {
            key.verify_signature(*it, message, signature.signature())
                .is_ok()
        }) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(key) = self.pinned_key(certificate) else {
            return self
                .signed
                .verify_tls13_signature(message, certificate, signature);
        };
        let algorithms = provider().signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key, signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signed.supported_verify_schemes()
    }
}
