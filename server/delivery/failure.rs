//! Why an attempt failed, and what follows from it.

use std::time::Duration;

const LONGEST_ERROR: usize = 500;

pub struct SendFailure {
    pub error: String,
    pub kind: SendFailureKind,
}

pub enum SendFailureKind {
    /// Nothing arrived, and a later attempt may fare better.
    Outage,
    /// The destination wants nothing for this long.
    Pause(Duration),
    /// The destination wants nothing ever again.
    Gone,
    /// Only some recipients have the mail. These others may take it later.
    Partial { waiting: Vec<String> },
}

impl SendFailure {
    pub fn new(kind: SendFailureKind, error: &str) -> Self {
        Self { kind, error: error.chars().filter(|c| !c.is_control()).take(LONGEST_ERROR).collect() }
    }
}

impl<E: Into<anyhow::Error>> From<E> for SendFailure {
    fn from(error: E) -> Self {
        Self::new(SendFailureKind::Outage, &format!("{:#}", error.into()))
    }
}
