//! Through a real PgBouncer, with its stock settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use nix::unistd::geteuid;
use serde_json::json;
use tempfile::TempDir;
use url::Url;

use super::backup::restore;
use super::history;
use crate::access::{refusal_of, stdout_of};
use crate::support::{Database, Server, eventually, rapsheet};

struct PgBouncer {
    child: Child,
    dir: TempDir,
}

impl PgBouncer {
    /// Puts a pooler in front of a new database.
    fn start(pool_mode: &str) -> (Self, Arc<Database>) {
        let (mut database, dir) = (Database::create(), TempDir::new().unwrap());
        let mut url = Url::parse(&database.url).unwrap();
        let socket_dir = url.query_pairs().find(|(name, _)| name == "host").unwrap().1.into_owned();
        let (name, user, own) = (&url.path()[1..], url.username(), dir.path().display());
        let settings = format!(
            "[databases]\n{name} = host={socket_dir} user={user}\n\
             [pgbouncer]\nunix_socket_dir = {own}\nlisten_port = 5432\nauth_type = any\npool_mode = {pool_mode}\n"
        );
        fs::write(dir.path().join("pgbouncer.ini"), settings + without_tracking()).unwrap();
        let mut command = Command::new("/usr/sbin/pgbouncer");
        if geteuid().is_root() {
            // It refuses to run as root, and this is the user of the tests' Postgres.
            command.args(["--user", "nobody"]);
            fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
            let data_dir = Path::new(&socket_dir).parent().unwrap();
            fs::set_permissions(data_dir, fs::Permissions::from_mode(0o711)).unwrap();
        }
        let child = command.arg(dir.path().join("pgbouncer.ini")).stderr(Stdio::null()).spawn().unwrap();
        eventually("PgBouncer listens", || dir.path().join(".s.PGSQL.5432").exists());
        url.set_query(Some(&format!("host={own}")));
        database.url = url.into();
        (Self { child, dir }, Arc::new(database))
    }
}

/// Since 1.24 it carries prepared statements between sessions by default; 1.21 brought the setting.
fn without_tracking() -> &'static str {
    let version = stdout_of(Command::new("/usr/sbin/pgbouncer").arg("--version"));
    let minor: u32 = version.split('.').nth(1).unwrap().parse().unwrap();
    if minor >= 21 { "max_prepared_statements = 0\n" } else { "" }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
#[ignore = "needs PgBouncer"]
fn servers_and_backups_work_through_pgbouncer() {
    let (pooler, database) = PgBouncer::start("session");
    let [server, second] = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| Server::start_on(database.clone(), &[]))).map(|it| it.join().unwrap())
    });
    history::make(&second);
    drop(second);
    let file = pooler.dir.path().join("backup");
    stdout_of(server.command().arg("backup").arg(&file));
    std::thread::scope(|scope| {
        for id in 0..60 {
            let server = &server;
            scope.spawn(move || {
                server.post_jobs([json!({"cluster": "lab", "job_id": id.to_string(), "state": "FAILED"})]);
                server.get(&format!("/clusters/lab/jobs/{id}"));
            });
        }
    });

    let (_pooler, copy) = PgBouncer::start("session");
    stdout_of(&mut restore(&file, &copy));
    history::check(&Server::start_on(copy, &[]));
}

#[test]
#[ignore = "needs PgBouncer"]
fn a_pgbouncer_that_mixes_up_statements_is_refused_at_the_start() {
    let (_pooler, database) = PgBouncer::start("transaction");
    for _ in 0..2 {
        let refusal = refusal_of(rapsheet().args(["token", "list"]).env("DATABASE_URL", &database.url));
        assert!(refusal.contains("pool_mode=session"), "{refusal}");
    }
}
