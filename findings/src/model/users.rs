//! Whether an episode is really that of some users: a group whose shared environment is broken, or a workshop.

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Episode, Evidence, LAUNCH, Mode, PartKind};
use crate::history::{DAY, Run};

/// So many users who meet one error are more than a group.
const MANY_USERS: usize = 8;
/// Fewer other nodes may be bad too.
const OTHER_NODES: usize = 3;

pub fn explain_it(evidence: &Evidence, episode: &Episode) -> bool {
    fail_wherever_they_run(evidence, episode) || try_out_new_work(evidence, episode)
}

/// Whether most victims are programs that now pass here and now fail, and have shown nothing anywhere else or at
/// any other time. That is how a course or a hackathon looks, and no comparison can convict the nodes.
fn try_out_new_work(evidence: &Evidence, episode: &Episode) -> bool {
    let (scope, voices, part) = (evidence.scope, &evidence.voices, &evidence.parts[episode.part]);
    let votes = episode.cited().filter(|victim| victim.voice.is_some());
    let votes = votes.map(|victim| &scope.observations[evidence.symptoms[victim.symptom].observation]);
    let votes = votes.collect_vec();
    let Some((from, to)) = votes.iter().map(|vote| vote.at).minmax().into_option() else { return false };
    // In a cluster's first days all work is new.
    if part.kind == PartKind::Cluster && scope.runs.first().is_none_or(|run| run.times.began > from - 2 * DAY)
    {
        return false;
    }
    // For each program, its passes here in those days, and those of them among the victims.
    let mut passes = FxHashMap::<_, (usize, usize)>::default();
    for run in part.runs.iter().map(|&run| scope.runs[run as usize]) {
        if run.passed() && run.times.ended > from - DAY && run.times.began < to + DAY {
            let (all, among) = passes.entry(voices.program(run.work)).or_default();
            *all += run.count();
            *among += run.times.begun_in(from, to);
        }
    }
    let is_untried = |program: &usize| {
        passes.get(program).is_some_and(|&(all, among)| among > 0 && all == voices.pass_count(*program))
    };
    let own = votes.iter().filter(|vote| vote.caused_by != CausedBy::Machine);
    let programs = own.filter_map(|vote| Some(voices.program(vote.failed_run()?.run.work)));
    2 * programs.filter(is_untried).count() > votes.len()
}

/// Only deaths at launch are asked about, since that is when a broken environment shows.
fn fail_wherever_they_run(evidence: &Evidence, episode: &Episode) -> bool {
    let (scope, part) = (evidence.scope, &evidence.parts[episode.part]);
    let victims =
        episode.cited().map(|victim| &scope.observations[evidence.symptoms[victim.symptom].observation]);
    let victims = victims.collect_vec();
    let (Mode::AtLaunch, Some((from, to))) =
        (episode.mode, victims.iter().map(|it| it.began()).minmax().into_option())
    else {
        return false;
    };
    let users: FxHashSet<_> = victims.iter().filter_map(|victim| victim.user()).collect();
    let runs = &scope.runs[scope.runs.partition_point(|run| run.times.began < from)..];
    let runs = runs.iter().copied().take_while(|run| run.times.began <= to);
    let runs = runs.filter_map(|run| Some((scope.work(run).user?, run)));
    if part.kind == PartKind::Cluster {
        // There is no elsewhere, so it takes many users, or most of those who were at work.
        let at_work: FxHashSet<_> = runs.map(|(user, _)| user).collect();
        let agreeing =
            victims.iter().map(|victim| (victim.signature, victim.user())).unique().counts_by(|it| it.0);
        let is_own = victims.iter().any(|victim| victim.caused_by != CausedBy::Machine);
        return is_own
            && 2 * users.len() < at_work.len()
            && agreeing.into_values().all(|users| users < MANY_USERS);
    }

    let by_user = runs.filter(|(user, _)| users.contains(user)).into_group_map();
    let signatures: FxHashSet<_> = victims.iter().map(|victim| victim.signature).collect();
    let died_alike = |run: &&Run| {
        run.times.duration() <= LAUNCH
            && run.failure.as_ref().is_some_and(|it| signatures.contains(&it.signature))
    };
    // For each user who did no better elsewhere: where else they failed.
    let elsewhere = users.iter().filter_map(|user| {
        let runs = by_user.get(user)?.iter().copied().filter(|run| run.nodes.shared_with(&part.nodes) == 0);
        let failed: FxHashSet<_> = runs.clone().filter(died_alike).map(|run| &run.nodes).collect();
        (failed.len() > runs.filter(|run| run.passed()).map(|run| &run.nodes).unique().count())
            .then_some(failed)
    });
    let elsewhere = elsewhere.collect_vec();
    2 * elsewhere.len() > users.len() && elsewhere.iter().flatten().unique().count() >= OTHER_NODES
}
