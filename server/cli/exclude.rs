use std::io::{self, Write};
use std::time::Duration;

use rapsheet_agent::client::OwnerArgs;
use rapsheet_agent::output::stdout;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    owner: OwnerArgs,
    /// Accept a list that was computed up to this long ago, as a script that runs for every job should
    #[arg(long, env = "RAPSHEET_MAX_AGE", default_value = "0s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    max_age: Duration,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = ["clusters", args.owner.cluster.as_str(), "exclude"];
    let max_age = args.max_age.as_secs().to_string();
    // Read whole first: half a hostlist would exclude the wrong nodes.
    let hostlist = io::read_to_string(args.owner.client()?.get(&path, &[("max_age", &max_age)])?)?;
    if !hostlist.is_empty() {
        writeln!(stdout(), "{hostlist}")?;
    }
    Ok(())
}
