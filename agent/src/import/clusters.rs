//! Decides which cluster each row of a file goes to. A scheduler's name for a cluster need not be
//! rapsheet's, but two clusters' job ids must never mix.

use std::collections::BTreeSet;

use indicatif::ProgressBar;
use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::records::{Format, Row};

use super::Import;
use super::records::open;
use super::source::Source;
use super::summary::Count;

pub enum Destination {
    In(ClusterName),
    /// The row is of another cluster, and is left out.
    Elsewhere,
    /// The file does not show which of its clusters is meant.
    Nowhere,
}

pub struct Clusters<'a> {
    import: &'a Import<'a>,
    source: &'a Source,
    format: Format,
    /// The file's name for the cluster that is being imported.
    chosen: Option<String>,
}

impl<'a> Clusters<'a> {
    pub fn new(import: &'a Import<'a>, source: &'a Source, format: Format) -> Self {
        Self { import, source, format, chosen: None }
    }

    pub fn place(&mut self, row: &Row) -> Result<Destination, String> {
        let target = &self.import.options.cluster;
        let Some(named) = &row.cluster else { return Ok(Destination::In(target.clone())) };
        if self.format == Format::Json {
            let own: ClusterName = named.parse().map_err(|error| format!("cluster: {error}"))?;
            self.import.progress.add(Count::ToOwnClusters, u64::from(own != *target));
            return Ok(Destination::In(own));
        }
        if self.chosen.is_none() {
            self.chosen = self.choose(named);
        }
        match &self.chosen {
            None => Ok(Destination::Nowhere),
            Some(chosen) if chosen.eq_ignore_ascii_case(named) => Ok(Destination::In(target.clone())),
            Some(chosen) if chosen.eq_ignore_ascii_case(target.as_str()) => Ok(Destination::Elsewhere),
            Some(chosen) => Err(format!("cluster: this row is of {named:?}, and those above of {chosen:?}")),
        }
    }

    /// Reads the whole file ahead, where it can be read twice and its first name is not the cluster's.
    fn choose(&self, first: &str) -> Option<String> {
        const MOST_NAMES: usize = 100;
        let target = self.import.options.cluster.as_str();
        if first.eq_ignore_ascii_case(target) || self.source.size.is_none() {
            return Some(first.to_owned());
        }
        let rows = open(self.import, self.source, &ProgressBar::hidden()).into_iter().flatten().flatten();
        let names = rows.filter_map(|row| Some(row.cluster?.to_ascii_lowercase()));
        let names: BTreeSet<_> = names.unique().take(MOST_NAMES).collect();
        if names.len() <= 1 {
            return Some(first.to_owned());
        }
        if names.contains(&target.to_ascii_lowercase()) {
            return Some(target.to_owned());
        }
        self.import.progress.failed_file(format_args!(
            "{}: it mixes the clusters {}: name one of them with --cluster, or export each by itself",
            self.source,
            names.iter().join(", ")
        ));
        None
    }
}
