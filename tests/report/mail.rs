//! Reports and alerts by SMTP.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::outbox::{wait_for_error, wait_until_all_is_sent};
use super::receivers::{Health, Receiver};
use super::{add_destination, assert_says, fetch, hours_ago, lab, offence, sheet};
use crate::access::stdout_of;
use crate::support::{ADMIN_TOKEN, Client, Database, Server, Serving, rapsheet};

/// The lines of one part of a mail, found by words of its headers.
fn part<'a>(mail: &'a str, header: &str) -> impl Iterator<Item = &'a str> {
    let (_, rest) = mail.split_once(header).unwrap_or_else(|| panic!("no {header} in {mail}"));
    rest.split_once("\n\n").unwrap().1.lines().take_while(|line| !line.starts_with("--"))
}

pub fn test(server: &Client, id: i64) -> Value {
    server.post(&format!("/deliveries/destinations/{id}/test"), Value::Null)["last_error"].clone()
}

#[test]
fn the_report_is_mailed_once_through_an_outage_with_its_workbook() {
    let smtp = Receiver::smtp();
    let server = lab(&smtp.flags());
    let _second = Server::start_on(server.database.clone(), &smtp.flags());
    let week = fetch(&server, "last").json()["period"].clone();
    let midweek = week["from"].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap()
        + chrono::Days::new(3);
    server.post_jobs(offence(1, "n7", midweek));
    let to = "u1@example.org, u2@example.org";
    add_destination(&server, json!({"kind": "mail", "address": to, "report": "Mon 00:00", "alerts": false}));

    smtp.set(Health::HangingUp);
    server.database.sql(
        "update destinations set created_at = '2020-01-01'; update clusters set created_at = '2020-01-01'",
    );
    wait_for_error(&server, "did not take it");
    smtp.set(Health::Refusing);
    wait_for_error(&server, "the disk is full");
    smtp.set(Health::Up);
    wait_until_all_is_sent(&server, 1);

    let [mail] = &smtp.taken()[..] else { panic!("{:?}", smtp.taken()) };
    assert!(mail.starts_with("RCPT TO:<u1@example.org>\nRCPT TO:<u2@example.org>\n"), "{mail}");
    assert_says(
        mail,
        &format!("Subject: lab: week {}, 1 offender and 4 failures\n", week["name"].as_str().unwrap()),
    );
    for kind in ["text/plain", "text/html"] {
        assert_says(part(mail, kind).map(|line| line.trim_end_matches('=')).collect::<String>(), "n7 (new)");
    }
    let workbook = STANDARD.decode(part(mail, ".xlsx\"").collect::<String>()).unwrap();
    assert_eq!(sheet(&workbook, "Failures").len(), 1 + 4);
}

#[test]
fn an_alert_is_one_mail_and_a_test_is_the_real_report() {
    let smtp = Receiver::smtp();
    let server = lab(&smtp.flags());
    let id =
        add_destination(&server, json!({"kind": "mail", "address": "u1@example.org", "report": "Mon 07:00"}));
    server.post_jobs(offence(1, "n7", hours_ago(1)));
    let alert = smtp.wait_for(1).remove(0).replace("=\n", "");
    assert_says(&alert, "Subject: lab: new offender n7\n");
    assert_says(&alert, &format!("{}/clusters/lab/nodes/n7", server.process.url));

    assert_eq!(test(&server, id), Value::Null);
    let [_, report] = &smtp.taken()[..] else { panic!("{:?}", smtp.taken()) };
    assert_says(report, "Subject: Test: lab: week ");
}

