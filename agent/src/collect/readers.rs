//! Shares out a bounded number of readers among the users.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::run::Run;

const MOST_READERS: usize = 16;
/// So that one user's hung mount or huge array leaves readers for the others.
const MOST_READERS_PER_USER: usize = 4;

/// The entries whose logs are being read, each with its owner.
#[derive(Default)]
pub struct Readers {
    busy: Mutex<HashMap<String, Option<u32>>>,
    freed: Condvar,
}

impl Readers {
    pub fn has(&self, name: &str) -> bool {
        self.busy.lock().unwrap_or_else(PoisonError::into_inner).contains_key(name)
    }

    /// Takes the first of the runs that a reader is free for, waiting for one until `deadline`.
    pub fn next(&self, runs: &mut Vec<(String, Run)>, deadline: Instant) -> Option<(String, Run)> {
        let mut busy = self.busy.lock().unwrap_or_else(PoisonError::into_inner);
        while !runs.is_empty() {
            let has_room = |(_, run): &(String, Run)| {
                busy.len() < MOST_READERS
                    && busy.values().filter(|&&uid| uid == run.launch.uid).count() < MOST_READERS_PER_USER
            };
            if let Some(index) = runs.iter().position(has_room) {
                let (name, run) = runs.remove(index);
                busy.insert(name.clone(), run.launch.uid);
                return Some((name, run));
            }
            let patience = deadline.checked_duration_since(Instant::now())?;
            busy = self.freed.wait_timeout(busy, patience).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    pub fn finish(&self, name: &str) {
        self.busy.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
        self.freed.notify_all();
    }
}
