//! All that one window of a cluster shows, and the form in which it is stored.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::Context;
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::{Deserialize, Serialize};

use super::models::{Conclusion, Finding, Incident, NodeToCheck, Outcome, SignatureName, Standing, Window};
use crate::base::compression::compress;
use crate::base::error::Result;

/// Cheap to clone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assessment {
    pub window: Window,
    pub(super) contents: Arc<Contents>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Contents {
    /// Offenders, suspects, then regions; each strongest first.
    pub findings: Vec<Finding>,
    /// The findings of a week earlier that no longer stand.
    pub gone: Vec<Finding>,
    /// Newest first, as are the next two.
    pub to_check: Vec<NodeToCheck>,
    pub incidents: Vec<Incident>,
    pub outcomes: Vec<Outcome>,
    /// For each signature with a failure in the window, the most frequent first.
    pub conclusions: Vec<Conclusion>,
    /// The offenders, under the scheduler's names.
    pub exclude: Hostlist,
    pub(super) standings: HashMap<NodeName, Standing>,
    /// For each node that a finding names, the place of that finding in `findings`.
    pub(super) accused: HashMap<NodeName, usize>,
}

impl Deref for Assessment {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}

impl Assessment {
    /// By the name that the node is shown under. None for one that is newer than this assessment, or that a
    /// log only mentioned.
    pub fn standing(&self, node: &NodeName) -> Option<&Standing> {
        self.standings.get(node)
    }

    /// The finding that names the node, be it a region.
    pub fn finding_of(&self, node: &NodeName) -> Option<&Finding> {
        self.accused.get(node).map(|&finding| &self.findings[finding])
    }

    pub fn outcomes_of_node<'a>(&'a self, node: &'a NodeName) -> impl Iterator<Item = &'a Outcome> {
        self.outcomes.iter().filter(move |outcome| outcome.event.node == *node)
    }

    pub fn outcomes_of_signature<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Outcome> {
        let is_for = move |signature: &SignatureName| signature.id.as_deref() == Some(id);
        self.outcomes.iter().filter(move |outcome| outcome.signature.as_ref().is_some_and(is_for))
    }

    pub fn conclusion(&self, signature_id: &str) -> Option<&Conclusion> {
        self.conclusions.iter().find(|conclusion| conclusion.signature_id == signature_id)
    }

    pub(super) fn contents_mut(&mut self) -> &mut Contents {
        Arc::make_mut(&mut self.contents)
    }

    pub(super) fn pack(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).context("cannot write an assessment")?;
        Ok(compress(&json)?)
    }

    pub(super) fn unpack(body: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(&zstd::decode_all(body)?).context("cannot read a stored assessment")?)
    }
}
