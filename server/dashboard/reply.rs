//! What a job's owner is told of a failed run, by staff or by `rapsheet why`. It follows the run's blame,
//! and holds nothing of other users.

use std::collections::HashSet;
use std::sync::LazyLock;

use itertools::{Itertools, chain};
use rapsheet_ingest::HANG;
use rapsheet_ingest::blame::{Blame, CausedBy};
use rapsheet_ingest::diagnosis::{Cause, Domain, OriginScope, Signature};
use rapsheet_ingest::job::JobState;
use rapsheet_ingest::nodes::Hostlist;
use regex::Regex;
use serde::Serialize;
use utoipa::ToSchema;

use super::Sources;
use super::owner::view;
use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::text::format::shortened;
use crate::base::text::scrubbed;
use crate::clusters::Cluster;
use crate::intake::pasted::draft::{PASTED_LOG, is_stand_in};
use crate::jobs::detail::JobView;
use crate::jobs::failed_runs::COMPLETED_ALL_THE_SAME;
use crate::signatures::fixes;
use crate::signatures::fixes::Traits;

/// More nodes than this are counted, not named.
const NAMED_NODES: usize = 8;
const LONGEST_NAME: usize = 80;
const LONGEST_LINE: usize = 400;

/// Whole sentences, but for `source` and `lines`.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = OwnerReply)]
pub struct Reply {
    /// Which job ended, how and when.
    pub what: String,
    /// Whose doing it was, and why we think so.
    pub whose: String,
    /// Where the lines are from.
    pub source: String,
    /// The lines that show it.
    pub lines: String,
    /// What the scheduler's state would let its owner believe otherwise.
    pub caveat: Option<String>,
    /// What staff know to fix it.
    pub known_fix: Option<String>,
    /// What usually fixes such an error, if there is no known fix.
    pub advice: Option<String>,
    pub next_step: Option<String>,
}

impl Reply {
    /// None for a run that did not fail.
    pub async fn of(
        sources: &Sources,
        cluster: &Cluster,
        job: &JobView,
        freshness: Freshness,
    ) -> Result<Option<Self>> {
        let diagnosis = view::diagnosis(sources, job).await?;
        let (Some(blame), Some(cause), Some(signature)) = (job.blame, &diagnosis.cause, &diagnosis.signature)
        else {
            return Ok(None);
        };
        let is_corrected = sqlx::query_scalar!(
            r#"select exists (select from corrections where run_id = $1 and domain is not null) as "exists!""#,
            job.run_id,
        );
        let is_corrected = is_corrected.fetch_one(&sources.db).await?;
        let is_victim = misleads(job, cause, is_corrected);
        let traits =
            Traits { name: job.name.clone(), user: job.user.clone(), variant: signature.variant.clone() };
        let fixes = fixes::of(&sources.db, &signature.id).await?;
        let known_fix = fixes.iter().find(|fix| !is_victim && fix.applies_to(&traits));
        let to_avoid = match is_machines_error(job) {
            true => to_avoid(job, &sources.assessments.usual(cluster, freshness).await?.exclude),
            false => None,
        };
        let failure = Failure { job, blame, cause, signature };
        Ok(Some(Self {
            what: failure.what(cluster),
            whose: failure.whose(),
            source: failure.source(),
            lines: scrubbed(&cause.text).lines().map(|line| shortened(line, LONGEST_LINE)).join("\n"),
            caveat: failure.caveat().map(String::from),
            known_fix: known_fix.map(|fix| scrubbed(&fix.text)),
            advice: failure.advice().filter(|_| known_fix.is_none() && !is_corrected),
            next_step: failure.next_step(to_avoid),
        }))
    }

    pub fn text(&self) -> String {
        let known_fix = self.known_fix.as_ref().map(|fix| format!("This is a known problem. {fix}"));
        let paragraphs = [
            Some(format!("{} {}", self.what, self.whose)),
            Some(format!("{}:", self.source)),
            Some(self.lines.lines().map(|line| format!("    {line}")).join("\n")),
            self.caveat.clone(),
            known_fix,
            Some(chain!(&self.advice, &self.next_step).join(" ")).filter(|text| !text.is_empty()),
        ];
        paragraphs.into_iter().flatten().join("\n\n")
    }

    pub fn letter(&self) -> String {
        format!("Hello,\n\n{}\n", self.text())
    }
}

/// Whether the machine struck the job with an error that is usually the job's own, whose usual cure is then wrong.
pub fn is_victim(job: &JobView, cause: &Cause) -> bool {
    let is_corrected = job.correction.as_ref().is_some_and(|correction| correction.domain.is_some());
    misleads(job, cause, is_corrected)
}

