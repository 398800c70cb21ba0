//! Who may ask: anyone on this machine, or whoever has a role's token.

use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderMap, HeaderName};
use bytes::Bytes;
use openssl::sha::sha256;
use subtle::{Choice, ConstantTimeEq};

use super::problem::Problem;
use crate::config::{Auth, Role, Tokens};

/// `role` is `None` for a route that takes no token.
pub(super) fn check(auth: &Auth, role: Option<Role>, headers: &HeaderMap) -> Result<(), Problem> {
    match role {
        _ if auth.is_local() => check_host(headers),
        Some(role) if auth.needs_token(role) => check_token(auth, role, headers),
        _ => Ok(()),
    }
}

/// A stream that ends once its token has been withdrawn.
pub(super) struct WhileAllowed {
    body: BoxBody,
    token: String,
    tokens: Tokens,
    /// When the tokens were made that it was last found among.
    checked: Option<Instant>,
}

impl WhileAllowed {
    /// The request must have been let in by a read token.
    pub fn guard(auth: &Auth, headers: &HeaderMap) -> impl FnOnce(BoxBody) -> Self + use<> {
        let token = bearer_token(headers).unwrap_or("").to_owned();
        let tokens = auth.read.clone();
        move |body| Self {
            body,
            token,
            tokens,
            checked: None,
        }
    }
}

impl MessageBody for WhileAllowed {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let renewed = Some(self.tokens.since());
        if self.checked != renewed && !is_among(&self.token, &self.tokens.get()) {
            return Poll::Ready(None);
        }
        self.checked = renewed;
        Pin::new(&mut self.body).poll_next(context)
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Any web page can point its own name at 127.0.0.1, but cannot change the host that it names.
fn check_host(headers: &HeaderMap) -> Result<(), Problem> {
    if text(headers, header::HOST).is_some_and(is_loopback) {
        return Ok(());
    }
    let detail = "with nothing under [auth], the Host header must name a loopback host";
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

fn check_token(auth: &Auth, role: Role, headers: &HeaderMap) -> Result<(), Problem> {
    let token = bearer_token(headers).unwrap_or("");
    let reads = is_among(token, &auth.read.get());
    let writes = is_among(token, &auth.write.get());
    let (allowed, setting) = match role {
        Role::Read => (reads, "auth.read"),
        Role::Write => (writes, "auth.write"),
    };
    if allowed {
        Ok(())
    } else if reads || writes {
        let detail = format!("the token has the other role; this route takes one of `{setting}`");
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    } else {
        let detail = format!("this route takes `Authorization: Bearer TOKEN`, with a token of `{setting}`");
        Err(Problem::new(StatusCode::UNAUTHORIZED, detail).with(header::WWW_AUTHENTICATE, "Bearer"))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Compares hashes, with every token, so that the time taken shows neither content nor length.
fn is_among(token: &str, tokens: &[String]) -> bool {
    let given = sha256(token.as_bytes());
    let mut found = Choice::from(0);
    for known in tokens {
        found |= sha256(known.as_bytes()).ct_eq(&given);
    }
    found.into()
}

fn is_loopback(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    };
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
