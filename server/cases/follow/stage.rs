//! Where a case stands, given its evidence, its events and the work that its nodes have done.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_findings::Component;
use sqlx::PgConnection;

use super::{DRAIN_GRACE, Tracked};
use crate::base::error::Result;
use crate::cases::record::{Probation, Progress, Relapse};
use crate::cases::steps::StepKind;
use crate::cases::{Outcome, Source, Stage};
use crate::nodes::Directory;

/// A fault that is still there stays hidden for three of its mean gaps one time in twenty.
const GAPS_TO_TELL: f64 = 3.0;
const FEWEST_HOURS: f64 = 24.0;
const MOST_HOURS: f64 = 720.0;
/// A site that sends only its failures never shows clean work.
const LONGEST_PROBATION: TimeDelta = TimeDelta::days(60);
/// A case that nobody has taken closes this long after its finding has gone.
const LAPSE: TimeDelta = TimeDelta::days(7);
/// The work of a larger case is read from so many of its nodes.
const MOST_NODES_READ: usize = 64;

/// `now` is the end of the cluster's history.
pub async fn settle(
    db: &mut PgConnection,
    case: &mut Tracked,
    directory: &Directory,
    now: DateTime<Utc>,
) -> Result<()> {
    let name_ids = |nodes: &mut dyn Iterator<Item = &usize>| {
        nodes.take(MOST_NODES_READ).flat_map(|&node| &directory.nodes()[node].name_ids).copied().collect_vec()
    };
    let before = case.record.progress.clone();
    let mut seen_working_at = before.seen_working_at;
    if let Some(drained_at) = case.service.drained_at.filter(|_| !case.service.out.is_empty()) {
        let since = drained_at + DRAIN_GRACE;
        if let Some(at) = first_start(db, &name_ids(&mut case.service.out.keys()), since, now).await? {
            case.service.seen_working(at);
            seen_working_at = Some(at);
        }
    }
    let service = &case.service;
    let is_all_handled = service.last.len() == case.nodes.len() || !case.record.is_listed();
    let back_at = service.back_at.filter(|_| service.out.is_empty() && is_all_handled);
    let is_cleared = !service.cleared.is_empty() && service.cleared.len() == case.nodes.len();
    let (probation, has_worked) = match (back_at, before.probation) {
        (None, _) => (None, false),
        (Some(since), Some(known)) if known.since == since && is_over(&known, &before, now) => {
            (Some(known), true)
        }
        (Some(since), _) => {
            let name_ids = name_ids(&mut case.nodes.iter());
            let needed_hours = needed_hours(db, case, &name_ids).await?;
            let work = work(db, case, &name_ids, since, since + LONGEST_PROBATION, needed_hours).await?;
            let Work { clean_jobs, clean_hours, passed_at, .. } = work;
            (Some(Probation { since, clean_jobs, clean_hours, needed_hours, passed_at }), work.jobs > 0)
        }
    };

    let trouble_at = case.trouble_at();
    let decided = case.staff.closed.filter(|&(at, _)| trouble_at.max(service.drained_at) <= Some(at));
    let ended_at = service.back_at.filter(|_| is_all_handled).max(case.staff.closed.map(|(at, _)| at));
    let is_troubled = ended_at.is_some() && trouble_at > ended_at;
    let (stage, closed_at) = match (decided, probation) {
        (Some((at, _)), _) => (Stage::Closed, Some(at)),
        _ if !service.out.is_empty() && is_all_handled => (Stage::Out, None),
        (_, Some(probation)) if !is_troubled && is_cleared => (Stage::Closed, Some(probation.since)),
        (_, Some(probation)) if !is_troubled => {
            let timed_out = Some(probation.since + LONGEST_PROBATION).filter(|&at| at <= now);
            let closed_at = probation.passed_at.or(timed_out).filter(|_| !case.record.is_listed());
            (if closed_at.is_some() { Stage::Closed } else { Stage::Probation }, closed_at)
        }
        _ => match lapses_at(case, is_troubled).filter(|&at| at <= now) {
            Some(at) => (Stage::Closed, Some(at)),
            None => (Stage::Open, None),
        },
    };
    // A few repairs during maintenance do not make a fault of it.
    let is_repaired = !service.repaired.is_empty()
        && (case.record.evidence.is_some() || 2 * service.repaired.len() > case.nodes.len());
    let outcome = match decided {
        Some((_, outcome)) => outcome,
        None if is_cleared && !is_troubled => Outcome::Unfounded,
        None if is_repaired => Outcome::Confirmed,
        None => Outcome::Unknown,
    };
    let failed_again = ended_at.zip(case.record.last_seen).filter(|(since, at)| at > since);
    let failed_again = failed_again.map(|(since, at)| {
        let known = [before.relapse.map(|it| it.from), case.record.evidence.as_ref().map(|it| it.first_seen)];
        let from = known.into_iter().flatten().filter(|&sign| sign > since).fold(at, Ord::min);
        Relapse { since, from, at, is_drain: false }
    });
    let relapse = failed_again.into_iter().chain(service.redrain).max_by_key(|relapse| relapse.at);
    let standing_relapse = relapse.filter(|relapse| Some(relapse.at) > ended_at);
    if let Some(relapse) = standing_relapse.filter(|_| !before.is_back) {
        case.news.push((StepKind::Relapsed, relapse.from));
    }
    case.record.progress = Progress {
        stage,
        outcome,
        closed_at,
        event_ids: service.event_ids.clone(),
        outages: service.outages.clone(),
        out: service.out.iter().map(|(&node, &since)| (directory.nodes()[node].name_ids[0], since)).collect(),
        seen_working_at,
        is_back: standing_relapse.is_some(),
        relapse,
        can_return: stage == Stage::Probation && !service.unreturned.is_empty() && !has_worked,
        is_hardware: case.is_few()
            && outcome != Outcome::Unfounded
            && (is_repaired || service.names_hardware),
        probation,
    };
    Ok(())
}

