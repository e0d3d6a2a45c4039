//! Small uploads that arrive together commit together. Most of what one costs Postgres is the
//! transaction's own overhead, so under a burst this does several times the work. A lone upload
//! never waits.

use std::collections::VecDeque;
use std::sync::Mutex;

use anyhow::anyhow;
use tokio::sync::{Semaphore, oneshot};

use super::commit::{Stored, commit};
use super::submission::Submission;
use crate::base::error::{Error, Result};
use crate::intake::Intake;

/// How many groups commit at once. Fewer make larger groups; more ride out one that waits for a lock.
const LANES: usize = 3;
const GROUP_SIZE: usize = 32;

type Waiting = (Submission, oneshot::Sender<Result<Stored>>);

pub struct Queue {
    waiting: Mutex<VecDeque<Waiting>>,
    lanes: Semaphore,
}

impl Default for Queue {
    fn default() -> Self {
        Self { waiting: Mutex::default(), lanes: Semaphore::new(LANES) }
    }
}

/// Returns once the submission is committed.
pub(super) async fn submit(intake: &Intake, submission: Submission) -> Result<Stored> {
    if submission.log.as_ref().is_some_and(|(_, log)| log.chunk_count() > 1) {
        return commit_alone(intake, submission).await;
    }
    let (sender, outcome) = oneshot::channel();
    intake.queue.waiting.lock().expect("no panic holds it").push_back((submission, sender));
    // A task of its own, since a client that hangs up must not take others' uploads with it.
    tokio::spawn(commit_next_group(intake.clone()));
    outcome.await.map_err(|_| anyhow!("the task that held the upload panicked"))?
}

async fn commit_next_group(intake: Intake) {
    let _lane = intake.queue.lanes.acquire().await;
    let (submissions, senders): (Vec<_>, Vec<_>) = {
        let mut waiting = intake.queue.waiting.lock().expect("no panic holds it");
        let size = waiting.len().min(GROUP_SIZE);
        waiting.drain(..size).unzip()
    };
    if submissions.is_empty() {
        return;
    }
    let outcomes = match commit(&intake, submissions.clone()).await {
        Ok(outcomes) => outcomes.into_iter().map(|outcome| Ok(outcome?)).collect(),
        Err(Error::Unavailable(cause)) => {
            senders.iter().map(|_| Err(Error::Unavailable(anyhow!("{cause}")))).collect()
        }
        // One of them broke the transaction, and only that one should fail.
        Err(_) => {
            let mut outcomes = Vec::new();
            for submission in submissions {
                outcomes.push(commit_alone(&intake, submission).await);
            }
            outcomes
        }
    };
    for (sender, outcome) in senders.into_iter().zip(outcomes) {
        sender.send(outcome).ok();
    }
}

async fn commit_alone(intake: &Intake, submission: Submission) -> Result<Stored> {
    Ok(commit(intake, vec![submission]).await?.remove(0)?)
}
