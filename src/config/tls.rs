//! The `ssl*` keys.

use super::problem::Problem;
use super::section::Setting;
use super::servers::Sections;
use super::source;
use crate::ClientBuilder;
use crate::builder::Gap;

pub(super) const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----";
const PLAIN_KEYS: [&str; 3] = [
    "BEGIN PRIVATE KEY",
    "BEGIN RSA PRIVATE KEY",
    "BEGIN EC PRIVATE KEY",
];

pub(super) fn apply(
    builder: &mut ClientBuilder,
    sections: &Sections,
    encrypted: bool,
) -> Result<(), Problem> {
    let trust = sections
        .get("sslTrustManagerFactory")
        .or(sections.get("sslTruststore"));
    let identity = sections
        .get("sslKeyManagerFactory")
        .or(sections.get("sslKeystore"));
    if !encrypted {
        return trust.or(identity).map_or(Ok(()), |store| {
            Err(store.problem(
                "is set, but the address is not encrypted: use rediss://, or remove the key",
            ))
        });
    }
    refuse_other_handshakes(sections)?;

    if let Some(store) = trust {
        let refusal = |cause| {
            store.problem(format_args!(
                "{cause}: name a PEM file, or use `ClientBuilder::tls_ca`"
            ))
        };
        set_authorities(builder, pem(store).map_err(refusal));
    }
    if let Some(store) = identity {
        let pair = pem(store).and_then(|pem| match has_key(&pem) {
            true => Ok((pem.clone(), pem)),
            false => Err("has no unencrypted private key".into()),
        });
        let refusal = |cause| {
            store.problem(format_args!(
                "{cause}: name a PEM file with the chain and its key, or use `ClientBuilder::tls_identity`"
            ))
        };
        set_identity(builder, pair.map_err(refusal));
    }
    Ok(())
}

/// A store that cannot be read is refused on connecting, unless the builder has another by then.
pub(super) fn set_authorities(builder: &mut ClientBuilder, pem: Result<String, Problem>) {
    let is_filled = |builder: &ClientBuilder| builder.transport.tls.authorities.is_some();
    match pem {
        Ok(pem) => builder.transport.tls.authorities = Some(pem.into()),
        Err(refusal) => builder.gaps.push(Gap::new(refusal, is_filled)),
    }
}

/// Like [`set_authorities`], for a chain and its key.
pub(super) fn set_identity(builder: &mut ClientBuilder, pair: Result<(String, String), Problem>) {
    let is_filled = |builder: &ClientBuilder| builder.transport.tls.identity.is_some();
    match pair {
        Ok((chain, key)) => builder.transport.tls.identity = Some((chain.into(), key.into())),
        Err(refusal) => builder.gaps.push(Gap::new(refusal, is_filled)),
    }
}

pub(super) fn has_key(pem: &str) -> bool {
    PLAIN_KEYS.iter().any(|key| pem.contains(key))
}

fn pem(store: Setting) -> Result<String, String> {
    let url = store.raw_text().unwrap_or_default().trim();
    if let Some(cause) = super::placeholders::unfilled(url) {
        return Err(cause);
    }
    let path = source::path_of_url(url).ok_or("is not a `file:` URL")?;
    let bytes = source::read(&path).map_err(|error| format!("cannot be read ({error})"))?;
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| text.contains(CERTIFICATE));
    Ok(text.ok_or("holds no PEM certificate, and JKS and PKCS #12 stores are not supported")?)
}

/// This client always verifies the certificate and its name, over TLS 1.2 or 1.3.
fn refuse_other_handshakes(sections: &Sections) -> Result<(), Problem> {
    const ALWAYS: &str = "the server's certificate and name are always verified";
    for mode in sections.each("sslVerificationMode") {
        if mode.text()? != "STRICT" {
            return Err(mode.problem(format_args!("must be STRICT: {ALWAYS}")));
        }
    }
    for check in sections.each("sslEnableEndpointIdentification") {
        if !check.flag()? {
            return Err(check.problem(format_args!("must be true: {ALWAYS}")));
        }
    }
    if let Some(protocols) = sections.get("sslProtocols") {
        let listed = protocols
            .items()?
            .iter()
            .map(Setting::text)
            .collect::<Result<Vec<_>, _>>()?;
        if !["TLSv1.2", "TLSv1.3"]
            .iter()
            .all(|version| listed.contains(version))
        {
            return Err(
                protocols.problem("must allow both TLSv1.2 and TLSv1.3: this client offers both")
            );
        }
    }
    match sections.get("sslCiphers") {
        Some(ciphers) => {
            Err(ciphers.problem("is not supported: this client offers rustls's cipher suites"))
        }
        None => Ok(()),
    }
}
