//! An answer that support staff can send to a job's owner. It accuses no node of more than the log shows.

use itertools::Itertools;
use rapsheet_ingest::diagnosis::{Cause, Domain, OriginScope};
use rapsheet_ingest::nodes::Hostlist;

use crate::clusters::Cluster;
use crate::intake::pasted::draft::is_stand_in;
use crate::jobs::detail::JobView;
use crate::signatures::fixes::KnownFix;

/// More nodes than this are counted, not named.
const NAMED_NODES: usize = 8;

pub fn write(cluster: &Cluster, job: &JobView, cause: &Cause, fix: Option<&KnownFix>) -> String {
    // A rule's advice on the centre's own failures is for staff.
    let advice = job.diagnosis.diagnosis.signature.as_ref().and_then(|signature| signature.advice.clone());
    let advice = if cause.domain.is_system() || cause.domain == Domain::Unknown { None } else { advice };
    let paragraphs = [
        Some("Hello,".into()),
        Some(opening(cluster, job, cause)),
        Some(cause.text.lines().map(|line| format!("    {line}")).join("\n")),
        Some(place(job).into_iter().chain([meaning(cause.domain).into()]).join(" ")),
        fix.map(|fix| format!("This is a known problem. {}", fix.text)).or(advice),
    ];
    paragraphs.into_iter().flatten().join("\n\n") + "\n"
}

fn opening(cluster: &Cluster, job: &JobView, cause: &Cause) -> String {
    let id = if is_stand_in(&job.job_id) { "" } else { job.job_alias.as_ref().unwrap_or(&job.job_id) };
    let name = job.name.as_ref().map(|name| format!("({name})")).unwrap_or_default();
    let subject = ["Your job", id, &name].into_iter().filter(|part| !part.is_empty()).join(" ");
    let ended = if cause.domain == Domain::Cancelled { "was stopped" } else { "failed" };
    let day = job.at.with_timezone(&cluster.time_zone).format(" on %-d %B %Y");
    let day = if job.is_undated { String::new() } else { day.to_string() };
    let source = match (&cause.file, cause.line) {
        (Some(file), Some(line)) => format!("The cause is on line {line} of {file}"),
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

fn meaning(domain: Domain) -> &'static str {
    match domain {
        Domain::Node => {
            "An error of this kind usually comes from the machine and not from your code. Please submit \
             the job again, and tell us if it happens twice."
        }
        Domain::Network => {
            "The nodes could not reach each other, which is seldom the fault of your code. Please submit \
             the job again, and tell us if it happens twice."
        }
        Domain::Storage => {
            "A file system failed to serve the job. Please check the files that it was writing before you \
             submit it again."
        }
        Domain::Limit => {
            "The job reached a limit, and will do so again unless it asks for more or uses less."
        }
        Domain::Setup => {
            "This comes from how the job is set up, so it is likely to recur until that changes."
        }
        Domain::Application => "This error comes from the program itself.",
        Domain::Cancelled => "It was cancelled or preempted.",
        Domain::Unknown => "Nothing that we have says why. If the job wrote other logs, please send them.",
    }
}
