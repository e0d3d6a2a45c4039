//! A reader such as `head` leaves before a command has printed everything.

use std::{fs, io};

use tempfile::tempdir;

use crate::support::Server;

#[test]
fn a_command_does_its_work_and_keeps_its_exit_status() {
    let (server, folder) = (Server::start(), tempdir().unwrap());
    fs::write(folder.path().join("jobs.txt"), "JobID|State|NodeList\n7|FAILED|g01\n").unwrap();
    fs::write(folder.path().join("out"), "Segmentation fault\n").unwrap();
    for (arguments, status) in [
        ("import --cluster c jobs.txt", 0),
        ("import --cluster c out", 1),
        ("upload --cluster c --job-id 8 out jobs.txt", 0),
        ("analyze out", 0),
        ("rules list", 0),
        ("reanalyze", 0),
        ("backup saved", 0),
        ("token list", 0),
        ("user list", 0),
        ("link", 0),
    ] {
        let (reader, closed) = io::pipe().unwrap();
        drop(reader);
        let mut command = server.command();
        command.current_dir(folder.path()).args(arguments.split(' '));
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(command.status().unwrap().code(), Some(status), "{arguments}");
    }
    assert_eq!(server.database.sql("select count(*) from runs"), ["2"]);
    assert_eq!(server.database.sql("select count(*) from logs"), ["2"]);
}
