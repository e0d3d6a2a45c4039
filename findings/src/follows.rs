//! What a signature follows: a moment, a node, the size of a job, a user or a code.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::chance;
use crate::history::Run;
use crate::scope::{Observation, Scope};
use crate::verdicts::Analysis;
use crate::wording::{count, list};

/// How unlikely a pattern must be by chance.
const BY_CHANCE: f64 = 0.05;
const NAMES_SHOWN: usize = 4;

/// What the failures of a signature have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Follows {
    Node,
    User,
    /// One job name, across users.
    Code,
    /// Jobs from some size up.
    Size,
    /// An incident across users.
    Moment,
    /// Nothing yet.
    Nothing,
}

#[derive(Debug, Clone)]
pub struct Conclusion {
    pub signature: usize,
    pub follows: Follows,
    pub evidence: String,
    /// The nodes of the findings that cite it.
    pub nodes: Vec<usize>,
    pub failures: usize,
}

/// Runs that should behave alike: those of one code, or of one user where jobs have no names.
type Program = (Option<usize>, Option<usize>);

fn program(run: &Run) -> Program {
    if run.code.is_some() { (run.code, None) } else { (None, run.user) }
}

struct Survey<'a> {
    scope: &'a Scope<'a>,
    analysis: &'a Analysis,
    candidate_of: HashMap<usize, usize>,
    outage_of: HashMap<usize, usize>,
    passes: HashMap<Program, Vec<&'a Run>>,
    runs_by_user: HashMap<Option<usize>, usize>,
    runs_by_code: HashMap<Option<usize>, usize>,
}

type Failures<'a> = [(usize, &'a Observation<'a>)];

/// A conclusion for each signature that failed a run in the window.
pub fn all(scope: &Scope, analysis: &Analysis) -> Vec<Conclusion> {
    let candidates = analysis.candidates.iter().enumerate().rev();
    let outages = analysis.outages.iter().enumerate();
    let runs = || scope.recent_runs().iter().copied();
    let survey = Survey {
        scope,
        analysis,
        candidate_of: candidates
            .flat_map(|(index, candidate)| candidate.all_observations().map(move |o| (o, index)))
            .collect(),
        outage_of: outages
            .flat_map(|(index, outage)| outage.observations.iter().map(move |&o| (o, index)))
            .collect(),
        passes: runs().filter(|run| run.passed()).into_group_map_by(|run| program(run)),
        runs_by_user: runs().counts_by(|run| run.user),
        runs_by_code: runs().counts_by(|run| run.code),
    };
    let mut by_signature = BTreeMap::<_, Vec<_>>::new();
    scope
        .recent_failures()
        .for_each(|failure| by_signature.entry(failure.1.signature).or_default().push(failure));
    by_signature.into_iter().map(|(signature, failures)| survey.conclude(signature, &failures)).collect()
}

fn runs<'a>(failures: &Failures<'a>) -> impl Iterator<Item = &'a Run> + Clone {
    failures.iter().filter_map(|(_, observation)| observation.run())
}

