//! Mail to the owners of jobs that the machine killed.

use super::*;
use crate::access::refusal_of;
use crate::report::receivers::{Health, Receiver};
use crate::support::eventually;

/// No mail falls due by itself: `let_time_pass` brings that about.
const ON: [&str; 4] = ["--owner-mail-domain", "example.org", "--owner-mail-delay", "4h"];

fn start(smtp: &Receiver) -> Server {
    Server::start_with(&[&smtp.flags()[..], &ON].concat())
}

fn killed(id: &str, user: &str) -> Value {
    job(id, user, 1, json!({"log": ECC}))
}

fn blame(server: &Server, job: &str, blame: &str) {
    server.api("PUT", &format!("{C}/jobs/{job}/correction"), json!({"blame": blame})).ok();
}

/// Waits until exactly these jobs are waiting to be told of.
#[track_caller]
fn wait_until_waiting(server: &Server, jobs: &[&str]) {
    let waiting = "select job_id from owner_notices join runs on id = run_id where not settled order by 1";
    eventually(&format!("{jobs:?} wait"), || server.database.sql(waiting) == jobs);
}

fn let_time_pass(server: &Server, hours: u32) {
    server.database.sql(&format!(
        "update owner_mailboxes set resting_until = resting_until - interval '{hours} hours';
         update owner_notices set noticed_at = noticed_at - interval '{hours} hours'"
    ));
}

/// Waits for two whole rounds of deliveries.
fn let_rounds_pass(server: &Server) {
    for _ in 0..3 {
        let last_round = || server.database.sql("select last_on_at::text from owner_mail_period");
        let before = last_round();
        eventually("another round", || last_round() != before);
    }
}

/// Without the breaks and escapes of quoted-printable, and with each header on one line.
fn plain(mail: &str) -> String {
    let (head, body) = mail.split_once("\n\n").unwrap();
    format!("{}\n\n{}", head.replace("\n ", " "), body.replace("=\n", "").replace("=3D", "="))
}

#[test]
fn a_burst_is_one_mail_even_from_two_servers_and_through_an_outage() {
    let smtp = Receiver::smtp();
    let server = start(&smtp);
    let _second = Server::start_on(server.database.clone(), &[&smtp.flags()[..], &ON].concat());
    let ids: Vec<_> = (10..35).map(|id| id.to_string()).collect();
    server.post_jobs(ids[..5].iter().map(|id| killed(id, "u1")));
    let_rounds_pass(&server);
    server.post_jobs(ids[5..].iter().map(|id| killed(id, "u1")));
    server.post_jobs([job("1", "u1", 1, json!({"log": TYPO})), job("2", "u2", 1, json!({"log": TYPO}))]);
    wait_until_waiting(&server, &ids.iter().map(String::as_str).collect::<Vec<_>>());

    smtp.set(Health::Refusing);
    let_time_pass(&server, 4);
    eventually("it has failed", || {
        server.database.sql("select failed_attempts from owner_mailboxes") != ["0"]
    });
    smtp.set(Health::Up);
    wait_until_waiting(&server, &[]);
    let_time_pass(&server, 48);
    let_rounds_pass(&server);
    let [mail] = &smtp.taken()[..] else { panic!("{:?}", smtp.taken()) };
    assert!(mail.starts_with("RCPT TO:<u1@example.org>\n"), "{mail}");
    let subject = "Subject: 25 of your jobs failed because of our machine\n";
    assert_says(&plain(mail), &[subject, "Job 10 (wave) on c1", "And 5 more.", "rapsheet why 10"]);
    assert_omits(&plain(mail), &["RuntimeError", "Job 1 "]);
}

#[test]
fn the_mail_follows_the_blame_as_it_is_learned() {
    let smtp = Receiver::smtp();
    let server = start(&smtp);
    let lacking = |id| job(id, "u1", 1, json!({"log": "bash: solver: command not found\n"}));
    server.post_jobs([killed("1", "u1"), lacking("2"), lacking("3")]);
    wait_until_waiting(&server, &["1"]);
    blame(&server, "1", "user");
    let_time_pass(&server, 4);
    wait_until_waiting(&server, &[]);

    blame(&server, "2", "system");
    wait_until_waiting(&server, &["2"]);
    let_time_pass(&server, 4);
    assert_says(&plain(&smtp.wait_for(1)[0]), &["Subject: Your job 2 on c1 failed", "Staff looked into"]);
    wait_until_waiting(&server, &[]);

    // As the worker does once other runs have explained it.
    server.database.sql(
        "insert into revised_blames (run_id, cluster_id, at, blame, reason)
         select id, cluster_id, at, 'system', 'The node n02 had a fault.' from runs where job_id = '3'",
    );
    wait_until_waiting(&server, &["3"]);
    let_time_pass(&server, 4);
    let_rounds_pass(&server);
    assert_eq!(smtp.taken().len(), 1, "they have just had one");
    let_time_pass(&server, 20);
    assert_says(&plain(&smtp.wait_for(2)[1]), &["Subject: Your job 3 on c1 failed", "n02 had a fault"]);
}

