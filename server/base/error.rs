//! The one error of the server. `web::errors` renders it.

use rapsheet_ingest::receipt::{LineError, Receipt};
use sqlx::postgres::{PgDatabaseError, PgSeverity};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadInput(String),
    /// Some records were refused; the others are stored.
    #[error("{0}")]
    BadLines(Receipt),
    #[error("sign in, or send a valid token as `Authorization: Bearer TOKEN`")]
    Unauthenticated,
    /// What the caller sent does not prove who they are.
    #[error("{0}")]
    BadCredential(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Gone(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    TooSlow(String),
    #[error("{0}")]
    UnsupportedEncoding(String),
    #[error("{0}")]
    Busy(String),
    #[error("{}", why_unavailable(.0))]
    Unavailable(#[source] anyhow::Error),
    #[error("the server failed; its log has the cause")]
    Internal(#[source] anyhow::Error),
}

impl Error {
    pub fn bad_input(cause: impl std::fmt::Display) -> Self {
        Self::BadInput(cause.to_string())
    }

    /// A page shows this at the form's field of that name.
    pub fn in_field(name: &str, cause: impl std::fmt::Display) -> Self {
        Self::BadInput(format!("`{name}`: {cause}"))
    }
}

impl From<LineError> for Error {
    /// For a body that holds only that line.
    fn from(error: LineError) -> Self {
        Self::BadLines(Receipt { stored: 0, error_count: 1, errors: vec![error] })
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        match &error {
            Io(_) | PoolClosed | PoolTimedOut | Protocol(_) | Tls(_) => Self::Unavailable(error.into()),
            Database(refusal) if ends_session(&**refusal) => Self::Unavailable(error.into()),
            Database(refusal) => match refusal.code().as_deref().unwrap_or_default() {
                "22021" | "22P05" => Self::BadInput("text must not hold a NUL character".into()),
                "22008" => Self::BadInput("a time is out of range".into()),
                // Raised by the trigger `hold_clusters`.
                "55006" => Self::Busy(refusal.message().into()),
                // A foreign key. Writers look up what they refer to, so it was there a moment ago.
                "23503" => Self::Busy("what this refers to has just been deleted".into()),
                // Connection, rollback, resources, shutdown, I/O, and a standby that is read-only.
                code if ["08", "40", "53", "57", "58", "25006"]
                    .iter()
                    .any(|class| code.starts_with(class)) =>
                {
                    Self::Unavailable(error.into())
                }
                _ => Self::Internal(error.into()),
            },
            _ => Self::Internal(error.into()),
        }
    }
}

fn why_unavailable(cause: &anyhow::Error) -> &'static str {
    let code =
        cause.downcast_ref().and_then(sqlx::Error::as_database_error).and_then(|refusal| refusal.code());
    match code.as_deref() {
        Some("57014") => {
            "a query was cancelled at the server's time limit (--max-query-time); ask for less, or try again"
        }
        _ => "storage is away, overloaded or out of space; try again shortly",
    }
}

fn ends_session(refusal: &dyn sqlx::error::DatabaseError) -> bool {
    let severity = refusal.try_downcast_ref().map(PgDatabaseError::severity);
    matches!(severity, Some(PgSeverity::Fatal | PgSeverity::Panic))
}

impl From<std::io::Error> for Error {
    /// Unwraps the refusal of a body's reader. Anything else is our own disk failing.
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Unavailable(error.into()))
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.into())
    }
}

impl From<askama::Error> for Error {
    fn from(error: askama::Error) -> Self {
        Self::Internal(error.into())
    }
}
