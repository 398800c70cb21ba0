//! `http.tls_cert` and `http.tls_key`, checked.

use std::path::Path;
use std::sync::Arc;

use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslAcceptorBuilder, SslContext, SslMethod};

use super::sections::Http;
use crate::secrets::{Files, Renewed, WrongSetting};

/// The pod's own, with its key.
pub type Certificate = Arc<Renewed<SslContext>>;

/// TLS 1.2 and 1.3, with no certificate yet.
pub fn tls_server() -> std::io::Result<SslAcceptorBuilder> {
    Ok(SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?)
}

/// `None` for plain HTTP.
pub(super) fn certificate(http: &Http) -> Result<Option<Certificate>, WrongSetting> {
    match (http.tls_cert.clone(), http.tls_key.clone()) {
        (Some(chain), Some(key)) => Renewed::new("http.tls_cert", move |files| read(&chain, &key, files)).map(Some),
        (Some(_), None) => Err(WrongSetting::new("http.tls_key", "it is required with `http.tls_cert`")),
        (None, Some(_)) => Err(WrongSetting::new("http.tls_cert", "it is required with `http.tls_key`")),
        (None, None) => Ok(None),
    }
}

fn read(chain: &Path, key: &Path, files: &mut Files) -> Result<SslContext, WrongSetting> {
    let wrong_chain = |fault: String| WrongSetting::new("http.tls_cert", fault);
    let wrong_key = |fault: &str| WrongSetting::new("http.tls_key", format!("{} {fault}", key.display()));
    // Both first, so that mending either is noticed.
    files.note(chain);
    let pem = files.text("http.tls_key", key)?;

    let mut server = tls_server().map_err(|error| wrong_chain(error.to_string()))?;
    let outcome = server.set_certificate_chain_file(chain);
    outcome.map_err(|_| {
        wrong_chain(format!(
            "{} is not a readable file of certificates in PEM",
            chain.display()
        ))
    })?;
    // With no passphrase given, OpenSSL would ask the terminal for one.
    let key = PKey::private_key_from_pem_passphrase(pem.as_bytes(), b"");
    let key = key.map_err(|_| wrong_key("holds no unencrypted key in PEM"))?;
    let outcome = server.set_private_key(&key).and_then(|()| server.check_private_key());
    outcome.map_err(|_| wrong_key("is not the key of `http.tls_cert`"))?;
    Ok(server.build().into_context())
}