/// Nothing is left to learn from reading its work again.
fn is_over(probation: &Probation, progress: &Progress, now: DateTime<Utc>) -> bool {
    probation.passed_at.is_some()
        || (progress.stage == Stage::Closed && probation.since + LONGEST_PROBATION <= now)
}

/// When an open case closes by itself, if it does.
fn lapses_at(case: &Tracked, is_troubled: bool) -> Option<DateTime<Utc>> {
    let record = &case.record;
    if record.is_listed() || record.source == Source::Staff || case.staff.has_owner {
        return None;
    }
    let unlisted_at = record.evidence.as_ref().and_then(|evidence| evidence.unlisted_at);
    Some(unlisted_at.max(case.trouble_at())? + if is_troubled { LONGEST_PROBATION } else { LAPSE })
}

/// A rare fault takes more work to rule out than one that struck every job.
async fn needed_hours(db: &mut PgConnection, case: &Tracked, name_ids: &[i32]) -> Result<f64> {
    let Some(evidence) = &case.record.evidence else { return Ok(FEWEST_HOURS) };
    let while_faulty = work(db, case, name_ids, evidence.first_seen, evidence.last_seen, 0.0).await?;
    let gaps = (evidence.job_count + evidence.fault_count).saturating_sub(1).max(1);
    Ok((GAPS_TO_TELL * while_faulty.hours / gaps as f64).clamp(FEWEST_HOURS, MOST_HOURS).ceil())
}

#[derive(Clone, Copy)]
struct Work {
    jobs: i64,
    hours: f64,
    clean_jobs: i64,
    clean_hours: f64,
    passed_at: Option<DateTime<Utc>>,
}

/// The runs on these names within a stretch of time, and when those that passed reached `needed` hours.
/// An hour counts once, however many runs shared it.
async fn work(
    db: &mut PgConnection,
    case: &Tracked,
    name_ids: &[i32],
    from: DateTime<Utc>,
    to: DateTime<Utc>,
    needed: f64,
) -> Result<Work> {
    let query = sqlx::query_as!(
        Work,
        r#"with done as materialized (
               -- A run with no start counts as an hour.
               select coalesce(started_at, at - interval '1 hour') as began, at,
                      run_outcome(state, exit_code, exists (select from failures where run_id = runs.id)) = 'passed'
                          as is_clean
               from runs
               where name_ids && $1 and week_key(at) && week_keys($2, $3)
                 and coalesce(started_at, at) >= $2 and greatest(at, $3) = $3
                 -- A run with no GPU does not test one. Some sites' accounting shows no run's GPUs.
                 and not ($5 and cpus is not null and coalesce(gpus, 0) = 0
                          and exists (select from runs where name_ids[1] = any($1) and node_count = 1 and gpus > 0
                                                         and not self_reported))
           ), added as (
               select began, at, is_clean,
                      greatest(date_part('epoch', at - greatest(began, max(at) over earlier)), 0) / 3600 as hours,
                      greatest(date_part('epoch', at - greatest(began, max(at) filter (where is_clean) over earlier)), 0)
                          / 3600 as clean_hours
               from done window earlier as (order by began, at rows between unbounded preceding and 1 preceding)
           ), clean as (
               select at, clean_hours, sum(clean_hours) over (order by began, at) as so_far from added where is_clean
           )
           select (select count(*) from done) as "jobs!", (select coalesce(sum(hours), 0) from added) as "hours!",
                  count(*) as "clean_jobs!", floor(coalesce(sum(clean_hours), 0)) as "clean_hours!",
                  min(at) filter (where so_far >= $4 and clean_hours > 0) as passed_at
           from clean"#,
        name_ids,
        from,
        to,
        needed,
        case.components().into_iter().eq([Component::Gpu]),
    );
    Ok(query.fetch_one(db).await?)
}

async fn first_start(
    db: &mut PgConnection,
    name_ids: &[i32],
    from: DateTime<Utc>,
    to: DateTime<Utc>,
) -> Result<Option<DateTime<Utc>>> {
    let query = sqlx::query_scalar!(
        "select min(started_at) from runs
         where name_ids && $1 and week_key(at) && week_keys($2, $3) and started_at >= $2",
        name_ids,
        from,
        to,
    );
    Ok(query.fetch_one(db).await?)
}
