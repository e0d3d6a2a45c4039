//! Text as it is shown or sent: formatted, and made inert.

pub mod cells;
pub mod format;
mod scrub;

pub use scrub::{defused, scrubbed};
