//! TLS and mutual TLS, from PEM files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is a far smaller build than aws-lc"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(tokio_rustls::rustls::crypto::ring::default_provider())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.with_context(|| format!("cannot read certificates from {path:?}"))?;
    ensure!(!found.is_empty(), "{path:?} holds no PEM certificate");
    Ok(found)
}

fn roots(path: &Path) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for root in certificates(path)? {
        roots.add(root).with_context(|| format!("cannot trust the certificate in {path:?}"))?;
    }
    Ok(roots.into())
}

/// They are read until that succeeds, and then kept.
fn system_roots() -> Result<Arc<RootCertStore>> {
    static KEPT: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    if let Some(roots) = KEPT.get() {
        return Ok(roots.clone());
    }
    let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
    roots.add_parsable_certificates(found.certs);
    let cause = found.errors.first().map_or(String::new(), |error| format!(": {error}"));
    ensure!(!roots.is_empty(), "this system has no root certificates{cause}");
    Ok(KEPT.get_or_init(|| roots.into()).clone())
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).with_context(|| format!("cannot read a private key from {path:?}"))
}

fn mismatch(certificate: &Path, key: &Path) -> String {
    format!("cannot use the key in {key:?} with the certificate in {certificate:?}")
}

/// With `client_ca`, a client has to show a certificate that it signed.
pub fn acceptor(certificate: &Path, key: &Path, client_ca: Option<&Path>) -> Result<TlsAcceptor> {
    let verifier = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => WebPkiClientVerifier::builder_with_provider(roots(path)?, provider()).build()?,
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(certificate)?, private_key(key)?)
        .with_context(|| mismatch(certificate, key))?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

/// Without an `authority`, it trusts the system's. An `identity` is a certificate and its key.
pub fn connector(authority: Option<&Path>, identity: Option<&(PathBuf, PathBuf)>) -> Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(authority.map_or_else(system_roots, roots)?);
    let config = match identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => builder
            .with_client_auth_cert(certificates(certificate)?, private_key(key)?)
            .with_context(|| mismatch(certificate, key))?,
    };
    Ok(Arc::new(config).into())
}
