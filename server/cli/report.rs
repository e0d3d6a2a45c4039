use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, ensure};
use rapsheet_agent::client::ClientArgs;
use rapsheet_ingest::job::ClusterName;

use crate::report::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    client: ClientArgs,
    /// The cluster's name in rapsheet
    #[arg(long, env = "RAPSHEET_CLUSTER", value_name = "NAME")]
    cluster: ClusterName,
    /// An ISO week such as 2026-W31, `last`, `this`, or days such as 2026-07-01..2026-09-30
    #[arg(long, env = "RAPSHEET_WEEK", default_value = "last")]
    week: String,
    /// md, html, xlsx, json, or csv for one row per failure
    #[arg(long, env = "RAPSHEET_REPORT_FORMAT", default_value = "md", value_parser = Format::parse)]
    format: Format,
    /// For readers outside the centre: nothing that users or staff wrote
    #[arg(long, env = "RAPSHEET_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    anonymous: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut output = io::stdout();
    ensure!(
        args.format != Format::Xlsx || !output.is_terminal(),
        "a workbook is not text: send it to a file, as in `> report.xlsx`"
    );
    let path = ["clusters", args.cluster.as_str(), "reports", &args.week];
    let (format, anonymous) = (args.format.to_string(), args.anonymous.to_string());
    let mut body = args.client.client()?.get(&path, &[("format", &format), ("anonymous", &anonymous)])?;
    // Read whole first, so that half a report is never taken for one.
    let mut report = Vec::new();
    body.read_to_end(&mut report).context("the report was cut short")?;
    match output.write_all(&report).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}
