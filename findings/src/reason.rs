//! Words a finding so that it can be pasted into a ticket. Each sentence names the comparison that convicts.

use std::collections::HashSet;

use itertools::Itertools;

use crate::history::{MINUTE, Run, Time};
use crate::model::{Explanation, Mode, PartKind, Symptom};
use crate::observation::Observation;
use crate::trouble::{Analysis, Trouble};
use crate::wording::{average, count};
use crate::{Finding, Pattern, Verdict};

struct Case<'a> {
    analysis: &'a Analysis<'a>,
    trouble: &'a Trouble,
    finding: &'a Finding,
    observations: &'a [&'a Observation<'a>],
    mode: Mode,
    /// The runs on its nodes, in order.
    runs: Vec<&'a Run>,
}

pub fn of(
    analysis: &Analysis,
    trouble: &Trouble,
    explanations: &[&Explanation],
    finding: &Finding,
    observations: &[&Observation],
) -> String {
    let (scope, history, node) = (analysis.scope, analysis.scope.history, finding.nodes[0]);
    let runs = analysis.runs_on(&trouble.nodes);
    let case = Case { analysis, trouble, finding, observations, mode: explanations[0].episode.mode, runs };
    let mut reason =
        if case.mode == Mode::AtLaunch { case.at_launch() } else { case.while_running(explanations) };

    if finding.verdict == Verdict::Suspect && analysis.rests_on_one_user(trouble, explanations) {
        reason += if observations.iter().any(|observation| observation.is_unproven()) {
            " This rests on syslog lines that any user could have written, so it is only a suspect until a \
             proven line, the scheduler or the logs of two users' jobs agree."
        } else {
            " This rests on one user's logs, and a job can print anything, so it is only a suspect until \
             another user, the scheduler or a fault event agrees."
        };
    }
    if finding.nodes.len() > 1 && matches!(trouble.part, PartKind::Node(_)) {
        reason += &format!(" The evidence cannot tell these {} apart.", count(finding.nodes.len(), "node"));
    }
    if observations.iter().any(|observation| observation.may_be_hang()) {
        reason += " The time limits count as possible hangs: those logs fell silent long before the end.";
    }
    if let Some(at) = scope.repair_before(node, finding.first_seen)
        && analysis.is_relapse(trouble, explanations[0])
    {
        reason += &format!(
            " It failed in the same way before, and all of this came after it was repaired on {}.",
            history.date(at)
        );
    }
    reason
}

