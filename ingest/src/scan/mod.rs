//! Turns a stream of bytes into evidence, in bounded memory.
//!
//! Cleaned bytes fill a window of fixed size, so nothing depends on how the stream was cut. The filter
//! finds the few lines that hold a rule's phrase; only those are peeled, matched and recorded.

mod claim;
mod clean;
mod clues;
mod describe;
pub(crate) mod filter;
mod line;
mod places;
mod recorder;
mod stack;
mod time;
mod work;

use std::io;

use self::claim::{Claims, Passage};
use self::clean::Cleaner;
use self::filter::{Filter, MAX_PHRASE};
use self::line::{CONTEXT, Line, REACH};
use self::recorder::Recorder;
use crate::catalogue::{Catalogue, Kind, Rule};
use crate::evidence::Evidence;

/// The window is searched in steps of this size, while they are still in the processor's cache.
const STEP: usize = 64 << 10;
const WINDOW: usize = 10 * STEP;
/// What stays in view on either side of the part of the window that is searched.
const MARGIN: usize = CONTEXT + 3 * REACH;
/// The filter is tuned to every so many windows, as what a log prints changes.
const WINDOWS_PER_TUNING: u64 = 512;
/// And when a flood starts: a window has this many hits more than twice those of the last that it was tuned to.
const FLOOD: usize = 1_000;

/// Scans a whole log.
pub fn scan(catalogue: &Catalogue, log: &[u8]) -> Evidence {
    let mut scanner = Scanner::new(catalogue);
    scanner.feed(log);
    scanner.finish()
}

/// Scans a log that arrives in chunks. It takes any bytes, cut anywhere.
pub struct Scanner<'c> {
    catalogue: &'c Catalogue,
    tuned: Option<Filter>,
    cleaner: Cleaner,
    window: Vec<u8>,
    windows_done: u64,
    /// The lines with a phrase in this window, and in the one that the filter was tuned to.
    hits: usize,
    hits_when_tuned: usize,
    /// Where the search goes on.
    cursor: usize,
    /// Where the last line that was read ends.
    floor: usize,
    /// How far newlines have been counted, and how many there were.
    counted: usize,
    newlines: u64,
    recorder: Recorder,
}

impl<'c> Scanner<'c> {
    /// Starts at the top of a log.
    pub fn new(catalogue: &'c Catalogue) -> Self {
        Self {
            catalogue,
            tuned: None,
            cleaner: Cleaner::default(),
            window: Vec::new(),
            windows_done: 0,
            hits: 0,
            hits_when_tuned: 0,
            cursor: 0,
            floor: 0,
            counted: 0,
            newlines: 0,
            recorder: Recorder::default(),
        }
    }

    /// Takes the next bytes.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let step_end = (self.window.len() + 1).next_multiple_of(STEP);
            let (fitting, rest) = bytes.split_at(bytes.len().min(step_end - self.window.len()));
            self.cleaner.copy(fitting, &mut self.window);
            bytes = rest;
            if self.window.len() >= step_end {
                self.search(step_end - MARGIN);
            }
            if self.window.len() >= WINDOW {
                self.advance();
            }
        }
    }

    /// Ends the log.
    pub fn finish(mut self) -> Evidence {
        self.search(self.window.len());
        self.recorder.describe_new_clues(self.catalogue, &self.window);
        let unfinished = self.window.last().is_some_and(|&last| last != b'\n');
        self.recorder.finish(self.newlines + u64::from(unfinished))
    }

    fn advance(&mut self) {
        let hits = std::mem::take(&mut self.hits);
        if self.windows_done % WINDOWS_PER_TUNING == 1 || hits > 2 * self.hits_when_tuned + FLOOD {
            self.hits_when_tuned = hits;
            self.tuned = Some(self.catalogue.filter().tuned(&self.window));
        }
        self.windows_done += 1;
        self.recorder.describe_new_clues(self.catalogue, &self.window);
        let done = WINDOW - 2 * MARGIN;
        self.window.drain(..done);
        for position in [&mut self.cursor, &mut self.floor, &mut self.counted] {
            *position = position.saturating_sub(done);
        }
    }

    fn search(&mut self, limit: usize) {
        while self.cursor < limit {
            let Some(hit) = self.filter().find(&self.window, self.cursor..limit) else {
                self.cursor = Filter::resume(self.cursor..limit);
                break;
            };
            let span = line::bounds(&self.window, self.floor, hit);
            // A long line is read in overlapping pieces, so that no phrase is cut in two.
            self.floor = if span.end == hit + REACH { span.end - MAX_PHRASE } else { span.end };
            self.cursor = self.floor;
            self.hits += 1;
            let mut candidates = self.filter().rules_in(&self.window[span.clone()]);
            candidates.retain(|&rule| !self.recorder.is_exhausted(rule));
            if candidates.is_empty() {
                continue;
            }
            self.count_newlines(span.start);
            let line = Line::new(self.catalogue, &self.window, span, self.newlines + 1);
            let passage = Passage::default();
            self.recorder.record(&line, Claims::of(&line, &candidates, &passage));
        }
        self.count_newlines(limit);
    }

    fn filter(&self) -> &Filter {
        self.tuned.as_ref().unwrap_or(self.catalogue.filter())
    }

    fn count_newlines(&mut self, to: usize) {
        if let Some(uncounted) = self.window.get(self.counted..to) {
            self.newlines += memchr::memchr_iter(b'\n', uncounted).count() as u64;
            self.counted = to;
        }
    }
}

impl io::Write for Scanner<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.feed(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The rules that claim some line of an example, each with the kind that it has there.
pub(crate) fn rules_that_claim<'c>(catalogue: &'c Catalogue, example: &[u8]) -> Vec<(&'c Rule, Kind)> {
    let first = Line::new(catalogue, example, line::bounds(example, 0, 0), 1);
    let claimants = |line: Line| {
        let passage = Passage::default();
        let Claims { winner, hints } = Claims::of(&line, &catalogue.filter().rules_in(line.text), &passage);
        let claims = winner.into_iter().chain(hints);
        claims.map(|claim| (&catalogue.rules()[claim.index], claim.kind)).collect::<Vec<_>>()
    };
    first.following().chain([first]).flat_map(claimants).collect()
}
