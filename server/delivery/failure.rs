//! Why an attempt failed, and what follows from it.

use std::time::Duration;

const LONGEST_ERROR: usize = 500;

pub struct Failure {
    pub error: String,
    pub kind: FailureKind,
}

pub enum FailureKind {
    /// Nothing arrived, and a later attempt may fare better.
    Outage,
    /// The destination wants nothing for this long.
    Pause(Duration),
    /// The destination wants nothing ever again.
    Gone,
    /// Only some recipients have the mail. These others may take it later.
    Partial { waiting: Vec<String> },
}

impl Failure {
    pub fn new(kind: FailureKind, error: &str) -> Self {
        Self { kind, error: error.chars().filter(|c| !c.is_control()).take(LONGEST_ERROR).collect() }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(FailureKind::Outage, &format!("{:#}", error.into()))
    }
}
