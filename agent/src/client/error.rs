use std::time::{Duration, SystemTime};

use chrono::DateTime;
use rapsheet_ingest::receipt::{Problem, Receipt};
use ureq::Body;
use ureq::http::{Response, StatusCode, header};

/// A wrong `Retry-After` must not silence a client for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Why a request failed, by what can be done about it.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The server is unreachable, busy or broken. The same request may succeed later.
    #[error("{message}")]
    Transient { message: String, retry_after: Option<Duration> },
    /// The address, token or certificates are wrong, so no request can succeed until someone mends them.
    #[error("{0}")]
    Setup(String),
    /// The server will never take this request.
    #[error("the server refused ({status}): {detail}")]
    Refused { status: StatusCode, detail: String, receipt: Option<Receipt> },
}

impl ClientError {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient { .. })
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Transient { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// A write creates whatever it names, so if there is no such route, the server's address is wrong.
    pub(super) fn of_write(self) -> Self {
        match self {
            Self::Refused { status: StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED, .. } => {
                Self::Setup(format!("{self}; check --server"))
            }
            error => error,
        }
    }

    pub(super) fn from_transport(server: &str, error: &ureq::Error) -> Self {
        let message = format!("cannot reach {server}: {error}");
        if is_untrusted(error) {
            Self::Setup(format!("{message}; if the site has its own CA, name it with --ca-file"))
        } else if matches!(error, ureq::Error::Json(_)) {
            Self::Setup(format!("{server} does not answer as rapsheet does: check --server"))
        } else {
            Self::Transient { message, retry_after: None }
        }
    }

    pub(super) fn from_response(server: &str, mut response: Response<Body>) -> Self {
        let status = response.status();
        let text_of = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let retry_after = text_of(header::RETRY_AFTER).and_then(|text| parse_delay(&text, SystemTime::now()));
        let location = text_of(header::LOCATION);
        // A proxy's error page is no problem document, and says nothing of the request itself.
        let problem = response.body_mut().read_json::<Problem>().ok();
        let from_rapsheet = problem.is_some();
        let (detail, receipt) = match problem {
            Some(problem) => (problem.detail, problem.receipt),
            None => ("it gave no reason".to_owned(), None),
        };
        match status.as_u16() {
            408 | 425 | 429 | 500.. => {
                let message = format!("{server} cannot take the request now ({status}): {detail}");
                Self::Transient { message, retry_after }
            }
            401 => Self::Setup(format!("{server} does not accept the token ({status}): {detail}")),
            403 => Self::Setup(format!("{server} does not permit the request ({status}): {detail}")),
            300..=399 => Self::Setup(format!(
                "{server} redirects to {}: give the final address with --server",
                location.as_deref().unwrap_or("another address")
            )),
            code if from_rapsheet || code == 413 => Self::Refused { status, detail, receipt },
            _ => Self::Setup(format!("{server} does not answer as rapsheet does ({status}): check --server")),
        }
    }
}

/// Whether the server's certificate was refused, or there is no CA to check it against.
fn is_untrusted(error: &ureq::Error) -> bool {
    use rustls::Error::{General, InvalidCertificate, NoCertificatesPresented};
    let cause = match error {
        ureq::Error::Rustls(cause) => Some(cause),
        ureq::Error::Io(error) => error.get_ref().and_then(|cause| cause.downcast_ref()),
        _ => None,
    };
    matches!(cause, Some(InvalidCertificate(_) | NoCertificatesPresented | General(_)))
}

/// `Retry-After` holds either seconds or a date.
fn parse_delay(text: &str, now: SystemTime) -> Option<Duration> {
    let delay = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => SystemTime::from(DateTime::parse_from_rfc2822(text).ok()?).duration_since(now).ok()?,
    };
    Some(delay.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16, body: &str) -> ClientError {
        let response = Response::builder().status(status).header("retry-after", "7");
        ClientError::from_response("http://example.org", response.body(Body::builder().data(body)).unwrap())
    }

    #[test]
    fn only_rapsheet_or_a_size_limit_refuses_for_good() {
        let problem = r#"{"title": "Unprocessable Entity", "status": 422, "detail": "bad id"}"#;
        assert!(matches!(answer(422, problem), ClientError::Refused { .. }));
        assert!(matches!(answer(413, "<html>"), ClientError::Refused { .. }));
        for (status, body) in
            [(404, "<html>"), (400, r#"{"message": "from a gateway"}"#), (401, "{}"), (403, "{}"), (302, "")]
        {
            assert!(matches!(answer(status, body), ClientError::Setup(_)), "{status}");
        }
        for status in [429, 500, 502, 503] {
            assert_eq!(answer(status, "").retry_after(), Some(Duration::from_secs(7)), "{status}");
        }
    }

    #[test]
    fn a_refused_certificate_is_told_by_its_type() {
        let is_transient =
            |cause: std::io::Error| ClientError::from_transport("server", &cause.into()).is_transient();
        let unknown = rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer);
        assert!(!is_transient(std::io::Error::other(unknown)));
        assert!(is_transient(std::io::Error::other("no route to certificates.example.org")));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_bounded() {
        let now = SystemTime::UNIX_EPOCH;
        assert_eq!(parse_delay("Thu, 01 Jan 1970 00:01:30 GMT", now), Some(Duration::from_secs(90)));
        assert_eq!(parse_delay("999999", now), Some(LONGEST_RETRY_AFTER));
        assert_eq!(parse_delay("soon", now), None);
    }
}
