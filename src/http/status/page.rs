//! The page itself. It holds no data, so it needs no token.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::http::header;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::http::endpoint::Request;
use crate::http::problem::Problem;

const HTML: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Each after those that it imports.
const SCRIPTS: [&str; 9] = [
    include_str!("scripts/dom.js"),
    include_str!("scripts/fields.js"),
    include_str!("scripts/polling.js"),
    include_str!("scripts/state.js"),
    include_str!("scripts/health.js"),
    include_str!("scripts/groups.js"),
    include_str!("scripts/carts.js"),
    include_str!("scripts/panel.js"),
    include_str!("scripts/main.js"),
];

/// The modules as one, so that the page is one response. No two may declare the same name.
fn script() -> String {
    let lines = SCRIPTS.into_iter().flat_map(str::lines);
    Vec::from_iter(lines.filter(|line| !line.starts_with("import "))).join("\n")
}

struct Page {
    html: String,
    /// It lets nothing run but the page's own script.
    policy: String,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    let hash = |text: &str| BASE64_STANDARD.encode(openssl::sha::sha256(text.as_bytes()));
    let script = script();
    let policy = format!(
        "default-src 'none'; connect-src 'self'; img-src data:; style-src 'sha256-{}'; script-src 'sha256-{}'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        hash(STYLE),
        hash(&script)
    );
    let html = HTML.replacen("/*style*/", STYLE, 1).replacen("/*script*/", &script, 1);
    Page { html, policy }
});

pub(in crate::http) async fn page(_: &(), _: Request) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok()
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, PAGE.policy.as_str()))
        .body(PAGE.html.as_str()))
}
