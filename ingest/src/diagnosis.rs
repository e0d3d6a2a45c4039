//! The cause, signature and origin of one run.

use chrono::NaiveDateTime;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::blame::CausedBy;
use crate::nodes::NodeName;
use crate::secrets::hide_secrets;

const MAX_TEXT: usize = 1_000;

/// What a run's logs and facts show. The default is a run in which nothing shows a failure.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Diagnosis {
    /// Whether anything shows a failure.
    pub failed: bool,
    /// The error that started the cascade.
    pub cause: Option<Cause>,
    /// What makes this the same failure as others.
    pub signature: Option<Signature>,
    /// The nodes where the cause arose. Origin is not guilt.
    pub origin: Vec<Origin>,
    /// How widely it arose.
    pub origin_scope: OriginScope,
    /// Other hosts that the log names around the failure.
    pub bystanders: Vec<NodeName>,
    /// The errors that followed from the cause, folded.
    pub fallout: Vec<Fallout>,
    /// Why this line won, and why these nodes.
    pub why: Option<Why>,
    /// The time that the log prints nearest to the cause, in the cluster's own zone.
    pub logged_at: Option<NaiveDateTime>,
}

impl Diagnosis {
    /// With `[secret]` for the secrets in all that it quotes, as [`diagnose`](crate::diagnose) returns it.
    #[must_use]
    pub fn without_secrets(mut self) -> Self {
        let cause = self.cause.iter_mut().flat_map(|cause| {
            [&mut cause.text].into_iter().chain(&mut cause.source_location).chain(&mut cause.frames)
        });
        let signature = self
            .signature
            .iter_mut()
            .flat_map(|signature| [&mut signature.title].into_iter().chain(&mut signature.variant));
        for text in cause.chain(signature).chain(self.fallout.iter_mut().map(|fallout| &mut fallout.text)) {
            *text = hide_secrets(text).chars().take(MAX_TEXT).collect();
        }
        self
    }
}

/// The error that started a cascade.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Cause {
    /// The log that holds it; none if the scheduler's state is all there is.
    pub file: Option<String>,
    /// Its line, from 1.
    pub line: Option<u64>,
    /// It is a line of a node's own log, so it has no `file`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_node_log: bool,
    /// Any user could have written that line to the node's log.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unproven: bool,
    /// Whose problem it is.
    pub domain: Domain,
    /// What can bring such an error about.
    pub caused_by: CausedBy,
    /// The error as printed but for its secrets, in at most 1,000 characters.
    pub text: String,
    /// The place in the program's source, as in `solver.f90:212`.
    pub source_location: Option<String>,
    /// The top stack frames, demangled, innermost first.
    pub frames: Vec<String>,
}

/// What makes two causes the same failure, across jobs, users and clusters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Signature {
    /// Opaque, stable and safe in a URL.
    pub id: String,
    /// A few words for a list.
    pub title: String,
    /// What to do about it.
    pub advice: Option<String>,
    /// What tells crashes of one signature apart: a source location or the top frames.
    pub variant: Option<String>,
}

/// A node where the cause arose.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Origin {
    /// Its name.
    pub name: NodeName,
    /// Its other names, each proven.
    #[serde(default)]
    pub aliases: Vec<NodeName>,
    /// The ranks on it that met the cause, up to 1,000.
    #[serde(default)]
    pub ranks: Vec<u32>,
    /// How many such ranks there are.
    #[serde(default)]
    pub rank_count: u32,
    /// The GPU, by index or PCI address.
    #[serde(default)]
    pub gpu: Option<String>,
    /// The host was derived from a rank and the allocation; no log names it.
    #[serde(default)]
    pub inferred: bool,
}

/// Errors of one kind that followed from the cause.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Fallout {
    /// The log that holds the first of them.
    pub file: String,
    /// The line of the first.
    pub line: u64,
    /// The first, as printed.
    pub text: String,
    /// How many lines are like it.
    pub count: u64,
    /// How many ranks printed one, as far as the lines say.
    pub ranks: u32,
}

/// The reasoning behind a diagnosis, a sentence each.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Why {
    /// Why this line is the cause.
    pub cause: String,
    /// Why these nodes are the origin, or why none is.
    pub origin: String,
}

/// Whose problem a failure is.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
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
#[cfg_attr(
    feature = "sqlx",
    derive(sqlx::Type),
    sqlx(type_name = "failure_domain", rename_all = "lowercase")
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Domain {
    /// Hardware or system state of one machine, its GPUs included.
    Node,
    /// The fabric, or a peer that cannot be reached.
    Network,
    /// A file system.
    Storage,
    /// Out of memory, time or quota.
    Limit,
    /// Environment, launch options, missing files or libraries.
    Setup,
    /// The program's own crash or error.
    Application,
    /// Ended by a person or by preemption.
    Cancelled,
    /// It failed, and nothing says why.
    #[default]
    Unknown,
}

impl Domain {
    /// Whether the centre has to act on it, not the job's owner.
    pub fn is_system(self) -> bool {
        matches!(self, Self::Node | Self::Network | Self::Storage)
    }

    /// Whether the job was stopped on purpose, by a limit or a person. Nothing broke.
    pub fn is_deliberate_stop(self) -> bool {
        matches!(self, Self::Limit | Self::Cancelled)
    }

    /// Whether the job would have ended so on any machine: it was stopped on purpose, or set up wrongly.
    pub fn is_jobs_own(self) -> bool {
        self.is_deliberate_stop() || self == Self::Setup
    }
}

/// How widely a cause arose.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "origin_scope", rename_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OriginScope {
    /// On the nodes listed.
    Some,
    /// On every node of a multi-node job, which is evidence against none of them.
    All,
    /// Nothing says where.
    #[default]
    Unknown,
}
