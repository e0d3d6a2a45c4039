use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

/// A job's state, in Slurm's words.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    IntoStaticStr,
    VariantArray,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(
    feature = "sqlx",
    derive(sqlx::Type),
    sqlx(type_name = "job_state", rename_all = "SCREAMING_SNAKE_CASE")
)]
#[serde(try_from = "String", rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs, reason = "Slurm documents its states")]
pub enum JobState {
    BootFail,
    Cancelled,
    Completed,
    Completing,
    Configuring,
    Deadline,
    Failed,
    NodeFail,
    OutOfMemory,
    Pending,
    Preempted,
    Requeued,
    Resizing,
    Revoked,
    Running,
    SpecialExit,
    Suspended,
    Timeout,
}

/// Text that is none of Slurm's states.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no job state: use one of {all}", all = JobState::VARIANTS.iter().join(", "))]
pub struct InvalidJobState(String);

impl JobState {
    /// Slurm's word for it.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether the run is over.
    pub fn has_ended(self) -> bool {
        use JobState::*;
        !matches!(self, Completing | Configuring | Pending | Running | Suspended)
    }

    /// Whether the state alone says that the run did not succeed.
    pub fn is_failure(self) -> bool {
        use JobState::*;
        matches!(
            self,
            BootFail | Cancelled | Deadline | Failed | NodeFail | OutOfMemory | Preempted | Timeout
        )
    }

    /// The short form that `squeue` and `sacct` print.
    fn code(self) -> &'static str {
        match self {
            Self::BootFail => "BF",
            Self::Cancelled => "CA",
            Self::Completed => "CD",
            Self::Completing => "CG",
            Self::Configuring => "CF",
            Self::Deadline => "DL",
            Self::Failed => "F",
            Self::NodeFail => "NF",
            Self::OutOfMemory => "OOM",
            Self::Pending => "PD",
            Self::Preempted => "PR",
            Self::Requeued => "RQ",
            Self::Resizing => "RS",
            Self::Revoked => "RV",
            Self::Running => "R",
            Self::SpecialExit => "SE",
            Self::Suspended => "S",
            Self::Timeout => "TO",
        }
    }
}

impl FromStr for JobState {
    type Err = InvalidJobState;

    /// Also takes any letter case, Slurm's codes, `CANCELLED by 1000` and a cut `OUT_OF_ME+`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let word = text.split_whitespace().next().unwrap_or_default().to_ascii_uppercase();
        let word = match word.as_str() {
            "CANCELED" => "CANCELLED",
            "REQUEUE_HOLD" | "REQUEUE_FED" => "REQUEUED",
            "EXPEDITING" | "RESV_DEL_HOLD" => "PENDING",
            "SIGNALING" => "RUNNING",
            "STAGE_OUT" => "COMPLETING",
            "STOPPED" => "SUSPENDED",
            word => word,
        };
        let matches = |state: &&Self| match word.strip_suffix('+') {
            Some(start) => state.as_str().starts_with(start),
            None => word == state.as_str() || word == state.code(),
        };
        let found = Self::VARIANTS.iter().filter(matches).exactly_one();
        found.copied().map_err(|_| InvalidJobState(text.chars().take(40).collect()))
    }
}

impl TryFrom<String> for JobState {
    type Error = InvalidJobState;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_read_as_slurm_prints_them() {
        assert_eq!("CANCELLED by 1000".parse(), Ok(JobState::Cancelled));
        assert_eq!("OUT_OF_ME+".parse(), Ok(JobState::OutOfMemory));
        assert_eq!("nf".parse(), Ok(JobState::NodeFail));
        assert_eq!("EXPEDITING".parse(), Ok(JobState::Pending));
        assert_eq!("STAGE_OUT".parse(), Ok(JobState::Completing));
        assert!("COMPLET+".parse::<JobState>().is_err());
        assert!("broken".parse::<JobState>().unwrap_err().to_string().contains("NODE_FAIL"));
    }
}
