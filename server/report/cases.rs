//! The cases and credits of a period, and the sentences that lead the report.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::nodes::Hostlist;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Capped, Request};
use crate::base::error::Result;
use crate::base::text::format::{count, list, number};
use crate::base::time::TimeBound;
use crate::cases::credits::{AccountCredit, Hours, Span};
use crate::cases::read::Case;
use crate::cases::steps::Move;
use crate::cases::{Outcome, Stage, credits};

/// How many cases a sentence calls by name.
const NAMED: usize = 4;

/// A case whose fault was there in the period, as it stands today.
#[derive(Serialize, ToSchema)]
pub struct ReportCase {
    pub id: i64,
    pub title: String,
    pub hostlist: Hostlist,
    pub stage: Stage,
    pub outcome: Option<Outcome>,
    pub standing: String,
    pub next_step: Option<&'static str>,
    pub opened_at: DateTime<Utc>,
    /// Null in an anonymous report, as are the next two.
    pub owner: Option<String>,
    pub ticket: Option<String>,
    pub replaced: Option<String>,
    pub url: String,
}

#[derive(Serialize, ToSchema)]
pub struct ReportCredits {
    /// What the period's runs lost to the system, up to the cap.
    #[serde(flatten)]
    pub lost: Hours,
    pub account_count: usize,
    /// The runs and corrections that wait for approval.
    pub due_count: i64,
    /// Empty in an anonymous report.
    pub accounts: Capped<AccountCredit>,
}

/// Those that are not closed first.
pub async fn of(request: &Request<'_>) -> Result<Vec<Case>> {
    let (cases, period) = (&request.sources.cases, &request.period);
    cases.catch_up(request.cluster, request.freshness).await?;
    let mut alive = cases.alive_at(request.cluster, period.from).await?;
    // A case that opened just after the period, over its failures, is what Monday's meeting must decide.
    alive.retain(|case| case.began_at() < period.to);
    alive.sort_by_key(|case| (case.topic(period.to), case.opened_at));
    Ok(alive)
}

impl ReportCase {
    pub fn new(request: &Request<'_>, case: &Case) -> Self {
        let private = |text: &Option<String>| request.audience.private(text.as_ref()?);
        Self {
            id: case.id,
            title: case.title.clone(),
            hostlist: case.hostlist.clone(),
            stage: case.stage,
            outcome: case.outcome,
            standing: case.standing(),
            next_step: case.next_move().map(Move::label),
            opened_at: case.opened_at,
            owner: private(&case.owner),
            ticket: private(&case.ticket),
            replaced: private(&case.replaced),
            url: format!("{}/cases/{}", request.links.overview(), case.id),
        }
    }
}

impl ReportCredits {
    pub async fn of(request: &Request<'_>) -> Result<Self> {
        let period = &request.period;
        let span =
            Span { from: Some(TimeBound::Day(period.first_day)), to: Some(TimeBound::Day(period.last_day)) };
        credits::lines::catch_up(&request.sources.db, request.freshness).await?;
        let accounts = credits::accounts(&request.sources.db, request.cluster, span).await?;
        let shown = accounts.iter().filter_map(|credit| {
            let name = request.audience.private(credit.account.as_deref().unwrap_or_default())?;
            Some(AccountCredit { account: credit.account.as_ref().map(|_| name), ..credit.clone() })
        });
        Ok(Self {
            lost: accounts.iter().map(|credit| credit.lost).sum(),
            account_count: accounts.len(),
            due_count: accounts.iter().map(|credit| credit.due_count).sum(),
            accounts: shown.collect(),
        })
    }
}

/// What changed, and what needs a decision.
pub fn lead(request: &Request<'_>, cases: &[Case], credits: &ReportCredits) -> Vec<String> {
    let period = &request.period;
    let those = |what: &str, is_one: &dyn Fn(&Case) -> bool| {
        let titles = cases.iter().filter(|case| is_one(case)).map(|case| case.title.as_str()).collect_vec();
        let rest = if titles.len() > NAMED { " and others" } else { "" };
        let named = titles.iter().take(NAMED).join(", ");
        (!titles.is_empty()).then(|| format!("{} {what} ({named}{rest})", count(titles.len(), "case")))
    };
    let is_within = |at: Option<DateTime<Utc>>| at.is_some_and(|at| period.contains(at));
    let changes = [
        those("came back", &|case| is_within(case.relapse().map(|relapse| relapse.from))),
        those("opened", &|case| period.contains(case.opened_at)),
        those("closed", &|case| is_within(case.closed_at)),
    ];
    let decisions = [
        those("to drain", &|case| case.next_move() == Some(Move::Drained)),
        those("to give an owner", &|case| case.next_move() == Some(Move::Take)),
        those("to return to service", &|case| case.can_return),
        (credits.due_count > 0)
            .then(|| format!("credits to approve for {}", count(credits.due_count, "run"))),
    ];
    let out: f64 = cases.iter().filter(|case| case.stage == Stage::Out).map(|case| case.node_hours_out).sum();
    let sentence = |start: &str, parts: &[Option<String>]| {
        let parts = parts.iter().flatten().cloned().collect_vec();
        (!parts.is_empty()).then(|| format!("{start}: {}.", list(&parts)))
    };
    let cost =
        (out > 0.0).then(|| format!("The nodes that are still out have cost {} node-hours.", number(out)));
    [sentence("What changed", &changes), sentence("To decide", &decisions), cost]
        .into_iter()
        .flatten()
        .collect()
}
