//! Whom to connect to and how, once the files that the settings name have been read.

use postgres_openssl::MakeTlsConnector;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::settings::Settings;
use super::tls::tls;
use super::url::{SslMode, Url};
use crate::secrets::{Files, WrongSetting};

pub(super) struct Servers {
    pub hosts: Vec<Config>,
    pub mode: SslMode,
    pub tls: Option<MakeTlsConnector>,
}

impl Servers {
    pub fn new(settings: &Settings, files: &mut Files) -> Result<Self, WrongSetting> {
        let wrong_url = |fault: String| WrongSetting::new("postgres.url", fault);
        let text = files.secret("postgres.url", settings.url.as_deref(), settings.url_file.as_deref())?;
        let url: Url = text.unwrap_or_default().trim().parse().map_err(wrong_url)?;
        let password = files.secret("postgres.password", None, settings.password_file.as_deref())?;

        let mut hosts = url.hosts.clone();
        for host in &mut hosts {
            if host.get_application_name().is_none() {
                host.application_name("cart-replica");
            }
            if let Some(password) = &password {
                host.password(password);
            }
        }
        let uses_tls = url.mode != SslMode::Disable && !hosts.iter().all(is_socket);
        let tls = uses_tls.then(|| tls(&url, files)).transpose();
        Ok(Self {
            hosts,
            mode: url.mode,
            tls: tls.map_err(|error| wrong_url(error.to_string()))?,
        })
    }
}

/// libpq uses no TLS there, whatever `sslmode` says.
pub(super) fn is_socket(host: &Config) -> bool {
    matches!(host.get_hosts(), [Host::Unix(_)]) && host.get_hostaddrs().is_empty()
}
