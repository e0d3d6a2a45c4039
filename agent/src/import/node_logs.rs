//! Sends one file of nodes' logs, or one listing of a node's GPUs.

use std::io::Read;
use std::os::unix::fs::MetadataExt;

use bstr::ByteSlice;
use chrono::Utc;
use nix::unistd::Uid;
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::node_log::{Options, is_node_log};
use rapsheet_ingest::nodes::NodeName;

use super::source::Source;
use super::summary::Count;
use super::{Import, logs};
use crate::client::{ClientError, Sieve};

/// Lower ids are the system's own.
const FIRST_USER: u32 = 1000;

/// How to read the nodes' logs of an import.
pub struct NodeLogs<'a> {
    pub catalogue: &'a Catalogue,
    /// Every file is one, whatever its name and its first lines.
    pub is_every_file: bool,
    pub node: Option<NodeName>,
    pub trust_kernel_tag: bool,
}

pub fn is_one(import: &Import, source: &Source, head: &[u8]) -> bool {
    // What a user left in a folder of old logs must not pass for a node's word.
    let is_the_sites = || {
        let is_owner = |uid| uid < FIRST_USER || uid == Uid::effective().as_raw();
        !logs::is_in_folder_of_job(source) && source.path.metadata().is_ok_and(|file| is_owner(file.uid()))
    };
    // The controller's own log holds job records, also when it comes through syslog.
    let is_controllers = || head.find_iter("slurmctld").count() * 2 > head.lines().count();
    import.node_logs.is_every_file
        || is_node_log(head) && !is_controllers() && (!source.is_in_folder() || is_the_sites())
}

pub fn send(import: &Import, source: &Source, input: impl Read) -> Result<(), ClientError> {
    let (progress, settings) = (&import.progress, &import.node_logs);
    let modified = source.size.and_then(|_| source.path.metadata().ok()?.modified().ok());
    let options = Options {
        node: settings.node.clone(),
        zone: import.options.zone,
        as_of: modified.map_or_else(Utc::now, Into::into),
        trust_kernel_tag: settings.trust_kernel_tag,
    };
    let post = |text: String| {
        anyhow::Ok(import.client.post_node_log(&import.options.cluster, &options, &text).map(drop)?)
    };
    let mut sieve = Sieve::default();
    // What came before a damaged part goes in.
    let read = sieve.read(settings.catalogue, &options, input, post);
    match sieve.rest().map_or(Ok(()), post).and(read).map_err(anyhow::Error::downcast) {
        Ok(()) => progress.start_file("a node's log"),
        Err(Ok(refusal @ ClientError::Refused { .. })) => {
            progress.failed_file(format_args!("{source}: {refusal}"));
            return Ok(());
        }
        Err(Ok(error)) => return Err(error),
        Err(Err(error)) => progress.failed_file(format_args!("{source}: {error}")),
    }
    progress.add(Count::NodeLines, sieve.kept);
    progress.add(Count::UnprovenFaults, sieve.unproven);
    progress.add(Count::UndatedLines, sieve.undated);
    if sieve.nameless > 0 {
        progress.failed_file(format_args!(
            "{source}: lines that name no node: {}. Give it with --node.",
            sieve.nameless
        ));
    }
    Ok(())
}
