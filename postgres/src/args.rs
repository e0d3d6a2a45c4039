//! The settings that say where the database is.

use std::env;
use std::path::PathBuf;

use anyhow::Context;
use nix::unistd::geteuid;

use crate::directory::Directory;

const HEADING: &str = "Database";

/// Options of every command that opens the database.
#[derive(Clone, clap::Args)]
pub struct DatabaseArgs {
    /// Directory of the private Postgres [default: $XDG_DATA_HOME/rapsheet; for root, /var/lib/rapsheet]
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "RAPSHEET_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Use this Postgres (14 or later) instead of a private one
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,

    /// Most connections that this process holds to the database
    // With a command beside it, the default fits the 20 of a stock PgBouncer.
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "RAPSHEET_POOL_SIZE", value_name = "N", default_value_t = 18,
          value_parser = clap::value_parser!(u32).range(4..=200))]
    pub pool_size: u32,

    /// Directory that holds `postgres` and `initdb` [default: the installed ones, else fetched]
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "RAPSHEET_POSTGRES_BIN", value_name = "DIR")]
    pub postgres_bin: Option<PathBuf>,

    /// Mirror of the conda-forge channel to fetch Postgres from, where none is installed
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "RAPSHEET_POSTGRES_MIRROR", hide_env_values = true, value_name = "URL",
          default_value = crate::fetch::CONDA_FORGE)]
    pub postgres_mirror: String,

    /// The service's settings, which apply unless a database is named or --demo is given
    #[arg(long, global = true, help_heading = HEADING)]
    #[arg(env = "RAPSHEET_SERVER_ENV", value_name = "FILE", default_value = "/etc/rapsheet/server.env")]
    pub server_env: PathBuf,

    #[arg(skip)]
    demo: bool,
}

impl DatabaseArgs {
    /// The same settings for the demo, which never touches the real database.
    pub fn for_demo(&self) -> Self {
        Self { database_url: None, demo: true, ..self.clone() }
    }

    /// Whether a flag or a variable says where the database is.
    pub fn names_one(&self) -> bool {
        self.data_dir.is_some() || self.url().is_some()
    }

    /// What another command needs to open the same database. A URL is left out, for its password.
    pub fn flags(&self) -> Vec<String> {
        let dir = self.data_dir.as_ref().filter(|_| self.url().is_none());
        let dir = dir.and_then(|dir| std::path::absolute(dir).ok());
        let dir = dir.into_iter().flat_map(|dir| ["--data-dir".into(), dir.display().to_string()]);
        dir.chain(self.demo.then(|| "--demo".into())).collect()
    }

    /// The data directory, if it holds a private database.
    pub fn existing_dir(&self) -> Option<PathBuf> {
        self.data_dir().ok().filter(|dir| !Directory::is_absent(dir))
    }

    pub fn url(&self) -> Option<&str> {
        self.database_url.as_deref().map(str::trim).filter(|url| !url.is_empty())
    }

    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let dir = match &self.data_dir {
            Some(dir) => std::path::absolute(dir).context("--data-dir is not a path")?,
            None => own_dir("/var/lib", "XDG_DATA_HOME", ".local/share")?,
        };
        Ok(if self.demo { dir.join("demo") } else { dir })
    }
}

/// Our directory under an XDG base directory or, for root, under its system-wide counterpart.
pub fn own_dir(for_root: &str, variable: &str, under_home: &str) -> anyhow::Result<PathBuf> {
    let base = if geteuid().is_root() {
        Some(PathBuf::from(for_root))
    } else {
        let set = env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
        set.or_else(|| Some(env::home_dir()?.join(under_home)))
    };
    Ok(base.with_context(|| format!("neither {variable} nor HOME is set"))?.join("rapsheet"))
}
