//! Nothing acknowledged is lost, as a ledger outside the server can tell.

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::scope;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::limits::{answer, begin_upload};
use super::{ecc_on, job, noise, record};
use crate::support::{ADMIN_TOKEN, Client, Server, Serving, SmallDisk, eventually, rapsheet};

fn log_of(job: u64) -> Vec<u8> {
    // Some span several chunks.
    [
        noise(job, if job.is_multiple_of(8) { 1_200_000 } else { 20_000 }),
        ecc_on(&format!("n{job}")).into_bytes(),
    ]
    .concat()
}

fn path_of(job: u64) -> String {
    format!("/api/v1/clusters/c/jobs/{job}/logs/out")
}

#[derive(Default)]
struct Ledger {
    sent: AtomicU64,
    acknowledged: Mutex<Vec<u64>>,
}

impl Ledger {
    fn count(&self) -> usize {
        self.acknowledged.lock().unwrap().len()
    }

    /// The status of one more upload; none if the connection broke.
    fn upload(&self, client: &Client) -> Option<u16> {
        let job = self.sent.fetch_add(1, Ordering::Relaxed);
        let reply = client.try_send("PUT", &path_of(job), &[], &log_of(job)).ok()?;
        match reply.status {
            200 => self.acknowledged.lock().unwrap().push(job),
            503 => assert_eq!(reply.header("retry-after"), "5"),
            other => panic!("{other}: {}", reply.text()),
        }
        Some(reply.status)
    }

    /// Lets `fault` strike while uploads are going to each of the servers.
    fn upload_through(&self, servers: &[&Client], fault: impl FnOnce()) {
        let (over, before) = (AtomicBool::new(false), self.count());
        scope(|threads| {
            for client in servers.iter().cycle().take(4) {
                threads.spawn(|| {
                    std::iter::from_fn(|| self.upload(client)).find(|_| over.load(Ordering::Relaxed))
                });
            }
            let struck = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                eventually("uploads are going through", || self.count() > before + 12);
                fault();
            }));
            over.store(true, Ordering::Relaxed);
            struck.unwrap();
        });
    }

    /// Each acknowledged upload is there once and whole; any other is whole or absent.
    fn audit(&self, client: &Client) {
        eventually("a new upload goes through", || self.upload(client) == Some(200));
        let acknowledged = self.acknowledged.lock().unwrap();
        for id in 0..self.sent.load(Ordering::Relaxed) {
            let job = client.api("GET", &format!("/clusters/c/jobs/{id}"), json!(null));
            if job.status == 404 && !acknowledged.contains(&id) {
                continue;
            }
            let job = job.ok().json();
            assert_eq!((&job["run_count"], &job["log_count"]), (&json!(1), &json!(1)), "job {id}");
            assert_eq!(job["diagnosis"]["origin"][0]["name"], format!("n{id}"));
            assert!(client.send("GET", &path_of(id), &[], &[]).ok().body == log_of(id), "job {id}");
        }
    }
}

/// A server with a private Postgres.
fn serve_in(dir: &std::path::Path) -> (Serving, Client) {
    let mut command = rapsheet();
    command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(dir.join("data"));
    let serving =
        Serving::start(command.env("RAPSHEET_ADMIN_TOKEN", ADMIN_TOKEN).stdout(std::process::Stdio::null()));
    let client = Client::new(&serving.url, Some(ADMIN_TOKEN));
    (serving, client)
}

fn postmaster_in(dir: &std::path::Path) -> Pid {
    let mut files = walkdir::WalkDir::new(dir).max_depth(4).into_iter().flatten();
    let file = files.find(|file| file.file_name() == "postmaster.pid").unwrap();
    Pid::from_raw(std::fs::read_to_string(file.path()).unwrap().lines().next().unwrap().parse().unwrap())
}

