//! Who may ask: anyone on this machine, or whoever has a role's token.

use std::net::IpAddr;

use actix_web::HttpRequest;
use actix_web::http::{StatusCode, header};
use openssl::sha::sha256;
use subtle::{Choice, ConstantTimeEq};

use super::Problem;
use crate::config::{Auth, Role};

pub fn check(auth: &Auth, role: Option<Role>, request: &HttpRequest) -> Result<(), Problem> {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    if auth.is_local() {
        // Any web page can point its own name at 127.0.0.1, but cannot change the host that it names.
        if text(header::HOST).is_some_and(is_loopback) {
            return Ok(());
        }
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "with nothing under [auth], the Host header must name a loopback host",
        ));
    }
    let Some(role) = role.filter(|&role| auth.needs_token(role)) else {
        return Ok(());
    };

    let token = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let token = token
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim());
    let (reads, writes) = (is_among(token, &auth.read), is_among(token, &auth.write));
    let (allowed, setting) = if role == Role::Read {
        (reads, "auth.read")
    } else {
        (writes, "auth.write")
    };
    if allowed {
        Ok(())
    } else if reads || writes {
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("the token has the other role; this route takes one of `{setting}`"),
        ))
    } else {
        let detail = format!("this route takes `Authorization: Bearer TOKEN`, with a token of `{setting}`");
        Err(Problem::new(StatusCode::UNAUTHORIZED, detail).with(header::WWW_AUTHENTICATE, "Bearer"))
    }
}

/// Compares hashes, with every token, so that the time taken shows neither content nor length.
fn is_among(token: &str, tokens: &[String]) -> bool {
    let given = sha256(token.as_bytes());
    tokens
        .iter()
        .fold(Choice::from(0), |found, known| {
            found | sha256(known.as_bytes()).ct_eq(&given)
        })
        .into()
}

fn is_loopback(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    };
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
