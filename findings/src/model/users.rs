//! Whether an episode's victims would have died anywhere: a group whose shared environment is broken, a workshop,
//! or everybody in an outage.

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::diagnosis::Domain;
use rustc_hash::{FxHashMap, FxHashSet};

use super::parts::Part;
use super::{Episode, Evidence, LAUNCH, Mode, PartKind};
use crate::NodeSet;
use crate::history::{DAY, Run};
use crate::observation::Observation;
use crate::scope::Scope;

/// So many users who meet one error are more than a group.
const MANY_USERS: usize = 8;
/// A user whose share of lost jobs is under this part of the typical victim's only had bad luck.
const BAD_LUCK: f64 = 0.25;
/// Elsewhere, launches must die alike on this many times as many nodes as they pass on.
const MOSTLY: usize = 2;
/// Fewer other nodes may be bad too.
const OTHER_NODES: usize = 3;

pub fn explain_it(evidence: &Evidence, episode: &Episode) -> bool {
    let (scope, part) = (evidence.scope, &evidence.parts[episode.part]);
    let victims = episode.cited().map(|victim| evidence.observation(victim)).collect_vec();
    try_out_new_work(evidence, episode)
        || match part.kind {
            PartKind::Cluster => are_too_few(scope, episode.mode, &victims),
            // A broken environment shows at launch.
            _ => episode.mode == Mode::AtLaunch && die_elsewhere_too(scope, part, &victims),
        }
}

/// Whether most victims are programs that now pass here and now fail, and have shown nothing anywhere else or at
/// any other time. That is how a course or a hackathon looks, and no comparison can convict the nodes.
fn try_out_new_work(evidence: &Evidence, episode: &Episode) -> bool {
    let (scope, voices, part) = (evidence.scope, &evidence.voices, &evidence.parts[episode.part]);
    let votes = episode.cited().filter(|victim| victim.voice.is_some());
    let votes = votes.map(|victim| evidence.observation(victim)).collect_vec();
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

/// The runs that began among the victims, each with its user.
fn runs_among<'a>(
    scope: &'a Scope,
    victims: &[&Observation],
) -> impl Iterator<Item = (usize, &'a Run)> + use<'a> {
    let (from, to) = victims.iter().map(|it| it.began()).minmax().into_option().unwrap_or_default();
    let runs = &scope.runs[scope.runs.partition_point(|run| run.times.began < from)..];
    let runs = runs.iter().copied().take_while(move |run| run.times.began <= to);
    runs.filter_map(|run| Some((scope.work(run).user?, run)))
}

/// The whole cluster has no elsewhere, so it takes many users, or most of those who were at work.
fn are_too_few(scope: &Scope, mode: Mode, victims: &[&Observation]) -> bool {
    let may_be_own = |victim: &&Observation| victim.caused_by != CausedBy::Machine;
    let are_own = match mode {
        Mode::AtLaunch => victims.iter().any(may_be_own),
        _ => victims.iter().all(|victim| may_be_own(victim) && victim.domain != Domain::Network),
    };
    let agreeing =
        victims.iter().map(|victim| (victim.signature, victim.user())).unique().counts_by(|it| it.0);
    if !are_own || agreeing.into_values().any(|users| users >= MANY_USERS) {
        return false;
    }
    let mut launches = FxHashMap::<_, usize>::default();
    runs_among(scope, victims).for_each(|(user, run)| *launches.entry(user).or_default() += run.count());
    // Where as many of a user's logs show a mistake of their own, those that were lost most likely did too.
    let mistakes = runs_among(scope, victims).filter(|(_, run)| is_a_mistake(run)).counts_by(|it| it.0);
    let mut deaths = victims.iter().filter_map(|victim| victim.user()).counts();
    let with_logs: FxHashSet<_> =
        victims.iter().filter(|it| it.domain != Domain::Unknown).filter_map(|it| it.user()).collect();
    deaths.retain(|user, deaths| with_logs.contains(user) || mistakes.get(user) < Some(deaths));
    let lost_share = |(user, deaths)| deaths as f64 / launches[&user] as f64;
    let shares = deaths.into_iter().map(lost_share).sorted_by(f64::total_cmp).collect_vec();
    let struck = shares.iter().filter(|&&share| share >= BAD_LUCK * shares[shares.len() / 2]);
    2 * struck.count() <= launches.len()
}

/// It died at launch of an error that no machine can cause.
fn is_a_mistake(run: &Run) -> bool {
    let failure = run.failure.as_ref().filter(|_| run.times.duration() <= LAUNCH);
    failure.is_some_and(|it| it.caused_by == CausedBy::Job && it.domain != Domain::Cancelled)
}

/// A run that began on other parts among the victims.
struct Launch<'a> {
    user: usize,
    run: &'a Run,
    died_alike: bool,
}

fn die_elsewhere_too(scope: &Scope, part: &Part, victims: &[&Observation]) -> bool {
    let signatures: FxHashSet<_> = victims.iter().map(|victim| victim.signature).collect();
    let died_alike = |run: &Run| {
        run.times.duration() <= LAUNCH
            && run.failure.as_ref().is_some_and(|it| signatures.contains(&it.signature))
    };
    let elsewhere = runs_among(scope, victims).filter(|(_, run)| run.nodes.shared_with(&part.nodes) == 0);
    let elsewhere =
        elsewhere.map(|(user, run)| Launch { user, run, died_alike: died_alike(run) }).collect_vec();
    fail_wherever_they_start(victims, &elsewhere) || others_fail_too(&elsewhere)
}

fn fail_wherever_they_start(victims: &[&Observation], elsewhere: &[Launch]) -> bool {
    let users: FxHashSet<_> = victims.iter().filter_map(|victim| victim.user()).collect();
    let by_user = elsewhere.iter().filter(|it| users.contains(&it.user)).into_group_map_by(|it| it.user);
    // For each user who did no better elsewhere: where else they failed.
    let failed =
        by_user.into_values().map(allocations).filter(|(failed, passed)| failed.len() > passed.len());
    let failed = failed.map(|(failed, _)| failed).collect_vec();
    2 * failed.len() > users.len() && failed.iter().flatten().unique().count() >= OTHER_NODES
}

/// Whether launches elsewhere mostly died alike. In an outage the node that is free first gets job after job,
/// like a black hole.
fn others_fail_too(elsewhere: &[Launch]) -> bool {
    let (failed, passed) = allocations(elsewhere);
    // Jobs die without a message at any time, and those that live are not known until they end.
    let has_message = |run: &Run| run.failure.as_ref().is_some_and(|it| it.domain != Domain::Unknown);
    let with_message = elsewhere.iter().filter(|it| it.died_alike && has_message(it.run));
    let are_users_agreed = !with_message.map(|it| it.user).all_equal();
    are_users_agreed && failed.len() >= OTHER_NODES && failed.len() > MOSTLY * passed.len()
}

/// Those in which launches died alike, and those in which they passed.
fn allocations<'a>(
    launches: impl IntoIterator<Item = &'a Launch<'a>>,
) -> (FxHashSet<&'a NodeSet>, FxHashSet<&'a NodeSet>) {
    let (mut failed, mut passed) = (FxHashSet::default(), FxHashSet::default());
    for Launch { run, died_alike, .. } in launches {
        failed.extend(died_alike.then_some(&run.nodes));
        passed.extend(run.passed().then_some(&run.nodes));
    }
    (failed, passed)
}
