//! Gives the commands that open the database the settings of the installed service.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use rapsheet_postgres::DatabaseArgs;
use regex::Regex;

use super::Cli;

/// As `rapsheet.service` sets it.
const DATA_DIR: (&str, &str) = ("RAPSHEET_DATA_DIR", "/var/lib/rapsheet");

/// Where the service's settings apply, starts this program over with them beneath its own environment.
pub fn adopt(arguments: &[OsString], matches: &ArgMatches) -> Result<()> {
    let cli = Cli::command();
    let Some((name, matches)) = matches.subcommand() else { return Ok(()) };
    let takes = |id: &str| {
        cli.find_subcommand(name).is_some_and(|command| command.get_arguments().any(|it| it.get_id() == id))
    };
    if !takes("server_env") || (takes("demo") && matches.get_flag("demo")) {
        return Ok(());
    }
    let database = DatabaseArgs::from_arg_matches(matches)?;
    if database.names_one() {
        return Ok(());
    }

    let path = database.server_env.display();
    let is_default = matches.value_source("server_env") == Some(ValueSource::DefaultValue);
    let text = match (fs::read(&database.server_env), database.existing_dir()) {
        (Ok(bytes), _) => String::from_utf8_lossy(&bytes).into_owned(),
        // Nothing is installed, or someone starts a server of their own.
        (Err(error), _) if is_default && (error.kind() == ErrorKind::NotFound || name == "serve") => {
            return Ok(());
        }
        (Err(_), Some(own)) if is_default => {
            rapsheet_agent::output::note(format_args!(
                "Using your own database in {}; the service's needs sudo.",
                own.display()
            ));
            return Ok(());
        }
        (Err(error), _) => bail!(
            "cannot read the service's settings in {path}: {error}; \
             use sudo, or name a database with --data-dir or DATABASE_URL"
        ),
    };
    let mut settings = assignments(&text);
    // It names a database, so the program starts over only once.
    settings.entry(DATA_DIR.0).or_insert(DATA_DIR.1.into());
    settings.retain(|name, _| env::var(name).unwrap_or_default().trim().is_empty());
    let error = Command::new(env::current_exe()?).args(&arguments[1..]).envs(settings).exec();
    Err(error).with_context(|| format!("cannot start over with the settings in {path}"))
}

/// Reads systemd's `EnvironmentFile`. Unlike in a shell or a dotenv file, `$`, `#` and spaces within a
/// value are plain text, and a quote is special only at its start.
pub(super) fn assignments(text: &str) -> BTreeMap<&str, String> {
    let pattern = |text| Regex::new(text).expect("a valid pattern");
    let assignment = pattern(
        r#"(?ms)^[ \t]*([A-Za-z_]\w*)[ \t]*=[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\.)*)"|((?:[^\\\r\n]|\\.)*))"#,
    );
    let (quoted_escape, bare_escape) = (pattern(r#"\\(?:\n|(["\\`$]))"#), pattern(r"\\(?:[\r\n]|(.))"));
    let mut settings = BTreeMap::new();
    for found in assignment.captures_iter(text) {
        let group = |number| found.get(number).map(|it| it.as_str());
        let value = match (group(2), group(3)) {
            (Some(literal), _) => literal.into(),
            (_, Some(quoted)) => quoted_escape.replace_all(quoted, "$1"),
            _ => bare_escape.replace_all(found[4].trim_end(), "$1"),
        };
        settings.insert(group(1).unwrap_or_default(), value.into_owned());
    }
    settings.retain(|_, value| !value.is_empty());
    settings
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_what_systemd_gives_the_server() {
        for (text, expected) in [
            ("A=postgres://u:pa$s#w@db/r?a=1&b='2'", Some("postgres://u:pa$s#w@db/r?a=1&b='2'")),
            ("  A = Ops Desk <ops@example.org> \r\nB=2\r\n", Some("Ops Desk <ops@example.org>")),
            (r#"A="a \"b\" \n \\" "#, Some(r#"a "b" \n \"#)),
            ("A='a\\\nA=b'\n", Some("a\\\nA=b")),
            ("A=a\\\nb\\$c", Some("ab$c")),
            ("A=1\nA=2\n#A=3\n ; A=4\nexport A=5", Some("2")),
            ("A=1\nA=\nB=2", None),
        ] {
            assert_eq!(super::assignments(text).get("A").map(String::as_str), expected, "{text}");
        }
    }
}
