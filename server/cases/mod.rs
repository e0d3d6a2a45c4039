//! What follows from findings: the cases that staff work on, how our advice turned out, and credits.

pub mod credits;
