//! `rapsheet collect`: the service that finds Slurm's ended jobs and sends them.

use rapsheet_agent::client::ClientArgs;
use rapsheet_agent::collect::{Collector, Settings};

use super::{LogArgs, RuleArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub client: ClientArgs,
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub rules: RuleArgs,
    /// Send what has ended and exit, with status 1 if any of it could not be delivered
    #[arg(long, env = "RAPSHEET_ONCE", value_parser = clap::builder::FalseyValueParser::new())]
    once: bool,
    #[command(flatten)]
    log: LogArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.log.start()?;
    let collector =
        Collector::new(args.settings, args.rules.catalogue()?, args.rules.rules_dir, args.client.client()?)?;
    if args.once { collector.run_once() } else { collector.serve() }
}
