//! Folds a node's repeats of one message into a storm with a count.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{Line, Writer};
use crate::nodes::NodeName;

/// Lines further apart than this are two storms. Health checks repeat their verdict every five minutes.
pub const STORM_GAP: TimeDelta = TimeDelta::minutes(10);
const MAX_PARTS: usize = 32;

/// The lines of a storm that came in one input. Their times tell a resend from more of the storm.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The time of the first line; none if that cannot be known.
    pub from: Option<DateTime<Utc>>,
    /// The time of the last.
    pub to: Option<DateTime<Utc>>,
    /// How many times it happened.
    pub count: u64,
}

/// One message of one node, as often as it came without a pause.
#[derive(Debug, Clone, PartialEq)]
pub struct Storm {
    /// The earliest line.
    pub first: Line,
    /// In order of time, and never empty.
    pub parts: Vec<Part>,
}

/// What the lines of one storm share. Lines with no time are alike only if their text is.
type Key = (Option<NodeName>, String, String, Option<String>, Option<String>, Writer, Option<String>);

fn key(line: &Line) -> Key {
    let Line { node, rule, detail, gpu, job_id, writer, .. } = line;
    let text = line.at.is_none().then(|| line.text.clone());
    (node.clone(), rule.clone(), detail.clone(), gpu.clone(), job_id.clone(), *writer, text)
}

impl Storm {
    /// The time of its last line.
    pub fn last_at(&self) -> Option<DateTime<Utc>> {
        self.parts.iter().map(|part| part.to).max().flatten()
    }

    /// How many times it happened.
    pub fn count(&self) -> u64 {
        self.parts.iter().map(|part| part.count).sum()
    }

    /// Whether the two are one storm.
    pub fn meets(&self, other: &Self) -> bool {
        key(&self.first) == key(&other.first) && self.is_near(other)
    }

    /// Whether no pause lies between the two.
    pub fn is_near(&self, other: &Self) -> bool {
        self.reaches(other.first.at, other.last_at())
    }

    fn reaches(&self, from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> bool {
        from <= self.last_at().map(|last| last + STORM_GAP)
            && to >= self.first.at.map(|first| first - STORM_GAP)
    }

    /// Takes in a storm that it meets. Where their times overlap, the lines are taken to be the same.
    pub fn absorb(&mut self, other: Self) {
        if other.first.at < self.first.at {
            self.first = other.first;
        }
        for new in other.parts {
            let holds = |a: &Part, b: &Part| a.from <= b.from && b.to <= a.to;
            let overlaps = |old: &mut Part| {
                old.from < new.to && new.from < old.to || holds(old, &new) || holds(&new, old)
            };
            let old = self.parts.extract_if(.., overlaps).reduce(join);
            self.parts
                .push(old.map_or(new, |old| Part { count: old.count.max(new.count), ..join(old, new) }));
        }
        self.parts.sort_by_key(|part| part.from);
        while self.parts.len() > MAX_PARTS {
            self.parts[0] = join(self.parts.remove(0), self.parts[0]);
        }
    }
}

fn join(a: Part, b: Part) -> Part {
    Part { from: a.from.min(b.from), to: a.to.max(b.to), count: a.count + b.count }
}

/// The storms of one input, as far as it has been read.
#[derive(Debug, Default)]
pub struct Storms {
    all: Vec<Storm>,
    newest: HashMap<Key, usize>,
}

impl Storms {
    /// Takes the next line.
    pub fn add(&mut self, line: Line) {
        let part = Part { from: line.at, to: line.at, count: line.count };
        let place = self.newest.entry(key(&line)).or_insert(self.all.len());
        match self.all.get_mut(*place).filter(|storm| storm.reaches(line.at, line.at)) {
            Some(storm) => {
                storm.parts[0] = join(storm.parts[0], part);
                if line.at < storm.first.at {
                    storm.first = line.without_secrets();
                }
            }
            None => {
                *place = self.all.len();
                self.all.push(Storm { first: line.without_secrets(), parts: vec![part] });
            }
        }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// In the order in which they were met.
    pub fn finish(self) -> Vec<Storm> {
        self.all
    }
}
