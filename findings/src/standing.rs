//! Where each node stands, and why no finding names it.

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::history::Time;
use crate::model::{Kind, LARGEST_GROUP};
use crate::scope::Scope;
use crate::trouble::Analysis;
use crate::wording::{average, count, list};
use crate::{Finding, Verdict};

/// How much the evidence says against a node, from least to most.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Concern {
    /// No failure arose on it.
    Clear,
    /// Failures arose on it, and something else explains them.
    Explained,
    /// It lies in a region.
    Region,
    /// It has had a hardware error.
    Check,
    Suspect,
    Offender,
}

#[derive(Debug, Clone)]
pub struct Standing {
    pub concern: Concern,
    /// The index of the finding that names it.
    pub finding: Option<usize>,
    /// Why it is no offender or suspect, if it is neither.
    pub why_not: Option<String>,
    /// The counts start after this second: with its window, or with its last repair or clearing.
    pub since: Time,
    pub jobs: usize,
    pub failed_jobs: usize,
    pub failures_here: usize,
    pub hardware_errors: usize,
    /// How many failures arise on other nodes for as much work.
    pub peers_average: f64,
    pub out_since: Option<Time>,
    pub reset: Option<(EventKind, Time)>,
    pub clean_jobs_since_reset: Option<usize>,
}

/// A node with a hardware error, which is neither offender nor suspect.
#[derive(Debug, Clone)]
pub struct ToCheck {
    pub node: usize,
    pub errors: usize,
    /// Of the latest error.
    pub at: Time,
    pub signature: usize,
    pub run: Option<i64>,
    pub fault: Option<i64>,
    pub clean_jobs_since: usize,
    pub reason: String,
}

/// What became of the failures that touched one node. It counts runs as the job list's filters find them.
#[derive(Default, Clone)]
struct Tally {
    jobs: usize,
    job_hours: f64,
    failed_jobs: usize,
    here: usize,
    shared: usize,
    ended: usize,
    repeats: usize,
    echoes: usize,
    of_the_job: usize,
    as_head: usize,
}

fn tallies(analysis: &Analysis) -> Vec<Tally> {
    let scope = analysis.scope;
    let since = (0..scope.node_count()).map(|node| scope.current_since(node)).collect_vec();
    let mut work = vec![(0, 0.0); scope.node_count()];
    for run in &scope.runs {
        let (count, hours) = (run.count(), run.times.hours());
        for node in run.nodes.iter().filter(|&node| run.times.ended > since[node]) {
            work[node] = (work[node].0 + count, work[node].1 + hours);
        }
    }
    let mut tallies =
        work.into_iter().map(|(jobs, job_hours)| Tally { jobs, job_hours, ..Tally::default() }).collect_vec();
    let mut is_repeat = vec![None; scope.observations.len()];
    for symptom in &analysis.evidence.symptoms {
        symptom.echoes.iter().for_each(|&echo| is_repeat[echo] = None);
        is_repeat[symptom.observation] = Some(symptom.is_repeat);
    }
    for (index, observation) in scope.observations.iter().enumerate() {
        let Some(failed) = observation.failed_run() else { continue };
        let is_current = |node: &usize| observation.at > since[*node];
        failed.run.nodes.iter().filter(is_current).for_each(|node| tallies[node].failed_jobs += 1);
        let is_shared = analysis.has_shared_cause(index);
        // As the job's page shows it, even where the model takes a first node for nobody.
        let is_named = !failed.failure.origin.is_empty();
        let origin = if is_named { &failed.failure.origin } else { &observation.origin };
        for node in origin.iter().filter(is_current) {
            let tally = &mut tallies[node];
            tally.here += usize::from(is_named);
            match is_repeat[index] {
                _ if !is_shared
                    && analysis.trouble_of(index).is_some_and(|(_, t)| t.nodes.contains(node)) =>
                {
                    tally.ended += 1
                }
                _ if !is_named => {}
                _ if is_shared => tally.shared += 1,
                _ if observation.domain.is_jobs_own() || Kind::of(observation).is_none() => {
                    tally.of_the_job += 1
                }
                None => tally.echoes += 1,
                Some(true) => tally.repeats += 1,
                Some(false) if observation.domain == Domain::Node => {}
                Some(false) => {
                    tally.as_head +=
                        usize::from(failed.run.nodes.len() > 1 && failed.failure.head == Some(node))
                }
            }
        }
    }
    tallies
}

