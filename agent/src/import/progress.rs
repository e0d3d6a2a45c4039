//! Shows how far an import is, and each problem as it is met.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rapsheet_ingest::job::ClusterName;

use super::source::Source;
use super::summary::{Count, Summary};
use crate::output;

/// More would scroll the first, which mostly explains the rest, off a terminal.
const MOST_LINES_ON_TERMINAL: u64 = 50;

pub struct Progress {
    /// Counts bytes. It draws only on a terminal.
    pub bar: ProgressBar,
    summary: Mutex<Summary>,
    lines_said: AtomicU64,
}

impl Progress {
    /// With a pipe among the inputs, their size is not known.
    pub fn new(cluster: &ClusterName, bytes: Option<u64>) -> Self {
        let (bar, template) = match bytes {
            Some(bytes) => (ProgressBar::new(bytes), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
            None => (ProgressBar::no_length(), "{spinner} {bytes} in {elapsed}"),
        };
        bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, summary: Mutex::new(Summary::new(cluster.clone())), lines_said: AtomicU64::new(0) }
    }

    fn summary(&self) -> MutexGuard<'_, Summary> {
        self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, count: Count, more: u64) {
        self.summary().add(count, more);
    }

    /// Tells whether there was a number before.
    pub fn replace(&self, count: Count, number: u64) -> bool {
        self.summary().replace(count, number)
    }

    pub fn start_file(&self, format: impl Display) {
        self.summary().add_file(format);
    }

    pub fn bad_row(&self, source: &Source, line: u64, reason: impl Display) {
        self.add(Count::BadRows, 1);
        self.say(format_args!("{source}: line {line}: {reason}"));
    }

    pub fn failed_file(&self, message: impl Display) {
        self.add(Count::FailedFiles, 1);
        self.say(message);
    }

    pub fn say(&self, message: impl Display) {
        let said = self.lines_said.fetch_add(1, Ordering::Relaxed);
        let text = if said < MOST_LINES_ON_TERMINAL || !io::stderr().is_terminal() {
            // Users name their files, and must not send escape codes to staff's terminals.
            message.to_string().replace(char::is_control, "\u{fffd}")
        } else if said == MOST_LINES_ON_TERMINAL {
            "There are more. To see them all, send standard error to a file.".to_owned()
        } else {
            return;
        };
        self.bar.suspend(|| output::note(text));
    }

    pub fn finish(self) -> Summary {
        self.bar.finish_and_clear();
        self.summary.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
