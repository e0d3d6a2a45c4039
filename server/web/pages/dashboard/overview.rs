//! A cluster's overview page.

use std::fmt::Display;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;

use crate::assessments::{Freshness, Incident};
use crate::base::error::Result;
use crate::base::text::format::{Quantity, number};
use crate::dashboard::activity::DomainLosses;
use crate::dashboard::overview;
use crate::dashboard::overview::{Overview, OverviewOptions};
use crate::report::charts::{Series, Sparkline, StackedBars};
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "dashboard/overview.html")]
struct Page<'a> {
    frame: Frame,
    view: Overview,
    app: &'a App,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Query(options): Query<OverviewOptions>,
) -> Result<Response> {
    let view = overview::overview(&app.sources, frame.cluster()?, &options, Freshness::Stored).await?;
    render(&Page { frame, view, app: &app })
}

impl Page<'_> {
    fn failures_chart(&self) -> StackedBars {
        self.chart("Failed jobs", |losses| losses.failures.iter().map(Quantity::value).collect())
    }

    fn node_hours_chart(&self) -> StackedBars {
        self.chart("Node-hours lost", |losses| losses.node_hours.clone())
    }

    fn chart(&self, what: &str, values: fn(&DomainLosses) -> Vec<f64>) -> StackedBars {
        let activity = &self.view.activity;
        StackedBars {
            title: format!("{what} on each day, by domain"),
            labels: activity.days.iter().map(|day| day.format("%-d %b").to_string()).collect(),
            series: activity
                .domains
                .iter()
                .map(|losses| Series::of_domain(losses.domain, values(losses)))
                .collect(),
        }
    }

    /// The runs of the page's days that have this value.
    fn jobs_url(&self, filter: &str, value: impl Display) -> String {
        let days = &self.view.activity.days;
        let (first, last) = (days[0], days[days.len() - 1]);
        self.frame.cluster_url(format_args!("/jobs?{filter}={value}&from={first}&to={last}"))
    }

    fn victims_url(&self, incident: &Incident) -> String {
        self.frame.jobs_between("blame=system", incident.from, incident.to)
    }

    fn change(&self, now: impl Quantity, before: impl Quantity) -> String {
        let (days, percent) =
            (self.view.activity.days.len(), (100.0 * (now.value() / before.value() - 1.0)).round());
        match percent {
            _ if before.value() == 0.0 => format!("none in the {days} days before"),
            0.0 => format!("as in the {days} days before"),
            ..0.0 => format!("↓ {}% on the {days} days before", number(-percent)),
            _ => format!("↑ {}% on the {days} days before", number(percent)),
        }
    }
}
