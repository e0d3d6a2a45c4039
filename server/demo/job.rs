//! A made-up job, and the record and log that its epilog would upload.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{JobRecord, JobState};
use rapsheet_ingest::nodes::Hostlist;

use super::machine::{cname, nid};
use super::symptoms::Symptom;
use crate::clusters::Cluster;

const ACCOUNTS: [&str; 5] = ["climate", "materials", "astro", "biomed", "fusion"];
const CPUS_OF_NODE: u32 = 12;

/// It runs one task on each node.
pub struct Job {
    pub id: u32,
    pub user: usize,
    pub code: &'static str,
    pub nodes: Vec<usize>,
    pub started_at: DateTime<Utc>,
    pub ended_at: DateTime<Utc>,
    pub failure: Option<Failure>,
}

pub struct Failure {
    pub symptom: &'static Symptom,
    /// Where it arose.
    pub rank: usize,
}

impl Job {
    pub fn record(&self, cluster: &Cluster) -> JobRecord {
        let id = self.id.to_string().parse().expect("a number is a job id");
        let size = self.nodes.len() as u32;
        let symptom = self.failure.as_ref().map(|failure| failure.symptom);
        JobRecord {
            user: Some(self.user_name()),
            name: Some(self.code.into()),
            partition: Some(if size >= 128 { "large" } else { "normal" }.into()),
            nodes: Some(hostlist(&self.nodes)),
            node_count: Some(size),
            task_count: Some(size),
            account: Some(ACCOUNTS[self.user % ACCOUNTS.len()].into()),
            cpus: Some(size * CPUS_OF_NODE),
            gpus: Some(size),
            started_at: Some(self.started_at),
            ended_at: Some(self.ended_at),
            state: Some(symptom.map_or(JobState::Completed, |symptom| symptom.state)),
            exit_code: Some(symptom.map_or(0, |symptom| symptom.exit_code)),
            log: self.failure.as_ref().map(|failure| self.log(failure, cluster)),
            ..JobRecord::new(cluster.name.clone(), id)
        }
    }

    fn user_name(&self) -> String {
        format!("u{}", self.user + 1)
    }

    fn log(&self, failure: &Failure, cluster: &Cluster) -> String {
        let lines = self.progress().chain([failure.symptom.lines.into()]).chain(self.fallout(failure));
        let (node, end) = (self.nodes[failure.rank], self.ended_at.with_timezone(&cluster.time_zone));
        let blanks = [
            ("{job}", self.id.to_string()),
            ("{user}", self.user_name()),
            ("{code}", self.code.into()),
            ("{rank}", failure.rank.to_string()),
            ("{nid}", nid(node).to_string()),
            ("{cname}", cname(node).to_string()),
            ("{head}", nid(self.nodes[0]).to_string()),
            ("{time}", end.format("%Y-%m-%dT%H:%M:%S").to_string()),
            ("{ctime}", end.format("%a %b %e %H:%M:%S %Y").to_string()),
        ];
        let text = lines.chain([String::new()]).join("\n");
        blanks.iter().fold(text, |text, (blank, value)| text.replace(blank, value))
    }

    fn progress(&self) -> impl Iterator<Item = String> {
        let banner = format!("{{code}}: {} ranks, working in /scratch/{{user}}/{{code}}", self.nodes.len());
        let steps = (self.ended_at - self.started_at).num_minutes() / 5;
        let step = |step: i64| {
            let residual = (2.0 + (step as f64 + f64::from(self.id)).sin()) / (step * step * 40) as f64;
            format!("step {:>7}  t = {:>8.3}  residual {residual:.4e}", step * 250, step as f64 / 8.0)
        };
        std::iter::once(banner).chain((1..=steps).map(step))
    }

    /// What srun prints as the other tasks follow the first.
    fn fallout(&self, failure: &Failure) -> Vec<String> {
        let Some(task_end) = failure.symptom.task_end else { return Vec::new() };
        let mut lines = vec![
            format!("srun: error: {{nid}}: task {{rank}}: {task_end}"),
            "srun: Terminating StepId={job}.0".into(),
            "slurmstepd: error: *** STEP {job}.0 ON {head} CANCELLED AT {time} ***".into(),
        ];
        let others = self.nodes.iter().enumerate().filter(|(rank, _)| *rank != failure.rank);
        lines.extend(
            others.map(|(rank, &node)| format!("srun: error: {}: task {rank}: Terminated", nid(node))),
        );
        lines.push("srun: Force Terminated StepId={job}.0".into());
        lines
    }
}

fn hostlist(nodes: &[usize]) -> Hostlist {
    Hostlist::fold(&nodes.iter().map(|&node| nid(node)).collect_vec())
}
