//! Accounts, their sessions and sign-in links, tokens, and the record of who did what.

pub mod attempts;
pub mod audit;
pub mod links;
pub mod munge;
pub mod outside;
pub mod password;
mod role;
mod secret;
pub mod sessions;
pub mod submissions;
pub mod tokens;
pub mod users;

pub use role::Role;
pub use secret::Secret;
