//! What all of the host's HTTP clients have in common.

use anyhow::{Result, ensure};
use reqwest::{Certificate, ClientBuilder, redirect};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::file::BYTE_ORDER_MARK;

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is light to build"
)]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A client that follows no redirect, as one could take a login elsewhere. Unless it
/// `is_for_https` it trusts no authority: a machine need not have any, and reading them is slow.
pub fn client(is_for_https: bool) -> ClientBuilder {
    // reqwest takes the process's, and a program that embeds the runtime may have chosen its own.
    _ = crypto().install_default();
    let client = ClientBuilder::new().redirect(redirect::Policy::none());
    match is_for_https {
        true => client,
        false => client.tls_certs_only([]),
    }
}

/// Those in a PEM file, which must hold at least one.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    // The first would be passed over, as text that precedes the others.
    let pem = pem.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(pem);
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    ensure!(!all.is_empty(), "it holds no PEM certificate");
    Ok(all)
}

/// The [`certificates`], for a [`client`] to trust.
pub fn authorities(pem: &[u8]) -> Result<Vec<Certificate>> {
    let all = certificates(pem)?.into_iter();
    all.map(|der| Ok(Certificate::from_der(&der)?)).collect()
}
