//! Diagnoses as text for a terminal.

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;
use rapsheet_ingest::Candidate;
use rapsheet_ingest::diagnosis::{Diagnosis, Fallout, Origin, OriginScope};
use rapsheet_ingest::nodes::Hostlist;

use super::{Analysis, Job};
use crate::base::text::format::count;

/// More nodes or ranks than this are folded or counted.
const MAX_LISTED: usize = 8;
const MAX_FALLOUT_WIDTH: usize = 110;

pub fn analysis(out: &mut impl Write, analysis: &Analysis) -> io::Result<()> {
    diagnosis(out, &analysis.diagnosis)?;
    match analysis.candidates.as_deref() {
        None => Ok(()),
        Some([]) => writeln!(out, "\nNo rule finds trouble in any line."),
        Some(candidates) => {
            writeln!(out, "\nCandidates")?;
            candidates.iter().try_for_each(|one| candidate(out, one))
        }
    }
}

fn candidate(out: &mut impl Write, candidate: &Candidate) -> io::Result<()> {
    let Candidate { file, line, rule, kind, text, outcome, .. } = candidate;
    let mark = if candidate.chosen { '*' } else { ' ' };
    let times =
        if candidate.count > 1 { format!(", {}", count(candidate.count, "line")) } else { String::new() };
    let heading = format!("{mark} {file}:{line}  {kind}, rule {rule}{times}");
    let quoted = text.lines().map(|line| format!("    > {line}"));
    let mut lines = [heading].into_iter().chain(quoted).chain([format!("    {outcome}")]);
    lines.try_for_each(|line| writeln!(out, "{}", printable(&line)))
}

fn diagnosis(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let (Some(cause), Some(signature)) = (&diagnosis.cause, &diagnosis.signature) else {
        return writeln!(out, "Nothing shows a failure.");
    };
    let why = diagnosis.why.clone().unwrap_or_default();
    let place = cause.file.iter().cloned().chain(cause.line.map(|line| line.to_string())).join(":");
    let quoted = cause.text.lines().map(|line| format!("> {line}")).join("\n");
    let rows = [
        ("Failure", format!("{} ({})", signature.title, cause.domain)),
        ("Cause", format!("{place}\n{quoted}\n{}", why.cause)),
        ("Source", cause.source_location.clone().unwrap_or_default()),
        ("Frames", cause.frames.join("\n")),
        ("Origin", format!("{}\n{}", origin(diagnosis), why.origin)),
        ("Bystanders", Hostlist::fold_sorted(&diagnosis.bystanders).to_string()),
        ("Fallout", diagnosis.fallout.iter().map(fallout).join("\n")),
        ("Advice", signature.advice.clone().unwrap_or_default()),
        ("Signature", signature.id.clone()),
    ];
    rows.iter().try_for_each(|(label, text)| row(out, label, text))
}

/// Each job, and then what repeats among them.
pub fn jobs(out: &mut impl Write, jobs: &[Job]) -> io::Result<()> {
    for job in jobs {
        let date = job.date.iter().map(|date| format!(", {date}")).join("");
        writeln!(
            out,
            "{}",
            printable(&format!(
                "== job {}{date} ({}:{})",
                job.job_id.as_deref().unwrap_or("?"),
                job.file,
                job.line
            ))
        )?;
        analysis(out, &job.analysis)?;
        writeln!(out)?;
    }
    let failed = jobs.iter().filter(|job| job.analysis.diagnosis.failed).count();
    writeln!(out, "== {}, {failed} failed", count(jobs.len(), "job"))?;
    row(out, "Nodes", &repeats(nodes(jobs), "No node is the origin of more than one failure."))?;
    let signatures = jobs.iter().filter_map(|job| {
        job.analysis
            .diagnosis
            .signature
            .as_ref()
            .map(|signature| (format!("{} [{}]", signature.title, signature.id), job))
    });
    row(out, "Signatures", &repeats(signatures.collect(), "No signature repeats."))
}

/// Each origin with its job. A machine goes by one name, even if only one job proves its alias.
fn nodes(jobs: &[Job]) -> Vec<(String, &Job)> {
    let local = jobs.iter().filter(|job| job.analysis.diagnosis.origin_scope == OriginScope::Some);
    let origins =
        local.flat_map(|job| job.analysis.diagnosis.origin.iter().map(move |node| (node, job))).collect_vec();
    let mut name_of = std::collections::HashMap::new();
    for (node, _) in origins.iter().sorted_by_key(|(node, _)| Reverse(node.aliases.len())) {
        for name in [&node.name].into_iter().chain(&node.aliases) {
            name_of.entry(name.stem()).or_insert_with(|| names(node));
        }
    }
    origins.into_iter().map(|(node, job)| (name_of[&node.name.stem()].clone(), job)).collect()
}

fn repeats(sightings: Vec<(String, &Job)>, none: &str) -> String {
    let label = |job: &&Job| job.job_id.clone().unwrap_or_else(|| format!("{}:{}", job.file, job.line));
    let repeated = sightings.into_iter().into_group_map().into_iter().filter(|(_, jobs)| jobs.len() > 1);
    let lines = repeated
        .sorted_by(|(a, of_a), (b, of_b)| (of_b.len(), a).cmp(&(of_a.len(), b)))
        .map(|(what, jobs)| format!("{what}: {} jobs ({})", jobs.len(), jobs.iter().map(label).join(", ")))
        .join("\n");
    if lines.is_empty() { none.into() } else { lines }
}

fn origin(diagnosis: &Diagnosis) -> String {
    let folded = || Hostlist::fold_sorted(diagnosis.origin.iter().map(|node| &node.name));
    match (diagnosis.origin_scope, diagnosis.origin.len()) {
        (_, 0) => "unknown".into(),
        (OriginScope::All, count) => format!("all {count} nodes: {}", folded()),
        (_, ..=MAX_LISTED) => diagnosis.origin.iter().map(node).join("\n"),
        (_, count) => format!("{count} nodes: {}", folded()),
    }
}

fn names(node: &Origin) -> String {
    [&node.name].into_iter().chain(&node.aliases).join(" = ")
}

fn node(node: &Origin) -> String {
    let ranks = match &node.ranks[..] {
        [] => None,
        [rank] => Some(format!("rank {rank}")),
        ranks if ranks.len() <= MAX_LISTED => Some(format!("ranks {}", ranks.iter().join(" "))),
        _ => Some(count(node.rank_count, "rank")),
    };
    let gpu = node.gpu.as_ref().map(|gpu| format!("GPU {gpu}"));
    [Some(names(node)), ranks, gpu, node.inferred.then(|| "inferred".into())].into_iter().flatten().join(", ")
}

fn fallout(fallout: &Fallout) -> String {
    let count = if fallout.ranks > 1 { count(fallout.ranks, "rank") } else { count(fallout.count, "line") };
    let text: String =
        fallout.text.lines().next().unwrap_or_default().chars().take(MAX_FALLOUT_WIDTH).collect();
    format!("{count}, from line {}: {text}", fallout.line)
}

fn row(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(text.lines()).try_for_each(|(label, line)| writeln!(out, "{label:<12}{}", printable(line)))
}

/// A log's control characters must not reach the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
