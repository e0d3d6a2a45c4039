//! A line that can end a job, and how likely it is to have come near one by chance.

use chrono::{DateTime, TimeDelta, Utc};

use crate::nodes::NodeName;

/// How far a node's times may be off. `dmesg -T` has been seen three minutes out.
pub const DRIFT: TimeDelta = TimeDelta::seconds(200);
/// How long a job may take to die of a fault. Slurm gives a node five minutes, and NCCL a peer ten.
pub const LEAD: TimeDelta = TimeDelta::minutes(15);
/// The same, for a job that waited for a peer: many wait for thirty minutes.
pub const LONGEST_LEAD: TimeDelta = TimeDelta::minutes(35);
/// How far back to look for what a job's nodes usually log.
pub const BACKGROUND: TimeDelta = TimeDelta::hours(24);
/// A fault explains a job only if fewer than this many would come as near it by chance.
const MOST_BY_CHANCE: f64 = 0.1;

/// The start of a storm on one of a job's nodes.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeFault {
    /// The node.
    pub node: NodeName,
    /// When it started.
    pub at: DateTime<Utc>,
    /// The id of its rule.
    pub rule: String,
    /// What tells the rule's messages apart.
    pub detail: String,
    /// The PCI address of its GPU.
    pub gpu: Option<String>,
    /// Its first line.
    pub text: String,
    /// Any user could have written it.
    pub unproven: bool,
    /// It names this job's cgroup.
    pub names_the_job: bool,
    /// How many storms of its rule the job's other nodes had in the day before.
    pub background: u32,
    /// When the other jobs ended that shared the node at the time, and failed.
    pub others_ended_at: Vec<DateTime<Utc>>,
}

impl NodeFault {
    /// Whether it is nearer to `moment` than the everyday faults of so many nodes would be.
    pub fn is_beyond_chance(&self, moment: DateTime<Utc>) -> bool {
        let span = (self.at - moment).abs() + DRIFT;
        let by_chance = f64::from(self.background) * span.as_seconds_f64() / BACKGROUND.as_seconds_f64();
        self.names_the_job || by_chance < MOST_BY_CHANCE
    }
}
