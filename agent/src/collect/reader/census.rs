//! Counts the children that are not yet reaped. On a dead mount they outlive SIGKILL, and each job that
//! ends would add one more until the controller ran out of processes.

use std::sync::{Mutex, MutexGuard, PoisonError};

const MOST_CHILDREN: usize = 256;
const MOST_CHILDREN_PER_USER: usize = 32;

/// The owner of each child.
pub struct Census(Mutex<Vec<u32>>);

/// One child's slot in the count, until this is dropped.
pub struct Slot<'a> {
    census: &'a Census,
    uid: u32,
}

impl Census {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn admit(&self, uid: u32) -> Option<Slot<'_>> {
        let mut owners = self.owners();
        let own = owners.iter().filter(|&&owner| owner == uid).count();
        (own < MOST_CHILDREN_PER_USER && owners.len() < MOST_CHILDREN).then(|| {
            owners.push(uid);
            Slot { census: self, uid }
        })
    }

    fn owners(&self) -> MutexGuard<'_, Vec<u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut owners = self.census.owners();
        if let Some(index) = owners.iter().position(|&owner| owner == self.uid) {
            owners.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_at_the_bound_stops_no_other_and_is_let_in_once_a_child_is_reaped() {
        let census = Census::new();
        let mut stuck: Vec<_> = (0..1000).filter_map(|_| census.admit(1)).collect();
        assert_eq!(stuck.len(), MOST_CHILDREN_PER_USER);
        assert!(census.admit(2).is_some());
        stuck.pop();
        assert!(census.admit(1).is_some());
    }

    #[test]
    fn all_users_together_are_bounded() {
        let census = Census::new();
        let mut stuck: Vec<_> = (0..1000).filter_map(|uid| census.admit(uid)).collect();
        assert_eq!(stuck.len(), MOST_CHILDREN);
        stuck.pop();
        assert!(census.admit(1000).is_some());
    }
}
