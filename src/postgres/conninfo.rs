//! The two ways in which libpq takes a connection's parameters: a URL, or `host=db dbname=carts`.
//! tokio-postgres reads both too, but refuses many of libpq's parameters and cannot give back the rest.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// Each parameter's last value. A password need not be text.
pub(super) type Parameters = BTreeMap<String, Vec<u8>>;

/// `None` if it has neither form.
pub(super) fn parse(text: &str) -> Option<Parameters> {
    let text = text.trim();
    let url = text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://"));
    let mut parameters = url.map_or_else(|| parse_words(text), parse_url)?;
    parameters.retain(|_, value| !value.is_empty());
    Some(parameters)
}

/// `user:password@host:port,host:port/dbname?name=value&name=value`, where every part may be left out.
fn parse_url(url: &str) -> Option<Parameters> {
    // A password may have a bare question mark.
    let after_password = url.find(['@', '/']).unwrap_or(0);
    let query_at = url[after_password..]
        .find('?')
        .map_or(url.len(), |at| after_password + at);
    let (address, query) = url.split_at(query_at);
    let (login, location) = address.split_once('@').unwrap_or(("", address));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (servers, dbname) = location.split_once('/').unwrap_or((location, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = servers.split(',').map(split_port).collect::<Option<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", dbname),
    ];
    for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=')?);
    }
    let decode = |(name, value): (&str, &str)| (name.to_owned(), percent_decode_str(value).collect());
    Some(pairs.into_iter().map(decode).collect())
}

/// An IPv6 address is in brackets.
fn split_port(server: &str) -> Option<(&str, &str)> {
    match server.strip_prefix('[') {
        Some(bracketed) => bracketed
            .split_once("]:")
            .or_else(|| Some((bracketed.strip_suffix(']')?, ""))),
        None => Some(server.split_once(':').unwrap_or((server, ""))),
    }
}

/// `name=value name = 'a \'quoted\' value'`
fn parse_words(mut text: &str) -> Option<Parameters> {
    let mut parameters = Parameters::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=')?;
        let (value, rest) = take_value(rest.trim_start())?;
        parameters.insert(name.trim().to_owned(), value.into_bytes());
        text = rest.trim_start();
    }
    Some(parameters)
}

/// The value that the text starts with, and what follows it.
fn take_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let mut letters = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match letters.next() {
            None if quoted.is_some() => return None,
            None => break,
            Some('\\') => value.extend(letters.next()),
            Some('\'') if quoted.is_some() => break,
            Some(letter) if letter.is_whitespace() && quoted.is_none() => break,
            Some(letter) => value.push(letter),
        }
    }
    Some((value, letters.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_and_its_words_give_the_same_parameters() {
        for (url, words) in [
            (
                "postgres://u:p%20'?@db/carts",
                r"user=u password = 'p \'?' host=db dbname=carts",
            ),
            ("postgresql://db:1/carts?port=2&sslmode=", "host=db port=2 dbname=carts"),
            (
                "postgres://[::1]:1,b/?options=-c%20a%3Db",
                "host=::1,b port=1, options='-c a=b'",
            ),
            (
                "postgres:///carts?host=%2Frun&user=a@b",
                "dbname=carts host=/run user=a@b",
            ),
        ] {
            assert_eq!(parse(url).unwrap(), parse(words).unwrap(), "{url}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["db/carts", "host='db", "postgres://[::1/carts", "postgres://db?sslmode"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
