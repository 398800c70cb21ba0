//! Errors, as `application/problem+json`.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName};
use actix_web::{HttpResponse, ResponseError};

use crate::runtime::OffloadError;
use crate::wire::{self, ProblemKind, RefusedEvent};

const RETRY_AFTER_SECONDS: &str = "1";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub(super) struct Problem {
    /// The pod has turned a reader away to protect the others.
    pub is_shedding: bool,
    kind: Option<ProblemKind>,
    status: StatusCode,
    detail: String,
    errors: Vec<RefusedEvent>,
    headers: Vec<(HeaderName, String)>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let problem = Self {
            is_shedding: false,
            kind: None,
            status,
            detail: detail.into(),
            errors: Vec::new(),
            headers: Vec::new(),
        };
        match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                problem.with(header::RETRY_AFTER, RETRY_AFTER_SECONDS)
            }
            _ => problem,
        }
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn overloaded(detail: impl Into<String>) -> Self {
        Self {
            is_shedding: true,
            ..Self::unavailable(detail)
        }
    }

    pub fn incomplete(detail: impl Into<String>) -> Self {
        Self {
            kind: Some(ProblemKind::Incomplete),
            ..Self::unavailable(detail)
        }
    }

    pub fn internal(error: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }

    pub fn with(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn with_errors(self, errors: Vec<RefusedEvent>) -> Self {
        Self { errors, ..self }
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        for header in &self.headers {
            response.insert_header(header.clone());
        }
        response.content_type("application/problem+json").json(wire::Problem {
            kind: self.kind,
            title: self.status.canonical_reason().unwrap_or_default().to_owned(),
            status: self.status.as_u16(),
            detail: self.detail.clone(),
            errors: self.errors.clone(),
        })
    }
}

impl From<OffloadError> for Problem {
    fn from(error: OffloadError) -> Self {
        match error {
            OffloadError::Busy(_) => Self::overloaded(format!("the pod has too many heavy requests: {error}")),
            OffloadError::Panicked => Self::internal(error),
        }
    }
}
