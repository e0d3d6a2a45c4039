//! Which nodes hang on which switch.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytes;
use itertools::Itertools;
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use rapsheet_ingest::topology::{self, MAX_BYTES, TopologyReceipt};
use serde::Serialize;
use sqlx::types::Text;
use sqlx::{PgConnection, PgPool};
use utoipa::ToSchema;

use super::{Directory, Node, action};
use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::paging::{List, Paging};
use crate::base::text::format::count;
use crate::clusters::Cluster;

/// A topology may hold this many links for each host that one hostlist may name.
const LINKS_PER_HOST: usize = 8;

/// A switch, block or ring.
#[derive(Debug, Clone)]
pub struct Switch {
    pub name: String,
    /// One id for each known node that is attached directly to it.
    pub name_ids: Vec<i32>,
}

/// A switch, block or ring.
#[derive(Debug, Serialize, ToSchema)]
pub struct SwitchView {
    pub name: String,
    /// The hosts that are attached directly to it.
    pub nodes: Hostlist,
}

/// A topology that was read and checked.
pub struct Checked {
    switches: Vec<SwitchView>,
    /// Those of each switch, joined by commas.
    stems: Vec<String>,
    receipt: TopologyReceipt,
}

/// Those that have a known node, by name. A node may be on several.
pub async fn switches(db: &mut PgConnection, cluster: &Cluster) -> Result<Vec<Switch>> {
    let query =
        sqlx::query!("select name, stems from switches where cluster_id = $1 order by name", cluster.id);
    let rows = query.fetch_all(&mut *db).await?;
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let directory = Directory::load(db, cluster).await?;
    let switches = rows.into_iter().map(|row| {
        let nodes = row.stems.iter().filter_map(|stem| directory.by_stem(stem));
        Switch { name: row.name, name_ids: nodes.map(|node| node.name_ids[0]).unique().collect() }
    });
    Ok(switches.filter(|switch| !switch.name_ids.is_empty()).collect())
}

/// The hosts of the switch that has this name, in any letter case.
pub async fn hosts_of(db: &PgPool, cluster: &Cluster, switch: &str) -> Result<Option<Hostlist>> {
    let query = sqlx::query_scalar!(
        r#"select hostlist as "nodes: Text<Hostlist>" from switches where cluster_id = $1 and lower(name) = lower($2)"#,
        cluster.id,
        switch,
    );
    Ok(query.fetch_optional(db).await?.map(|hosts| hosts.0))
}

pub async fn of_node(db: &PgPool, cluster: &Cluster, node: &Node) -> Result<Vec<SwitchView>> {
    let query = sqlx::query!(
        r#"select name, hostlist as "nodes: Text<Hostlist>" from switches
           where cluster_id = $1 and stems && $2 order by name"#,
        cluster.id,
        &node.names().map(NodeName::stem).collect_vec(),
    );
    Ok(query.map(|row| SwitchView { name: row.name, nodes: row.nodes.0 }).fetch_all(db).await?)
}

pub async fn list(db: &PgPool, cluster: &Cluster, paging: &Paging) -> Result<List<SwitchView>> {
    let query = sqlx::query!(
        r#"select name, hostlist as "nodes: Text<Hostlist>" from switches
           where cluster_id = $1 and name > $2 order by name limit $3"#,
        cluster.id,
        paging.after::<String>()?.unwrap_or_default(),
        paging.rows_to_fetch(),
    );
    let switches = query.map(|row| SwitchView { name: row.name, nodes: row.nodes.0 }).fetch_all(db).await?;
    Ok(paging.page(switches, |switch| switch.name.clone()))
}

/// Reads a file in any of the formats. It is work for a blocking thread.
pub fn read(file: impl Read, limits: &Limits) -> Result<Checked> {
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(file).take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::TooLarge(format!("a topology is at most {} MiB", MAX_BYTES >> 20)));
    }
    let read = topology::read(&String::from_utf8_lossy(&bytes)).map_err(Error::bad_input)?;
    let most_links = limits.max_hosts.saturating_mul(LINKS_PER_HOST);
    read.switches.iter().try_for_each(|switch| limits.check_hosts(&switch.nodes)).map_err(Error::BadInput)?;
    if read.switches.iter().map(|switch| switch.nodes.len()).sum::<usize>() > most_links {
        return Err(Error::BadInput(format!(
            "the topology has more than the limit of {most_links} links ({LINKS_PER_HOST} times --max-hosts)"
        )));
    }
    let (mut switches, mut stems) = (Vec::new(), Vec::new());
    for switch in read.switches {
        let hosts = switch.nodes.hosts().unique().collect_vec();
        hosts.iter().try_for_each(action::check_is_one_name).map_err(Error::BadInput)?;
        stems.push(hosts.iter().map(NodeName::stem).join(","));
        switches.push(SwitchView { name: switch.name, nodes: Hostlist::fold_sorted(&hosts) });
    }
    let receipt = TopologyReceipt {
        switch_count: switches.len(),
        node_count: stems.iter().flat_map(|stems| stems.split(',')).unique().count(),
        unnamed_adapter_count: read.unnamed_adapter_count,
    };
    Ok(Checked { switches, stems, receipt })
}

/// Puts this topology in the place of the cluster's old one.
pub async fn replace(db: &PgPool, cluster: &Cluster, topology: Checked, by: &str) -> Result<TopologyReceipt> {
    let Checked { switches, stems, receipt } = topology;
    let mut tx = db.begin().await?;
    clear(&mut tx, cluster).await?;
    let query = sqlx::query!(
        "insert into switches (cluster_id, name, hostlist, stems)
         select $1, unnest($2::text[]), unnest($3::text[]), string_to_array(unnest($4::text[]), ',')",
        cluster.id,
        &switches.iter().map(|switch| switch.name.as_str()).collect_vec() as &[&str],
        &switches.iter().map(|switch| switch.nodes.as_str()).collect_vec() as &[&str],
        &stems,
    );
    query.execute(&mut *tx).await?;
    let nodes = count(receipt.node_count, "node");
    audit::record(&mut *tx, by, &format!("imported a topology of {nodes} on {}", cluster.name)).await?;
    tx.commit().await?;
    Ok(receipt)
}

pub async fn delete(db: &PgPool, cluster: &Cluster, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    if clear(&mut tx, cluster).await? == 0 {
        return Err(Error::NotFound(format!("{} has no topology", cluster.name)));
    }
    audit::record(&mut *tx, by, &format!("deleted the topology of {}", cluster.name)).await?;
    Ok(tx.commit().await?)
}

/// Gives how many switches there were. The lock keeps two imports at once from mixing.
async fn clear(tx: &mut PgConnection, cluster: &Cluster) -> Result<u64> {
    sqlx::query!("select pg_advisory_xact_lock(hashtext('topology'), $1)", cluster.id)
        .execute(&mut *tx)
        .await?;
    Ok(sqlx::query!("delete from switches where cluster_id = $1", cluster.id)
        .execute(tx)
        .await?
        .rows_affected())
}
