//! The collector follows files and a journal. Each call of `collect` is a restart.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::process::Command;

use super::*;
use crate::collect::site::{Site, failed, succeeded};
use crate::support::{Server, gzip};

fn storm(node: &str, seconds: Range<i64>) -> String {
    seconds
        .map(|second| kernel(node, second, "sshd: a private matter") + &kernel(node, second, OFF_BUS))
        .collect()
}

struct Followed {
    site: Site,
    server: Server,
}

impl Followed {
    fn new() -> Self {
        let site = Site::new();
        site.write("log/n1", "");
        Self { site, server: Server::start() }
    }

    fn append(&self, name: &str, text: &str) {
        let file = File::options().create(true).append(true).open(self.site.path(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.site.path(from), self.site.path(to)).unwrap();
    }

    fn command(&self) -> Command {
        let mut command = self.site.collector(&self.server);
        command.args(["--once", "--only-node-logs", "--cluster=c1", "--syslog"]).arg(self.site.path("log"));
        command
    }

    /// Empties the table first, so that a line that is sent twice shows.
    #[track_caller]
    fn check_sends(&self, count: u64) {
        self.server.database.sql("delete from node_lines");
        succeeded(&mut self.command());
        assert_eq!(
            self.server.database.sql("select coalesce(sum(count), 0)::text from node_lines"),
            [count.to_string()]
        );
    }
}

#[test]
fn each_line_is_sent_once_and_only_when_it_is_whole() {
    let followed = Followed::new();
    let (start, rest) = (storm("n1", 0..5), storm("n1", 5..6));
    followed.append("log/n1", &(start + &rest[..rest.len() - 9]));
    followed.check_sends(5);
    followed.check_sends(0);
    followed.append("log/n1", &rest[rest.len() - 9..]);
    followed.append("log/n2", &storm("n2", 0..2));
    followed.check_sends(3);
}

#[test]
fn a_renamed_file_is_read_to_its_end_and_then_the_new_one() {
    let followed = Followed::new();
    followed.append("log/n1", &storm("n1", 0..5));
    followed.check_sends(5);
    followed.rename("log/n1", "log/n1.1");
    followed.append("log/n1.1", &storm("n1", 5..7));
    followed.check_sends(2);
    followed.append("log/n1", "");
    followed.append("log/n1.1", &storm("n1", 7..8));
    followed.check_sends(1);
    followed.append("log/n1.1", &storm("n1", 8..9));
    followed.append("log/n1", &storm("n1", 9..30));
    followed.check_sends(22);
    followed.check_sends(0);
}

#[test]
fn nothing_is_lost_to_truncation_or_to_rotations_while_the_collector_is_down() {
    let followed = Followed::new();
    followed.append("log/n1", &storm("n1", 0..5));
    followed.check_sends(5);
    followed.site.write("log/n1-20240101", storm("n1", 0..7));
    followed.site.write("log/n1", storm("n1", 7..20));
    followed.check_sends(15);
    followed.site.write("log/n1", storm("n1", 20..21));
    followed.check_sends(1);
    followed.site.write("log/n1.2.gz", gzip(storm("n1", 20..24)));
    followed.site.write("log/n1.1", storm("n1", 24..30));
    followed.site.write("log/n1", storm("n1", 30..31));
    followed.check_sends(10);
}

#[test]
fn lines_wait_in_the_spool_for_a_server_that_is_away_and_only_those_that_mean_something() {
    let followed = Followed::new();
    followed.append("log/n1", &storm("n1", 0..5));
    failed(followed.command().env("RAPSHEET_TOKEN", "a-token-that-the-server-does-not-know"));
    let parcel = fs::read_to_string(followed.site.spooled("outbox")[0].join("parcel.json")).unwrap();
    assert!(parcel.contains(OFF_BUS) && !parcel.contains("private"));
    fs::remove_file(followed.site.path("log/n1")).unwrap();
    followed.check_sends(5);
}

#[test]
#[ignore = "needs systemd-journal-remote"]
fn a_real_journal_is_followed_from_its_cursor() {
    let followed = Followed::new();
    fs::create_dir(followed.site.path("journal")).unwrap();
    let write = |entries: &[(i64, &str)]| {
        let entry = |&(second, fields): &(i64, &str)| {
            let (micros, boot) = (at(second).timestamp_micros(), "1".repeat(32));
            format!(
                "__REALTIME_TIMESTAMP={micros}\n__MONOTONIC_TIMESTAMP={}\n_BOOT_ID={boot}\nSYSLOG_IDENTIFIER=kernel\n{fields}\nMESSAGE={OFF_BUS}\n\n",
                second + 1
            )
        };
        let export = followed.site.write("export", entries.iter().map(entry).collect::<String>());
        succeeded(
            Command::new("/lib/systemd/systemd-journal-remote")
                .arg("-o")
                .arg(followed.site.path("journal/all.journal"))
                .arg(export),
        );
        followed.server.database.sql("delete from node_lines");
        succeeded(
            followed
                .command()
                .env("PATH", "/usr/bin:/bin")
                .arg("--journal")
                .arg(followed.site.path("journal")),
        );
        stored(&followed.server, &["node", "writer", "count"])
    };
    let (real, forged) = ("_HOSTNAME=n1\n_TRANSPORT=kernel", "_HOSTNAME=n2\n_TRANSPORT=syslog\n_UID=1000");
    assert_eq!(write(&[(0, real), (1, real), (2, forged)]), json!([["n2", "user", 1], ["n1", "kernel", 2]]));
    assert_eq!(write(&[(3, real)]), json!([["n1", "kernel", 1]]));
    assert_eq!(write(&[]), json!([]));
}
