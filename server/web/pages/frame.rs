//! What surrounds every page: who is looking, at which cluster, and how links are spelled.

use std::fmt::Display;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use itertools::Itertools;
use url::form_urlencoded;

use super::{assets, download};
use crate::base::error::{Error, Result};
use crate::base::params;
use crate::base::text::format::segment;
use crate::clusters;
use crate::clusters::Cluster;
use crate::dashboard::owner::Reach;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission, Role};

const LONGEST_LINK: usize = 3000;

/// The field `frame` of every page's template. Extracting it requires a caller who may read everything,
/// but for the pages of one's own account.
#[derive(Debug, Clone, Default)]
pub struct Frame {
    /// None only on a page that is shown signed out.
    pub caller: Option<Caller>,
    /// The cluster that the path names, else the one that `?cluster=` does.
    pub cluster: Option<Cluster>,
    pub clusters: Vec<Cluster>,
    base: String,
    path: String,
    query: Vec<(String, String)>,
}

/// The frame of a page that also lets in an owner. It must read runs through `Frame::reach` alone.
pub struct OpenToOwners(pub Frame);

impl FromRequestParts<App> for Frame {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        if parts.uri.path().split('/').nth(1) != Some("account") {
            Caller::from_request_parts(parts, app).await?.require(Permission::Read)?;
        }
        Ok(OpenToOwners::from_request_parts(parts, app).await?.0)
    }
}

impl FromRequestParts<App> for OpenToOwners {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let frame = Frame::of(parts, app).await?;
        if cluster_in(&frame.path).is_some() {
            frame.cluster()?;
        }
        Ok(Self(frame))
    }
}

impl Frame {
    /// A frame with no navigation, which gives nothing away.
    pub fn signed_out(app: &App) -> Self {
        Self { base: app.address.base_path().to_owned(), ..Self::default() }
    }

    /// The frame of a request, even if the cluster that it names does not exist.
    pub(super) async fn of(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        caller.reach(Permission::Read)?;
        let mut clusters = clusters::all(&app.db).await?;
        clusters.retain(|cluster| caller.cluster.as_ref().is_none_or(|tied| *tied == cluster.name));
        let query = params::without_blanks(parts.uri.query().unwrap_or_default());
        let mut frame = Self {
            caller: Some(caller),
            clusters,
            path: parts.uri.path().to_owned(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            ..Self::signed_out(app)
        };
        let named = cluster_in(&frame.path).unwrap_or(frame.param("cluster"));
        frame.cluster = frame.clusters.iter().find(|cluster| cluster.name.is(named)).cloned();
        Ok(frame)
    }

    /// The page's cluster, or a 404.
    pub fn cluster(&self) -> Result<&Cluster> {
        let named = cluster_in(&self.path).unwrap_or(self.param("cluster"));
        self.cluster.as_ref().ok_or_else(|| Error::NotFound(format!("there is no cluster named {named:?}")))
    }

    /// The page's cluster, or else the only one.
    pub fn nearest_cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref().or(self.clusters.iter().exactly_one().ok())
    }

    /// The caller, who must have this permission.
    pub fn require(&self, permission: Permission) -> Result<&Caller> {
        let caller = self.caller.as_ref().ok_or(Error::Unauthenticated)?;
        caller.require(permission)?;
        Ok(caller)
    }

    /// The runs that the caller may read.
    pub fn reach(&self, permission: Permission) -> Result<Reach> {
        self.caller.as_ref().ok_or(Error::Unauthenticated)?.reach(permission)
    }