impl Survey<'_> {
    fn conclude(&self, signature: usize, failures: &Failures) -> Conclusion {
        let candidates =
            failures.iter().filter_map(|(index, _)| self.candidate_of.get(index).copied()).collect_vec();
        let (follows, evidence) = (self.moment(failures))
            .or_else(|| self.node(failures, &candidates))
            .or_else(|| self.size(failures))
            .or_else(|| self.user_or_code(failures))
            .unwrap_or_else(|| self.nothing(failures, &candidates));
        let nodes = candidates
            .iter()
            .unique()
            .flat_map(|&candidate| self.analysis.candidates[candidate].nodes.iter());
        Conclusion {
            signature,
            follows,
            evidence,
            nodes: nodes.sorted().dedup().collect(),
            failures: failures.len(),
        }
    }

    fn moment(&self, failures: &Failures) -> Option<(Follows, String)> {
        let during =
            failures.iter().filter(|(index, _)| self.outage_of.contains_key(index)).copied().collect_vec();
        if during.len() * 2 <= failures.len() || during.len() < 3 {
            return None;
        }
        let outages = during.iter().map(|(index, _)| self.outage_of[index]).dedup().collect_vec();
        let latest =
            self.scope.history.format(self.analysis.outages[*outages.last()?].from, "%-d %B %Y at %H:%M %Z");
        let when = match outages.len() {
            1 => format!("in one incident, on {latest}"),
            many => format!("in {many} incidents, the latest on {latest}"),
        };
        let users = count(runs(&during).map(|run| run.user).unique().count(), "user");
        Some((Follows::Moment, format!("{} struck {users} {when}.", share(during.len(), failures))))
    }

    fn node(&self, failures: &Failures, candidates: &[usize]) -> Option<(Follows, String)> {
        let evidence =
            || format!("{} point at {}.", share(candidates.len(), failures), self.names(candidates));
        (candidates.len() >= 2 && candidates.len() * 2 >= failures.len()).then(|| (Follows::Node, evidence()))
    }

    fn names(&self, candidates: &[usize]) -> String {
        let name = |&candidate: &usize| {
            let candidate = &self.analysis.candidates[candidate];
            let first =
                &self.scope.history.nodes[candidate.nodes.iter().next().expect("a candidate has nodes")].name;
            match (&candidate.place, candidate.nodes.len()) {
                (Some(place), _) => format!("{} {}", place.level, place.label),
                (None, 1) => first.to_string(),
                (None, size) => format!("a group of {} from {first}", count(size, "node")),
            }
        };
        let candidates = candidates.iter().sorted().dedup().collect_vec();
        let more =
            (candidates.len() > NAMES_SHOWN).then(|| format!("{} more", candidates.len() - NAMES_SHOWN));
        list(&candidates.into_iter().take(NAMES_SHOWN).map(name).chain(more).collect_vec())
    }

    fn size(&self, failures: &Failures) -> Option<(Follows, String)> {
        let passes =
            runs(failures).map(program).unique().filter_map(|program| self.passes.get(&program)).flatten();
        let passes = passes.copied().collect_vec();
        // A code that only ever runs at one size says nothing about sizes.
        let split = |noun: &str, size: fn(&Run) -> Option<usize>| {
            let sizes: Vec<_> = runs(failures).map(size).collect::<Option<_>>()?;
            let least = *sizes.iter().min()?;
            let (smaller, larger): (Vec<_>, Vec<_>) =
                passes.iter().filter_map(|run| size(run)).partition(|&size| size < least);
            let at_least = sizes.len() + larger.len();
            let by_chance = (at_least as f64 / (at_least + smaller.len()) as f64).powi(sizes.len() as i32);
            // Any hardware fault is likelier in a larger job.
            let is_hardware = failures.iter().any(|(_, observation)| observation.domain == Domain::Node);
            let holds = match larger.len() {
                0 => by_chance <= 0.25,
                _ => by_chance < BY_CHANCE / 5.0 && sizes.len() * 4 >= at_least && !is_hardware,
            };
            let (failed, passed) = (count(sizes.len(), "failure"), count(smaller.len(), "smaller run"));
            holds.then(|| match (least, noun) {
                (2, "node") => {
                    format!("Passes on one node, fails on two or more: {failed}; {passed} passed.")
                }
                _ => format!("Only at {} or more: {failed}; {passed} passed.", count(least, noun)),
            })
        };
        let by_nodes = split("node", Run::size);
        let by_ranks = split("rank", |run| run.task_count.map(|tasks| tasks as usize));
        let needs_two_nodes = runs(failures).filter_map(Run::size).min() == Some(2);
        Some((Follows::Size, if needs_two_nodes { by_nodes.or(by_ranks) } else { by_ranks.or(by_nodes) }?))
    }

    fn user_or_code(&self, failures: &Failures) -> Option<(Follows, String)> {
        let all_runs = self.scope.recent_runs().len();
        let is_hardware = failures.iter().any(|(_, observation)| observation.domain == Domain::Node);
        let leader = |key: fn(&Run) -> Option<usize>, runs_of: &HashMap<Option<usize>, usize>| {
            let (key, hits) =
                runs(failures).filter_map(key).counts().into_iter().max_by_key(|&(_, hits)| hits)?;
            let others = all_runs - runs_of[&Some(key)];
            let by_chance = chance::hits_of(hits, failures.len(), 1.0 - others as f64 / all_runs as f64);
            // Pasted logs give no other jobs to compare with.
            let stands_out = by_chance < BY_CHANCE || self.passes.is_empty() && !is_hardware;
            let others = match others {
                0 => "no other job is known".into(),
                _ => format!("{} of others had {}", count(others, "run"), failures.len() - hits),
            };
            (hits >= 3 && hits * 5 >= failures.len() * 4 && stands_out)
                .then(|| (key, share(hits, failures), others))
        };
        let history = self.scope.history;
        let code = leader(|run| run.code, &self.runs_by_code);
        if let Some((user, share, others)) = leader(|run| run.user, &self.runs_by_user) {
            let code =
                code.map_or(String::new(), |(code, ..)| format!(", in jobs named {}", history.codes[code]));
            return Some((Follows::User, format!("{share} are {}'s{code}; {others}.", history.users[user])));
        }
        let (code, share, others) = code?;
        let users = count(runs(failures).map(|run| run.user).unique().count(), "user");
        Some((
            Follows::Code,
            format!("{share} are in jobs named {}, of {users}; {others}.", history.codes[code]),
        ))
    }

    fn nothing(&self, failures: &Failures, candidates: &[usize]) -> (Follows, String) {
        let total = count(failures.len(), "failure");
        let evidence = match (failures.len(), candidates.len()) {
            (..3, _) => format!("Too few to tell: {total} so far."),
            (_, 0) => format!("No node, user, code, size or moment stands out among its {total}."),
            (_, cited) => {
                format!(
                    "Nothing explains most of its {total}, but findings on {} cite {cited}.",
                    self.names(candidates)
                )
            }
        };
        (Follows::Nothing, evidence)
    }
}

fn share(part: usize, failures: &Failures) -> String {
    let all = count(failures.len(), "failure");
    if part == failures.len() { format!("All {all}") } else { format!("{part} of its {all}") }
}
