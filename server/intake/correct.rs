//! Staff's corrections of a run's origin, domain or blame. They outlast every later diagnosis.

use std::collections::HashSet;

use chrono::Utc;
use itertools::Itertools;
use rapsheet_ingest::blame::{Blame, CausedBy};
use rapsheet_ingest::diagnosis::{Diagnosis, Domain, Origin, OriginScope};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::Deserialize;
use utoipa::ToSchema;

use super::open_run::OpenRun;
use super::save;
use super::save::ClusterContexts;
use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::base::text::format::shortened;
use crate::clusters::Cluster;
use crate::intake::Intake;
use crate::jobs::corrections::Correction;
use crate::jobs::runs::Run;
use crate::jobs::{corrections, failures, runs};
use crate::nodes::{Directory, Node};

/// How many characters of an allocation a refusal quotes.
const NODES_QUOTED: usize = 200;

/// What to put right. It replaces an earlier correction of the run.
#[derive(Debug, Default, Deserialize, ToSchema)]
pub struct CorrectionRequest {
    pub domain: Option<Domain>,
    /// Nodes of the job, each entry a name or a hostlist. An empty list says that no node is the origin.
    pub origin: Option<Vec<Hostlist>>,
    /// Overrules the blame, whatever other runs show.
    pub blame: Option<Blame>,
    pub note: Option<String>,
}

/// Corrects a failed run or, with no request, withdraws its correction.
pub async fn correct(
    intake: &Intake,
    cluster: &Cluster,
    run_id: i64,
    request: Option<CorrectionRequest>,
    by: &str,
) -> Result<()> {
    let directory = intake.names.directory(&intake.db, cluster).await?;
    let mut contexts = ClusterContexts::default();
    contexts.add(intake, cluster.clone()).await?;
    let mut tx = intake.db.begin().await?;
    let stored = runs::by_ids_for_update(&mut tx, &[run_id]).await?;
    let mut open =
        OpenRun::load(&mut tx, stored).await?.pop().filter(|open| open.run.cluster_id == cluster.id);
    let mut open = open.take().ok_or_else(|| Error::NotFound(format!("there is no run {run_id}")))?;
    let correction = match request {
        Some(request) => {
            let diagnosis = failures::diagnoses(&mut *tx, &[run_id]).await?.pop().unwrap_or_default().1;
            Some(checked(intake, &Suspects::new(&directory, &open.run, &diagnosis), run_id, request, by)?)
        }
        None => None,
    };
    corrections::set(&mut tx, run_id, correction.as_ref()).await?;
    let verb = if correction.is_some() { "corrected" } else { "withdrew the correction of" };
    audit::record(&mut *tx, by, &format!("{verb} the job {} on {}", open.run.job_id, cluster.name)).await?;
    (open.correction, open.stale) = (correction, true);
    let (runs, results) = save::diagnose_changed(intake, &mut tx, &contexts, vec![open]).await?;
    if runs[0].correction.is_some() && !results.iter().flatten().any(|result| result.diagnosis.failed) {
        return Err(Error::Conflict("this run did not fail, so it has nothing to correct".into()));
    }
    save::write(intake, tx, runs, results).await?;
    Ok(())
}

fn checked(
    intake: &Intake,
    suspects: &Suspects,
    run_id: i64,
    request: CorrectionRequest,
    by: &str,
) -> Result<Correction> {
    if request.domain.is_none() && request.origin.is_none() && request.blame.is_none() {
        return Err(Error::BadInput("a correction needs a `domain`, an `origin` or a `blame`".into()));
    }
    let known = |typed: NodeName| suspects.resolve(&typed);
    let resolve = |lists: Vec<Hostlist>| {
        lists.iter().try_for_each(|list| intake.limits.check_hosts(list)).map_err(Error::BadInput)?;
        lists.iter().flat_map(Hostlist::hosts).map(known).process_results(|names| names.unique().collect())
    };
    Ok(Correction {
        run_id,
        domain: request.domain,
        blame: request.blame,
        origin: request.origin.map(resolve).transpose()?,
        note: request.note.filter(|note| !note.trim().is_empty()),
        corrected_by: by.into(),
        corrected_at: Utc::now(),
    })
}