    pub fn is_owners(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.role == Role::Owner)
    }

    pub fn may_read_logs(&self) -> bool {
        self.require(Permission::ReadLogs).is_ok()
    }

    pub fn may_record(&self) -> bool {
        self.require(Permission::Record).is_ok()
    }

    pub fn may_manage(&self) -> bool {
        self.require(Permission::Manage).is_ok()
    }

    pub fn is_demo(&self) -> bool {
        self.cluster.as_ref().map_or(self.clusters.iter().any(|cluster| cluster.demo), |cluster| cluster.demo)
    }

    /// The zone in which the page shows times.
    pub fn zone(&self) -> Tz {
        let shared = || self.clusters.iter().map(|cluster| cluster.time_zone).all_equal_value().ok();
        self.cluster.as_ref().map(|cluster| cluster.time_zone).or_else(shared).unwrap_or(Tz::UTC)
    }

    /// A link to a path from the dashboard's root.
    pub fn url(&self, path: impl Display) -> String {
        format!("{}{path}", self.base)
    }

    /// A link to the page's cluster, followed by a path such as `/offenders`.
    pub fn cluster_url(&self, rest: impl Display) -> String {
        match self.nearest_cluster() {
            Some(cluster) => self.url(format_args!("/clusters/{}{rest}", cluster.name)),
            None => self.url("/"),
        }
    }

    /// A link to a page that serves all clusters, which keeps to this page's.
    pub fn scoped_url(&self, path: impl Display) -> String {
        match &self.cluster {
            Some(cluster) => self.url(format_args!("{path}?cluster={}", cluster.name)),
            None => self.url(path),
        }
    }

    pub fn node_url(&self, cluster: impl Display, name: impl Display) -> String {
        self.keeping_window(self.url(format_args!("/clusters/{cluster}/nodes/{}", segment(name))))
    }

    /// A link to the failed runs in evidence for the finding of this key.
    pub fn evidence_url(&self, cluster: impl Display, key: impl Display) -> String {
        self.keeping_window(self.jobs_url(cluster, "finding", key))
    }

    /// A link that goes on with the days that this page's findings cover.
    pub fn keeping_window(&self, mut link: String) -> String {
        if ["offenders", "map", "nodes"].contains(&self.section()) {
            for (name, value) in self.query.iter().filter(|(name, _)| name == "days" || name == "to") {
                link += &format!("{}{name}={}", if link.contains('?') { '&' } else { '?' }, segment(value));
            }
        }
        link
    }

    /// A link to a table of these nodes, or to the map if they are too many for an address.
    pub fn nodes_url(&self, cluster: impl Display, hostlist: impl Display) -> String {
        match segment(hostlist) {
            nodes if nodes.len() > LONGEST_LINK => self.url(format_args!("/clusters/{cluster}/map")),
            nodes => self.url(format_args!("/search?cluster={cluster}&q={nodes}")),
        }
    }

    pub fn job_url(&self, cluster: impl Display, job_id: impl Display, run_id: impl Display) -> String {
        self.url(format_args!("/clusters/{cluster}/jobs/{}?run={run_id}", segment(job_id)))
    }

    pub fn all_jobs_url(&self) -> String {
        if self.nearest_cluster().is_some() { self.cluster_url("/jobs") } else { self.url("/jobs") }
    }

    /// A link to the cluster's jobs, with one filter.
    pub fn jobs_url(&self, cluster: impl Display, filter: &str, value: impl Display) -> String {
        self.url(format_args!("/clusters/{cluster}/jobs?{filter}={}", segment(value)))
    }

    /// A link to the cluster's jobs that match a query, and ended from one second up to another.
    pub fn jobs_between(&self, query: impl Display, first: DateTime<Utc>, last: DateTime<Utc>) -> String {
        let [from, to] = [first, last + TimeDelta::seconds(1)].map(|at| download::time(at, Tz::UTC));
        self.cluster_url(format_args!("/jobs?{query}&from={from}&to={to}"))
    }

    pub fn signature_url(&self, id: impl Display) -> String {
        self.scoped_url(format_args!("/signatures/{}", segment(id)))
    }

    pub fn asset_url(&self, name: &str) -> String {
        self.url(assets::path(name))
    }

    /// Sends the browser on to a path from the dashboard's root, as after a form.
    pub fn redirect(&self, path: impl Display) -> Response {
        Redirect::to(&self.url(path)).into_response()
    }

    /// A parameter of the page's own URL; empty if it has none.
    pub fn param(&self, name: &str) -> &str {
        self.param_or(name, "")
    }

    pub fn param_or<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.query.iter().find(|(key, _)| key == name).map_or(default, |(_, value)| value)
    }

    pub fn wants_csv(&self) -> bool {
        self.param("format") == "csv"
    }

    /// The page's own URL with one parameter set, or dropped if empty. The list starts again.
    pub fn with(&self, name: &str, value: impl Display) -> String {
        let value = value.to_string();
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.query.iter().filter(|(key, _)| key != name && key != "cursor"));
        if !value.is_empty() {
            query.append_pair(name, &value);
        }
        match query.finish().as_str() {
            "" => self.url(&self.path),
            query => self.url(format_args!("{}?{query}", self.path)),
        }
    }

    /// Which entry of the navigation the page belongs to.
    pub fn entry(&self) -> &str {
        match self.section() {
            "cases" | "scorecard" => "offenders",
            "" | "overview" if self.is_owners() => "jobs",
            section => section,
        }
    }

    /// The part of its path that says what kind of page it is.
    pub fn section(&self) -> &str {
        let mut segments = self.path.split('/').skip(1);
        match segments.next().unwrap_or_default() {
            "clusters" => segments.nth(1).unwrap_or("overview"),
            first => first,
        }
    }
}

fn cluster_in(path: &str) -> Option<&str> {
    path.strip_prefix("/clusters/")?.split('/').next()
}
