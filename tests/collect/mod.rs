//! The cluster's side, on a host with no Slurm. `tests/slurm` has the cases that need a real one.

mod cluster_name;
mod delivery;
mod doctor;
mod epilog;
mod hooks;
mod logs;
mod pauses;
pub mod site;
mod slurm;
mod spool;
mod upload;
mod who;
