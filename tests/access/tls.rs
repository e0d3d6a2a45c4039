//! The server's own TLS, with a certificate from the site's own authority.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{refusal_of, stdout_of};
use crate::collect::site::{FAILED, Site, long_log};
use crate::support::{Client, Server, eventually, rapsheet};

/// Writes `NAME-ca.pem`, and that authority's certificate for this machine: `NAME.pem` and `NAME.key`.
fn issue(site: &Site, name: &str) {
    for request in [
        format!("-subj /CN={name} -keyout {name}-ca.key -out {name}-ca.pem"),
        format!(
            "-subj /CN=server -keyout {name}.key -out {name}.pem -CA {name}-ca.pem -CAkey {name}-ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ),
    ] {
        let request = format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes {request}");
        stdout_of(Command::new("openssl").args(request.split_whitespace()).current_dir(site.path("")));
    }
}

/// A server with the certificate `old`, which knows the cluster `c1`, and one without TLS on its database.
fn servers() -> (Site, Server, Server) {
    let (site, plain) = (Site::new(), Server::start());
    plain.post_jobs([json!({"cluster": "c1", "job_id": "1"})]);
    issue(&site, "old");
    let [certificate, key] = ["old.pem", "old.key"].map(|name| site.path(name).display().to_string());
    let server = Server::spawn_on(plain.database.clone(), &["--tls-cert", &certificate, "--tls-key", &key]);
    (site, server, plain)
}

fn exclude(site: &Site, server: &Server, authority: &str) -> Command {
    let mut command = server.command();
    command.args(["exclude", "--cluster", "c1", "--ca-file"]).arg(site.path(&format!("{authority}-ca.pem")));
    command
}

#[test]
#[ignore = "needs openssl"]
fn over_tls_clients_that_trust_the_sites_authority_get_through() {
    let (site, mut server, plain) = servers();
    assert_eq!(stdout_of(&mut exclude(&site, &server, "old")), "");
    assert!(refusal_of(server.command().args(["exclude", "--cluster", "c1"])).contains("--ca-file"));

    site.write("slurm-7.out", long_log());
    site.end_job("7", &[FAILED]);
    site.collect(&server, &["--ca-file", site.path("old-ca.pem").to_str().unwrap()]);
    assert_eq!(plain.get("/clusters/c1/jobs/7")["diagnosis"]["cause"]["domain"], "node");

    let refusal = Client::new(&server.url.replace("https", "http"), None).send("GET", "/healthz", &[], &[]);
    assert_eq!((refusal.status, refusal.text().contains("https://")), (400, true));

    // A client that never begins its handshake does not hold up the stop.
    let _silent = std::net::TcpStream::connect(server.url.trim_start_matches("https://")).unwrap();
    server.process.signal(Signal::SIGTERM);
    assert!(server.process.wait().success());
}

#[test]
#[ignore = "needs openssl"]
fn over_tls_a_renewed_certificate_is_served_once_its_key_is_there() {
    let (site, server, _plain) = servers();
    let works = |authority| exclude(&site, &server, authority).output().unwrap().status.success();
    issue(&site, "new");
    fs::rename(site.path("new.pem"), site.path("old.pem")).unwrap();
    eventually("the misfit is noticed", || server.process.log().contains("keeping the old certificate"));
    assert_eq!([works("old"), works("new")], [true, false]);

    fs::remove_file(site.path("old.key")).unwrap();
    std::os::unix::fs::symlink(site.path("new.key"), site.path("old.key")).unwrap();
    eventually("the new one is served", || server.process.log().contains("the renewed certificate"));
    assert_eq!([works("old"), works("new")], [false, true]);
}

#[test]
#[ignore = "needs openssl"]
fn over_tls_a_start_with_unfit_files_names_the_cause() {
    let site = Site::new();
    issue(&site, "a");
    let both = ["a.key", "a.pem"].map(|name| fs::read_to_string(site.path(name)).unwrap()).concat();
    site.write("both.pem", format!("\u{feff}{}", both.replace('\n', "\r\n")));
    for (flags, cause) in [
        ("--tls-cert none.pem", "cannot read none.pem"),
        ("--tls-cert a.key", "a.key holds no PEM certificate"),
        ("--tls-cert a.pem", "a.pem holds no PEM private key"),
        ("--tls-cert a.pem --tls-key a-ca.key", "does not fit"),
        ("--tls-cert both.pem --public-url http://localhost", "--public-url starts with https://"),
    ] {
        let mut serve = rapsheet();
        serve.args(["serve", "--listen", "127.0.0.1:0", "--data-dir", "data"]).args(flags.split(' '));
        let refusal = refusal_of(serve.current_dir(site.path("")));
        assert!(refusal.contains(cause), "{refusal}");
    }
}
