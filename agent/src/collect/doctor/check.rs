//! What one check found.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Grade {
    #[strum(serialize = "ok")]
    Passed,
    /// There was nothing to try it on.
    #[strum(serialize = "skip")]
    Skipped,
    /// Jobs arrive, but something is worse than it need be.
    #[strum(serialize = "warn")]
    Warning,
    #[strum(serialize = "FAIL")]
    Failed,
}

pub struct Check {
    pub grade: Grade,
    name: &'static str,
    found: String,
    mend: Option<String>,
}

impl Check {
    pub fn passed(name: &'static str, found: impl Into<String>) -> Self {
        Self { grade: Grade::Passed, name, found: found.into(), mend: None }
    }

    pub fn skipped(name: &'static str, why: impl Into<String>) -> Self {
        Self { grade: Grade::Skipped, ..Self::passed(name, why) }
    }

    pub fn warning(name: &'static str, found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { grade: Grade::Warning, name, found: found.into(), mend: Some(mend.into()) }
    }

    pub fn failed(name: &'static str, found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { grade: Grade::Failed, ..Self::warning(name, found, mend) }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Users choose their paths, and root reads this in a terminal.
        let plain = |text: &str| text.replace(char::is_control, " ");
        write!(f, "{:4}  {:11}  {}", self.grade, self.name, plain(&self.found))?;
        self.mend.iter().try_for_each(|mend| write!(f, "\n{:19}To mend it: {}", "", plain(mend)))
    }
}

pub fn length(time: TimeDelta) -> String {
    humantime::format_duration(Duration::from_secs(time.num_seconds().unsigned_abs())).to_string()
}

pub fn ago(time: DateTime<Utc>) -> String {
    format!("{} ago", length(Utc::now() - time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_can_neither_forge_a_line_nor_steer_the_terminal() {
        let check = Check::passed("logs", "a\nFAIL\x1b[2J");
        assert_eq!(check.to_string(), "ok    logs         a FAIL [2J");
    }
}