/// Every node's standing, and the nodes to check, newest first.
pub fn all(analysis: &Analysis, all_findings: &[Finding]) -> (Vec<Standing>, Vec<ToCheck>) {
    let (scope, evidence) = (analysis.scope, analysis.evidence);
    let mut findings = vec![None; scope.node_count()];
    for (index, finding) in all_findings.iter().enumerate().rev() {
        finding.nodes.iter().for_each(|&node| findings[node] = Some(index));
    }
    let tallies = tallies(analysis);
    // Without passing jobs, all that is known is that each node had the same days.
    let watched = |node: usize| if scope.sees_all_work { tallies[node].job_hours } else { 1.0 };
    let unnamed = scope.fleet_size as f64 / scope.node_count().max(1) as f64;
    let all_hours = (0..scope.node_count()).map(watched).sum::<f64>() * unnamed;
    let all_failures: usize = tallies.iter().map(|tally| tally.here).sum();
    let mut to_check = Vec::new();
    let standings = tallies.iter().zip(findings).enumerate().map(|(node, (tally, finding))| {
        let errors = evidence.parts[node]
            .symptoms
            .iter()
            .map(|&symptom| evidence.symptoms[symptom as usize].observation);
        let errors =
            errors.filter(|&error| !analysis.has_shared_cause(error)).map(|error| &scope.observations[error]);
        let errors = errors.filter(|error| error.is_hardware() && error.origin.len() <= LARGEST_GROUP);
        let errors = errors.filter(|error| error.at > scope.current_since(node)).collect_vec();
        let concern = match finding.map(|finding| all_findings[finding].verdict) {
            Some(Verdict::Offender) => Concern::Offender,
            Some(Verdict::Suspect) => Concern::Suspect,
            _ if !errors.is_empty() => Concern::Check,
            Some(Verdict::Region) => Concern::Region,
            None if tally.here + tally.ended > 0 => Concern::Explained,
            None => Concern::Clear,
        };
        let service = scope.service[node];
        let mut standing = Standing {
            concern,
            finding,
            why_not: None,
            since: scope.current_since(node),
            jobs: tally.jobs,
            failed_jobs: tally.failed_jobs,
            failures_here: tally.here,
            hardware_errors: errors.len(),
            peers_average: (all_failures - tally.here) as f64 * watched(node)
                / (all_hours - watched(node)).max(1.0),
            out_since: service.out_since,
            reset: service.reset,
            clean_jobs_since_reset: service.reset.map(|(_, at)| analysis.passes_on(node, at, Time::MAX)),
        };
        standing.why_not = why_not(scope, &standing, tally);
        if let Some(latest) = errors.last()
            && concern == Concern::Check
        {
            let which =
                if errors.len() == 1 { "First hardware error" } else { "Latest of several hardware errors" };
            let after = service.reset.map_or(String::new(), |(kind, _)| format!(" since it was {kind}"));
            let title = &scope.history.signatures[latest.signature];
            to_check.push(ToCheck {
                node,
                errors: errors.len(),
                at: latest.at,
                signature: latest.signature,
                run: latest.run_id(),
                fault: latest.fault_id(),
                clean_jobs_since: analysis.passes_on(node, latest.at, Time::MAX),
                reason: format!("{which}{after} ({title}) on {}.", scope.history.date(latest.at)),
            });
        }
        standing
    });
    let standings = standings.collect();
    to_check.sort_by_key(|check| std::cmp::Reverse(check.at));
    (standings, to_check)
}

fn why_not(scope: &Scope, standing: &Standing, tally: &Tally) -> Option<String> {
    let work =
        if scope.sees_all_work { format!(" in {}", count(standing.jobs, "job")) } else { String::new() };
    let afresh = standing.reset.map_or(String::new(), |(kind, at)| {
        format!("It was {kind} on {}, so its evidence starts there. ", scope.history.date(at))
    });
    let why = match standing.concern {
        Concern::Offender | Concern::Suspect => return None,
        Concern::Check | Concern::Explained if tally.ended > 0 => format!(
            "A fault here killed {}, and has ended: the work since has been too clean for it.",
            count(tally.ended, "job")
        ),
        Concern::Check => {
            let once = if tally.echoes > 0 { " The jobs that one error killed count once." } else { "" };
            let errors = count(standing.hardware_errors, "hardware error");
            format!("{errors}{work} can happen to a sound node, so it is only on the list to check.{once}")
        }
        Concern::Region => "It lies in a region with trouble, but nothing singles it out.".into(),
        Concern::Clear if tally.failed_jobs == 0 => format!("No failure arose here{work}."),
        Concern::Clear => format!(
            "No failure arose here{work}. It took part in {}, which its workload or other nodes explain.",
            count(tally.failed_jobs, "failed job")
        ),
        Concern::Explained => {
            let parts = [
                (tally.of_the_job, "came from a job's own program, setup or limits"),
                (tally.repeats, "repeated an earlier one in a retry loop or array"),
                (tally.shared, "came from an incident or a fault of many nodes"),
                (tally.as_head, "named it as the job's first node, which prints most errors"),
            ];
            let parts = parts.iter().filter(|part| part.0 > 0).map(|(number, why)| format!("{number} {why}"));
            let parts = parts.collect_vec();
            let detail =
                if parts.is_empty() { String::new() } else { format!(" Of these, {}.", list(&parts)) };
            format!(
                "{} arose here{work}, too few or too easily explained to blame the node; its peers average {}.{detail}",
                count(tally.here, "failure"),
                average(standing.peers_average)
            )
        }
    };
    Some(afresh + &why)
}
