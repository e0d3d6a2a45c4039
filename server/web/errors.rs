//! Errors as `application/problem+json`. Inner causes are logged, never shown.

use axum::Json;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bstr::ByteSlice;
use rapsheet_ingest::receipt::{Problem, Receipt};

use crate::base::error::Error;

pub const PROBLEM_JSON: &str = "application/problem+json";
const RETRY_AFTER_SECONDS: u16 = 5;

/// The `Problem` is also left in the response's extensions, where the pages find it to render it as HTML.
fn problem_response(status: StatusCode, detail: String, receipt: Option<Receipt>) -> Response {
    let title = status.canonical_reason().unwrap_or("Error").into();
    let problem = Problem { title, status: status.as_u16(), detail, receipt };
    let mut response = (status, [(CONTENT_TYPE, PROBLEM_JSON)], Json(&problem)).into_response();
    let headers = response.headers_mut();
    match status {
        StatusCode::UNAUTHORIZED => headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            headers.insert(RETRY_AFTER, RETRY_AFTER_SECONDS.into())
        }
        _ => None,
    };
    response.extensions_mut().insert(problem);
    response
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::BadInput(_) | Self::BadLines(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Unauthenticated | Self::BadCredential(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Gone(_) => StatusCode::GONE,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::UnsupportedEncoding(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable(cause) => {
                tracing::warn!(%cause, "storage is unavailable");
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Internal(cause) => {
                tracing::error!(cause = format!("{cause:#}"), "a request failed");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        let detail = self.to_string();
        let receipt = if let Self::BadLines(receipt) = self { Some(receipt) } else { None };
        problem_response(status, detail, receipt)
    }
}

/// Gives the plain-text refusals of axum and its layers the form of our own.
pub async fn as_problem(response: Response) -> Response {
    let status = response.status();
    let is_plain =
        response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !(is_plain && (status.is_client_error() || status.is_server_error())) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 16 * 1024).await.unwrap_or_default();
    let detail = match status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            "the body is over the limit for one record (--max-record-size)".into()
        }
        _ if text.is_empty() => status.canonical_reason().unwrap_or_default().to_lowercase(),
        _ => text.to_str_lossy().into_owned(),
    };
    let mut problem = problem_response(status, detail, None);
    parts.headers.remove(CONTENT_TYPE);
    parts.headers.remove(CONTENT_LENGTH);
    problem.headers_mut().extend(parts.headers);
    problem
}