fn misleads(job: &JobView, cause: &Cause, is_domain_corrected: bool) -> bool {
    is_machines_error(job) && (is_domain_corrected || !cause.domain.is_system())
}

fn is_machines_error(job: &JobView) -> bool {
    job.blame == Some(Blame::System) || may_have_survived(job)
}

/// It met an error of the machine, and completed.
fn may_have_survived(job: &JobView) -> bool {
    job.blame_reason.as_deref() == Some(COMPLETED_ALL_THE_SAME)
}

/// As in "Your job 19_2 (wave) on alps".
pub fn subject(cluster: &Cluster, job: &JobView) -> String {
    let id = if is_stand_in(&job.job_id) { "" } else { job.job_alias.as_ref().unwrap_or(&job.job_id) };
    let name = job.name.as_ref().map(|name| format!("({})", short_line(name))).unwrap_or_default();
    ["Your job", id, &name, "on", cluster.name.as_str()].into_iter().filter(|part| !part.is_empty()).join(" ")
}

/// A name that a user chose, which cannot pass for a line of ours.
pub fn short_line(name: &str) -> String {
    shortened(&scrubbed(name).split_whitespace().join(" "), LONGEST_NAME)
}

/// The job's nodes that are on the exclude list.
fn to_avoid(job: &JobView, exclude: &Hostlist) -> Option<Hostlist> {
    let excluded: HashSet<_> = exclude.hosts().collect();
    let nodes: Hostlist = job.nodes.as_ref()?.parse().ok()?;
    let nodes = nodes.hosts().filter(|node| excluded.contains(node)).collect_vec();
    (!nodes.is_empty()).then(|| Hostlist::fold_sorted(&nodes))
}

/// A rule's advice, up to the first clause about something that only staff can read or do.
fn owners_part(advice: &str) -> Option<String> {
    static FOR_STAFF: LazyLock<Regex> = LazyLock::new(|| {
        let words = "suspect (?:the|that) (?:node|GPU)|drain|reboot|remount|slurmd|palsd|sssd|kernel log|console|Xid|\
                     sysctl|setuid|IOMMU|vendor|mounted there|needs a reset|node's adapter|\
                     check (?:the|this|its) (?:node's|nodes'|host's|one's|fabric's|servers|driver)";
        Regex::new(&format!(r"(?i)\b(?:{words})")).expect("a valid pattern")
    });
    let Some(found) = FOR_STAFF.find(advice) else { return Some(advice.into()) };
    let before = &advice[..found.start()];
    Some(format!("{}.", &before[..before.rfind(". ").max(before.rfind("; "))?]))
}

struct Failure<'a> {
    job: &'a JobView,
    blame: Blame,
    cause: &'a Cause,
    signature: &'a Signature,
}

