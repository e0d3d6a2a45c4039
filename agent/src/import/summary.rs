//! What an import did, in numbers.

use std::collections::BTreeMap;
use std::fmt;

use indicatif::HumanCount;
use rapsheet_ingest::job::ClusterName;

/// The summary's lines, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Count {
    #[strum(to_string = "Job records stored")]
    Jobs,
    #[strum(to_string = "Node events stored")]
    Events,
    #[strum(to_string = "Nodes' names stored")]
    Nodes,
    #[strum(to_string = "Switches with nodes stored")]
    Switches,
    #[strum(to_string = "Lines of nodes' logs stored")]
    NodeLines,
    #[strum(to_string = "Faults among them that anybody could have written (see --trust-kernel-tag)")]
    UnprovenFaults,
    #[strum(to_string = "Lines among them whose time is unknown")]
    UndatedLines,
    #[strum(to_string = "Logs stored")]
    Logs,
    #[strum(to_string = "Records sent to another cluster, which they name")]
    ToOwnClusters,
    #[strum(to_string = "Rows in a repeated hour, read as its first pass")]
    RepeatedHour,
    #[strum(to_string = "Rows of other clusters, left out")]
    OfOtherClusters,
    #[strum(to_string = "Rows with nothing to store")]
    IdleRows,
    #[strum(to_string = "Files that are empty or no logs")]
    OtherFiles,
    #[strum(to_string = "Files in a format that is not read")]
    OtherFormats,
    #[strum(to_string = "Files that match no job")]
    Unmatched,
    #[strum(to_string = "Bad rows")]
    BadRows,
    #[strum(to_string = "Files that failed")]
    FailedFiles,
}

pub struct Summary {
    cluster: ClusterName,
    files_by_format: BTreeMap<String, u64>,
    counts: BTreeMap<Count, u64>,
}

impl Summary {
    pub fn new(cluster: ClusterName) -> Self {
        Self { cluster, files_by_format: BTreeMap::new(), counts: BTreeMap::new() }
    }

    pub fn add(&mut self, count: Count, more: u64) {
        if more > 0 {
            *self.counts.entry(count).or_default() += more;
        }
    }

    /// Tells whether there was a number before.
    pub fn replace(&mut self, count: Count, number: u64) -> bool {
        self.counts.insert(count, number).is_some()
    }

    pub fn add_file(&mut self, format: impl fmt::Display) {
        *self.files_by_format.entry(format.to_string()).or_default() += 1;
    }

    /// A stray file among logs is no fault, but a folder of nothing else is.
    pub fn is_complete(&self) -> bool {
        let has = |count| self.counts.contains_key(&count);
        let found_any = has(Count::Logs) || !self.files_by_format.is_empty();
        let has_strays = has(Count::Unmatched) || has(Count::OtherFormats);
        !has(Count::BadRows) && !has(Count::FailedFiles) && (found_any || !has_strays)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Import into {}", self.cluster)?;
        for (format, &files) in &self.files_by_format {
            writeln!(f, "  Files read as {format}: {}", HumanCount(files))?;
        }
        for (count, &number) in &self.counts {
            writeln!(f, "  {count}: {}", HumanCount(number))?;
        }
        if self.counts.is_empty() {
            writeln!(f, "  There were no rows.")?;
        }
        Ok(())
    }
}
