//! `rapsheet collect`: the service that empties the epilog's spool.

use rapsheet_agent::client::ClientArgs;
use rapsheet_agent::collect::{Collector, Settings};

use super::{LogArgs, RuleArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    rules: RuleArgs,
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
