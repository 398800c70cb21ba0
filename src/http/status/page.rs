//! The page itself. It holds no data, so it needs no token.

use actix_web::HttpResponse;
use actix_web::http::header;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::http::endpoint::Request;
use crate::http::problem::Problem;

const HTML: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Its policy lets nothing run but its own script.
pub(in crate::http) async fn page(_: &(), _: Request) -> Result<HttpResponse, Problem> {
    let hash = |text: &str| BASE64_STANDARD.encode(openssl::sha::sha256(text.as_bytes()));
    let policy = format!(
        "default-src 'none'; connect-src 'self'; img-src data:; style-src 'sha256-{}'; script-src 'sha256-{}'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        hash(STYLE),
        hash(SCRIPT)
    );
    Ok(HttpResponse::Ok()
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, policy))
        .body(HTML.replacen("/*style*/", STYLE, 1).replacen("/*script*/", SCRIPT, 1)))
}
