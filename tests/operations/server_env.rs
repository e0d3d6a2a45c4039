//! Commands find the installed service's database.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{DataDir, stop};
use crate::access::{refusal_of, stdout_of};
use crate::support::{Database, Server, rapsheet};

/// The program on a machine whose `server.env` holds this text.
fn installed(dir: &DataDir, settings: &str) -> Command {
    fs::write(dir.file("server.env"), settings).unwrap();
    let mut command = rapsheet();
    command.env("RAPSHEET_SERVER_ENV", dir.file("server.env"));
    command
}

#[test]
fn commands_take_the_services_database_and_settings() {
    let (server, dir) = (Server::start(), DataDir::new());
    let settings = format!(
        "# Ours\r\nRAPSHEET_MAIL_FROM=Ops Desk <ops@example.org>\r\nDATABASE_URL=\"{}\"\r\n\
         RAPSHEET_PUBLIC_URL = https://hpc.example.org/rapsheet\r\nRAPSHEET_RULES_DIR={}\r\n",
        server.database.url,
        dir.file("site-rules").display()
    );
    // First, since it alone would not write to this machine's default database if it missed the file.
    stdout_of(installed(&dir, &settings).arg("backup").arg(dir.file("backup")));
    let token = stdout_of(installed(&dir, &settings).args(["token", "create"]));
    server.client(Some(&token)).get("/openapi.json");
    assert!(
        stdout_of(installed(&dir, &settings).arg("link")).starts_with("https://hpc.example.org/rapsheet/")
    );
    assert!(refusal_of(installed(&dir, &settings).arg("reanalyze")).contains("site-rules"));

    let own =
        stdout_of(installed(&dir, &settings).arg("link").env("RAPSHEET_PUBLIC_URL", "https://example.org"));
    assert!(own.starts_with("https://example.org/"), "{own}");
}

#[test]
fn the_services_data_directory_is_found_unless_a_database_is_named() {
    let dir = DataDir::new();
    let (serving, admin) = dir.serve();
    let settings = format!("RAPSHEET_DATA_DIR={}", dir.path.display());
    stdout_of(installed(&dir, &settings).args(["token", "create", "found"]));
    let other = Database::create();
    stdout_of(installed(&dir, &settings).args(["token", "create", "other", "--database-url", &other.url]));
    assert_eq!(other.sql("select name from tokens"), ["other"]);

    let settings = format!("DATABASE_URL={}", other.url);
    stdout_of(installed(&dir, &settings).args(["token", "create", "named", "--data-dir"]).arg(&dir.path));
    let tokens = admin.get("/tokens");
    let names: Vec<&Value> = tokens["items"].as_array().unwrap().iter().map(|token| &token["name"]).collect();
    assert_eq!(names, ["named", "found"]);
    stop(serving);
}

#[test]
fn settings_that_cannot_be_read_stop_the_command() {
    let dir = DataDir::new();
    let refusal = refusal_of(rapsheet().args(["token", "create", "--server-env"]).arg(dir.parent.path()));
    assert!(refusal.contains("cannot read the service's settings") && refusal.contains("sudo"), "{refusal}");
}