#[test]
fn it_is_off_by_default_and_tells_of_nothing_old() {
    let smtp = Receiver::smtp();
    let off = Server::start_with(&smtp.flags());
    off.post_jobs([killed("1", "u1")]);
    let server = Server::start_on(off.database.clone(), &[&smtp.flags()[..], &ON].concat());
    server.post_jobs([
        job("2", "u1", 2 * 24 * 60, json!({"log": ECC})),
        job("3", "u1", 1, json!({"log": ECC, "started_at": null, "ended_at": null})),
        killed("4", "u1@example.net"),
        killed("5", "u1>,<u2"),
        killed("6", "u3"),
    ]);
    wait_until_waiting(&server, &["6"]);
    let_time_pass(&server, 4);
    wait_until_waiting(&server, &[]);
    let_rounds_pass(&server);
    let [mail] = &smtp.taken()[..] else { panic!("{:?}", smtp.taken()) };
    assert!(mail.starts_with("RCPT TO:<u3@example.org>\n"), "{mail}");
    assert_says(&refusal_of(off.command().arg("serve").args(ON)), &["--smtp-host"]);
}

#[test]
fn the_link_in_a_mail_stops_it_without_a_sign_in() {
    let smtp = Receiver::smtp();
    let server = start(&smtp);
    server.post_jobs([killed("1", "u1")]);
    wait_until_waiting(&server, &["1"]);
    let_time_pass(&server, 4);
    let mail = plain(&smtp.wait_for(1)[0]);
    let link = mail.trim_end().lines().last().unwrap();
    assert_says(
        &mail,
        &[&format!("List-Unsubscribe: <{link}>\n"), "List-Unsubscribe-Post: List-Unsubscribe=One-Click"],
    );
    let (anyone, path) = (server.client(None), link.strip_prefix(&server.process.url).unwrap());
    assert_says(&anyone.send("GET", path, &[], &[]).ok().text(), &["Stop this mail"]);
    assert_eq!(anyone.send("POST", &format!("{path}0"), &[], &[]).status, 404);
    server.post_jobs([killed("2", "u1")]);
    wait_until_waiting(&server, &["2"]);

    let kind = [("Content-Type", "application/x-www-form-urlencoded")];
    anyone.send("POST", path, &kind, b"List-Unsubscribe=One-Click").ok();
    server.post_jobs([killed("3", "u1"), killed("4", "u2")]);
    wait_until_waiting(&server, &["4"]);
    anyone.send("POST", &format!("{path}&resume=true"), &[], &[]).ok();
    server.post_jobs([killed("5", "u1")]);
    wait_until_waiting(&server, &["4", "5"]);
    let_time_pass(&server, 24);
    let mails = smtp.wait_for(3)[1..].iter().map(|mail| plain(mail)).collect::<String>();
    assert_says(&mails, &["Subject: Your job 4 on", "Subject: Your job 5 on"]);
}

#[test]
fn a_run_that_turns_out_to_be_another_is_not_told_of_twice() {
    let smtp = Receiver::smtp();
    let server = start(&smtp);
    let task = killed("75_2", "u1");
    let mut raw = task.clone();
    raw["job_id"] = "77".into();
    raw.as_object_mut().unwrap().remove("log");
    server.post_jobs([&raw]);
    server.post_jobs([&task]);
    wait_until_waiting(&server, &["75_2"]);
    let_time_pass(&server, 4);
    wait_until_waiting(&server, &[]);

    raw["job_alias"] = "75_2".into();
    server.post_jobs([&raw]);
    let_rounds_pass(&server);
    assert_eq!(server.database.sql("select count(*) from runs"), ["1"]);
    assert_eq!(server.database.sql("select settled::text from owner_notices"), ["true"]);
}
