//! TLS as libpq does it.

use anyhow::{Context, bail};
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;

use super::url::{Roots, SslMode, Url};
use crate::secrets::Files;

/// Reads the certificates that the URL names.
pub(super) fn tls(url: &Url, files: &mut Files) -> anyhow::Result<MakeTlsConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    postgres_openssl::set_postgresql_alpn(&mut builder)?;
    let file = match &url.roots {
        Roots::File(path) => Some(path.clone()),
        Roots::Default => std::env::home_dir()
            .map(|home| home.join(".postgresql/root.crt"))
            .filter(|path| path.exists()),
        Roots::System => None,
    };
    match file {
        Some(path) => {
            builder.set_cert_store(X509StoreBuilder::new()?.build());
            builder
                .set_ca_file(files.note(&path))
                .ok()
                .with_context(|| format!("sslrootcert {} is not a readable PEM file", path.display()))?;
        }
        None if url.roots == Roots::System => {}
        None if url.mode >= SslMode::VerifyCa => bail!("its sslmode needs sslrootcert: a PEM file, or `system`"),
        None => builder.set_verify(SslVerifyMode::NONE),
    }
    if let Some(certificate) = &url.certificate {
        builder
            .set_certificate_chain_file(files.note(certificate))
            .ok()
            .context("sslcert is not a readable PEM file")?;
        let key = url.key.as_ref().unwrap_or(certificate);
        builder
            .set_private_key_file(files.note(key), SslFiletype::PEM)
            .ok()
            .context("sslkey is not the certificate's key in PEM")?;
    }

    let mut tls = MakeTlsConnector::new(builder.build());
    let verify_hostname = url.mode == SslMode::VerifyFull;
    tls.set_callback(move |connection, _| {
        connection.set_verify_hostname(verify_hostname);
        Ok(())
    });
    Ok(tls)
}