#[test]
fn nothing_is_sent_in_the_clear_unless_that_is_asked_for() {
    let smtp = Receiver::smtp();
    let starttls =
        smtp.flags().into_iter().map(|flag| if flag == "none" { "starttls" } else { flag }).collect();
    let login = [smtp.flags(), vec!["--smtp-user", "u1"]].concat();
    for (flags, cause) in [(starttls, "STARTTLS"), (login, "give away its password")] {
        let flags: Vec<_> = flags;
        let server = lab(&flags);
        let id = add_destination(&server, json!({"kind": "mail", "address": "u1@example.org"}));
        assert_says(test(&server, id), cause);
    }
    assert_eq!(smtp.taken(), [""; 0]);
}

#[test]
fn a_refused_recipient_keeps_the_mail_from_nobody_else() {
    let smtp = Receiver::smtp();
    smtp.set(Health::MailboxFull);
    let server = lab(&smtp.flags());
    let to = "left@example.org, full@example.org, u1@example.org";
    add_destination(&server, json!({"kind": "mail", "address": to}));
    server.post_jobs(offence(1, "n7", hours_ago(1)));
    wait_for_error(&server, "full@example.org: transient error (452)");
    smtp.set(Health::Up);
    wait_until_all_is_sent(&server, 1);
    let envelopes: Vec<_> = smtp.taken().iter().map(|mail| mail.matches("RCPT TO:").count()).collect();
    assert_eq!(envelopes, [1, 1]);
    assert!(smtp.taken()[0].starts_with("RCPT TO:<u1@") && smtp.taken()[1].starts_with("RCPT TO:<full@"));

    server.post_jobs(offence(11, "n8", hours_ago(2)));
    wait_until_all_is_sent(&server, 2);
    assert!(smtp.taken()[2].starts_with("RCPT TO:<full@example.org>\nRCPT TO:<u1@example.org>\n"));
    let destination = &server.get("/deliveries/destinations")["items"][0];
    assert_says(&destination["last_error"], "left@example.org: permanent error (550): no such user");
    assert_eq!(server.metric("rapsheet_failed_deliveries"), 0.0);
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn a_real_mail_server_takes_mail_over_tls_after_a_login() {
    let dir = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=mail \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    stdout_of(Command::new("openssl").args(request.split_whitespace()).current_dir(&dir));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/report/mail_server.py");

    for tls in ["starttls", "tls"] {
        let mut python = Command::new("/usr/bin/python3");
        python.args([script, tls]).current_dir(&dir).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut smtp = python.spawn().unwrap();
        let mut lines = BufReader::new(smtp.stdout.take().unwrap()).lines().map(Result::unwrap);
        let port = lines.next().unwrap();
        let send = |password: &str, trusted: &str| {
            let mut command = rapsheet();
            command.args(["serve", "--listen", "127.0.0.1:0", "--mail-from", "rapsheet@example.org"]);
            command.args([
                "--smtp-host",
                "127.0.0.1",
                "--smtp-port",
                &port,
                "--smtp-tls",
                tls,
                "--smtp-user",
                "u1",
            ]);
            command.env("RAPSHEET_SMTP_PASSWORD", password).env("SSL_CERT_FILE", dir.path().join(trusted));
            command.env("DATABASE_URL", Database::create().url).env("RAPSHEET_ADMIN_TOKEN", ADMIN_TOKEN);
            let serving = Serving::start(command.stdout(Stdio::null()));
            let admin = Client::new(&serving.url, Some(ADMIN_TOKEN));
            let to = "left@example.org, u2@example.org, jürg@example.org";
            admin.post("/deliveries/destinations", json!({"kind": "mail", "address": to}));
            test(&admin, 1)
        };
        assert_says(send("pass wörd", "nothing.pem"), "certificate");
        assert_says(send("wrong", "certificate.pem"), "(535)");
        assert_says(
            send("pass wörd", "certificate.pem"),
            "the others have the mail, but the mail server refused left@",
        );
        drop(smtp.stdin.take());
        assert!(smtp.wait().unwrap().success());
        assert_eq!(
            lines.collect::<Vec<_>>(),
            ["u2@example.org jürg@example.org: Test: rapsheet can reach you"]
        );
    }
}