#[test]
fn killing_the_server_or_its_postgres_loses_nothing() {
    let (dir, ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
    for _ in 0..2 {
        let (mut serving, client) = serve_in(dir.path());
        ledger.upload_through(&[&client], || serving.kill());
    }
    let (_serving, client) = serve_in(dir.path());
    ledger.upload_through(&[&client], || kill(postmaster_in(dir.path()), Signal::SIGKILL).unwrap());
    ledger.audit(&client);
}

#[test]
fn while_the_database_is_away_the_answer_is_503() {
    let (server, ledger) = (Server::start(), Ledger::default());
    ledger.upload_through(&[&server], || server.database.set_reachable(false));
    assert_eq!(ledger.upload(&server), Some(503));
    server.send("GET", "/healthz", &[], &[]).problem(503);
    server.database.set_reachable(true);
    ledger.audit(&server);
}

#[test]
fn of_two_servers_on_one_database_either_may_die() {
    let (mut doomed, ledger) = (Server::spawn(&[]), Ledger::default());
    let survivor = Server::start_on(doomed.database.clone(), &[]);
    ledger.upload_through(&[&doomed.client(Some(ADMIN_TOKEN)), &survivor], || doomed.process.kill());
    ledger.audit(&survivor);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_refuses_uploads_until_there_is_room() {
    let (disk, ledger) = (SmallDisk::mount(200), Ledger::default());
    let (_serving, client) = serve_in(disk.path());
    ledger.upload_through(&[&client], || {
        disk.fill();
        eventually("the disk is full", || ledger.upload(&client) == Some(503));
    });
    disk.make_room();
    ledger.audit(&client);
}

#[test]
fn a_connection_cut_in_mid_body_leaves_nothing() {
    let server = Server::start();
    let stream = begin_upload(&server, 5_000_000, &"half a log\n".repeat(200_000));
    eventually("the upload is under way", || server.metric("rapsheet_uploads_in_progress") == 1.0);
    drop(stream);
    eventually("the upload is given up", || server.metric("rapsheet_uploads_in_progress") == 0.0);
    assert_eq!(server.database.sql("select count(*) from runs"), ["0"]);
}

#[test]
fn sigterm_finishes_what_is_in_flight() {
    let mut server = Server::spawn(&[]);
    let mut stream = begin_upload(&server, 8, "half");
    eventually("the upload is under way", || server.metric("rapsheet_uploads_in_progress") == 1.0);
    server.process.signal(Signal::SIGTERM);
    eventually("the server is stopping", || server.process.log().contains("stopping"));
    stream.write_all(b"rest").unwrap();

    assert!(answer(stream).starts_with("HTTP/1.1 200"));
    assert!(server.process.wait().success());
    assert_eq!(server.database.sql("select size from logs"), ["8"]);
}

#[test]
fn uploads_for_one_job_or_the_same_new_nodes_neither_deadlock_nor_duplicate() {
    let first = Server::start();
    let second = Server::spawn_on(first.database.clone(), &[]);
    scope(|threads| {
        for (sender, server) in [&*first, &*second].into_iter().cycle().take(8).enumerate() {
            threads.spawn(move || {
                for round in 0..6 {
                    let mut hosts: Vec<_> = (0..200).map(|host| format!("r{round}n{host}")).collect();
                    fastrand::Rng::with_seed(sender as u64).shuffle(&mut hosts);
                    let own = json!({"nodes": hosts.join(","), "log": ecc_on(&hosts[0])});
                    let mut records =
                        [record(&format!("{round}_{sender}"), own), record(&format!("9{round}"), json!({}))];
                    records.rotate_left(sender % 2);
                    server.post_jobs(records);
                    server
                        .put_log(&format!("/clusters/c/jobs/9{round}/logs/{}", sender % 4), ecc_on("r0n0"))
                        .ok();
                }
            });
        }
    });
    let count = |table| first.database.sql(&format!("select count(*) from {table}")).remove(0);
    assert_eq!(["runs", "failures", "logs", "names"].map(count), ["54", "54", "72", "1200"]);
}

#[test]
fn a_log_that_cannot_be_diagnosed_is_kept_and_marked_and_blocks_nobody() {
    let server = Server::start();
    server.put_log("/clusters/c/jobs/1/logs/out", ecc_on("n1")).ok();
    // What a scan that panics leaves behind.
    server.database.sql("update logs set evidence = null");
    server.post("/jobs", record("1", json!({"state": "FAILED"})));

    let marked = job(&server, "1");
    assert!(marked["diagnosis_error"].as_str().unwrap().starts_with("out could not be diagnosed"));
    assert_eq!(marked["diagnosis"]["cause"]["domain"], "unknown");
    assert!(server.command().arg("reanalyze").output().unwrap().status.success());
    let mended = job(&server, "1");
    assert_eq!(
        (&mended["diagnosis_error"], &mended["diagnosis"]["cause"]["domain"]),
        (&json!(null), &json!("node"))
    );
}

#[test]
fn an_upload_that_breaks_its_transaction_fails_alone() {
    let server = Server::start();
    // The pause lets uploads queue up, so that they commit in groups.
    server.database.sql(
        "create function poison() returns trigger language plpgsql as $$ begin
             perform pg_sleep(0.02);
             if new.job_id like '%7' then raise 'poison'; end if;
             return new;
         end $$;
         create trigger poison before insert on runs for each row execute function poison()",
    );
    let upload = |id: u32| server.api("POST", "/jobs", record(&id.to_string(), json!({}))).status;
    let statuses = scope(|threads| {
        let uploads: Vec<_> = (0..20).map(|id| threads.spawn(move || upload(id))).collect();
        uploads.into_iter().map(|upload| upload.join().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(statuses, (0..20).map(|id| if id % 10 == 7 { 500 } else { 200 }).collect::<Vec<_>>());
    assert_eq!(server.database.sql("select count(*) from runs"), ["18"]);
}
