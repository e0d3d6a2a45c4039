//! What needs attention, and the search box.

pub mod home;
pub mod overview;
pub mod search;
