//! From failures to odds against nodes.

mod background;
mod episodes;
mod odds;
mod search;

pub use background::HardwareRates;
pub use episodes::{Channel, Episode, Episodes};
pub use search::{Explanation, search};
