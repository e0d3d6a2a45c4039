//! Gives client commands the site's settings, so that a user needs none of their own.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{Arg, Command};
use url::Url;

use super::server_env::assignments;

const SERVER: &str = "RAPSHEET_SERVER";
/// Every user can read the file, so it gives no token.
const SETTINGS: [&str; 5] =
    [SERVER, "RAPSHEET_CLUSTER", "RAPSHEET_CA_FILE", "RAPSHEET_MUNGE_SOCKET", "RAPSHEET_MAX_AGE"];

/// Makes the settings in `client.env` the defaults of the command that is called, unless that is told
/// to use another server.
pub fn with_defaults(cli: Command, arguments: &[OsString]) -> Result<Command> {
    let called = arguments.get(1).and_then(|name| cli.find_subcommand(name));
    let Some(called) = called.filter(|command| command.get_arguments().any(|it| it.get_id() == "client_env"))
    else {
        return Ok(cli);
    };
    let Ok(given) = called.clone().ignore_errors(true).try_get_matches_from(&arguments[1..]) else {
        return Ok(cli);
    };
    let Some(path) = given.get_one::<PathBuf>("client_env") else { return Ok(cli) };
    let own_server = given.try_get_one::<Url>("server").ok().flatten();
    let is_default = given.value_source("client_env") == Some(ValueSource::DefaultValue);
    let text = match fs::read(path) {
        Err(error) if is_default && (error.kind() == ErrorKind::NotFound || own_server.is_some()) => {
            return Ok(cli);
        }
        read => read.with_context(|| format!("cannot read the site's settings in {}", path.display()))?,
    };
    let text = String::from_utf8_lossy(&text);
    let settings = assignments(text.trim_start_matches('\u{feff}'));
    let site_server = settings.get(SERVER).and_then(|url| url.parse::<Url>().ok());
    let trimmed = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
    if own_server.zip(site_server.as_ref()).is_some_and(|(own, site)| trimmed(own) != trimmed(site)) {
        return Ok(cli);
    }
    let with_default = |argument: Arg| {
        let variable =
            argument.get_env().and_then(|name| name.to_str()).filter(|name| SETTINGS.contains(name));
        match variable.and_then(|name| settings.get(name)) {
            Some(value) => argument.required(false).default_value(&*value.clone().leak()),
            None => argument,
        }
    };
    let name = called.get_name().to_owned();
    Ok(cli.mut_subcommand(name, |command| command.mut_args(with_default)))
}
