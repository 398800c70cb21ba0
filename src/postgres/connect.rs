//! Opens connections, with TLS as libpq does it.

use anyhow::{Context, bail};
use futures_util::future::BoxFuture;
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode as Wire;
use tokio_postgres::{Client, Config, Error, NoTls};
use tokio_util::task::AbortOnDropHandle;

use super::url::{Roots, SslMode, Url};

type Connected = Result<(Client, JoinHandle<()>), Error>;

#[derive(Clone)]
pub(super) struct Connector {
    mode: SslMode,
    tls: Option<MakeTlsConnector>,
    /// Where the connections' I/O runs.
    driver: Handle,
}

impl Connector {
    /// Reads the certificates that the URL names.
    pub fn new(url: &Url, driver: Handle) -> anyhow::Result<Self> {
        let tls = (url.mode != SslMode::Disable).then(|| tls(url)).transpose()?;
        Ok(Self {
            mode: url.mode,
            tls,
            driver,
        })
    }

    async fn attempt(&self, config: &mut Config, wire: Wire) -> Connected {
        config.ssl_mode(wire);
        match &self.tls {
            Some(tls) => config.connect(tls.clone()).await.map(drive),
            None => config.connect(NoTls).await.map(drive),
        }
    }

    async fn open(self, mut config: Config) -> Connected {
        let (first, second) = match self.mode {
            SslMode::Disable => (Wire::Disable, None),
            SslMode::Allow => (Wire::Disable, Some(Wire::Require)),
            SslMode::Prefer => (Wire::Prefer, Some(Wire::Disable)),
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Wire::Require, None),
        };
        match (self.attempt(&mut config, first).await, second) {
            (Err(error), Some(second)) => self.attempt(&mut config, second).await.map_err(|_| error),
            (outcome, _) => outcome,
        }
    }
}

/// A connection's error also reaches whoever is using its client, so it is not reported here.
fn drive((client, connection): (Client, impl Future + Send + 'static)) -> (Client, JoinHandle<()>) {
    let task = tokio::spawn(async {
        connection.await;
    });
    (client, task)
}

impl deadpool_postgres::Connect for Connector {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Connected> {
        let task = AbortOnDropHandle::new(self.driver.spawn(self.clone().open(config.clone())));
        Box::pin(async move {
            match task.await {
                Ok(connected) => connected,
                // The runtime is shutting down, and the caller's deadline ends this wait.
                Err(_) => std::future::pending().await,
            }
        })
    }
}

fn tls(url: &Url) -> anyhow::Result<MakeTlsConnector> {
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
                .set_ca_file(&path)
                .ok()
                .with_context(|| format!("sslrootcert {} is not a readable PEM file", path.display()))?;
        }
        None if url.roots == Roots::System => {}
        None if url.mode >= SslMode::VerifyCa => bail!("its sslmode needs sslrootcert: a PEM file, or `system`"),
        None => builder.set_verify(SslVerifyMode::NONE),
    }
    if let Some(certificate) = &url.certificate {
        builder
            .set_certificate_chain_file(certificate)
            .ok()
            .context("sslcert is not a readable PEM file")?;
        let key = url.key.as_ref().unwrap_or(certificate);
        builder
            .set_private_key_file(key, SslFiletype::PEM)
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
