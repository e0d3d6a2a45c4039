//! Work on several threads, whose result is the same as on one.

use std::panic::resume_unwind;
use std::thread::{available_parallelism, scope};

use itertools::Itertools;

/// The server's other work needs cores too.
const MOST_THREADS: usize = 4;

pub fn both<A: Send, B>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    scope(|threads| {
        let a = threads.spawn(a);
        let b = b();
        (a.join().unwrap_or_else(|panic| resume_unwind(panic)), b)
    })
}

/// Each thread takes every nth item, since costly ones lie together.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let count = available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let share = |first: usize| items.iter().skip(first).step_by(count).map(&work).collect_vec().into_iter();
    let mut shares = scope(|threads| {
        let running = (0..count).map(|first| threads.spawn(move || share(first))).collect_vec();
        running
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect_vec()
    });
    (0..items.len()).filter_map(|nth| shares[nth % count].next()).collect()
}