impl Case<'_> {
    fn at_launch(&self) -> String {
        let (finding, history) = (self.finding, self.analysis.scope.history);
        let durations = self.observations.iter().map(|observation| observation.at - observation.began());
        let soon = if durations.max() <= Some(MINUTE) { "seconds" } else { "minutes" };
        let (first, last) =
            self.observations.iter().map(|o| o.began()).minmax().into_option().unwrap_or_default();
        let passed = |run: &&Run| if run.passed() { run.times.begun_in(first, last + 1) } else { 0 };
        let between = match self.runs.iter().map(passed).sum() {
            _ if !self.analysis.scope.sees_all_work => String::new(),
            0 => ", with no success between them".into(),
            passes => format!(", while {passes} passed"),
        };
        let elsewhere = match self.passes_elsewhere() {
            0 => String::new(),
            passes => format!("; the same work passed {} elsewhere", count(passes, "time")),
        };
        format!(
            "{}{} failed within {soon} of starting {} ({}) from {}{between}{elsewhere}.",
            count(finding.runs.len(), "job"),
            self.users(" of"),
            self.location(),
            history.titles(&finding.signatures),
            history.moment(first),
        )
    }

    fn while_running(&self, explanations: &[&Explanation]) -> String {
        let (analysis, finding, node) = (self.analysis, self.finding, self.finding.nodes[0]);
        let (scope, history) = (analysis.scope, analysis.scope.history);
        let titles = history.titles(&finding.signatures);
        let cited = || explanations.iter().flat_map(|explanation| explanation.cited());
        let is_hardware = cited().all(|victim| analysis.observation(victim).is_hardware());
        let failures = format!(
            "{} ({titles})",
            count(cited().count(), if is_hardware { "hardware error" } else { "failure" })
        );
        let users = self.users(", striking");

        let is_alone = finding.nodes.len() == 1;
        let mut since = if is_alone { scope.current_since(node) + 1 } else { finding.first_seen };
        if since > finding.first_seen {
            since = scope.periods[node].since + 1;
        }
        let jobs: usize =
            self.runs.iter().filter(|run| run.times.ended >= since).map(|run| run.count()).sum();
        let work = if scope.sees_all_work && jobs >= finding.runs.len().max(1) {
            format!("in {} since {}", count(jobs, "job"), history.date(since))
        } else {
            format!("since {}", history.date(finding.first_seen))
        };
        let peers = self.peers(since).unwrap_or_default();
        match finding.pattern {
            Pattern::Loud => format!("{failures} {work}{users}{peers}."),
            Pattern::Disguised => format!("{failures} arose here {work}{users}{peers}."),
            Pattern::Silent => {
                let (them, they_are) = if is_alone { ("it", "it is") } else { ("them", "they are") };
                let few = if self.observations.iter().any(|o| o.origin.shared_with(&self.trouble.nodes) > 0) {
                    "Few logs name"
                } else {
                    "No log names"
                };
                format!("{few} {them}, but {they_are} common to {failures} {work}{users}{peers}.")
            }
            _ => format!("{failures} {} {work}{users}{peers}.", self.location()),
        }
    }

    fn location(&self) -> String {
        let (history, nodes) = (self.analysis.scope.history, count(self.finding.nodes.len(), "node"));
        let part = &self.analysis.evidence.parts[self.trouble.explanations[0].episode.part];
        match &self.trouble.part {
            PartKind::Place(place) if self.finding.nodes.len() < part.nodes.len() => {
                format!("on {nodes} of {} {}", place.level, place.label)
            }
            PartKind::Node(_) if self.finding.nodes.len() == 1 => "here".into(),
            PartKind::Place(place) => format!("on the {nodes} of {} {}", place.level, place.label),
            PartKind::Change(change) => {
                let change = &history.changes[*change];
                format!("on the {nodes} that were changed on {} (“{}”)", history.date(change.at), change.note)
            }
            _ => format!("on these {nodes}"),
        }
    }

    fn users(&self, lead: &str) -> String {
        match self.observations.iter().filter_map(|observation| observation.user()).unique().count() {
            0 => String::new(),
            1 => format!("{lead} one user"),
            users => format!("{lead} {}", count(users, "user")),
        }
    }

    /// How often the victims' programs passed on other nodes.
    fn passes_elsewhere(&self) -> usize {
        let voices = &self.analysis.evidence.voices;
        let programs =
            self.observations.iter().filter_map(|o| Some(voices.program(o.failed_run()?.run.work)));
        let programs: HashSet<_> = programs.collect();
        let anywhere: usize = programs.iter().map(|&program| voices.pass_count(program)).sum();
        let here =
            self.runs.iter().filter(|run| run.passed() && programs.contains(&voices.program(run.work)));
        anywhere - here.map(|run| run.count()).sum::<usize>()
    }

    /// How many such errors other nodes have for as much work. A few pasted logs cannot say.
    fn peers(&self, since: Time) -> Option<String> {
        let (scope, evidence, nodes) = (self.analysis.scope, self.analysis.evidence, &self.trouble.nodes);
        let observation = |symptom: &Symptom| &scope.observations[symptom.observation];
        let elsewhere = evidence.symptoms.iter().filter(|symptom| {
            self.finding.signatures.contains(&symptom.error.signature)
                && observation(symptom).touches().shared_with(nodes) == 0
        });
        let (repeats, firsts): (Vec<_>, Vec<_>) = elsewhere.partition(|symptom| symptom.is_repeat);
        let struck: usize = firsts.iter().map(|symptom| observation(symptom).touches().len()).sum();
        let other_nodes = scope.fleet_size.checked_sub(nodes.len()).filter(|&others| others > 0)?;
        let node_hours = |since: Time| -> f64 {
            let runs = self.runs.iter().filter(|run| run.times.ended >= since);
            runs.map(|run| run.times.hours() * run.nodes.shared_with(nodes) as f64).sum()
        };
        let (here, others) = (node_hours(since), evidence.voices.node_hours() - node_hours(Time::MIN));
        let (basis, expected) = if scope.sees_all_work && here > 0.0 && others > 0.0 {
            ("for as much work, ", struck as f64 * here / others)
        } else {
            ("", scope.knows_fleet_size.then(|| (struck * nodes.len()) as f64 / other_nodes as f64)?)
        };
        // A failure that names no node is one failure, however many of these nodes its job had.
        let inside: usize = self.observations.iter().map(|o| o.touches().shared_with(nodes).max(1)).sum();
        let expected = average(expected * self.observations.len() as f64 / inside as f64);
        let reruns = if repeats.is_empty() { "" } else { ", reruns aside" };
        Some(format!("; {basis}its peers average {expected} of these{reruns}"))
    }
}
