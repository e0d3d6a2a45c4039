//! A site's own aliases and locations, and undoing a wrong alias.

use std::io::Read;

use itertools::Itertools;
use rapsheet_ingest::nodes::{Hostlist, Location, NodeName};
use rapsheet_ingest::receipt::Receipt;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::base::ndjson::{Batches, Layout, Records, require_all_stored};
use crate::clusters::Cluster;
use crate::intake::Intake;
use crate::nodes::aliases;

/// How many statements are read at a time. All are stored together.
const BATCH_STATEMENTS: usize = 2000;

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
    let records = Records::new(body, intake.limits.max_record_size);
    let mut batches = Batches::read(records, Layout::Lines(BATCH_STATEMENTS), |statement: NodeStatement| {
        let names = statement.aliases.len();
        Ok((statement, names))
    });
    let (mut statements, mut names, limit) = (Vec::new(), 0, intake.limits.max_hosts);
    while let Some(batch) = batches.next_batch().await? {
        names += batch.iter().map(|(_, statement)| statement.aliases.len().max(1)).sum::<usize>();
        if names > limit {
            return Err(Error::TooLarge(format!(
                "the body is over the limit of {limit} aliases (--max-hosts)"
            )));
        }
        statements.extend(batch.into_iter().map(|(_, statement)| statement));
    }
    let receipt = batches.finish().await?;
    state(intake, cluster, &statements, by).await?;
    require_all_stored(Receipt { stored: statements.len() as u64, ..receipt })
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
