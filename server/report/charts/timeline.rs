//! Lanes on one axis of time, in which repeats stand out. It is HTML around SVG, and needs the
//! dashboard's style sheet.

use askama::Template;
use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use crate::base::time::day_start;

const MOST_TICKS: i64 = 9;
const BAR_HEIGHT: f64 = 24.0;

#[derive(Template)]
#[template(path = "charts/timeline.html")]
pub struct Timeline {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub zone: Tz,
    pub lanes: Vec<Lane>,
}

#[derive(Default)]
pub struct Lane {
    pub label: String,
    pub link: Option<String>,
    /// Stands at its end, and says in words what it shows.
    pub summary: String,
    /// It is there for comparison.
    pub faint: bool,
    pub marks: Vec<Mark>,
    /// A count for each day, from the day's start.
    pub bars: Vec<(DateTime<Utc>, u32)>,
    pub out_of_service: Vec<(DateTime<Utc>, DateTime<Utc>)>,
}

pub struct Mark {
    pub at: DateTime<Utc>,
    pub shape: Shape,
    pub title: String,
    pub link: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Failure(Domain),
    Event(EventKind),
}

impl Timeline {
    /// Where a time lies, as a percentage of the width. The ends leave room for a mark.
    fn x(&self, at: &DateTime<Utc>) -> f64 {
        let share = (*at - self.from).as_seconds_f64() / (self.to - self.from).as_seconds_f64().max(1.0);
        (150.0 + 9700.0 * share.clamp(0.0, 1.0)).round() / 100.0
    }

    fn day_width(&self) -> f64 {
        (self.x(&(self.from + TimeDelta::days(1))) - self.x(&self.from)) * 0.8
    }

    /// Midnights a whole number of days or weeks apart.
    fn ticks(&self) -> Vec<(f64, String)> {
        let days = (self.to - self.from).num_days() / MOST_TICKS + 1;
        let stride = if days > 3 { (days + 6) / 7 * 7 } else { days } as usize;
        let first = self.from.with_timezone(&self.zone).date_naive().iter_days().skip(1 + stride / 3);
        let midnights = first.step_by(stride).map_while(|day| {
            let at = day_start(day, self.zone);
            (self.x(&at) < 96.0).then(|| (self.x(&at), day.format("%-d %b").to_string()))
        });
        midnights.collect()
    }

    fn shown<'a>(&self, lane: &'a Lane) -> impl Iterator<Item = &'a Mark> {
        lane.marks.iter().filter(|mark| (self.from..=self.to).contains(&mark.at))
    }

    fn shapes(&self) -> Vec<Shape> {
        let mut shapes = Vec::new();
        for mark in self.lanes.iter().flat_map(|lane| self.shown(lane)) {
            if !shapes.contains(&mark.shape) {
                shapes.push(mark.shape);
            }
        }
        shapes.sort_by_key(|shape| (matches!(shape, Shape::Event(_)), shape.name()));
        shapes
    }

    /// All lanes share one scale.
    fn bar_height(&self, count: &u32) -> f64 {
        let tallest = self.lanes.iter().flat_map(|lane| &lane.bars).map(|(_, count)| *count).max();
        (BAR_HEIGHT * f64::from(*count) / f64::from(tallest.unwrap_or(1))).ceil()
    }

    fn shows_time_out(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.out_of_service.is_empty())
    }
}

impl Shape {
    fn name(&self) -> &'static str {
        match self {
            Self::Failure(domain) => domain.into(),
            Self::Event(kind) => kind.into(),
        }
    }

    fn class(&self) -> String {
        match self {
            Self::Failure(domain) => format!("failure domain-{domain}"),
            Self::Event(kind) => format!("event event-{kind}"),
        }
    }

    /// An outline around the origin. A domain's is that of its mark in text.
    fn outline(&self) -> &'static str {
        match self {
            Self::Failure(Domain::Node) => "M0-6 6 5H-6z",
            Self::Failure(Domain::Network) => "M0-6 6 0 0 6-6 0z",
            Self::Failure(Domain::Storage) => "M-5-5H5V5H-5z",
            Self::Failure(Domain::Limit) => "M0 6 6-5H-6z",
            Self::Failure(Domain::Setup) => "M0-6 6-1 4 5H-4L-6-1z",
            Self::Failure(Domain::Application) => "M-5 0a5 5 0 1 0 10 0A5 5 0 1 0-5 0",
            Self::Failure(Domain::Cancelled) => "M-5-2H5V2H-5z",
            Self::Failure(Domain::Unknown) => "M-5-6 6 0-5 6z",
            Self::Event(EventKind::Drained) => "M-4-4 4 4M4-4-4 4",
            Self::Event(EventKind::Repaired) => "M-5 0H5M0-5V5",
            Self::Event(EventKind::Returned) => "M-2-5 3 0-2 5",
            Self::Event(EventKind::Cleared) => "M-5 0-1 4 5-4",
            Self::Event(EventKind::Fault) => "M0-5 5 4H-5z",
            Self::Event(EventKind::Note) => "M-4-3H4M-4 0H4M-4 3H1",
        }
    }
}