/// The nodes that a run's failure can have arisen on.
struct Suspects<'a> {
    directory: &'a Directory,
    allocation: Option<Hostlist>,
    allocated_ids: HashSet<i32>,
    /// Its origin and bystanders, which need not be stored as nodes.
    listed: Vec<&'a NodeName>,
}

impl<'a> Suspects<'a> {
    fn new(directory: &'a Directory, run: &Run, diagnosis: &'a Diagnosis) -> Self {
        Self {
            directory,
            allocation: run.allocation(),
            allocated_ids: run.name_ids.iter().flatten().copied().collect(),
            listed: diagnosis.origin.iter().map(|origin| &origin.name).chain(&diagnosis.bystanders).collect(),
        }
    }

    /// The name to store for one that staff typed.
    fn resolve(&self, typed: &NodeName) -> Result<String> {
        let known = self.directory.find(typed.as_str());
        let is_allocated = |node: &&Node| node.name_ids.iter().any(|id| self.allocated_ids.contains(id));
        if let Some(node) = known.filter(is_allocated) {
            return Ok(node.name.to_string());
        }
        let (stem, number) = (typed.stem(), typed.as_str().parse::<u32>().ok());
        let is_meant = |name: &&NodeName| name.stem() == stem || number.is_some() && name.nid() == number;
        let listed = self.listed.iter().copied().find(is_meant);
        let name = known.map(|node| &node.name).or(listed);
        let Some(allocation) = &self.allocation else {
            let unknown =
                || Error::BadInput(format!("origin: neither the cluster nor the log has a node {typed}"));
            return name.map(NodeName::to_string).ok_or_else(unknown);
        };
        // The log may call one of the job's nodes by a name of another kind than the scheduler's.
        let may_be_second_name = listed.is_some_and(|listed| {
            !known.is_some_and(|node| node.scheduled)
                && allocation.hosts().all(|host| host.scheme() != listed.scheme())
        });
        match name {
            Some(name) if may_be_second_name => Ok(name.to_string()),
            _ => Err(Error::BadInput(format!(
                "origin: the node {typed} is not among the job's nodes, {}",
                shortened(allocation.as_str(), NODES_QUOTED)
            ))),
        }
    }
}

pub(super) fn apply(correction: &Correction, diagnosis: &mut Diagnosis) {
    let Some(cause) = &mut diagnosis.cause else { return };
    if let Some(domain) = correction.domain {
        (cause.domain, cause.caused_by) = (domain, CausedBy::usual(domain));
    }
    let Some(names) = &correction.origin else { return };
    let names: Vec<NodeName> = names.iter().filter_map(|name| name.parse().ok()).collect();
    let mut diagnosed = std::mem::take(&mut diagnosis.origin);
    for name in &names {
        let confirmed =
            diagnosed.iter().position(|origin| origin.name == *name || origin.aliases.contains(name));
        diagnosis.origin.push(match confirmed {
            Some(at) => Origin { inferred: false, ..diagnosed.remove(at) },
            None => Origin {
                name: name.clone(),
                aliases: Vec::new(),
                ranks: Vec::new(),
                rank_count: 0,
                gpu: None,
                inferred: false,
            },
        });
    }
    diagnosis.bystanders.retain(|bystander| !names.contains(bystander));
    diagnosis.bystanders.extend(diagnosed.into_iter().map(|origin| origin.name));
    diagnosis.origin_scope = if names.is_empty() { OriginScope::Unknown } else { OriginScope::Some };
    diagnosis.why.get_or_insert_default().origin =
        format!("{} corrected the origin.", correction.corrected_by);
}
