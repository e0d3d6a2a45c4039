use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use chrono_tz::Tz;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rapsheet_agent::client::ClientArgs;
use rapsheet_agent::import;
use rapsheet_agent::import::{NodeLogs, Zone};
use rapsheet_agent::output::stdout;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::records::{DateOrder, Options};
use strum::VariantNames;

use super::RuleArgs;
use super::analyze::node_log::NodeArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Files of records or of nodes' logs, plain, gzip or zstd; folders of those or of old logs; - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The cluster that the history is of
    #[arg(long, env = "RAPSHEET_CLUSTER", value_name = "NAME")]
    cluster: ClusterName,

    /// The zone of times that carry none, such as Europe/Zurich [default: the cluster's, or until
    /// that is set this machine's]
    #[arg(long, env = "RAPSHEET_TIME_ZONE", value_name = "ZONE", value_parser = parse_zone)]
    time_zone: Option<Tz>,

    /// How to read a date such as 01/02/2024, where a file's other dates do not show it
    #[arg(long, env = "RAPSHEET_DATE_ORDER", value_name = "ORDER")]
    #[arg(value_parser = PossibleValuesParser::new(DateOrder::VARIANTS).try_map(|name| name.parse::<DateOrder>()))]
    date_order: Option<DateOrder>,

    /// Read every file as a node's log, whatever its name
    #[arg(long)]
    node_log: bool,

    #[command(flatten)]
    node: NodeArgs,

    #[command(flatten)]
    rules: RuleArgs,

    #[command(flatten)]
    client: ClientArgs,
}

fn parse_zone(name: &str) -> Result<Tz, &'static str> {
    name.trim().parse().map_err(|_| "give a name of the tz database, such as Europe/Zurich or UTC")
}

pub fn run(args: Args) -> Result<()> {
    let client = args.client.client()?;
    let zone = Zone::choose(args.time_zone, &client, &args.cluster)?;
    let mut options = Options::new(args.cluster, zone.tz());
    options.date_order = args.date_order;

    let (catalogue, NodeArgs { node, trust_kernel_tag }) = (&args.rules.catalogue()?, args.node);
    let node_logs = NodeLogs { catalogue, is_every_file: args.node_log, node, trust_kernel_tag };

    let (summary, outcome) = import::run(&client, &options, node_logs, &args.paths)?;
    writeln!(stdout(), "{summary}{zone}")?;
    outcome?;
    ensure!(summary.is_complete(), "not everything went in: mend what is listed above, and import again");
    Ok(())
}
