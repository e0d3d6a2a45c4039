//! The report in a few plain sentences.

use itertools::Itertools;

use super::Report;
use super::nodes::ReportFinding;
use crate::assessments::{Effect, Status, Verdict};
use crate::base::text::format::{count, list, number, percent};

/// How many offenders are called by name.
const NAMED: usize = 4;
/// Above this share, failures without a cause belong in the summary.
const MANY_UNEXPLAINED: f64 = 0.25;

pub fn of(report: &Report) -> Vec<String> {
    [jobs, losses, offenders, other_nodes, actions, news, missing]
        .into_iter()
        .filter_map(|sentence: fn(&Report) -> Option<String>| sentence(report))
        .collect()
}

fn jobs(Report { period, totals, before, .. }: &Report) -> Option<String> {
    let (noun, failures) = (period.noun(), totals.losses.failure_count);
    let so_far = if period.is_over() { "" } else { " so far" };
    let failed = match totals.job_count {
        0 if period.hours_passed() == 0.0 => return Some(format!("This {noun} has not begun.")),
        0 => {
            return Some(format!(
                "No job is on record for this {noun}{so_far}. That is missing data, not a quiet {noun}: \
                 check that uploads arrive."
            ));
        }
        jobs if jobs == failures => format!("{} failed{so_far}", count(jobs, "job")),
        jobs if failures == 0 => format!("{} ran{so_far} and none failed", count(jobs, "job")),
        jobs => {
            format!(
                "{} of {} failed{so_far} ({})",
                number(failures),
                count(jobs, "job"),
                percent(failures, jobs)
            )
        }
    };
    Some(match (before.losses.failure_count, before.job_count) {
        (_, 0) => format!("{failed}."),
        (failures, jobs) if failures == jobs => {
            format!("{failed}, against {} the {noun} before.", number(jobs))
        }
        (failures, jobs) => {
            format!("{failed}, against {} ({}) the {noun} before.", number(failures), percent(failures, jobs))
        }
    })
}

fn losses(Report { totals, .. }: &Report) -> Option<String> {
    let (all, system) = (totals.losses, totals.system);
    let caused = match system.failure_count {
        _ if all.failure_count == 0 => return None,
        0 => "None is known to be the system's".into(),
        some => format!("The system caused {}", count(some, "failure")),
    };
    Some(match (totals.knows_node_hours(), system.failure_count) {
        (false, _) => format!("{caused}; the node-hours lost are unknown."),
        (true, 0) => format!("{caused}; {} were lost in all.", count(all.node_hours_lost, "node-hour")),
        (true, _) => format!(
            "{caused} and {} of the {} lost ({}).",
            number(system.node_hours_lost),
            count(all.node_hours_lost, "node-hour"),
            percent(system.node_hours_lost, all.node_hours_lost)
        ),
    })
}

fn with_verdict(report: &Report, verdict: Verdict) -> impl Iterator<Item = &ReportFinding> {
    report.findings.items.iter().filter(move |finding| finding.verdict == verdict)
}

fn offenders(report: &Report) -> Option<String> {
    let offenders = with_verdict(report, Verdict::Offender).collect_vec();
    let all = offenders.len();
    if all == 0 {
        return report.totals.has_data().then(|| "No node is an offender.".into());
    }
    let is_named = |finding: &&&ReportFinding| all <= NAMED || finding.status != Status::Continuing;
    let named = offenders.iter().filter(is_named).take(NAMED);
    let mut names = named.map(|finding| format!("{} ({})", finding.name, finding.status)).collect_vec();
    let names = match all - names.len() {
        unnamed if unnamed == all => ", all continuing".into(),
        unnamed => {
            names.extend((unnamed > 0).then(|| count(unnamed, "other")));
            format!(": {}", list(&names))
        }
    };
    let in_service = match offenders.iter().filter(|finding| finding.out_since.is_none()).count() {
        0 => "None is still in service.".into(),
        1 if all == 1 => "It is still in service.".into(),
        some if some == all => "All are still in service.".into(),
        1 => "One is still in service.".into(),
        some => format!("Of these, {} are still in service.", number(some)),
    };
    Some(format!("{} {}{names}. {in_service}", there_are(all), count(all, "offender")))
}

fn other_nodes(report: &Report) -> Option<String> {
    let tally = |verdict| with_verdict(report, verdict).count();
    let earlier = if report.to_check.count == 0 { "node" } else { "other" };
    let to_check = format!(" to check after a hardware error this {}", report.period.noun());
    let kinds = [
        (tally(Verdict::Suspect), "suspect", ""),
        (tally(Verdict::Region), "region", " to look into"),
        (report.to_check.count, "node", &to_check),
        (report.to_check_earlier.count, earlier, " still to check from before"),
    ];
    let first = kinds.iter().find(|kind| kind.0 > 0)?.0;
    Some(format!("{} {}.", there_are(first), counts(kinds)?))
}

fn actions(Report { actions, .. }: &Report) -> Option<String> {
    let with = |effect| actions.items.iter().filter(|action| action.effect == Some(effect)).count();
    let effects = [
        (with(Effect::Holding), "action", " held"),
        (with(Effect::DidNotStop), "drain", " did not stop the failures"),
        (with(Effect::Relapsed), "node", " relapsed"),
        (with(Effect::Untested), "action", " could not be judged yet"),
    ];
    Some(format!("Of what was done to nodes, {}.", counts(effects)?))
}

fn news(report: &Report) -> Option<String> {
    let news = [
        (report.incidents.count, "incident", ""),
        (report.signatures.new.count, "new signature", ""),
        (report.signatures.returning.count, "resolved signature", " that came back"),
    ];
    Some(format!("The {} brought {}.", report.period.noun(), counts(news)?))
}

fn missing(Report { coverage, totals, .. }: &Report) -> Option<String> {
    let (unexplained, failures) = (coverage.failures_without_cause, totals.losses.failure_count);
    let causes = (unexplained as f64 > MANY_UNEXPLAINED * failures as f64)
        .then(|| format!("No cause was found for {} of the failures.", percent(unexplained, failures)));
    let gaps = if totals.has_data() { coverage.gap_note(totals) } else { None };
    [gaps, causes].into_iter().flatten().reduce(|gaps, causes| format!("{gaps} {causes}"))
}

fn there_are(amount: usize) -> &'static str {
    if amount == 1 { "There is" } else { "There are" }
}

/// Each amount that is not zero, with its noun and the words that follow.
fn counts<const N: usize>(parts: [(usize, &str, &str); N]) -> Option<String> {
    let parts = parts.into_iter().filter(|part| part.0 > 0);
    let parts = parts.map(|(amount, noun, rest)| count(amount, noun) + rest).collect_vec();
    (!parts.is_empty()).then(|| list(&parts))
}
