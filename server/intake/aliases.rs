//! A site's own aliases and locations, and undoing a wrong alias.

use std::io::Read;

use itertools::Itertools;
use rapsheet_ingest::nodes::{Hostlist, Location, NodeName};
use serde::Deserialize;
use utoipa::ToSchema;

use super::ndjson::Records;
use crate::accounts::audit;
use crate::base::error::{Error, Receipt, Result};
use crate::clusters::Cluster;
use crate::intake::Intake;
use crate::nodes::aliases;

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
    if statements.is_empty() {
        return Ok(());
    }
    let names =
        statements.iter().flat_map(|statement| std::iter::once(&statement.node).chain(&statement.aliases));
    let mut ids = intake.names.ensure(&intake.db, cluster, &names.cloned().collect_vec()).await?.into_iter();
    let (mut pairs, mut places) = (Vec::new(), Vec::new());
    for statement in statements {
        let id = ids.next().expect("each name has an id");
        pairs.extend(ids.by_ref().take(statement.aliases.len()).map(|alias| (id, alias)));
        places.extend((statement.location != Location::default()).then_some((id, &statement.location)));
    }
    let nodes = Hostlist::fold_sorted(statements.iter().map(|statement| &statement.node).unique());
    let mut tx = intake.db.begin().await?;
    aliases::locate(&mut tx, &places).await?;
    aliases::decide(&mut tx, cluster, &pairs, false, by).await?;
    if !places.is_empty() {
        aliases::raise_version(&mut tx, cluster).await?;
    }
    audit::record(&mut *tx, by, &format!("stated aliases or locations of {nodes} on {}", cluster.name))
        .await?;
    Ok(tx.commit().await?)
}

/// Takes a name from a node for good: no later log joins the two again.
pub async fn undo(intake: &Intake, cluster: &Cluster, node: &str, alias: &str, by: &str) -> Result<()> {
    let directory = intake.names.directory(&intake.db, cluster).await?;
    let missing = |what: String| Error::NotFound(format!("{} has no {what}", cluster.name));
    let found = directory.find(node).ok_or_else(|| missing(format!("node named {node:?}")))?;
    let parted = found.names().find(|name| name.as_str() == alias && !found.aliases.is_empty());
    let parted = parted.ok_or_else(|| missing(format!("alias {alias:?} of {}", found.name)))?;
    let names =
        std::iter::once(parted).chain(found.names().filter(|name| *name != parted)).cloned().collect_vec();
    let ids = intake.names.ensure(&intake.db, cluster, &names).await?;
    let pairs = ids[1..].iter().map(|&id| (ids[0], id)).collect_vec();
    let mut tx = intake.db.begin().await?;
    aliases::decide(&mut tx, cluster, &pairs, true, by).await?;
    let summary = format!("parted {parted} from {} on {}", names[1..].iter().join(", "), cluster.name);
    audit::record(&mut *tx, by, &summary).await?;
    Ok(tx.commit().await?)
}
