//! What the REST API answers to a body of records, and to any request that fails.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What became of a body of records.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Receipt {
    /// How many records are stored, repeats included.
    pub stored: u64,
    /// How many were refused.
    pub error_count: u64,
    /// The first 1,000 of those.
    pub errors: Vec<LineError>,
}

/// Why one record was refused.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LineError {
    /// Counted from 1.
    pub line: u64,
    /// The field at fault, if it is one.
    pub field: Option<String>,
    /// What is wrong.
    pub reason: String,
}

/// An error, as RFC 9457 describes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Problem {
    /// The name of the status.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// The cause.
    pub detail: String,
    /// Given if some records of a body were refused.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub receipt: Option<Receipt>,
}

impl Receipt {
    /// How many refused records are listed.
    pub const MAX_ERRORS: usize = 1000;

    /// Counts a refused record, and lists it if there is room.
    pub fn refuse(&mut self, error: LineError) {
        self.error_count += 1;
        if self.errors.len() < Self::MAX_ERRORS {
            self.errors.push(error);
        }
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} stored, {} refused", self.stored, self.error_count)?;
        match self.errors.first() {
            Some(error @ LineError { line, field: Some(_), .. }) => write!(f, "; line {line}, field {error}"),
            Some(error) => write!(f, "; line {}: {error}", error.line),
            None => Ok(()),
        }
    }
}

/// Without the line, which a client knows by another number.
impl fmt::Display for LineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}
