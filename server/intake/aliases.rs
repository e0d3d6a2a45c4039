//! A site's own aliases and locations, undoing a wrong alias, and the diagnoses that follow.

use std::io::Read;

use futures_util::future::BoxFuture;
use itertools::Itertools;
use rapsheet_ingest::nodes::{Location, NodeName};
use serde::Deserialize;
use utoipa::ToSchema;

use super::ndjson::Records;
use super::save;
use super::save::Site;
use crate::base::error::{Error, Receipt, Result};
use crate::clusters::Cluster;
use crate::intake::Intake;
use crate::jobs::failures;
use crate::nodes::{Directory, Node, aliases};

/// What a site states of one node.
#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct NodeStatement {
    pub node: NodeName,
    /// Other names of the same machine.
    #[serde(default)]
    pub aliases: Vec<NodeName>,
    #[serde(flatten)]
    pub location: Location,
}

/// Takes one statement a line. Good lines are stored beside bad ones.
pub async fn state_ndjson(
    intake: &Intake,
    cluster: &Cluster,
    body: impl Read + Send + 'static,
    by: &str,
) -> Result<Receipt> {
    let limits = intake.limits.clone();
    let read = move || {
        let mut records = Records::new(body, limits.max_record_size);
        let (mut statements, mut receipt, mut names) = (Vec::new(), Receipt::default(), 0);
        while let Some(line) = records.next_line::<NodeStatement>()? {
            match line {
                Ok((_, statement)) => {
                    names += statement.aliases.len().max(1);
                    statements.push(statement);
                }
                Err(error) => receipt.refuse(error),
            }
            if names > limits.max_hosts {
                let limit = limits.max_hosts;
                return Err(Error::TooLarge(format!(
                    "the body is over the limit of {limit} aliases (--max-hosts)"
                )));
            }
        }
        Ok((statements, receipt))
    };
    let (statements, receipt) = tokio::task::spawn_blocking(read).await??;
    state(intake, cluster, &statements, by).await?;
    Receipt { stored: statements.len() as u64, ..receipt }.into_result()
}

pub async fn state(intake: &Intake, cluster: &Cluster, statements: &[NodeStatement], by: &str) -> Result<()> {
    let before = intake.names.directory(&intake.db, cluster).await?;
    let names =
        statements.iter().flat_map(|statement| std::iter::once(&statement.node).chain(&statement.aliases));
    let mut ids = intake.names.ensure(&intake.db, cluster, &names.cloned().collect_vec()).await?.into_iter();
    let (mut pairs, mut places) = (Vec::new(), Vec::new());
    for statement in statements {
        let id = ids.next().expect("each name has an id");
        pairs.extend(ids.by_ref().take(statement.aliases.len()).map(|alias| (id, alias)));
        places.extend((statement.location != Location::default()).then_some((id, &statement.location)));
    }
    aliases::decide(&intake.db, cluster, &pairs, false, by).await?;
    aliases::locate(&intake.db, cluster, &places).await?;
    rediagnose_regrouped(intake, cluster, &before).await?;
    Ok(())
}

/// Takes a name from a node for good: no later log joins the two again.
pub async fn undo(intake: &Intake, cluster: &Cluster, node: &str, alias: &str, by: &str) -> Result<()> {
    let before = intake.names.directory(&intake.db, cluster).await?;
    let missing = |what: String| Error::NotFound(format!("{} has no {what}", cluster.name));
    let found = before.find(node).ok_or_else(|| missing(format!("node named {node:?}")))?;
    let parted = found.names().find(|name| name.as_str() == alias).filter(|_| !found.aliases.is_empty());
    let parted = parted.ok_or_else(|| missing(format!("alias {alias:?} of {}", found.name)))?;
    let names =
        std::iter::once(parted).chain(found.names().filter(|name| *name != parted)).cloned().collect_vec();
    let ids = intake.names.ensure(&intake.db, cluster, &names).await?;
    aliases::decide(&intake.db, cluster, &ids[1..].iter().map(|&id| (ids[0], id)).collect_vec(), true, by)
        .await?;
    rediagnose_regrouped(intake, cluster, &before).await?;
    let names = names.iter().map(NodeName::as_str).collect_vec();
    let ruled_out = failures::allocated_with_bystander(&intake.db, cluster.id, &names).await?;
    save::rediagnose(intake, &cluster.name, &ruled_out).await?;
    Ok(())
}

/// After an upload that taught an alias. The upload is committed, so a failure here only leaves
/// older diagnoses to `reanalyze`.
pub(super) fn follow_up(intake: Intake, Site { cluster, directory }: Site) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        if let Err(error) = rediagnose_regrouped(&intake, &cluster, &directory).await {
            tracing::warn!(?error, "could not diagnose the failures of merged nodes again");
        }
    })
}

/// An origin may now be in its run's allocation under another name, or turn out not to be.
async fn rediagnose_regrouped(intake: &Intake, cluster: &Cluster, before: &Directory) -> Result<()> {
    let after = intake.names.directory(&intake.db, cluster).await?;
    let alias_count = |node: Option<&Node>| node.map_or(0, |node| node.aliases.len());
    let regrouped =
        after.nodes().iter().filter(|node| alias_count(before.by_name(&node.name)) != node.aliases.len());
    let name_ids = regrouped.clone().flat_map(|node| &node.name_ids).copied().collect_vec();
    let names = regrouped.flat_map(Node::names).map(NodeName::as_str).collect_vec();
    let mut run_ids = failures::allocated_with_origin(&intake.db, &name_ids).await?;
    run_ids.extend(failures::held_with_bystander(&intake.db, &name_ids, &names).await?);
    save::rediagnose(intake, &cluster.name, &run_ids.into_iter().unique().collect_vec()).await
}
