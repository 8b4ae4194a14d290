//! Keys and trusted authorities, in whatever files they come.

use std::env;

use anyhow::{Context, Result, anyhow, bail, ensure};
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::x509::X509;

use crate::properties::Map;

const MAX_MEBIBYTES: u64 = 4;
const KEYSTORE: &str = "ssl.keystore.location";
const TRUSTSTORE: &str = "ssl.truststore.location";

enum Store {
    Pem,
    Pkcs12(ParsedPkcs12_2),
}

/// Turns Java's stores into what librdkafka reads.
pub fn prepare(properties: &mut Map) -> Result<()> {
    let mut ours = Vec::new();
    match open(properties, TRUSTSTORE)? {
        None => {}
        Some((path, Store::Pem)) => ours.push(("ssl.ca.location", path)),
        Some((path, Store::Pkcs12(store))) => {
            let mut pem = Vec::new();
            for certificate in store.ca.into_iter().flatten().chain(store.cert) {
                pem.extend(certificate.to_pem()?);
            }
            ensure!(!pem.is_empty(), "the store {path} holds no certificate");
            ours.push(("ssl.ca.pem", String::from_utf8(pem)?));
        }
    }
    match open(properties, KEYSTORE)? {
        None => {}
        Some((path, Store::Pem)) => {
            properties.retain(|name, _| !name.starts_with("ssl.keystore."));
            ours.push(("ssl.certificate.location", path.clone()));
            ours.push(("ssl.key.location", path));
        }
        Some((path, Store::Pkcs12(store))) => {
            ensure!(store.pkey.is_some(), "the store {path} holds no key")
        }
    }
    properties.extend(ours.into_iter().map(|(name, value)| (name.into(), value)));

    // The OpenSSL that is built in heeds these variables, and otherwise looks only in
    // /usr/local/ssl, where systems keep nothing.
    let is_told = ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(env::var_os) != [None, None];
    if !is_told && !properties.contains_key("ssl.ca.pem") {
        (properties.entry("ssl.ca.location".into())).or_insert_with(|| "probe".into());
    }
    Ok(())
}

/// The client's own certificate, if it has one that can be read.
pub fn own_certificate(properties: &Map) -> Option<X509> {
    if let Ok(Some((_, Store::Pkcs12(store)))) = open(properties, KEYSTORE) {
        return store.cert;
    }
    let pem = match properties.get("ssl.certificate.pem") {
        Some(pem) => pem.clone().into_bytes(),
        None => read(properties.get("ssl.certificate.location")?).ok()?,
    };
    X509::from_pem(&pem).ok()
}

pub fn read(path: &str) -> Result<Vec<u8>> {
    wasmill_io::read_bytes("the file", path.as_ref(), MAX_MEBIBYTES)
}

/// The store that the property names, if it is set, with its path.
fn open(properties: &Map, name: &str) -> Result<Option<(String, Store)>> {
    let Some(path) = properties.get(name) else {
        return Ok(None);
    };
    let bytes = read(path).with_context(|| format!("`{name}`"))?;
    let conversion = format!(
        "`keytool -importkeystore -srckeystore '{path}' -destkeystore '{}.p12' -deststoretype PKCS12`",
        path.trim_end_matches(".jks")
    );
    if let [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] = bytes[..] {
        bail!(
            "{path} is a JKS store, which only Java reads: convert it with {conversion}, and set `{name}` to the new file"
        );
    }
    if String::from_utf8_lossy(&bytes).contains("-----BEGIN ") {
        return Ok(Some((path.clone(), Store::Pem)));
    }
    let store = Pkcs12::from_der(&bytes)
        .map_err(|_| anyhow!("`{name}`: {path} is neither PEM nor a PKCS12 store"))?;
    let password_name = name.replace("location", "password");
    let password = properties.get(&password_name).map_or("", String::as_str);
    ensure!(!password.contains('\0'), "`{password_name}` holds a NUL");
    let store = store.parse2(password).map_err(|errors| {
        let mut reasons = errors.errors().iter().filter_map(|error| error.reason());
        match reasons.any(|reason| reason.contains("unsupported")) {
            true => anyhow!(
                "{path} is encrypted with a retired cipher: convert it on Java 17 or later with {conversion}"
            ),
            false => anyhow!("`{password_name}` does not open {path}"),
        }
    })?;
    Ok(Some((path.clone(), Store::Pkcs12(store))))
}
