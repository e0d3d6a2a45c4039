//! Whose doing a failed run was, as far as its own log can tell.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::diagnosis::Domain;

/// Whose doing a failed run was.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "blame", rename_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Blame {
    /// The machine or the centre killed it. The same job should run if sent again.
    System,
    /// Its own program, set-up or limits.
    User,
    /// It was cancelled or preempted.
    Nobody,
    /// The evidence does not say.
    Unknown,
}

/// What can bring an error about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "caused_by", rename_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
pub enum CausedBy {
    /// Only the job, as with a syntax error. It is evidence against no node.
    Job,
    /// The job or the machine, as with a missing file. Other runs may tell which.
    #[default]
    Either,
    /// Only the machine, as with an uncorrectable memory error.
    Machine,
}

impl CausedBy {
    /// For an error of which only the domain is known.
    pub fn usual(domain: Domain) -> Self {
        match domain {
            Domain::Node | Domain::Network | Domain::Storage => Self::Machine,
            Domain::Limit | Domain::Cancelled => Self::Job,
            Domain::Setup | Domain::Application | Domain::Unknown => Self::Either,
        }
    }
}

impl Blame {
    /// What the log says, before other runs are weighed.
    pub fn of_log(domain: Domain, caused_by: CausedBy) -> Self {
        judge(domain, caused_by).0
    }

    /// Why, in one sentence that the job's owner can be sent.
    pub fn reason_of_log(domain: Domain, caused_by: CausedBy) -> &'static str {
        judge(domain, caused_by).1
    }
}

fn judge(domain: Domain, caused_by: CausedBy) -> (Blame, &'static str) {
    use Blame::{Nobody, System, Unknown, User};
    use CausedBy::{Either, Job, Machine};
    match (domain, caused_by) {
        (Domain::Cancelled, _) => (Nobody, "The job was cancelled or preempted, and nothing had failed."),
        (Domain::Node, Machine) => (System, "A node failed under the job."),
        (Domain::Network, Machine) => (System, "The cluster's network failed under the job."),
        (Domain::Storage, Machine) => (System, "A file system failed under the job."),
        (_, Machine) => (System, "This error comes from the cluster, and not from the job."),
        (Domain::Limit, _) => (User, "The job reached a limit on its time, memory or other resources."),
        (Domain::Application, Job) => (User, "The program raised an error that no machine can cause."),
        (_, Job) => (User, "The error lies in the job's own script, options or build."),
        (Domain::Setup, Either) => {
            (User, "The job lacked something that it needs, and nothing points at the machine.")
        }
        (Domain::Application, Either) => {
            (User, "The program itself failed, and nothing points at the machine.")
        }
        (Domain::Unknown, Either) => (Unknown, "Nothing says why the job failed."),
        (Domain::Node | Domain::Network | Domain::Storage, Either) => {
            (Unknown, "Both a program and the machine can cause this error, and nothing yet tells which did.")
        }
    }
}
