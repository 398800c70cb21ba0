//! Connection URLs as libpq reads them. tokio-postgres knows only part of its TLS parameters.

use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::TargetSessionAttrs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Roots {
    /// `~/.postgresql/root.crt`, if it exists.
    Default,
    System,
    File(PathBuf),
}

/// Holds a password, so it has no `Debug` or `Display`, and its errors never quote it.
#[derive(Clone)]
pub struct Url {
    pub(super) config: tokio_postgres::Config,
    pub(super) mode: SslMode,
    pub(super) roots: Roots,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

const MALFORMED: &str = "it must look like postgres://user:password@host:5432/database?sslmode=verify-full, \
                         with any of @ / ? & % in the password percent-encoded";

impl FromStr for Url {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let rest = url
            .trim()
            .strip_prefix("postgres://")
            .or(url.trim().strip_prefix("postgresql://"))
            .ok_or(MALFORMED)?;
        let host_at = rest.find(['@', '/']).unwrap_or(0);
        let (address, query) = rest[host_at..]
            .find('?')
            .map_or((rest, "?"), |at| rest.split_at(host_at + at));

        let mut mode = None;
        let mut roots = Roots::Default;
        let mut certificate = None;
        let mut key = None;
        let mut passed = Vec::new();
        for parameter in query[1..].split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or(MALFORMED)?;
            match (name, &*percent_decode_str(value).decode_utf8_lossy()) {
                ("sslmode", value) => mode = Some(ssl_mode(value)?),
                ("ssl", "true") => mode = Some(SslMode::Require),
                ("sslrootcert", "system") => roots = Roots::System,
                ("sslrootcert", path) => roots = Roots::File(path.into()),
                ("sslcert", path) => certificate = Some(path.into()),
                ("sslkey", path) => key = Some(path.into()),
                ("gssencmode", "disable" | "prefer") => {}
                _ if driver_takes(parameter) => passed.push(parameter),
                _ if query.contains('@') => return Err(MALFORMED.to_owned()),
                _ => return Err(format!("its parameter `{name}` is unknown or has a wrong value")),
            }
        }

        let mode = mode.unwrap_or(if roots == Roots::System {
            SslMode::VerifyFull
        } else {
            SslMode::Prefer
        });
        if roots == Roots::System && mode != SslMode::VerifyFull {
            return Err("sslrootcert=system needs sslmode=verify-full".to_owned());
        }
        let mut config: tokio_postgres::Config =
            format!("postgres://{address}?{}", passed.join("&").replace('@', "%40"))
                .parse()
                .map_err(|_| MALFORMED)?;
        match config.get_hosts().len().max(config.get_hostaddrs().len()) {
            0 => return Err("it names no host; for a Unix socket, add ?host=/var/run/postgresql".to_owned()),
            1 => {}
            _ => _ = config.target_session_attrs(TargetSessionAttrs::ReadWrite),
        }
        Ok(Self {
            config,
            mode,
            roots,
            certificate,
            key,
        })
    }
}

fn driver_takes(parameter: &str) -> bool {
    let url = format!("postgres://user@host?{parameter}");
    url.parse::<tokio_postgres::Config>().is_ok()
}

fn ssl_mode(name: &str) -> Result<SslMode, &'static str> {
    Ok(match name {
        "disable" => SslMode::Disable,
        "allow" => SslMode::Allow,
        "prefer" => SslMode::Prefer,
        "require" => SslMode::Require,
        "verify-ca" => SslMode::VerifyCa,
        "verify-full" => SslMode::VerifyFull,
        _ => return Err("its sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
    })
}
