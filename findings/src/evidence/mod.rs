//! From failures to odds against nodes.

mod background;
mod marks;
mod odds;
mod search;

pub use background::HardwareRates;
pub use marks::{Channel, Mark, Marks};
pub use search::{Lead, search};
