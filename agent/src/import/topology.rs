//! Sends a cluster's topology, which replaces the one before it.

use rapsheet_ingest::records::{Reader, Record};

use super::Import;
use super::source::Source;
use super::summary::Count;
use crate::client::ClientError;

pub fn send(import: &Import, source: &Source, reader: Reader) -> Result<(), ClientError> {
    let progress = &import.progress;
    for row in reader {
        let sent = match row.map(|row| row.record) {
            Ok(Record::Topology(text)) => import.client.put_topology(&import.options.cluster, &text),
            Ok(_) => continue,
            Err(bad) => {
                progress.failed_file(format_args!("{source}: {}", bad.reason));
                continue;
            }
        };
        let receipt = match sent {
            Err(refusal @ ClientError::Refused { .. }) => {
                progress.failed_file(format_args!("{source}: {refusal}"));
                continue;
            }
            sent => sent?,
        };
        if progress.replace(Count::Switches, receipt.switch_count as u64) {
            progress.say(format_args!("{source}: warning: it replaces the topology of an earlier file"));
        }
        if receipt.unnamed_adapter_count > 0 {
            progress.say(format_args!(
                "{source}: warning: adapters that name no host are left out: {}. Run ibnetdiscover with \
                 --node-name-map.",
                receipt.unnamed_adapter_count
            ));
        }
    }
    Ok(())
}
