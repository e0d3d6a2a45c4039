//! Compressed logs, archives and documents: every door reads them or refuses them by name.

use std::fs;

use serde_json::Value;
use tempfile::tempdir;

use crate::support::{Server, gzip, rapsheet};

const CRASH: &str = "srun: error: n2: task 1: Segmentation fault (core dumped)\n";
const XZ: &[u8] = b"\xfd7zXZ\0\0\x04\xe6\xd6\xb4\x46";

fn readable() -> [Vec<u8>; 3] {
    [gzip(CRASH), zstd::encode_all(CRASH.as_bytes(), 1).unwrap(), gzip(gzip(CRASH))]
}

fn refused() -> [(Vec<u8>, &'static str); 7] {
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(CRASH.len() as u64);
    archive.append_data(&mut header, "slurm-7.out", CRASH.as_bytes()).unwrap();
    [
        (XZ.to_vec(), "with xz"),
        (gzip(XZ), "with xz"),
        (b"BZh91AY&SY\x19\x93\x9b\x6b\0\0".to_vec(), "with bzip2"),
        (b"PK\x03\x04\x14\0\0\0\x08\0".to_vec(), "a zip archive"),
        (rust_xlsxwriter::Workbook::new().save_to_buffer().unwrap(), "xlsx"),
        (gzip(archive.into_inner().unwrap()), "a tar archive"),
        (gzip(gzip(gzip(CRASH))), "several times"),
    ]
}

#[test]
fn the_server_unpacks_without_being_told() {
    let server = Server::start();
    for (job, body) in readable().iter().enumerate() {
        let path = format!("/clusters/c/jobs/{job}/logs/out");
        assert_eq!(server.put_log(&path, body).ok().json()["diagnosis"]["failed"], true);
        assert_eq!(server.api("GET", &path, Value::Null).ok().text(), CRASH);
        assert_eq!(
            server.send("POST", "/api/v1/diagnose", &[], body).ok().json()["diagnosis"]["failed"],
            true
        );
        assert!(server.send("POST", "/diagnose/file", &[], body).ok().text().contains("Segmentation fault"));
    }
}

#[test]
fn the_server_names_what_it_refuses_and_keeps_the_job() {
    let server = Server::start();
    for (job, (body, name)) in refused().iter().enumerate() {
        let path = format!("/clusters/c/jobs/{job}");
        assert!(server.put_log(&format!("{path}/logs/out?state=FAILED"), body).problem(415).contains(name));
        let job = server.get(&path);
        assert_eq!(job["state"], "FAILED");
        assert!(job["no_log_reason"].as_str().unwrap().contains(name), "{job}");
        assert!(server.send("POST", "/api/v1/diagnose", &[], body).problem(415).contains(name));
        let page = server.send("POST", "/diagnose/file", &[], body);
        assert!(page.status == 415 && page.text().contains(name), "{}", page.text());
    }
    assert_eq!(server.database.sql("select count(*) from logs"), ["0"]);
}

#[test]
fn the_limit_holds_for_what_is_unpacked_untold() {
    let server = Server::start_with(&["--max-log-size=1MiB"]);
    let bomb = gzip(gzip(vec![b'x'; 1 << 20]).repeat(64));
    assert!(server.put_log("/clusters/c/jobs/1/logs/out", bomb).problem(413).contains("1.0 MiB"));
}

#[test]
fn analyze_names_what_it_refuses() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("log");
    for (bytes, name) in refused() {
        fs::write(&path, bytes).unwrap();
        let output = rapsheet().arg("analyze").arg(&path).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && errors.contains(name), "{name}: {errors}");
    }
}
