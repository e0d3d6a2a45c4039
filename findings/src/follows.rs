//! What a signature follows: a moment, a node, the size of a job, a user or a code.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::chance;
use crate::history::Work;
use crate::model::PartKind;
use crate::observation::Observation;
use crate::scope::Scope;
use crate::trouble::{Analysis, Sureness};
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

fn program(work: &Work) -> Program {
    if work.code.is_some() { (work.code, None) } else { (None, work.user) }
}

struct Survey<'a> {
    scope: &'a Scope<'a>,
    analysis: &'a Analysis<'a>,
    /// Each work with its number of passing runs.
    passes: HashMap<Program, Vec<(&'a Work, usize)>>,
    run_count: usize,
    runs_by_user: HashMap<Option<usize>, usize>,
    runs_by_code: HashMap<Option<usize>, usize>,
}

type Failures<'a> = [(usize, &'a Observation<'a>)];

/// A conclusion for each signature that failed a run in the window.
pub fn all(analysis: &Analysis) -> Vec<Conclusion> {
    let scope = analysis.scope;
    let mut counts = vec![(0, 0); scope.history.works.len()];
    for run in scope.recent_runs() {
        counts[run.work].0 += run.count();
        counts[run.work].1 += if run.passed() { run.count() } else { 0 };
    }
    let works = || scope.history.works.iter().zip(&counts);
    let passes =
        works().filter(|(_, counts)| counts.1 > 0).map(|(work, counts)| (program(work), (work, counts.1)));
    let survey = Survey {
        scope,
        analysis,
        passes: passes.into_group_map(),
        run_count: counts.iter().map(|counts| counts.0).sum(),
        runs_by_user: works().map(|(work, counts)| (work.user, counts.0)).into_grouping_map().sum(),
        runs_by_code: works().map(|(work, counts)| (work.code, counts.0)).into_grouping_map().sum(),
    };
    let mut by_signature = BTreeMap::<_, Vec<_>>::new();
    scope
        .recent_failures()
        .for_each(|failure| by_signature.entry(failure.1.signature).or_default().push(failure));
    by_signature.into_iter().map(|(signature, failures)| survey.conclude(signature, &failures)).collect()
}

fn works<'a>(failures: &Failures<'a>) -> impl Iterator<Item = &'a Work> + Clone {
    failures.iter().filter_map(|(_, observation)| Some(observation.failed_run()?.work))
}

