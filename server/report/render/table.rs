//! Tables whose cells keep their types until a format prints them.

use std::borrow::Cow;

use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};
use chrono_tz::Tz;
use rapsheet_ingest::diagnosis::Domain;

use crate::base::text::format::{Quantity, number, percent};
use crate::report::Capped;

pub enum Cell<'a> {
    /// Not known, or not there.
    Empty,
    Text(Cow<'a, str>),
    /// Its text and its address.
    Link(&'a str, &'a str),
    /// The same for a node or a job, whose name is not broken across lines.
    Name(&'a str, &'a str),
    /// A word that stands out, and the class of its colour.
    Badge(&'static str, &'static str),
    Domain(Domain),
    Number(f64),
    /// From 0 to 1.
    Share(f64),
    Time(DateTime<Utc>),
    Date(NaiveDate),
}

pub struct Row<'a> {
    pub cells: Vec<Cell<'a>>,
    /// It sums up other rows.
    pub is_sum: bool,
}

pub struct Table<'a> {
    pub columns: Vec<&'static str>,
    pub rows: Vec<Row<'a>>,
    /// How many more rows there are than it holds.
    pub left_out: usize,
    pub zone: Tz,
}

impl<'a> Cell<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn number(amount: impl Quantity) -> Self {
        Self::Number(amount.value())
    }

    pub fn share(part: impl Quantity, whole: impl Quantity) -> Self {
        Self::Share(part.value() / whole.value()).only_if(whole.value() > 0.0)
    }

    pub fn maybe<T>(value: Option<T>, cell: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::Empty, cell)
    }

    pub fn only_if(self, is_known: bool) -> Self {
        if is_known { self } else { Self::Empty }
    }

    /// As people read it.
    pub fn shown(&self, zone: Tz) -> String {
        match self {
            Self::Empty => "–".into(),
            Self::Text(text) => text.to_string(),
            Self::Link(text, _) | Self::Name(text, _) | Self::Badge(text, _) => (*text).into(),
            Self::Domain(domain) => domain.to_string(),
            Self::Number(amount) => number(amount),
            Self::Share(share) => percent(share, 1),
            Self::Time(at) => at.with_timezone(&zone).format("%Y-%m-%d %H:%M").to_string(),
            Self::Date(day) => day.to_string(),
        }
    }

    /// As programs read it.
    pub fn exact(&self, zone: Tz) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Number(amount) | Self::Share(amount) => amount.to_string(),
            Self::Time(at) => at.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::Secs, true),
            _ => self.shown(zone),
        }
    }
}

impl<'a> Table<'a> {
    pub fn new<const N: usize>(
        zone: Tz,
        columns: [&'static str; N],
        rows: impl IntoIterator<Item = [Cell<'a>; N]>,
    ) -> Self {
        let rows = rows.into_iter().map(|cells| Row { cells: cells.into(), is_sum: false }).collect();
        Self { columns: columns.into(), rows, left_out: 0, zone }
    }

    pub fn of_list<T, const N: usize>(
        zone: Tz,
        list: &'a Capped<T>,
        columns: [&'static str; N],
        row: impl Fn(&'a T) -> [Cell<'a>; N],
    ) -> Self {
        Self {
            left_out: list.count - list.items.len(),
            ..Self::new(zone, columns, list.items.iter().map(row))
        }
    }

    /// As much as a document has room for: its first rows, and the columns that say something.
    pub fn brief(mut self, most_rows: usize) -> Self {
        self.left_out += self.rows.len().saturating_sub(most_rows);
        self.rows.truncate(most_rows);
        for column in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| matches!(row.cells[column], Cell::Empty)) {
                self.columns.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.cells.remove(column)));
            }
        }
        self
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        self.rows.iter().any(|row| matches!(row.cells[column], Cell::Number(_) | Cell::Share(_)))
    }
}
