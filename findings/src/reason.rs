//! Words a finding so that it can be pasted into a ticket. Each sentence names the comparison that convicts.

use std::collections::HashSet;

use itertools::Itertools;

use crate::history::{MINUTE, Run};
use crate::model::{Explanation, Mode, PartKind};
use crate::observation::Observation;
use crate::peers::Peers;
use crate::trouble::{Analysis, Trouble};
use crate::wording::count;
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
        let is_unproven = observations.iter().any(|observation| observation.is_unproven());
        if !is_unproven && !observations.iter().filter_map(|observation| observation.user()).all_equal() {
            reason += " The second user's failures may have another cause.";
        }
        reason += if is_unproven {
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
        let elsewhere = self.passes_elsewhere();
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
        let victims = cited().map(|victim| analysis.symptom(victim)).collect_vec();
        let peers = |since| Peers::new(analysis.evidence, &self.trouble.nodes, &victims, &self.runs, since);
        // The clean weeks before a fault set in would hide it.
        if peers(since).is_some_and(|peers| !peers.do_far_better()) {
            since = finding.first_seen;
        }
        let comparison =
            peers(since).filter(Peers::do_better).map_or_else(|| self.passes_elsewhere(), |it| it.clause());
        let jobs: usize =
            self.runs.iter().filter(|run| run.times.ended >= since).map(|run| run.count()).sum();
        let work = if scope.sees_all_work && jobs >= finding.runs.len().max(1) {
            format!("in {} since {}", count(jobs, "job"), history.date(since))
        } else {
            format!("since {}", history.date(finding.first_seen))
        };
        match finding.pattern {
            Pattern::Loud => format!("{failures} {work}{users}{comparison}."),
            Pattern::Disguised => format!("{failures} arose here {work}{users}{comparison}."),
            Pattern::Silent => {
                let (them, they_are) = if is_alone { ("it", "it is") } else { ("them", "they are") };
                let few = if self.observations.iter().any(|o| o.origin.shared_with(&self.trouble.nodes) > 0) {
                    "Few logs name"
                } else {
                    "No log names"
                };
                format!("{few} {them}, but {they_are} common to {failures} {work}{users}{comparison}.")
            }
            _ => format!("{failures} {} {work}{users}{comparison}.", self.location()),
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
    fn passes_elsewhere(&self) -> String {
        let voices = &self.analysis.evidence.voices;
        let programs =
            self.observations.iter().filter_map(|o| Some(voices.program(o.failed_run()?.run.work)));
        let programs: HashSet<_> = programs.collect();
        let anywhere: usize = programs.iter().map(|&program| voices.pass_count(program)).sum();
        let here =
            self.runs.iter().filter(|run| run.passed() && programs.contains(&voices.program(run.work)));
        match anywhere - here.map(|run| run.count()).sum::<usize>() {
            0 => String::new(),
            passes => format!("; the same work passed {} elsewhere", count(passes, "time")),
        }
    }
}
