//! All that runs on a cluster: the HTTP client, the collector and the importer.

pub mod client;
pub mod collect;
pub mod import;
pub mod output;
