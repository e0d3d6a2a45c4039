//! The list of signatures, led by what is back again or new.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use super::trend::{Status, Trend};
use crate::base::error::Result;
use crate::base::params::{given, sorting};
use crate::base::period::Period;
use crate::clusters::scope::Scope;
use crate::dashboard::Sources;
use crate::jobs::{runs, totals};
use crate::signatures;
use crate::signatures::{Signature, fixes};

const TREND_DAYS: u16 = 30;

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Count only this cluster's jobs.
    pub cluster: Option<String>,
    #[param(inline)]
    pub status: Option<Status>,
    #[param(inline)]
    pub domain: Option<Domain>,
    /// Words of the title or id.
    pub q: Option<String>,
    /// `status` (the default), `title`, `domain`, `job_count`, `first_seen` or `last_seen`; descending
    /// with a `-` in front.
    pub sort: Option<String>,
}

#[derive(Debug, Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Column {
    Status,
    Title,
    Domain,
    JobCount,
    FirstSeen,
    LastSeen,
}

/// A signature in a list.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = SignatureSummary)]
pub struct Summary {
    pub id: String,
    pub title: String,
    pub domain: Domain,
    pub status: Status,
    pub resolved_at: Option<DateTime<Utc>>,
    pub has_known_fix: bool,
    #[serde(flatten)]
    pub trend: Trend,
}

pub struct Listing {
    pub signatures: Vec<Summary>,
    /// How many of each status match the rest of the filter.
    pub by_status: HashMap<Status, usize>,
}

pub async fn list(sources: &Sources, filter: &Filter) -> Result<Listing> {
    let (column, descending) = sorting::<Column>(filter.order())?;
    let scope = Scope::of(&sources.db, given(&filter.cluster)).await?;
    let newest_run = runs::newest(&sources.db, &scope.ids()).await?.unwrap_or_else(Utc::now);
    let period = Period::up_to(newest_run, TREND_DAYS, scope.zone());
    let days = totals::by_signature(&sources.db, &scope.ids(), None, period.first_day).await?;
    let by_stored_id = days.iter().into_group_map_by(|day| &day.signature_id);
    let fixed: HashSet<_> = fixes::fixed_signatures(&sources.db).await?.into_iter().collect();
    let groups =
        signatures::all(&sources.db).await?.into_iter().into_group_map_by(|row| row.signature.id.clone());

    let words = given(&filter.q).unwrap_or_default().to_lowercase();
    let mut summaries = Vec::new();
    for mut group in groups.into_values() {
        let days = group.iter().filter_map(|row| by_stored_id.get(&row.stored_id)).flatten();
        let trend = Trend::new(&period, days.copied());
        let has_id = group.iter().any(|row| Some(row.stored_id.as_str()) == given(&filter.q));
        let signature = group.swap_remove(0).signature;
        let title = format!("{} {}", signature.title, signature.id).to_lowercase();
        if trend.job_count > 0
            && filter.domain.is_none_or(|domain| domain == signature.domain)
            && (has_id || words.split_whitespace().all(|word| title.contains(word)))
        {
            let has_known_fix = fixed.contains(&signature.id);
            summaries.push(Summary::new(signature, trend, has_known_fix, newest_run));
        }
    }
    let by_status = summaries.iter().counts_by(|summary| summary.status);
    summaries.retain(|summary| filter.status.is_none_or(|status| status == summary.status));
    summaries.sort_unstable_by(|a, b| {
        let order = if descending { column.compare(b, a) } else { column.compare(a, b) };
        order.then_with(|| b.weight().cmp(&a.weight())).then_with(|| a.id.cmp(&b.id))
    });
    Ok(Listing { signatures: summaries, by_status })
}

impl Filter {
    /// The value of `sort` that is in effect.
    pub fn order(&self) -> &str {
        given(&self.sort).unwrap_or("status")
    }
}

impl Summary {
    pub fn new(signature: Signature, trend: Trend, has_known_fix: bool, newest_run: DateTime<Utc>) -> Self {
        let Signature { id, title, domain, muted, resolved_at } = signature;
        let status = trend.status(muted, resolved_at, newest_run);
        Self { id, title, domain, status, resolved_at, has_known_fix, trend }
    }

    /// Its failures of late, then of all time.
    fn weight(&self) -> (u32, i64) {
        (self.trend.daily.iter().sum(), self.trend.job_count)
    }
}

impl Column {
    fn compare(self, a: &Summary, b: &Summary) -> Ordering {
        match self {
            Self::Status => a.status.cmp(&b.status),
            Self::Title => {
                a.title.chars().flat_map(char::to_lowercase).cmp(b.title.chars().flat_map(char::to_lowercase))
            }
            Self::Domain => a.domain.cmp(&b.domain),
            Self::JobCount => a.trend.job_count.cmp(&b.trend.job_count),
            Self::FirstSeen => a.trend.first_seen.cmp(&b.trend.first_seen),
            Self::LastSeen => a.trend.last_seen.cmp(&b.trend.last_seen),
        }
    }
}
