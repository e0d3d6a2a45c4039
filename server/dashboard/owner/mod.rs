//! Which runs a caller may read. All that a job's owner is given comes through here.

pub mod parts;
pub mod view;
pub mod why;

use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, JobId};
use sqlx::PgPool;

use super::blame::Recency;
use super::{Sources, blame};
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::base::params::given;
use crate::clusters::Cluster;
use crate::jobs::detail::{JobView, RunChoice};
use crate::jobs::list::{Filter, JobSummary};
use crate::jobs::runs::Run;
use crate::jobs::{detail, logs, runs};

pub enum Reach {
    All,
    Own(Owner),
}

pub struct Owner {
    /// The name that the scheduler knows them by.
    pub user: String,
    /// The only cluster on which they have proven that.
    pub cluster: Option<ClusterName>,
}

impl Reach {
    /// A run with its blame. To an owner, another user's is like one that does not exist.
    pub async fn job(
        &self,
        sources: &Sources,
        cluster: &Cluster,
        id: &str,
        choice: RunChoice,
        recency: Recency,
    ) -> Result<JobView> {
        let Self::Own(owner) = self else { return blame::job(sources, cluster, id, choice, recency).await };
        let (runs, choice) = owner.runs(&sources.db, cluster, id, choice).await?;
        view::job(sources, blame::job(sources, cluster, id, choice, recency).await?, &runs).await
    }

    /// The run of a log that may be read. It does not wait for its blame.
    pub async fn job_of_log(
        &self,
        sources: &Sources,
        cluster: &Cluster,
        id: &str,
        choice: RunChoice,
        log: &str,
    ) -> Result<JobView> {
        let Sources { db, names, .. } = sources;
        let Self::Own(owner) = self else { return detail::get(db, names, cluster, id, choice).await };
        let (runs, choice) = owner.runs(db, cluster, id, choice).await?;
        let job = detail::get(db, names, cluster, id, choice).await?;
        if logs::get(db, job.run_id, log).await?.pasted {
            return Err(Error::Forbidden(
                "staff saved this text from a ticket, and only they read it".into(),
            ));
        }
        view::job(sources, job, &runs).await
    }

    pub async fn jobs(
        &self,
        sources: &Sources,
        filter: &Filter,
        paging: &Paging,
        recency: Recency,
    ) -> Result<List<JobSummary>> {
        let Self::Own(owner) = self else { return blame::jobs(sources, filter, paging, recency).await };
        if !asks_only_of_the_run(filter) {
            return Err(Error::Forbidden("the role owner may not read findings".into()));
        }
        let nothing = List { items: Vec::new(), next: None };
        if given(&filter.user).is_some_and(|user| user != owner.user) {
            return Ok(nothing);
        }
        let named = given(&filter.cluster);
        named.map_or(Ok(()), |cluster| owner.require_cluster(cluster))?;
        let cluster = named.or(owner.cluster.as_ref().map(ClusterName::as_str)).map(String::from);
        let filter = Filter { cluster, user: Some(owner.user.clone()), is_owners: true, ..filter.clone() };
        let mut jobs = match blame::jobs(sources, &filter, paging, recency).await {
            // A signature's id spells out an error, so a 404 would tell whether anyone has met that.
            Err(Error::NotFound(_)) if given(&filter.signature).is_some() => nothing,
            jobs => jobs?,
        };
        jobs.items.retain(|job| job.user.as_ref() == Some(&owner.user));
        Ok(List { items: view::summaries(sources, jobs.items).await?, ..jobs })
    }

    /// The only user whose runs of this cluster are within reach, unless everyone's are.
    fn user_on(&self, cluster: &Cluster) -> Result<Option<&str>> {
        match self {
            Self::All => Ok(None),
            Self::Own(owner) => owner.require_cluster(cluster.name.as_str()).map(|()| Some(&*owner.user)),
        }
    }
}

impl Owner {
    fn require_cluster(&self, cluster: &str) -> Result<()> {
        match &self.cluster {
            Some(tied) if !tied.is(cluster) => {
                Err(Error::Forbidden(format!("this token is only for the cluster {tied}")))
            }
            _ => Ok(()),
        }
    }

    /// Their runs of a job, newest first, and the chosen one. An id that was used again has others' runs too.
    async fn runs(
        &self,
        db: &PgPool,
        cluster: &Cluster,
        id: &str,
        choice: RunChoice,
    ) -> Result<(Vec<Run>, RunChoice)> {
        self.require_cluster(cluster.name.as_str())?;
        let missing = || Error::NotFound(format!("{} has no such run of yours", cluster.name));
        let runs = runs::find(db, cluster.id, &id.parse::<JobId>().map_err(|_| missing())?).await?;
        let runs = runs.into_iter().filter(|run| run.user_name.as_ref() == Some(&self.user)).collect_vec();
        let wanted = match choice.run {
            Some(id) => Some(runs::current_id(db, id).await?),
            None => None,
        };
        let chosen = runs.iter().find(|run| wanted.is_none_or(|id| run.id == id)).ok_or_else(missing)?.id;
        Ok((runs, RunChoice { run: Some(chosen) }))
    }
}

/// Every field is named, so a new one does not compile until someone has decided whether it tells of others.
#[rustfmt::skip]
fn asks_only_of_the_run(filter: &Filter) -> bool {
    matches!(filter, Filter {
        finding: None, days: None, cited: None, is_owners: _,
        cluster: _, from: _, to: _, job: _, user: _, name: _, partition: _, account: _, node: _, origin: _,
        state: _, failed: _, finished: _, domain: _, blame: _, signature: _, variant: _, q: _, sort: _,
    })
}
