//! HTTP: the API, the pages, and who may use them. Handlers hold no SQL and no statistics.

mod alias_wait;
pub mod api;
pub mod app;
pub mod auth;
pub mod body;
pub mod errors;
pub mod forms;
pub mod listen;
pub mod metrics;
pub mod pages;
mod parameters;
pub mod routes;
