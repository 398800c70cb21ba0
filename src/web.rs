//! Requests to other services over HTTP, each bounded in time and size.

use std::error::Error;
use std::path::Path;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder, StatusCode, Url};

const MAX_BODY_BYTES: usize = 16 << 20;

/// The error never quotes it, since it may hold a password.
pub fn url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| "it must be a URL that starts with http:// or https://".to_owned())
}

/// Whether it can stand in an `Authorization` header.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// `ca` has the certificates to trust in place of the system's. Credentials go only where they are sent, so it
/// takes no proxy and no redirect.
pub fn builder(ca: Option<&Path>) -> Result<ClientBuilder, String> {
    let mut builder = Client::builder().no_proxy().redirect(Policy::none());
    if let Some(path) = ca {
        let pem = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        if certificates.is_empty() {
            return Err(format!("{} holds no certificate in PEM", path.display()));
        }
        builder = builder.tls_certs_only(certificates);
    }
    Ok(builder)
}

/// For a request now and then, from any thread.
#[cfg(feature = "server")]
pub fn client(ca: Option<&Path>, timeout: std::time::Duration) -> Result<Client, String> {
    // A kept connection would belong to the thread that opened it, which may be busy.
    let builder = builder(ca)?.timeout(timeout).pool_max_idle_per_host(0);
    builder.build().map_err(|error| cause(&error))
}

/// The error follows the service's name in a sentence.
pub async fn fetch(request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), String> {
    let mut response = request.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(format!("answers with more than {} MiB", MAX_BODY_BYTES >> 20));
        }
    }
    Ok((response.status(), body))
}

/// It follows the service's name in a sentence.
pub fn failed(error: reqwest::Error) -> String {
    match error.is_timeout() {
        true => "does not answer in time".to_owned(),
        false => format!("cannot be reached: {}", cause(&error)),
    }
}

/// The innermost. The others only say that a request failed, and quote its URL.
pub fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
