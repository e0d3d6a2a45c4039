//! What every other folder may use.

pub mod address;
pub mod backup;
pub mod certificates;
pub mod compression;
pub mod database;
pub mod error;
pub mod limits;
pub mod ndjson;
pub mod paging;
pub mod params;
pub mod period;
pub mod text;
pub mod time;
