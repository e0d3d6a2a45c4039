//! Text that staff paste: what it shows, and saving it as jobs.

pub mod diagnose;
pub mod draft;
pub mod near;
pub mod plan;
pub mod wording;
