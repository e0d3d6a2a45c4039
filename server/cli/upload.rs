//! `rapsheet upload`: sends one job's facts and files, by hand or from the job itself.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use chrono::{DateTime, SubsecRound, Utc};
use rapsheet_agent::client::{Client, ClientArgs};
use rapsheet_agent::collect::{
    DEFAULT_CUT_SIZE, Outbox, Packed, Packer, Variables, own_job, send_log, state_of,
};
use rapsheet_agent::output::{note, stdout};
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::job::{ClusterName, JobId, JobRecord, JobState};
use rapsheet_ingest::nodes::Hostlist;

use super::RuleArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The job's logs; - is standard input [default: inside a Slurm or LSF job, its own]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    client: ClientArgs,
    /// The cluster's name in rapsheet [default: SLURM_CLUSTER_NAME]
    #[arg(long, env = "RAPSHEET_CLUSTER", value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Send the logs only if the state, the exit code or a scan of them shows a failure
    #[arg(long, env = "RAPSHEET_ONLY_IF_FAILED", value_parser = clap::builder::FalseyValueParser::new())]
    only_if_failed: bool,
    /// Open only regular files of --user, and as that user; for a scheduler's hook that runs as root
    #[arg(long, requires = "user")]
    as_owner: bool,
    /// Cut a longer log down to its head, its tail and the lines that its diagnosis needs
    #[arg(long, env = "RAPSHEET_CUT_SIZE", value_name = "SIZE", default_value = DEFAULT_CUT_SIZE)]
    cut_size: ByteSize,
    /// Keep the job in this directory until the server has it, and send those that were kept before
    #[arg(long, env = "RAPSHEET_SPOOL", value_name = "DIR")]
    spool: Option<PathBuf>,
    /// Send what waits in the spool, and no new job
    #[arg(long, requires = "spool", conflicts_with_all = ["files", "job_id"])]
    only_spooled: bool,
    /// How long to go on sending what is in the spool
    #[arg(long, env = "RAPSHEET_SEND_FOR", value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = humantime::parse_duration)]
    send_for: Duration,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    facts: FactArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Facts (inside a job, the scheduler's variables are the defaults)")]
struct FactArgs {
    /// The job's id, as its scheduler writes it
    #[arg(long, value_name = "ID")]
    job_id: Option<JobId>,
    /// Its owner
    #[arg(long)]
    user: Option<String>,
    /// Its name
    #[arg(long)]
    name: Option<String>,
    /// Its partition or queue
    #[arg(long)]
    partition: Option<String>,
    /// The account or project that it is charged to
    #[arg(long)]
    account: Option<String>,
    /// How many CPUs it had, on all its nodes together
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// How many GPUs it had, on all its nodes together
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Its nodes, such as n[01-04],gpu7
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<Hostlist>,
    /// When it started, such as 2026-03-02T10:00:00Z; this tells the runs of a requeued job apart
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    started_at: Option<DateTime<Utc>>,
    /// When it ended [default: inside a job that has an exit code or a state, now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    ended_at: Option<DateTime<Utc>>,
    /// How it ended, in Slurm's words [default: COMPLETED or FAILED, by the exit code]
    #[arg(long)]
    state: Option<JobState>,
    /// Its exit code
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (catalogue, outbox) = (args.rules.catalogue()?, args.spool.as_deref().map(Outbox::at));
    if let Some(outbox) = outbox.as_ref().filter(|_| args.only_spooled) {
        return outbox.send(args.client.client()?, catalogue, args.send_for);
    }
    let (mut record, own_logs) = args.job()?;
    // The facts are kept first, since a scheduler may end its hook while that waits for a log.
    let outbox = outbox.filter(|outbox| is_kept(outbox.add(&record, &[])));
    let packed = args.pack(&record, &own_logs, &catalogue)?;
    record.no_log_reason.clone_from(&packed.no_log_reason);
    let has_more = !packed.logs.is_empty() || record.no_log_reason.is_some();
    let refusals = packed.refusals.join("; ");
    match outbox.filter(|outbox| !has_more || is_kept(outbox.add(&record, &packed.logs))) {
        Some(outbox) => outbox.send(args.client.client()?, catalogue, args.send_for)?,
        None => send_now(&args.client.client()?, &catalogue, &record, packed)?,
    }
    ensure!(refusals.is_empty(), "{refusals}");
    Ok(())
}

/// A job that the spool cannot take, as when its owner's quota is used up, may still reach the server.
fn is_kept(added: anyhow::Result<()>) -> bool {
    added.inspect_err(|error| note(format_args!("rapsheet: {error:#}"))).is_ok()
}

fn send_now(
    client: &Client,
    catalogue: &Catalogue,
    record: &JobRecord,
    packed: Packed,
) -> anyhow::Result<()> {
    if let Some(rejected) = client.post_jobs([record])?.errors.first() {
        bail!("the server refused the job's facts: {rejected}");
    }
    let mut out = stdout();
    for (log, file) in packed.logs {
        send_log(client, catalogue, record, &log, file)
            .with_context(|| format!("cannot send {}", log.name))?;
        writeln!(out, "sent {}", log.name)?;
    }
    if let Some(reason) = &record.no_log_reason {
        writeln!(out, "sent no log: {reason}")?;
    }
    let page = client.page(&["clusters", record.cluster.as_str(), "jobs", record.job_id.job()]);
    Ok(writeln!(out, "{page}")?)
}

impl Args {
    /// The job's facts, and the logs that its scheduler names.
    fn job(&self) -> anyhow::Result<(JobRecord, Vec<PathBuf>)> {
        let (variables, facts) = (Variables::of_process(), &self.facts);
        let cluster = self.cluster.clone().or_else(|| variables.parse("SLURM_CLUSTER_NAME"));
        let cluster = cluster.context("name the cluster with --cluster or RAPSHEET_CLUSTER")?;
        Ok(match (own_job(&variables, &cluster, facts.job_id.as_ref()), &facts.job_id) {
            (Some((record, logs)), _) => (facts.over(record, Some(Utc::now().trunc_subsecs(0))), logs),
            (None, Some(job_id)) => (facts.over(JobRecord::new(cluster, job_id.clone()), None), Vec::new()),
            (None, None) => bail!("this is not inside a Slurm, PBS or LSF job: name the job with --job-id"),
        })
    }

    fn pack(
        &self,
        record: &JobRecord,
        own_logs: &[PathBuf],
        catalogue: &Catalogue,
    ) -> anyhow::Result<Packed> {
        let has_failed = record.state.is_some_and(|state| state != JobState::Completed);
        let only_if_failed = self.only_if_failed && !has_failed;
        let packer = Packer { catalogue, cut_size: self.cut_size.as_u64(), only_if_failed };
        match (self.as_owner, self.files.is_empty()) {
            (true, _) => packer.pack_as_owner(record, &self.files, self.rules.rules_dir.as_deref()),
            (false, true) => packer.pack_found(own_logs),
            (false, false) => packer.pack_named(&self.files),
        }
    }
}

impl FactArgs {
    /// `now` is the end of a job that has an outcome but no time for it.
    fn over(&self, known: JobRecord, now: Option<DateTime<Utc>>) -> JobRecord {
        let exit_code = self.exit_code.or(known.exit_code);
        let state = self.state.or(known.state).or(exit_code.map(state_of));
        JobRecord {
            user: self.user.clone().or(known.user),
            name: self.name.clone().or(known.name),
            partition: self.partition.clone().or(known.partition),
            account: self.account.clone().or(known.account),
            cpus: self.cpus.or(known.cpus),
            gpus: self.gpus.or(known.gpus),
            nodes: self.nodes.clone().or(known.nodes),
            started_at: self.started_at.or(known.started_at),
            ended_at: if state.is_some_and(JobState::has_ended) {
                self.ended_at.or(now)
            } else {
                self.ended_at
            },
            state,
            exit_code,
            ..known
        }
    }
}

fn parse_time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let time = text.parse().ok().or_else(|| DateTime::from_timestamp(text.parse().ok()?, 0));
    time.ok_or("give a time with its offset, such as 2026-03-02T10:00:00+01:00, or seconds since 1970")
}
