//! Errors, as `application/problem+json`.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName};
use serde_json::{Value, json};

pub struct Problem {
    status: StatusCode,
    detail: String,
    errors: Vec<Value>,
    headers: Vec<(HeaderName, String)>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let problem = Self {
            status,
            detail: detail.into(),
            errors: Vec::new(),
            headers: Vec::new(),
        };
        let passing = [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&status);
        if passing {
            problem.with(header::RETRY_AFTER, "1")
        } else {
            problem
        }
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn internal(error: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }

    pub fn with(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn with_errors(self, errors: Vec<Value>) -> Self {
        Self { errors, ..self }
    }

    pub fn into_response(self) -> HttpResponse {
        let mut body =
            json!({"title": self.status.canonical_reason(), "status": self.status.as_u16(), "detail": self.detail});
        if !self.errors.is_empty() {
            body["errors"] = self.errors.into();
        }
        let mut response = HttpResponse::build(self.status);
        for header in self.headers {
            response.insert_header(header);
        }
        response.content_type("application/problem+json").body(body.to_string())
    }
}
