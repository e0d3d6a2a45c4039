//! A bad GPU that is moved to another node and fails again, and a job that hangs.

use std::io::Cursor;
use std::ops::RangeInclusive;

use chrono::{DateTime, DurationRound, SecondsFormat, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{JobRecord, JobState, QuietJob, Sign};
use rapsheet_ingest::node_log::Options;
use rapsheet_ingest::nodes::Hostlist;

use super::RECORDED_BY;
use super::machine::{cname, nid};
use crate::base::error::{Error, Result};
use crate::clusters::Cluster;
use crate::intake;
use crate::web::app::App;

const JOB_NODES: usize = 128;
/// Each node that the GPU sat in, and how many hours before the demo's first start it failed there.
const STAYS: [(usize, i64); 2] = [(171, 9 * 24), (951, 20)];
const STALLED_NODE: usize = 610;
const GPU_LINES: [&str; 4] = [
    "NVRM: GPU at PCI:0000:02:00: GPU-5e1f0c3a-77b2-4d09-9a41-6c8d20f4b7e3",
    "NVRM: GPU Board Serial Number: 0324818777",
    "NVRM: Xid (PCI:0000:02:00): 119, pid=20417, name=lattice, Timeout after 6s of waiting for RPC response from GPU0 GSP!",
    "NVRM: Xid (PCI:0000:02:00): 45, pid=20417, name=lattice, Ch 00000010",
];

fn around(node: usize) -> Hostlist {
    let first = node / JOB_NODES * JOB_NODES;
    Hostlist::fold(&(first..first + JOB_NODES).map(nid).collect_vec())
}

/// Adds what happened within `period`, and renews the stall.
pub async fn top_up(app: &App, cluster: &Cluster, period: RangeInclusive<DateTime<Utc>>) -> Result<()> {
    for (number, (node, hours)) in STAYS.into_iter().enumerate() {
        let at = cluster.created_at.duration_trunc(TimeDelta::minutes(1)).map_err(Error::bad_input)?
            - TimeDelta::hours(hours);
        if period.contains(&at) {
            let options = Options::new(Utc::now());
            intake::store_node_log(&app.intake, cluster, options, Cursor::new(syslog(node, at)), RECORDED_BY)
                .await?;
            intake::store_records(&app.intake, vec![silent_job(cluster, 9_000_001 + number, node, at)])
                .await?;
        }
    }
    let now = *period.end();
    let stalled = serde_json::to_vec(&stalled_job(now)?).map_err(Error::bad_input)?;
    intake::store_quiet_jobs(&app.intake, cluster, Cursor::new(stalled), now, now + TimeDelta::hours(1))
        .await?;
    Ok(())
}

fn syslog(node: usize, at: DateTime<Utc>) -> String {
    let line = |node, seconds, message: &str| {
        let time = (at + TimeDelta::seconds(seconds)).to_rfc3339_opts(SecondsFormat::Secs, true);
        format!("<4>1 {time} {} kernel - - - {message}\n", cname(node))
    };
    let corrected = (0..40).map(|step| {
        line(node - 7, 20 * step - 1500, "EDAC MC0: 3 CE memory read error on CPU_SrcID#0_Ha#0_Chan#1_DIMM#0")
    });
    corrected
        .chain(GPU_LINES.iter().chain([&GPU_LINES[3]; 15]).map(|message| line(node, 0, message)))
        .collect()
}

fn silent_job(cluster: &Cluster, id: usize, node: usize, fault_at: DateTime<Utc>) -> JobRecord {
    let ended_at = fault_at + TimeDelta::seconds(41);
    JobRecord {
        user: Some("u7".into()),
        name: Some("lattice".into()),
        nodes: Some(around(node)),
        started_at: Some(ended_at - TimeDelta::minutes(197)),
        ended_at: Some(ended_at),
        state: Some(JobState::Failed),
        exit_code: Some(1),
        log: Some("lattice: trajectory 311 accepted\nlattice: trajectory 312 accepted\n".into()),
        ..JobRecord::new(cluster.name.clone(), id.to_string().parse().expect("a number is a job id"))
    }
}

/// Another one every six hours.
fn stalled_job(now: DateTime<Utc>) -> Result<QuietJob> {
    let turn = now.duration_trunc(TimeDelta::hours(6)).map_err(Error::bad_input)?;
    Ok(QuietJob {
        job_id: (9_100_000 + turn.timestamp() / 21_600 % 100_000)
            .to_string()
            .parse()
            .expect("a number is a job id"),
        user: Some("u3".into()),
        name: Some("pretrain".into()),
        nodes: around(STALLED_NODE),
        shares_nodes: false,
        started_at: turn - TimeDelta::hours(5),
        last_output_at: turn - TimeDelta::minutes(50),
        sign: Some(Sign::Error),
        error: Some("[rank98]: RuntimeError: CUDA error: unspecified launch failure".into()),
        origin: Some(nid(STALLED_NODE)),
    })
}
