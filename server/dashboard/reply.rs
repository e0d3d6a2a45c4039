//! An answer that support staff can send to a job's owner. It follows the run's blame.

use itertools::{Itertools, chain};
use rapsheet_ingest::HANG;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::{Cause, Domain, OriginScope};
use rapsheet_ingest::nodes::Hostlist;

use crate::clusters::Cluster;
use crate::intake::pasted::draft::is_stand_in;
use crate::jobs::detail::JobView;
use crate::signatures::fixes::KnownFix;

/// More nodes than this are counted, not named.
const NAMED_NODES: usize = 8;

pub fn write(cluster: &Cluster, job: &JobView, cause: &Cause, fix: Option<&KnownFix>) -> String {
    let blame = job.blame.unwrap_or(Blame::Unknown);
    // A rule's advice on the centre's own errors is for staff, and that on a user's is only for one who is to blame.
    let is_users_error = !cause.domain.is_system() && cause.domain != Domain::Unknown;
    let advice = job.diagnosis.diagnosis.signature.as_ref().and_then(|signature| signature.advice.clone());
    let is_cancel = blame == Blame::Nobody && cause.domain == Domain::Cancelled;
    let advice = advice.filter(|_| is_users_error && (blame == Blame::User || is_cancel));
    let fix = fix.filter(|_| !is_victim(job, cause));
    let paragraphs = [
        Some("Hello,".into()),
        Some(opening(cluster, job, cause)),
        Some(cause.text.lines().map(|line| format!("    {line}")).join("\n")),
        Some(chain!(place(job), job.blame_reason.clone()).join(" ")),
        next_step(blame, cause.domain).map(String::from),
        fix.map(|fix| format!("This is a known problem. {}", fix.text)).or(advice),
    ];
    paragraphs.into_iter().flatten().join("\n\n") + "\n"
}

/// Whether the machine killed the job with an error that is usually the job's own, whose usual cure is then wrong.
pub fn is_victim(job: &JobView, cause: &Cause) -> bool {
    let is_corrected = job.correction.as_ref().is_some_and(|correction| correction.domain.is_some());
    job.blame == Some(Blame::System) && (is_corrected || !cause.domain.is_system())
}

fn opening(cluster: &Cluster, job: &JobView, cause: &Cause) -> String {
    let id = if is_stand_in(&job.job_id) { "" } else { job.job_alias.as_ref().unwrap_or(&job.job_id) };
    let name = job.name.as_ref().map(|name| format!("({name})")).unwrap_or_default();
    let subject = ["Your job", id, &name].into_iter().filter(|part| !part.is_empty()).join(" ");
    let has_hung = job.diagnosis.diagnosis.signature.as_ref().is_some_and(|signature| signature.id == HANG.0);
    let ended = match cause.domain {
        _ if has_hung => "hung, and was stopped",
        Domain::Cancelled => "was stopped",
        _ => "failed",
    };
    let day = job.at.with_timezone(&cluster.time_zone).format(" on %-d %B %Y");
    let day = if job.is_undated { String::new() } else { day.to_string() };
    let source = match (&cause.file, cause.line) {
        (Some(file), Some(line)) => format!("The error is on line {line} of {file}"),
        _ if cause.in_node_log => "The error is in the system log of one of its nodes".into(),
        _ if has_hung => "More time is unlikely to have helped. This is what we saw while it ran".into(),
        _ => "All that we have is the scheduler's record".into(),
    };
    format!("{subject} on {} {ended}{day}. {source}:", cluster.name)
}

fn place(job: &JobView) -> Option<String> {
    let origin = &job.diagnosis.diagnosis.origin;
    let hostlist = || Hostlist::fold_sorted(origin.iter().map(|node| &node.name));
    match (job.diagnosis.diagnosis.origin_scope, job.diagnosis.origin_count) {
        (OriginScope::Unknown, _) => None,
        (OriginScope::All, _) => Some("It arose on every node of the job.".into()),
        (OriginScope::Some, 1) => Some(format!("It arose on the node {}.", hostlist())),
        (OriginScope::Some, ..=NAMED_NODES) => Some(format!("It arose on the nodes {}.", hostlist())),
        (OriginScope::Some, count) => Some(format!("It arose on {count} of the job's nodes.")),
    }
}

fn next_step(blame: Blame, domain: Domain) -> Option<&'static str> {
    match (blame, domain) {
        (Blame::System, Domain::Storage) => Some(
            "It was our machine, not your job, and we are sorry. Please check the files that the job was \
             writing. You can then submit it again as it is.",
        ),
        (Blame::System, _) => {
            Some("It was our machine, not your job, and we are sorry. You can submit it again as it is.")
        }
        (Blame::User, _) => Some("If you submit it again as it is, it is likely to fail the same way."),
        (Blame::Nobody, _) => None,
        (Blame::Unknown, _) => Some(
            "We cannot tell whether the job or our machine was at fault. Please submit it again, and tell \
             us if it fails twice. If it wrote other logs, please send them.",
        ),
    }
}
