//! A run that a transaction has locked, with all that its diagnosis is made from.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::Facts;
use rapsheet_ingest::node_log::NodeFault;
use rapsheet_ingest::nodes::NodeName;
use rapsheet_ingest::{Catalogue, Evidence};
use sqlx::PgConnection;

use super::hosts::Pair;
use super::save::ClusterContext;
use super::scanned::ScannedLog;
use super::{correct, hosts, scanned};
use crate::base::error::Result;
use crate::base::time::instant;
use crate::jobs::corrections::Correction;
use crate::jobs::logs::Log;
use crate::jobs::runs::Run;
use crate::jobs::{corrections, logs};

pub(super) struct OpenRun {
    pub run: Run,
    /// The row as it was read; none for a new run.
    pub as_stored: Option<Run>,
    /// The names of an allocation that has changed.
    pub new_hosts: Option<Vec<NodeName>>,
    pub logs: Vec<OpenLog>,
    pub correction: Option<Correction>,
    /// Something besides the row has changed, so the diagnosis is due again.
    pub stale: bool,
    /// These two are read just before it is diagnosed.
    pub stalled_at: Option<DateTime<Utc>>,
    pub node_faults: Vec<NodeFault>,
}

pub(super) struct OpenLog {
    pub row: Log,
    /// Its bytes, until they are stored.
    pub unsaved: Option<ScannedLog>,
}

/// What a run's evidence says today.
pub(super) struct DiagnosisResult {
    pub diagnosis: Diagnosis,
    /// Pairs of names that its logs prove to be one machine, and that were not known to be.
    pub new_aliases: Vec<Pair>,
    /// Pairs that its logs may have taught before its allocation was known, and that this refutes.
    pub refuted_aliases: Vec<Pair>,
}

impl OpenRun {
    pub fn new(run: Run) -> Self {
        Self {
            run,
            as_stored: None,
            new_hosts: None,
            logs: Vec::new(),
            correction: None,
            stale: true,
            stalled_at: None,
            node_faults: Vec::new(),
        }
    }

    /// Adds their logs and corrections to runs that are locked.
    pub async fn load(tx: &mut PgConnection, runs: Vec<Run>) -> Result<Vec<Self>> {
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let ids = runs.iter().map(|run| run.id).collect_vec();
        let mut logs = logs::of_runs(&mut *tx, &ids).await?.into_iter().into_group_map_by(|log| log.run_id);
        let corrections = corrections::of_runs(tx, &ids).await?.into_iter();
        let mut corrections: HashMap<_, _> =
            corrections.map(|correction| (correction.run_id, correction)).collect();
        let open = |run: Run| Self {
            logs: logs
                .remove(&run.id)
                .into_iter()
                .flatten()
                .map(|row| OpenLog { row, unsaved: None })
                .collect(),
            correction: corrections.remove(&run.id),
            as_stored: Some(run.clone()),
            stale: false,
            ..Self::new(run)
        };
        Ok(runs.into_iter().map(open).collect())
    }

    pub fn has_changed(&self) -> bool {
        self.stale || self.as_stored.as_ref() != Some(&self.run)
    }

    /// Diagnoses the run, and sets what its row takes from that. It is work for a blocking thread.
    pub fn diagnose(&mut self, catalogue: &Catalogue, context: &ClusterContext) -> DiagnosisResult {
        // Sorted, and each text once, so that the order of uploads makes no difference.
        let sorted = self.logs.iter().sorted_by_key(|log| (log.row.pasted, &log.row.name));
        let distinct = sorted.unique_by(|log| &log.row.hash).collect_vec();
        let uploaded = &distinct[..distinct.partition_point(|log| !log.row.pasted)];
        let facts =
            Facts { stalled_at: self.stalled_at, node_faults: self.node_faults.clone(), ..self.run.facts() };
        let diagnose = |logs: &[&OpenLog]| diagnose_logs(catalogue, context, &facts, logs.iter().copied());
        // What was pasted counts only while the job's own logs show no cause.
        let (mut result, mut error) = diagnose(uploaded);
        let has_cause = result.diagnosis.cause.as_ref().is_some_and(|cause| cause.file.is_some());
        if !has_cause && uploaded.len() < distinct.len() {
            (result, error) = diagnose(&distinct);
        }
        if let Some(correction) = &self.correction {
            correct::apply(correction, &mut result.diagnosis);
        }
        let run = &mut self.run;
        let logged_at = result.diagnosis.logged_at.map(|time| instant(time, context.cluster.time_zone));
        // A log can print any time; one after its arrival is none.
        let logged_at = logged_at.filter(|time| *time <= run.received_at);
        run.at =
            run.ended_at.or(run.log_modified_at).or(run.started_at).or(logged_at).unwrap_or(run.received_at);
        run.has_log = !self.logs.is_empty();
        run.diagnosis_error = error;
        result
    }

    pub fn proven_aliases(&self) -> Vec<Pair> {
        let evidence = self.logs.iter().filter_map(OpenLog::evidence).collect_vec();
        rapsheet_ingest::proven_aliases(&evidence.iter().map(|evidence| ("", &**evidence)).collect_vec())
    }

    /// The diagnosis of one of its logs alone.
    pub fn diagnose_only(&self, catalogue: &Catalogue, context: &ClusterContext, hash: &[u8]) -> Diagnosis {
        let log = self.logs.iter().rfind(|log| log.row.hash == hash);
        diagnose_logs(catalogue, context, &self.run.facts(), log.into_iter()).0.diagnosis
    }
}

/// What cannot be read is left out and named, so that one bad log blocks nothing.
fn diagnose_logs<'l>(
    catalogue: &Catalogue,
    context: &ClusterContext,
    facts: &Facts,
    logs: impl Iterator<Item = &'l OpenLog>,
) -> (DiagnosisResult, Option<String>) {
    let (usable, unusable): (Vec<_>, Vec<_>) = logs.partition_map(|log| match log.evidence() {
        Some(evidence) => itertools::Either::Left((log.row.name.as_str(), evidence)),
        None => itertools::Either::Right(log.row.name.as_str()),
    });
    let usable = usable.iter().map(|(name, evidence)| (*name, evidence.as_ref())).collect_vec();
    let aliases = context.directory.aliases();
    let diagnose = |logs: &[(&str, &Evidence)]| {
        let diagnosis = rapsheet_ingest::diagnose(catalogue, logs, facts, aliases);
        let mut proven = rapsheet_ingest::proven_aliases(logs);
        // Spellings of one name form a node without a proof.
        proven.retain(|(a, b)| a.stem() != b.stem());
        let (mut new_aliases, refuted_aliases) = hosts::split_aliases(proven, facts.allocation.as_ref());
        new_aliases.retain(|(a, b)| !aliases.same(a, b));
        DiagnosisResult { diagnosis, new_aliases, refuted_aliases }
    };
    let error = |names: &[&str]| {
        format!(
            "{} could not be diagnosed; it is stored, and is tried again when rapsheet or its rules change",
            names.join(", ")
        )
    };
    match catch_unwind(AssertUnwindSafe(|| diagnose(&usable))) {
        Ok(result) => (result, (!unusable.is_empty()).then(|| error(&unusable))),
        Err(_) => {
            (diagnose(&[]), Some(error(&usable.iter().map(|(name, _)| *name).chain(unusable).collect_vec())))
        }
    }
}

impl OpenLog {
    fn evidence(&self) -> Option<Arc<Evidence>> {
        match &self.unsaved {
            Some(scanned) => scanned.evidence.clone(),
            None => scanned::unpack(self.row.evidence.as_ref()?).map(Arc::new),
        }
    }
}
