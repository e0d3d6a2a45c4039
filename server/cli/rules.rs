//! `rapsheet rules`: checks and lists the rules in force.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use itertools::Itertools;
use rapsheet_agent::output;
use rapsheet_ingest::Catalogue;

use super::RuleArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the examples of every rule, and name the file and line of each mistake
    Check(RuleArgs),
    /// List the rules: id, kind, domain, title and where each is defined, separated by tabs
    List(RuleArgs),
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Command::Check(rules) => check(&rules.catalogue()?),
        Command::List(rules) => Ok(list(&rules.catalogue()?)?),
    }
}

fn check(catalogue: &Catalogue) -> Result<()> {
    let mistakes = catalogue.check();
    mistakes.iter().for_each(output::note);
    ensure!(mistakes.is_empty(), "mistakes in the rules: {}", mistakes.len());
    let count = catalogue.rules().len() + catalogue.node_rules().len();
    Ok(writeln!(output::stdout(), "{count} rules, and every example holds")?)
}

fn list(catalogue: &Catalogue) -> io::Result<()> {
    let mut out = output::stdout();
    catalogue.rules().iter().sorted_by_key(|rule| (&rule.file, rule.line)).try_for_each(|rule| {
        let domain = rule.domain.map_or("", Into::into);
        writeln!(out, "{}\t{}\t{domain}\t{}\t{}:{}", rule.id, rule.kind, rule.title, rule.file, rule.line)
    })?;
    catalogue.node_rules().iter().sorted_by_key(|rule| (&rule.file, rule.line)).try_for_each(|rule| {
        let domain = rule.domain.map_or("", Into::into);
        writeln!(
            out,
            "{}\tnode {}\t{domain}\t{}\t{}:{}",
            rule.id, rule.class, rule.title, rule.file, rule.line
        )
    })
}
