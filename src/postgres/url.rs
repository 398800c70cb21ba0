//! `postgres.url`, with the meaning that libpq gives it.

use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::TargetSessionAttrs;

use super::conninfo::{self, Parameters};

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
    /// One for each host, so that each can be given a time limit of its own.
    pub(super) hosts: Vec<Config>,
    pub(super) mode: SslMode,
    pub(super) roots: Roots,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

const MALFORMED: &str = "it must look like postgres://user:password@host:5432/database?sslmode=verify-full, \
                         with any of @ / ? & % in the password percent-encoded, or like host=db dbname=carts";

/// libpq's parameters that make no difference here. The driver speaks only UTF-8 and no GSSAPI, and
/// only a server that takes writes will do.
const IGNORED: [&str; 7] = [
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "sslcompression",
    "target_session_attrs",
];

impl FromStr for Url {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let mut parameters = conninfo::parse(url).ok_or(MALFORMED)?;
        let mut take = |name| take_text(&mut parameters, name);
        let roots = match take("sslrootcert").as_deref() {
            None => Roots::Default,
            Some("system") => Roots::System,
            Some(path) => Roots::File(path.into()),
        };
        let mode = match (take("sslmode"), take("ssl").as_deref()) {
            (Some(name), None | Some("true")) => ssl_mode(&name)?,
            (None, None) if roots == Roots::System => SslMode::VerifyFull,
            (None, None) => SslMode::Prefer,
            (None, Some("true")) => SslMode::Require,
            (_, Some(_)) => return Err("its parameter `ssl` must be true: use sslmode".to_owned()),
        };
        if roots == Roots::System && mode != SslMode::VerifyFull {
            return Err("sslrootcert=system needs sslmode=verify-full".to_owned());
        }
        let certificate = take("sslcert").map(PathBuf::from);
        let key = take("sslkey").map(PathBuf::from);
        let lists = ["host", "hostaddr", "port"].map(|name| take(name).unwrap_or_default());
        Ok(Self {
            hosts: hosts(&common_config(parameters)?, lists.each_ref().map(String::as_str))?,
            mode,
            roots,
            certificate,
            key,
        })
    }
}

fn take_text(parameters: &mut Parameters, name: &str) -> Option<String> {
    let value = parameters.remove(name)?;
    Some(String::from_utf8_lossy(&value).into_owned())
}

/// From the parameters that are the driver's to read.
fn common_config(mut parameters: Parameters) -> Result<Config, String> {
    let password = parameters.remove("password");
    let mut query = String::new();
    for (name, value) in &parameters {
        let driver_s_name = match (name.as_str(), &value[..]) {
            ("gssencmode", b"disable" | b"prefer") | ("sslsni", b"1") => continue,
            (name, _) if IGNORED.contains(&name) => continue,
            ("keepalives_count", _) => "keepalives_retries",
            (name, _) => name,
        };
        query += &format!("{driver_s_name}={}&", percent_encode(value, NON_ALPHANUMERIC));
        if format!("postgres://?{query}").parse::<Config>().is_err() {
            // A password that was not encoded or quoted may have been taken for parameters.
            let is_plain = |text: &[u8]| !text.contains(&b'@') && !text.contains(&b' ');
            return Err(
                match parameters
                    .iter()
                    .all(|(name, value)| is_plain(name.as_bytes()) && is_plain(value))
                {
                    true => format!("its parameter `{name}` is unknown, is not supported, or has a wrong value"),
                    false => MALFORMED.to_owned(),
                },
            );
        }
    }
    let mut config: Config = format!("postgres://?{query}").parse().map_err(|_| MALFORMED)?;
    if let Some(password) = password {
        config.password(password);
    }
    Ok(config)
}

/// Takes the lists of hosts, of their addresses and of their ports. One port may stand for all.
fn hosts(common: &Config, lists: [&str; 3]) -> Result<Vec<Config>, String> {
    let [names, addresses, ports] = lists.map(|list| Vec::from_iter(list.split(',')));
    let count = names.len().max(addresses.len());
    let fits = |list: &[&str]| list.len() == count || list == [""];
    if !fits(&names) || !fits(&addresses) || !(fits(&ports) || ports.len() == 1) {
        return Err("its lists of hosts, addresses and ports differ in length".to_owned());
    }
    let host = |nth: usize| {
        let [name, address, port] = [&names, &addresses, &ports].map(|list| *list.get(nth).unwrap_or(&list[0]));
        if name.is_empty() && address.is_empty() {
            return Err("it names no host; for a Unix socket, add ?host=/var/run/postgresql");
        }
        let mut config = common.clone();
        if !name.is_empty() {
            config.host(name);
        }
        if !address.is_empty() {
            config.hostaddr(address.parse().map_err(|_| "its hostaddr must be an IP address")?);
        }
        if !port.is_empty() {
            config.port(port.parse().map_err(|_| MALFORMED)?);
        }
        if count > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        Ok(config)
    };
    Ok((0..count).map(host).collect::<Result<_, &str>>()?)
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
