//! A private Postgres in a data directory: finds or fetches its binaries, starts it and stops it.

mod args;
mod binaries;
mod directory;
mod fetch;
mod postmaster;
mod private;

pub use args::DatabaseArgs;
pub use private::{PrivatePostgres, Purpose};

/// Installed binaries that are older than this major version are passed over.
const OLDEST_POSTGRES: u32 = 14;

pub const NAME_ANOTHER: &str = "if the server uses another, name it with --data-dir, --demo or DATABASE_URL";
