//! The cluster's side, on a host with no Slurm. `tests/slurm` has the cases that need a real one.

mod cluster_name;
mod delivery;
mod epilog;
mod logs;
pub mod site;
mod slurm;
mod spool;
mod upload;
mod who;
