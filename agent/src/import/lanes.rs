//! Sends on a few connections at once, while the next requests are being read.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{panic, thread};

use crate::client::ClientError;

const LANES: u64 = 4;

/// What goes down one lane is sent in order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lane(usize);

impl Lane {
    /// The same lane for the same key, so that a job's later facts still come later.
    pub fn of(key: impl Hash) -> Self {
        Self((BuildHasherDefault::<DefaultHasher>::default().hash_one(key) % LANES) as usize)
    }
}

pub struct Lanes<T>(Vec<SyncSender<T>>);

/// A lane has met an error that ends the import.
pub struct Stopped;

impl<T> Lanes<T> {
    /// Waits while the lane is busy, which keeps memory flat.
    pub fn push(&self, lane: Lane, item: T) -> Result<(), Stopped> {
        self.0[lane.0].send(item).map_err(|_| Stopped)
    }
}

/// Has `send` take everything that `fill` pushes, and returns when all of it is done.
pub fn run<T: Send>(
    fill: impl FnOnce(&Lanes<T>) -> Result<(), Stopped>,
    send: impl Fn(T) -> Result<(), ClientError> + Sync,
) -> Result<(), ClientError> {
    thread::scope(|scope| {
        let send = &send;
        let start = |_| {
            let (lane, items) = sync_channel(1);
            (lane, scope.spawn(move || items.into_iter().try_for_each(send)))
        };
        let (lanes, workers): (Vec<_>, Vec<_>) = (0..LANES).map(start).unzip();
        // The lane that stopped it tells why.
        let (Ok(()) | Err(Stopped)) = fill(&Lanes(lanes));
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
