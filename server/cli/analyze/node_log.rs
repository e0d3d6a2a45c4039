//! `rapsheet analyze --node-log`: says what kernel, syslog and journal lines mean.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::Utc;
use chrono_tz::Tz;
use rapsheet_agent::import::machine_zone;
use rapsheet_agent::output;
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::node_log::{
    Class, Entry, Found, Line, Options, Reader, Sighting, Storm, Storms, Writer,
};
use rapsheet_ingest::nodes::NodeName;
use serde::Serialize;

use super::{input, json_line};

/// Storms are printed once there are this many, so that memory is bounded.
const STORMS_AT_ONCE: usize = 20_000;

/// What a node's log does not say of itself.
#[derive(clap::Args)]
pub struct NodeArgs {
    /// The node of kernel lines and nvidia-smi output that name none
    #[arg(long, value_name = "NAME")]
    pub node: Option<NodeName>,
    /// Believe the tag `kernel:` in syslog lines that show no facility. Only for files that users
    /// cannot write to with `logger -t kernel`
    #[arg(long, env = "RAPSHEET_TRUST_KERNEL_TAG", value_parser = clap::builder::FalseyValueParser::new())]
    pub trust_kernel_tag: bool,
}

#[derive(Serialize)]
struct Known<'a, T> {
    file: &'a str,
    line: u64,
    #[serde(flatten)]
    what: T,
}

#[derive(Serialize)]
struct Titled {
    title: String,
    trusted: bool,
    #[serde(flatten)]
    line: Line,
}

#[derive(Serialize)]
struct Named {
    class: Class,
    #[serde(flatten)]
    gpu: Sighting,
}

pub fn run(catalogue: &Catalogue, files: &[PathBuf], args: &NodeArgs, json: bool) -> Result<()> {
    let mut out = output::stdout();
    let zone = machine_zone().unwrap_or(Tz::UTC);
    let mut storms = Storms::default();
    for path in files {
        let file = &path.display().to_string();
        let context = || format!("cannot read {file}");
        let (node, trust_kernel_tag) = (args.node.clone(), args.trust_kernel_tag);
        let options = Options { node, zone, as_of: written_at(path), trust_kernel_tag };
        for batch in Reader::new(catalogue, options, input::open(path).with_context(context)?) {
            // One write for a batch, since standard output is flushed at every line.
            let mut text = Vec::new();
            for Found { number, entry, .. } in batch.with_context(context)? {
                match entry {
                    Entry::Line(line) if json => {
                        let (title, trusted) = (title(catalogue, &line), line.writer.is_trusted());
                        let what = Titled { title, trusted, line: line.without_secrets() };
                        json_line(&mut text, &Known { file, line: number, what })?;
                    }
                    Entry::Gpu(gpu) if json => {
                        json_line(
                            &mut text,
                            &Known { file, line: number, what: Named { class: Class::Noise, gpu } },
                        )?;
                    }
                    Entry::Line(line) => storms.add(line),
                    Entry::Gpu(Sighting { node, uuid, serial, address, .. }) => {
                        let serial = serial.map(|serial| format!("serial {serial}"));
                        let facts = [node.map(|node| node.to_string()), address, uuid, serial];
                        writeln!(text, "gpu      {}", itertools::join(facts.iter().flatten(), "  "))?;
                    }
                }
            }
            if storms.count() >= STORMS_AT_ONCE {
                print(&mut text, catalogue, zone, std::mem::take(&mut storms))?;
            }
            out.write_all(&text)?;
        }
    }
    let mut text = Vec::new();
    print(&mut text, catalogue, zone, storms)?;
    Ok(out.write_all(&text)?)
}

fn written_at(path: &Path) -> chrono::DateTime<Utc> {
    let file = path.metadata().ok().filter(|file| file.is_file() && path != "-");
    file.and_then(|file| file.modified().ok()).map_or_else(Utc::now, Into::into)
}

fn title(catalogue: &Catalogue, line: &Line) -> String {
    catalogue.node_rule(&line.rule).map(|rule| rule.signature(&line.detail).title).unwrap_or_default()
}

fn print(out: &mut impl Write, catalogue: &Catalogue, zone: Tz, storms: Storms) -> Result<()> {
    for storm in storms.finish() {
        let Storm { first, .. } = &storm;
        let at =
            first.at.map_or("time unknown".into(), |at| at.with_timezone(&zone).format("%F %T").to_string());
        let node = first.node.as_ref().map_or("node unknown", NodeName::as_str);
        let times = if storm.count() > 1 { format!(", {} times", storm.count()) } else { String::new() };
        let doubt = match first.writer {
            Writer::Kernel | Writer::Root => "",
            Writer::Unproven | Writer::Untagged => " (writer not proven)",
            Writer::User => " (written by another program)",
        };
        let title = title(catalogue, first);
        writeln!(out, "{:8} {at}  {node}  {title}{times}{doubt}\n         {}", first.class, first.text)?;
    }
    Ok(())
}
