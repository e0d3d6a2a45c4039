//! Which runs a reader asks for.

use chrono::TimeDelta;
use itertools::Itertools;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::nodes::Hostlist;
use serde::Deserialize;
use sqlx::PgPool;
use utoipa::IntoParams;

use super::matching::{Column, Conditions};
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::params::{given, parsed, sorting};
use crate::base::time::TimeBound;
use crate::clusters::scope::Scope;
use crate::jobs::lookup;
use crate::jobs::lookup::JobIds;
use crate::nodes::Names;
use crate::signatures;

const MAX_QUERY: usize = 1000;

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub cluster: Option<String>,
    /// A day in the cluster's zone, or a time with its offset. A run's time is its end.
    pub from: Option<String>,
    /// The last day, or the first time that is too late.
    pub to: Option<String>,
    /// Ids of jobs or of whole arrays, between commas or blanks.
    pub job: Option<String>,
    pub user: Option<String>,
    /// The job's name.
    pub name: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    /// It ran on this node, or on any of this hostlist, blade, chassis or cabinet.
    pub node: Option<String>,
    /// Its failure arose on this node, or on any of this hostlist.
    pub origin: Option<String>,
    /// The scheduler's state.
    pub state: Option<String>,
    /// Whether its log or state shows a failure.
    pub failed: Option<bool>,
    /// Whether it is known to have passed or failed.
    pub finished: Option<bool>,
    #[param(inline)]
    pub domain: Option<Domain>,
    /// Whose doing its failure was.
    #[param(inline)]
    pub blame: Option<Blame>,
    /// A signature's id.
    pub signature: Option<String>,
    pub variant: Option<String>,
    /// Words of the error, or their beginnings, in any order.
    pub q: Option<String>,
    /// `at`, `job_id`, `user`, `name`, `node_count`, `state` or `node_hours`; descending with a `-` in
    /// front. The default is `-at`.
    pub sort: Option<String>,
    /// The failures in evidence for one of the cluster's findings, given as its first node and, after a `+`,
    /// how many others it has. `to` and `days` then choose the findings' window.
    pub finding: Option<String>,
    pub days: Option<u32>,
    /// The runs that `finding` stands for, which `dashboard` looks up.
    #[serde(skip)]
    #[param(ignore)]
    pub cited: Option<Vec<i64>>,
    /// Keeps `q` and `variant` from the lines of nodes' logs, which may name anyone's process.
    #[serde(skip)]
    #[param(ignore)]
    pub is_owners: bool,
}

impl Filter {
    /// The value of `sort` that is in effect.
    pub fn order(&self) -> &str {
        given(&self.sort).unwrap_or("-at")
    }

    pub(super) fn sorting(&self) -> Result<(Column, bool)> {
        sorting(self.order())
    }

    /// With the title of its signature.
    pub(super) async fn resolve(
        &self,
        db: &PgPool,
        names: &Names,
        limits: &Limits,
        scope: &Scope,
    ) -> Result<(Conditions, Option<String>)> {
        let owned = |value| given(value).map(String::from);
        if given(&self.q).is_some_and(|words| words.chars().count() > MAX_QUERY) {
            return Err(Error::BadInput(format!("`q` is over the limit of {MAX_QUERY} characters")));
        }
        let signature = match given(&self.signature) {
            Some(id) => Some(signatures::get(db, id).await?),
            None => None,
        };
        let (title, signature_ids) = signature.map(|found| (found.signature.title, found.stored_ids)).unzip();
        let (from, to) = (parsed::<TimeBound>("from", &self.from)?, parsed::<TimeBound>("to", &self.to)?);
        let run_ids = match (parsed::<JobIds>("job", &self.job)?, &self.cited) {
            (None, cited) => cited.clone(),
            (Some(jobs), cited) => {
                let is_cited = |id: &i64| cited.as_ref().is_none_or(|cited| cited.contains(id));
                Some(lookup::run_ids(db, &jobs).await?.into_iter().filter(is_cited).collect_vec())
            }
        };
        let zones = || scope.clusters.iter().map(|cluster| cluster.time_zone);
        let filter = Conditions {
            cluster_ids: scope.ids(),
            from: from.map(|from| zones().map(|zone| from.start(zone)).collect()).unwrap_or_default(),
            until: to
                .map(|to| zones().map(|zone| to.end(zone, TimeDelta::zero())).collect())
                .unwrap_or_default(),
            user: owned(&self.user),
            name: owned(&self.name),
            partition: owned(&self.partition),
            account: owned(&self.account),
            run_ids,
            state: parsed("state", &self.state)?,
            node_ids: name_ids(db, names, limits, scope, "node", &self.node).await?,
            origin_ids: name_ids(db, names, limits, scope, "origin", &self.origin).await?,
            failed: self.failed,
            finished: self.finished,
            domain: self.domain,
            blame: self.blame,
            signature_ids,
            variant: owned(&self.variant),
            words: owned(&self.q),
            needs_own_log: self.is_owners && given(&self.q).or(given(&self.variant)).is_some(),
        };
        Ok((filter, title))
    }
}

/// The stored ids of the nodes that a person means; empty if there are none.
async fn name_ids(
    db: &PgPool,
    names: &Names,
    limits: &Limits,
    scope: &Scope,
    name: &str,
    value: &Option<String>,
) -> Result<Option<Vec<i32>>> {
    let Some(hostlist) = parsed::<Hostlist>(name, value)? else { return Ok(None) };
    limits.check_hosts(&hostlist).map_err(|why| Error::in_field(name, why))?;
    let mut ids = Vec::new();
    for directory in names.directories(db, scope, &scope.ids()).await?.values() {
        let nodes = hostlist.hosts().flat_map(|host| directory.search(host.as_str()));
        ids.extend(nodes.flat_map(|node| &node.name_ids));
    }
    Ok(Some(ids))
}