impl Failure<'_> {
    fn has_hung(&self) -> bool {
        self.signature.id == HANG.0
    }

    fn is_own_cancel(&self) -> bool {
        self.blame == Blame::Nobody
            && self.job.cancelled_by.is_some()
            && self.job.cancelled_by == self.job.user
    }

    fn what(&self, cluster: &Cluster) -> String {
        let ended = match self.cause.domain {
            _ if self.has_hung() => "hung, and was stopped",
            _ if may_have_survived(self.job) => "met an error",
            Domain::Cancelled => "was stopped",
            _ => "failed",
        };
        let day = self.job.at.with_timezone(&cluster.time_zone).format(" on %-d %B %Y");
        let day = if self.job.is_undated { String::new() } else { day.to_string() };
        // A title that is made of the message says less than the lines that follow.
        let Signature { id, title, .. } = self.signature;
        let is_telling = !(self.has_hung() || id.starts_with("error-") || title.contains(['#', '…']));
        let title =
            if is_telling { format!(": {}", short_line(title).trim_end_matches('.')) } else { String::new() };
        format!("{} {ended}{day}{title}.", subject(cluster, self.job))
    }

    /// To name a node where the job is at fault would suggest that the node is.
    fn whose(&self) -> String {
        let Cause { domain, caused_by, .. } = *self.cause;
        // Where only the log speaks, its reason adds nothing to the verdict and the title.
        let reason = self.job.blame_reason.clone();
        let learned = reason.clone().filter(|reason| reason != Blame::reason_of_log(domain, caused_by));
        let (verdict, reason, place) = match self.blame {
            Blame::System => ("It was our machine, not your job, and we are sorry.", reason, self.place()),
            Blame::Unknown if may_have_survived(self.job) => (COMPLETED_ALL_THE_SAME, None, self.place()),
            Blame::Unknown => {
                ("We cannot tell whether the job or our machine was at fault.", learned, self.place())
            }
            Blame::Nobody if self.is_own_cancel() => ("You cancelled it.", None, None),
            Blame::User | Blame::Nobody if learned.is_some() => return learned.unwrap_or_default(),
            Blame::Nobody => ("We see no error in the job or in our machine before that.", None, None),
            Blame::User if domain == Domain::Limit => {
                ("The cause is one of the job's limits, not the machine.", None, None)
            }
            Blame::User if caused_by == CausedBy::Job => {
                ("The cause is in the job, not in the machine.", None, None)
            }
            Blame::User => ("The cause seems to be in the job: nothing points at the machine.", None, None),
        };
        chain!([verdict.to_owned()], reason, place).join(" ")
    }

    fn place(&self) -> Option<String> {
        let diagnosis = &self.job.diagnosis;
        let hostlist = || Hostlist::fold_sorted(diagnosis.diagnosis.origin.iter().map(|node| &node.name));
        match (diagnosis.diagnosis.origin_scope, diagnosis.origin_count) {
            (OriginScope::Unknown, _) => None,
            (OriginScope::All, _) => Some("The error arose on every node of the job.".into()),
            (OriginScope::Some, 1) => Some(format!("The error arose on the node {}.", hostlist())),
            (OriginScope::Some, ..=NAMED_NODES) => {
                Some(format!("The error arose on the nodes {}.", hostlist()))
            }
            (OriginScope::Some, count) => Some(format!("The error arose on {count} of the job's nodes.")),
        }
    }

    fn source(&self) -> String {
        match (&self.cause.file, self.cause.line) {
            (Some(file), _) if file == PASTED_LOG => "The text that you sent us shows it".into(),
            (Some(file), Some(line)) => format!("You can see it on line {line} of {}", short_line(file)),
            _ if self.cause.in_node_log => "The system log of one of its nodes reports this".into(),
            _ if self.has_hung() => "This is what we saw while it ran".into(),
            _ => "All that we have is the scheduler's record".into(),
        }
    }

    fn caveat(&self) -> Option<&'static str> {
        self.cause.file.as_ref()?;
        match self.job.state? {
            JobState::Completed => Some(
                "The scheduler lists the job as completed, because its script went on after this and ended \
                 without an error.",
            ),
            _ if self.cause.domain.is_deliberate_stop() => None,
            JobState::Timeout => Some(
                "The job reached its time limit only after this error, so more time is unlikely to help.",
            ),
            JobState::Cancelled => Some("The job was cancelled only after this error."),
            _ => None,
        }
    }

    /// The advice on an error that only the machine causes is for staff, and no cure helps the machine's victim.
    fn advice(&self) -> Option<String> {
        let is_for_owner = match self.blame {
            Blame::Unknown if may_have_survived(self.job) => false,
            Blame::User | Blame::Unknown => self.cause.caused_by != CausedBy::Machine,
            Blame::Nobody => self.cause.domain == Domain::Cancelled && !self.is_own_cancel(),
            Blame::System => false,
        };
        owners_part(self.signature.advice.as_ref().filter(|_| is_for_owner)?)
    }

    fn next_step(&self, to_avoid: Option<Hostlist>) -> Option<String> {
        match self.blame {
            Blame::System => Some(self.how_to_repeat(to_avoid)),
            Blame::Unknown if may_have_survived(self.job) => {
                Some(format!("{} If it lost work, please tell us.", self.how_to_repeat(to_avoid)))
            }
            Blame::User if self.cause.caused_by == CausedBy::Job => {
                Some("Without a change, it is likely to end the same way again.".into())
            }
            Blame::User => Some("If the same job has run well before, please tell us.".into()),
            Blame::Nobody => None,
            Blame::Unknown => Some(
                "If you find nothing wrong in the job, please submit it again, and tell us if it fails once more."
                    .into(),
            ),
        }
    }

    fn how_to_repeat(&self, to_avoid: Option<Hostlist>) -> String {
        let check = (self.cause.domain == Domain::Storage)
            .then_some("Please check the files that the job was writing.");
        let requeued = (self.job.state == Some(JobState::NodeFail))
            .then_some("The scheduler may have put it back into the queue, so look there first.");
        // Its script may have tried again, and succeeded.
        let has_completed = self.job.state == Some(JobState::Completed) || may_have_survived(self.job);
        let you = if has_completed { "If its results are incomplete, you" } else { "You" };
        let submit = match to_avoid {
            Some(nodes) => format!(
                "{you} can submit it again as it is, but for now keep it off {nodes} (in Slurm, with \
                 --exclude={nodes})."
            ),
            None => format!("{you} can submit it again as it is."),
        };
        chain!(check, requeued, [submit.as_str()]).join(" ")
    }
}
