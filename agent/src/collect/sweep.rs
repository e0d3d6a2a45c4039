//! Catches the jobs that the epilog or the polls missed, and records drains, returns and nodes' sizes.

use std::collections::HashSet;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use rapsheet_ingest::job::{EventKind, EventRecord};
use serde::{Deserialize, Serialize};

use super::ledger::Facts;
use super::marks::Mark;
use super::parcel::Parcel;
use super::service::Collector;
use super::slurm;
use super::slurm::Config;
use super::spool::{Stage, read_json, write_json};

const PROGRESS_FILE: &str = "sweep.json";
/// Each sweep looks this far behind the last, since records can reach the database late.
const OVERLAP: TimeDelta = TimeDelta::minutes(30);
/// After a long pause, each sweep catches up by at most this much, to keep `sacct` quick.
const LONGEST_SPAN: TimeDelta = TimeDelta::hours(6);

/// How far the sweeps have come.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    jobs_until: Option<DateTime<Utc>>,
    events_until: Option<DateTime<Utc>>,
    /// The events of the last sweep: with accounting those of its span, otherwise the open outages.
    events: Vec<EventRecord>,
    /// When Slurm last listed the jobs.
    answered_at: Option<DateTime<Utc>>,
    #[serde(default)]
    gaps: Vec<Gap>,
}

/// A time without sweeps. If the database was down in it, the controller hands over its records only some
/// time after the database answers again. So the gap is swept a second time.
#[derive(Serialize, Deserialize)]
struct Gap {
    from: DateTime<Utc>,
    to: DateTime<Utc>,
}

impl Progress {
    fn note_answer(&mut self, now: DateTime<Utc>) {
        let last = self.answered_at.replace(now);
        self.gaps.extend(last.filter(|&from| now - from > OVERLAP / 2).map(|from| Gap { from, to: now }));
    }

    fn go_back_over_gaps(&mut self, now: DateTime<Utc>) {
        for gap in self.gaps.extract_if(.., |gap| now - gap.to >= OVERLAP / 2) {
            self.jobs_until = self.jobs_until.min(Some(gap.from));
            self.events_until = self.events_until.min(Some(gap.from));
        }
    }
}

impl Collector {
    pub(super) fn sweep(&self) -> anyhow::Result<()> {
        let outcome = self.sweep_all();
        self.spool.mark(Mark::Sweep, outcome.as_ref().err());
        outcome
    }

    fn sweep_all(&self) -> anyhow::Result<()> {
        let config = slurm::config()?;
        if let Some(Err(error)) = config.slurm_uid.map(|uid| self.spool.admit(uid)) {
            tracing::warn!("cannot give the spool to Slurm's user, so the epilog may fail: {error}");
        }
        let path = self.spool.file(PROGRESS_FILE);
        let mut progress: Progress = read_json(&path).unwrap_or_default();
        progress.go_back_over_gaps(Utc::now());
        let paths = self.remember_paths(config);
        let jobs = self.sweep_jobs(config, &mut progress);
        let events = self.sweep_events(config, &mut progress);
        write_json(&path, &progress)?;
        // The next sweep states them again, and the outbox tells of a server that is away.
        if let Err(error) = self.state_sizes(config) {
            tracing::debug!("cannot state the nodes' sizes: {error:#}");
        }
        jobs.and(events).and(paths)
    }

    fn state_sizes(&self, config: &Config) -> anyhow::Result<()> {
        let sizes = slurm::node_sizes()?;
        if !sizes.is_empty() {
            self.client.put_node_sizes(self.settings.cluster.as_ref().unwrap_or(&config.cluster), &sizes)?;
        }
        Ok(())
    }

    fn remember_paths(&self, config: &Config) -> anyhow::Result<()> {
        if config.has_accounting && !self.hears_epilog() {
            let jobs = slurm::started_jobs(&config.cluster)?;
            self.paths().remember(jobs)?;
        }
        Ok(())
    }

    fn sweep_jobs(&self, config: &Config, progress: &mut Progress) -> anyhow::Result<()> {
        // The epilog knows more of a job than a sweep does, so it gets the first chance.
        let latest = Utc::now() - self.settings.settle;
        let from = progress.jobs_until.unwrap_or(latest) - OVERLAP;
        let (to, runs) = if config.has_accounting {
            let to = latest.min(from + LONGEST_SPAN);
            (to, slurm::runs_ended_between(&config.cluster, from, to)?)
        } else {
            (latest, slurm::ended_jobs(&config.cluster)?)
        };
        let put_off = self.note_ended(runs, from..=to, Facts::Final)?;
        progress.jobs_until = Some(put_off.map_or(to, |end| to.min(end + OVERLAP)));
        progress.note_answer(latest);
        let out_of_sight = progress.gaps.iter().map(|gap| gap.from - OVERLAP).fold(from, Ord::min);
        // A job that was last seen before a long pause may have ended in any part of it.
        if to == latest {
            self.paths().forget_before(out_of_sight);
        }
        Ok(self.ledger.forget_before(out_of_sight)?)
    }

    fn sweep_events(&self, config: &Config, progress: &mut Progress) -> anyhow::Result<()> {
        let now = Utc::now().trunc_subsecs(0);
        let (listed, returns) = if config.has_accounting {
            let from = progress.events_until.unwrap_or(now) - OVERLAP;
            (slurm::outages_since(&config.cluster, from, false)?, Vec::new())
        } else {
            let outages = slurm::current_outages(&config.cluster, false)?;
            let returns = returns_between(&progress.events, &outages, now);
            (outages, returns)
        };
        let key = |event: &EventRecord| (event.node.clone(), event.kind, event.at);
        let known: HashSet<_> = progress.events.iter().map(key).collect();
        let new = listed.iter().filter(|event| !known.contains(&key(event))).cloned();
        let events: Vec<_> = new.chain(returns).collect();
        if !events.is_empty() {
            let name = format!("{}-events", Utc::now().timestamp_micros());
            self.spool.new_parcel(&name)?;
            let parcel = Parcel::Events { cluster: config.cluster.clone(), events };
            parcel.file(&self.spool, &name, Stage::Scratch, Stage::Outbox)?;
        }
        (progress.events_until, progress.events) = (Some(now), listed);
        Ok(())
    }
}

/// `sinfo` keeps no history, so a node that is no longer listed has returned by now.
fn returns_between(before: &[EventRecord], after: &[EventRecord], now: DateTime<Utc>) -> Vec<EventRecord> {
    let still_out: HashSet<_> = after.iter().map(|event| &event.node).collect();
    let back = before.iter().filter(|event| !still_out.contains(&event.node));
    back.map(|event| EventRecord {
        kind: EventKind::Returned,
        at: Some(now),
        note: None,
        done_by: None,
        ..event.clone()
    })
    .collect()
}
