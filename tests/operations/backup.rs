use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{DataDir, history, stop};
use crate::access::{refusal_of, stdout_of};
use crate::support::{Database, Server, rapsheet};

pub fn restore(file: &Path, database: &Database) -> Command {
    let mut command = rapsheet();
    command.arg("restore").arg(file).env("DATABASE_URL", &database.url);
    command
}

pub fn tables(database: &Database) -> Vec<String> {
    database.sql(
        "select tablename from pg_tables where schemaname = 'public' and tablename !~ '^_sqlx' order by 1",
    )
}

/// Every row, sequence, index, constraint and trigger.
fn everything(database: &Database) -> Vec<String> {
    let rows =
        tables(database).into_iter().map(|table| format!("select '{table} ' || t::text from {table} t"));
    let definitions = [
        "select concat(sequencename, ' ', last_value) from pg_sequences",
        "select indexdef from pg_indexes where schemaname = 'public'",
        "select concat(conname, ' ', pg_get_constraintdef(oid)) from pg_constraint
         where connamespace = 'public'::regnamespace",
        "select concat(tgname, ' ', tgenabled) from pg_trigger where not tgisinternal",
    ];
    let mut all = database.sql(&rows.chain(definitions.map(String::from)).collect::<Vec<_>>().join(";"));
    all.sort();
    all
}

fn server_with_one_job() -> Server {
    let server = Server::start();
    server.put_log("/clusters/alps/jobs/1/logs/out?state=FAILED", "Segmentation fault\n").ok();
    server
}

#[test]
fn every_table_survives_a_trip_through_a_private_postgres() {
    let server = Server::spawn(&[]);
    history::make(&server);
    let Server { process, database: original, .. } = server;
    stop(process);
    let is_filled = |table: &&String| original.sql(&format!("select count(*) from {table}")) != ["0"];
    assert!(tables(&original).iter().filter(is_filled).count() > 15);

    let (private, copy) = (DataDir::new(), Arc::new(Database::create()));
    let file = private.file("backup");
    stdout_of(rapsheet().arg("backup").arg(&file).env("DATABASE_URL", &original.url));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    stdout_of(private.command().arg("restore").arg(&file));
    let mut backup = private.command().args(["backup", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    stdout_of(restore(Path::new("-"), &copy).stdin(backup.stdout.take().unwrap()));
    assert!(backup.wait().unwrap().success());

    assert_eq!(everything(&copy), everything(&original));
    history::check(&Server::start_on(copy, &[]));
}

#[test]
fn a_backup_beside_uploads_holds_only_whole_ones() {
    let (server, dir, done) = (server_with_one_job(), DataDir::new(), AtomicBool::new(false));
    let backup = std::thread::scope(|scope| {
        let client = (*server).clone();
        let done = &done;
        scope.spawn(move || {
            for job in (2..).take_while(|_| !done.load(Ordering::Relaxed)) {
                client
                    .put_log(
                        &format!("/clusters/alps/jobs/{job}/logs/out?state=FAILED"),
                        "Segmentation fault\n",
                    )
                    .ok();
            }
        });
        let backup = server.command().arg("backup").arg(dir.file("backup")).status();
        done.store(true, Ordering::Relaxed);
        backup
    });
    assert!(backup.unwrap().success());

    let copy = Database::create();
    stdout_of(&mut restore(&dir.file("backup"), &copy));
    let counts = ["runs", "logs", "log_chunks", "failures"]
        .map(|table| copy.sql(&format!("select count(*) from {table}")));
    assert!(counts[0] != ["0"] && counts.iter().all(|count| *count == counts[0]), "{counts:?}");
}

#[test]
fn a_damaged_backup_restores_nothing() {
    let (server, dir, target) = (server_with_one_job(), DataDir::new(), Database::create());
    let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect();
    server.put_log("/clusters/alps/jobs/2/logs/out", noise).ok();
    stdout_of(server.command().arg("backup").arg(dir.file("whole")));
    let whole = fs::read(dir.file("whole")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;

    for (bytes, cause) in [
        (&whole[..whole.len() / 2], "damaged or cut short"),
        (&whole[..whole.len() - 1], "damaged or cut short"),
        (&flipped, "damaged or cut short"),
        (b"PGDMP", "not a whole file from `rapsheet backup`"),
        (b"", "not a whole file from `rapsheet backup`"),
    ] {
        fs::write(dir.file("damaged"), bytes).unwrap();
        let refusal = refusal_of(&mut restore(&dir.file("damaged"), &target));
        assert!(refusal.contains(cause), "{refusal}");
        assert!(tables(&target).is_empty());
    }
    stdout_of(&mut restore(&dir.file("whole"), &target));
}

#[test]
fn restore_fills_a_database_that_was_only_started_and_spares_one_in_use() {
    let (source, dir) = (server_with_one_job(), DataDir::new());
    stdout_of(source.command().arg("backup").arg(dir.file("backup")));

    let used = Server::start();
    used.post_jobs([json!({"cluster": "jura", "job_id": "7"})]);
    assert!(refusal_of(&mut restore(&dir.file("backup"), &used.database)).contains("not empty"));
    used.get("/clusters/jura/jobs/7");

    let (serving, _) = dir.serve();
    assert!(
        refusal_of(dir.command().arg("restore").arg(dir.file("backup"))).contains("server is already using")
    );
    stop(serving);
    stdout_of(dir.command().arg("restore").arg(dir.file("backup")));
    dir.serve().1.get("/clusters/alps/jobs/1");
}

#[test]
fn an_owner_who_is_no_superuser_can_restore_beside_tables_of_others() {
    let (source, dir, target) = (server_with_one_job(), DataDir::new(), Database::create());
    source.database.sql("create table \"A site's notes\" as select 1 as id");
    stdout_of(source.command().arg("backup").arg(dir.file("backup")));
    target.sql("create role plain_owner login; grant all on schema public to plain_owner");
    let url = target.url.replace("rapsheet@", "plain_owner@");
    stdout_of(restore(&dir.file("backup"), &target).env("DATABASE_URL", url));
    assert_eq!(
        target.sql("select job_id from runs; select tableowner from pg_tables where tablename = 'runs'"),
        ["1", "plain_owner"]
    );
}

#[test]
fn backup_neither_overwrites_unasked_nor_invents_a_database() {
    let (server, dir) = (server_with_one_job(), DataDir::new());
    let file = dir.file("backup");
    File::create(&file).unwrap();
    assert!(refusal_of(server.command().arg("backup").arg(&file)).contains("--overwrite"));
    assert!(
        refusal_of(dir.command().args(["backup", "--overwrite"]).arg(&file))
            .contains("there is no database in")
    );
    assert_eq!((fs::metadata(&file).unwrap().len(), dir.path.exists()), (0, false));
    stdout_of(server.command().args(["backup", "--overwrite"]).arg(&file));
    stdout_of(&mut restore(&file, &Database::create()));
}

#[test]
fn a_database_that_no_server_has_used_is_not_backed_up() {
    let (dir, bare) = (DataDir::new(), Database::create());
    let file = dir.file("backup");
    stdout_of(dir.command().args(["token", "list"]));
    let refusal = refusal_of(dir.command().arg("backup").arg(&file));
    assert!(refusal.contains(&format!("ever used the database in {}", dir.path.display())), "{refusal}");

    let refusal = refusal_of(rapsheet().arg("backup").arg(&file).env("DATABASE_URL", &bare.url));
    let name = &bare.sql("select current_database()")[0];
    assert!(refusal.contains(&format!("ever used the database {name} on")), "{refusal}");
    assert!(!file.exists());
}