impl Survey<'_> {
    fn conclude(&self, signature: usize, failures: &Failures) -> Conclusion {
        let troubles = self.troubles(failures, Sureness::Likely);
        let (follows, evidence) = (self.moment(failures))
            .or_else(|| self.node(failures, &troubles))
            .or_else(|| self.size(failures))
            .or_else(|| self.user_or_code(failures))
            .unwrap_or_else(|| self.nothing(failures, &troubles));
        let nodes =
            troubles.iter().unique().flat_map(|&trouble| self.analysis.troubles[trouble].nodes.iter());
        Conclusion {
            signature,
            follows,
            evidence,
            nodes: nodes.sorted().dedup().collect(),
            failures: failures.len(),
        }
    }

    /// For each failure that a trouble of this standing accounts for, that trouble.
    fn troubles(&self, failures: &Failures, standing: Sureness) -> Vec<usize> {
        let troubles = failures.iter().filter_map(|&(index, _)| self.analysis.trouble_of(index));
        troubles.filter(|(_, trouble)| trouble.standing == standing).map(|(index, _)| index).collect()
    }

    fn moment(&self, failures: &Failures) -> Option<(Follows, String)> {
        let incidents = self.troubles(failures, Sureness::Incident);
        if incidents.len() * 2 <= failures.len() || incidents.len() < 3 {
            return None;
        }
        let is_during = |&&(index, _): &&_| {
            self.analysis.trouble_of(index).is_some_and(|(_, t)| t.standing == Sureness::Incident)
        };
        let during = failures.iter().filter(is_during).copied().collect_vec();
        let first = *self
            .analysis
            .observations_of(&self.analysis.troubles[*incidents.last()?].explanations)
            .first()?;
        let latest = self.scope.history.format(self.scope.observations[first].at, "%-d %B %Y at %H:%M %Z");
        let when = match incidents.iter().unique().count() {
            1 => format!("in one incident, on {latest}"),
            many => format!("in {many} incidents, the latest on {latest}"),
        };
        let users = count(works(&during).map(|work| work.user).unique().count(), "user");
        Some((Follows::Moment, format!("{} struck {users} {when}.", share(during.len(), failures))))
    }

    fn node(&self, failures: &Failures, troubles: &[usize]) -> Option<(Follows, String)> {
        let evidence = || format!("{} point at {}.", share(troubles.len(), failures), self.names(troubles));
        (troubles.len() >= 2 && troubles.len() * 2 >= failures.len()).then(|| (Follows::Node, evidence()))
    }

    fn names(&self, troubles: &[usize]) -> String {
        let name = |&trouble: &usize| {
            let trouble = &self.analysis.troubles[trouble];
            let first =
                &self.scope.history.nodes[trouble.nodes.iter().next().expect("a trouble has nodes")].name;
            match (&trouble.part, trouble.nodes.len()) {
                (PartKind::Place(place), _) => format!("{} {}", place.level, place.label),
                (_, 1) => first.to_string(),
                (_, size) => format!("a group of {} from {first}", count(size, "node")),
            }
        };
        let troubles = troubles.iter().sorted().dedup().collect_vec();
        let more = (troubles.len() > NAMES_SHOWN).then(|| format!("{} more", troubles.len() - NAMES_SHOWN));
        list(&troubles.into_iter().take(NAMES_SHOWN).map(name).chain(more).collect_vec())
    }

    fn size(&self, failures: &Failures) -> Option<(Follows, String)> {
        let passes =
            works(failures).map(program).unique().filter_map(|program| self.passes.get(&program)).flatten();
        let passes = passes.copied().collect_vec();
        // A code that only ever runs at one size says nothing about sizes.
        let split = |noun: &str, size: fn(&Work) -> Option<usize>| {
            let sizes: Vec<_> = works(failures).map(size).collect::<Option<_>>()?;
            let least = *sizes.iter().min()?;
            let passed = |which: &dyn Fn(usize) -> bool| -> usize {
                passes.iter().filter(|(work, _)| size(work).is_some_and(which)).map(|&(_, count)| count).sum()
            };
            let (smaller, larger) = (passed(&|size| size < least), passed(&|size| size >= least));
            let at_least = sizes.len() + larger;
            let by_chance = (at_least as f64 / (at_least + smaller) as f64).powi(sizes.len() as i32);
            // Any hardware fault is likelier in a larger job.
            let is_hardware = failures.iter().any(|(_, observation)| observation.domain == Domain::Node);
            let holds = match larger {
                0 => by_chance <= 0.25,
                _ => by_chance < BY_CHANCE / 5.0 && sizes.len() * 4 >= at_least && !is_hardware,
            };
            let (failed, passed) = (count(sizes.len(), "failure"), count(smaller, "smaller run"));
            holds.then(|| match (least, noun) {
                (2, "node") => {
                    format!("Passes on one node, fails on two or more: {failed}; {passed} passed.")
                }
                _ => format!("Only at {} or more: {failed}; {passed} passed.", count(least, noun)),
            })
        };
        let by_nodes = split("node", |work| work.size);
        let by_ranks = split("rank", |work| work.task_count);
        let needs_two_nodes = works(failures).filter_map(|work| work.size).min() == Some(2);
        Some((Follows::Size, if needs_two_nodes { by_nodes.or(by_ranks) } else { by_ranks.or(by_nodes) }?))
    }

    fn user_or_code(&self, failures: &Failures) -> Option<(Follows, String)> {
        let all_runs = self.run_count;
        let is_hardware = failures.iter().any(|(_, observation)| observation.domain == Domain::Node);
        let leader = |key: fn(&Work) -> Option<usize>, runs_of: &HashMap<Option<usize>, usize>| {
            let (key, hits) =
                works(failures).filter_map(key).counts().into_iter().max_by_key(|&(_, hits)| hits)?;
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
        let code = leader(|work| work.code, &self.runs_by_code);
        if let Some((user, share, others)) = leader(|work| work.user, &self.runs_by_user) {
            let code =
                code.map_or(String::new(), |(code, ..)| format!(", in jobs named {}", history.codes[code]));
            return Some((Follows::User, format!("{share} are {}'s{code}; {others}.", history.users[user])));
        }
        let (code, share, others) = code?;
        let users = count(works(failures).map(|work| work.user).unique().count(), "user");
        Some((
            Follows::Code,
            format!("{share} are in jobs named {}, of {users}; {others}.", history.codes[code]),
        ))
    }

    fn nothing(&self, failures: &Failures, troubles: &[usize]) -> (Follows, String) {
        let total = count(failures.len(), "failure");
        let evidence = match (failures.len(), troubles.len()) {
            (..3, _) => format!("Too few to tell: {total} so far."),
            (_, 0) => format!("No node, user, code, size or moment stands out among its {total}."),
            (_, cited) => {
                format!(
                    "Nothing explains most of its {total}, but findings on {} cite {cited}.",
                    self.names(troubles)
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
