use std::ops::Deref;
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::in_process::InProcess;
use super::{Client, Database, Serving, rapsheet};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-tests";

/// A server on a database of its own. It stands for a client that holds the admin token.
pub struct Server {
    pub process: Serving,
    pub database: Arc<Database>,
    admin: Client,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more flags for `serve`.
    pub fn start_with(flags: &[&str]) -> Self {
        Self::start_on(Arc::new(Database::migrated()), flags)
    }

    /// On a database that another server uses, or used.
    pub fn start_on(database: Arc<Database>, flags: &[&str]) -> Self {
        if crate::IS_BENCHMARK || std::env::var_os("RAPSHEET_BINARY").is_some() {
            return Self::spawn_on(database, flags);
        }
        Self::new(Serving::in_process(InProcess::start(&database, flags)), database)
    }

    /// As a process of its own, for a test of its log, its rule files or how it ends.
    pub fn spawn(flags: &[&str]) -> Self {
        Self::spawn_on(Arc::new(Database::migrated()), flags)
    }

    pub fn spawn_on(database: Arc<Database>, flags: &[&str]) -> Self {
        let mut command = rapsheet();
        command.arg("serve").args(flags).stdout(Stdio::null());
        command.env("RAPSHEET_LISTEN", "127.0.0.1:0").env("RAPSHEET_ADMIN_TOKEN", ADMIN_TOKEN);
        Self::new(Serving::start(command.env("DATABASE_URL", &database.url)), database)
    }

    fn new(process: Serving, database: Arc<Database>) -> Self {
        Self { admin: Client::new(&process.url, Some(ADMIN_TOKEN)), process, database }
    }

    /// The program, set up to reach this server as the admin, or its database directly.
    pub fn command(&self) -> Command {
        let mut command = rapsheet();
        command.env("RAPSHEET_SERVER", &self.process.url).env("RAPSHEET_TOKEN", ADMIN_TOKEN);
        command.env("DATABASE_URL", &self.database.url);
        command
    }

    /// A client with another token, or none.
    pub fn client(&self, token: Option<&str>) -> Client {
        Client::new(&self.process.url, token)
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}
