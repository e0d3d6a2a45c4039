//! The runs of one transaction: finds or starts each record's run, under either id of its job.

use std::collections::{HashMap, HashSet};

use chrono::{SubsecRound, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::JobRecord;
use sqlx::PgConnection;

use super::matching::is_same_moment;
use super::open_run::OpenRun;
use super::submission::Submission;
use super::{attach, facts, matching, paste};
use crate::base::error::{Error, Result};
use crate::base::ndjson::RecordError;
use crate::jobs::runs;
use crate::jobs::runs::{FreshIds, Run};

/// Within this long, a job id is taken to be the same job's and not to have been reused.
const ID_LIFETIME: TimeDelta = TimeDelta::days(14);

pub(super) struct RunSet {
    runs: Vec<OpenRun>,
    by_job: HashMap<(i32, String), Vec<usize>>,
    /// Runs that turned out to be another, each with the place of that one.
    folded: HashMap<usize, usize>,
    /// Runs that a job's own record has found or started.
    described: HashSet<usize>,
    fresh: FreshIds,
}

pub(super) struct Placed {
    pub run: usize,
    pub named_log: Option<blake3::Hash>,
    pub pasted_log: Option<i64>,
}

pub(super) fn ids_of(record: &JobRecord) -> impl Iterator<Item = &str> {
    std::iter::once(&record.job_id).chain(&record.job_alias).map(|id| id.job())
}

impl RunSet {
    pub fn new(runs: Vec<OpenRun>, fresh: FreshIds) -> Self {
        let mut set =
            Self { runs, by_job: HashMap::new(), folded: HashMap::new(), described: HashSet::new(), fresh };
        (0..set.runs.len()).for_each(|at| set.index(at));
        set
    }

    pub async fn take(
        &mut self,
        tx: &mut PgConnection,
        cluster_id: i32,
        mut submission: Submission,
    ) -> Result<Result<Placed, RecordError>> {
        if submission.record.job_alias.is_some() && submission.owner.is_none() {
            self.merge_duplicates(tx, cluster_id, &submission.record).await?;
        }
        let at = match self.place(cluster_id, &submission) {
            Ok(at) => at,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if submission.record.job_id.step().is_none() {
            self.described.insert(at);
        }
        let open = &mut self.runs[at];
        if submission.pasted_by.is_some() {
            let id = self.fresh.logs.next().expect("one was reserved for each log");
            let pasted_log = paste::add(open, id, submission).then_some(id);
            return Ok(Ok(Placed { run: at, named_log: None, pasted_log }));
        }
        facts::rank_times(&mut open.run, &mut submission.record, submission.zone_assumed);
        if facts::absorb(&mut open.run, &submission.record, submission.owner.is_some()) {
            open.new_hosts = Some(submission.hosts);
        }
        let mut named_log = None;
        if let Some((name, scanned)) = submission.log {
            let id = self.fresh.logs.next().expect("one was reserved for each log");
            match name {
                None => attach::inline(open, id, scanned),
                Some(name) => {
                    named_log = Some(scanned.hash);
                    attach::named(tx, open, id, name, scanned).await?;
                }
            }
        }
        Ok(Ok(Placed { run: at, named_log, pasted_log: None }))
    }

    /// The runs that are left, to which `placed` then refers.
    pub fn finish<'p>(self, placed: impl Iterator<Item = &'p mut Placed>) -> Vec<OpenRun> {
        for placed in placed {
            while let Some(&kept) = self.folded.get(&placed.run) {
                placed.run = kept;
            }
            placed.run -= self.folded.keys().filter(|&&gone| gone < placed.run).count();
        }
        let runs = self.runs.into_iter().enumerate();
        runs.filter(|(at, _)| !self.folded.contains_key(at)).map(|(_, open)| open).collect()
    }

    fn index(&mut self, at: usize) {
        let run = &self.runs[at].run;
        for id in std::iter::once(&run.job_id).chain(&run.job_alias) {
            self.by_job.entry((run.cluster_id, id.clone())).or_default().push(at);
        }
    }

    /// The runs of the record's job, each with its place.
    fn runs_of(&self, cluster_id: i32, record: &JobRecord) -> Vec<(usize, &Run)> {
        let places = ids_of(record).filter_map(|id| self.by_job.get(&(cluster_id, id.to_owned())));
        let places = places.flatten().copied().sorted().dedup().filter(|at| !self.folded.contains_key(at));
        places.map(|at| (at, &self.runs[at].run)).collect()
    }

    /// A run that came once under each id, before a record linked the two, becomes one.
    async fn merge_duplicates(
        &mut self,
        tx: &mut PgConnection,
        cluster_id: i32,
        record: &JobRecord,
    ) -> Result<()> {
        let runs = self.runs_of(cluster_id, record);
        let under = |id| matching::choose(runs.iter().copied().filter(|(_, run)| run.job_id == id), record);
        // Stored runs come first, so the one that is kept has a row whenever the other does.
        let Some((kept, gone)) = ids_of(record).filter_map(under).sorted().collect_tuple() else {
            return Ok(());
        };
        let [into, duplicate] =
            self.runs.get_disjoint_mut([kept, gone]).expect("the runs of two ids are two");
        if into
            .run
            .own_start()
            .zip(duplicate.run.own_start())
            .is_some_and(|(ours, theirs)| !is_same_moment(ours, theirs))
        {
            return Ok(());
        }
        if facts::fill_from_duplicate(&mut into.run, &duplicate.run) {
            into.new_hosts = duplicate.new_hosts.take();
        }
        attach::take_over(tx, into, std::mem::take(&mut duplicate.logs)).await?;
        into.correction = into.correction.take().or(duplicate.correction.take());
        if duplicate.as_stored.is_some() {
            runs::fold(tx, duplicate.run.id, into.run.id).await?;
        }
        self.folded.insert(gone, kept);
        Ok(())
    }

    /// Finds the record's run, or starts it.
    fn place(&mut self, cluster_id: i32, submission: &Submission) -> Result<usize, RecordError> {
        let record = &submission.record;
        let runs = self.runs_of(cluster_id, record);
        let found = match submission.run {
            // It is a new run, unless another request has just saved it.
            None if submission.pasted_by.is_some() => {
                runs.iter().find(|(_, run)| run.log_modified_at == record.log_modified_at).map(|&(at, _)| at)
            }
            None if submission.zone_assumed => {
                // The rows of one file are in one zone, so none repeats another with an offset.
                let from_before = runs.iter().copied().filter(|(at, _)| !self.described.contains(at));
                matching::choose_in_any_zone(from_before, record)
                    .or_else(|| matching::choose(runs.iter().copied(), record))
            }
            None => matching::choose(runs.iter().copied(), record).or_else(|| {
                matching::choose_in_any_zone(runs.iter().copied().filter(|(_, run)| run.zone_assumed), record)
            }),
            Some(id) => Some(chosen_by_sender(&runs, id, record).map_err(RecordError::Failed)?),
        };
        if let Some(owner) = &submission.owner {
            // A new run beside another user's would hide theirs, unless the id is old enough to be reused.
            let at_stake = |&&(at, run): &&(usize, &Run)| {
                Some(at) == found || Utc::now() - run.received_at < ID_LIFETIME
            };
            if runs.iter().filter(at_stake).any(|(_, run)| run.user_name.as_ref() != Some(owner)) {
                return Err(RecordError::not_of(owner));
            }
        }
        let (job_id, job_alias) = raw_id_and_alias(record, &runs);
        // Runs that came under one of the two ids alone are found under both from now on.
        let unlinked = |run: &Run| run.job_alias.is_none() && (run.job_id != job_id || is_near(run, record));
        let others = runs.iter().filter(|(_, run)| submission.owner.is_none() && unlinked(run));
        let others = others.map(|&(at, _)| at).collect_vec();
        let at = found.unwrap_or_else(|| self.start(cluster_id, job_id.clone()));
        if job_alias.is_none() {
            return Ok(at);
        }
        for at in others.into_iter().chain([at]) {
            (self.runs[at].run.job_id, self.runs[at].run.job_alias) = (job_id.clone(), job_alias.clone());
            self.index(at);
        }
        Ok(at)
    }

    fn start(&mut self, cluster_id: i32, job_id: String) -> usize {
        let id = self.fresh.runs.next().expect("one was reserved for each record");
        let now = Utc::now().trunc_subsecs(6);
        self.runs.push(OpenRun::new(Run {
            id,
            cluster_id,
            job_id,
            at: now,
            received_at: now,
            ..Run::default()
        }));
        self.index(self.runs.len() - 1);
        self.runs.len() - 1
    }
}

fn chosen_by_sender(runs: &[(usize, &Run)], id: i64, record: &JobRecord) -> Result<usize> {
    let found = runs.iter().find(|(_, run)| run.id == id);
    let &(at, run) = found.ok_or_else(|| Error::NotFound(format!("this job has no run {id}")))?;
    if run.own_start().zip(record.started_at).is_some_and(|(start, sent)| !is_same_moment(start, sent)) {
        return Err(Error::Conflict(format!("`started_at` is not the start of the run {id}")));
    }
    Ok(at)
}

fn is_near(run: &Run, record: &JobRecord) -> bool {
    record.started_at.or(record.ended_at).is_none_or(|time| (time - run.at).abs() < ID_LIFETIME)
}

/// The ids that the record gives, or that the job's other runs have.
fn raw_id_and_alias(record: &JobRecord, runs: &[(usize, &Run)]) -> (String, Option<String>) {
    let id = record.job_id.job().to_owned();
    let linked = runs.iter().map(|(_, run)| run).filter(|run| run.job_alias.is_some());
    let linked =
        linked.filter(|run| run.job_id != id || is_near(run, record)).max_by_key(|run| run.recency());
    match (record.job_alias.as_ref().map(|alias| alias.job().to_owned()), linked) {
        (Some(alias), _) if id.contains(['_', '+']) && !alias.contains(['_', '+']) => (alias, Some(id)),
        (None, Some(run)) => (run.job_id.clone(), run.job_alias.clone()),
        (alias, _) => (id, alias),
    }
}
