use serde_json::json;

use super::browser::Browser;
use super::{PASSWORD, add_user, refusal_of};
use crate::support::{Server, rapsheet};

const HEADER: &str = "X-Remote-User";
const SECRET_HEADER: &str = "X-Rapsheet-Proxy-Secret";
const SECRET: &str = "what-only-the-proxy-and-the-server-know";

fn behind(proxy: &str, more: &[&str]) -> Server {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{SECRET}\n")).unwrap();
    let flags = ["--trusted-proxy", proxy, "--proxy-user-header", HEADER];
    let server =
        Server::start_with(&[&flags, more, &["--proxy-secret-file", file.path().to_str().unwrap()]].concat());
    server.post("/users", json!({"name": "u1@example.org", "role": "admin"}));
    server
}

fn proxy_to(server: &Server) -> Browser {
    Browser::new(server).with(SECRET_HEADER, SECRET)
}

fn status_as(server: &Server, name: &str, path: &str) -> u16 {
    proxy_to(server).with(HEADER, name).get(path).status
}

#[test]
fn the_header_means_nothing_unless_it_is_configured_and_comes_from_the_proxy() {
    let server = behind("192.0.2.0/24", &[]);
    let unconfigured = Server::start_on(server.database.clone(), &["--trusted-proxy", "127.0.0.1"]);
    for server in [&server, &unconfigured] {
        let browser = proxy_to(server).with(HEADER, "u1@example.org").with("X-Forwarded-For", "192.0.2.1");
        assert!(!browser.is_signed_in());
    }
    assert!(
        refusal_of(rapsheet().args(["serve", "--proxy-user-header", HEADER])).contains("--trusted-proxy")
    );
}

#[test]
fn another_user_of_the_proxys_machine_is_not_believed() {
    let server = behind("127.0.0.1", &["--proxy-default-role", "viewer"]);
    let neighbour = Browser::new(&server).with(HEADER, "u1@example.org");
    assert!(!neighbour.is_signed_in());
    for guess in ["", &SECRET[1..], &SECRET.to_uppercase()] {
        assert!(!neighbour.with(SECRET_HEADER, guess).is_signed_in());
    }
    assert!(neighbour.with(SECRET_HEADER, SECRET).is_signed_in());

    add_user(&server, "u2", "staff");
    for browser in [Browser::new(&server), proxy_to(&server)] {
        browser.with("X-Forwarded-For", "192.0.2.7").sign_in("u2", PASSWORD);
    }
    assert_eq!(server.database.sql("select address from sessions order by id"), ["127.0.0.1", "192.0.2.7"]);
}

#[test]
fn the_header_needs_a_long_secret() {
    let server = Server::start();
    for (secret, cause) in [("", SECRET_HEADER), ("short", "at least 32 characters")] {
        let mut serve = server.command();
        serve.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--trusted-proxy",
            "127.0.0.1",
            "--proxy-user-header",
            HEADER,
        ]);
        assert!(refusal_of(serve.env("RAPSHEET_PROXY_SECRET", secret)).contains(cause));
    }
}

#[test]
fn the_proxy_signs_in_only_enabled_accounts() {
    let server = behind("192.0.2.1, 127.0.0.0/8", &[]);
    assert_eq!(status_as(&server, "U1@example.org", "/admin/users"), 200);
    assert_eq!(status_as(&server, "u2", "/account"), 403);
    assert_eq!(status_as(&server, "", "/account"), 401);
    assert_eq!(
        proxy_to(&server).with(HEADER, "u1@example.org").with(HEADER, "u2").get("/account").status,
        403
    );
    server.api("PATCH", "/users/u1@example.org", json!({"disabled": true})).ok();
    assert_eq!(status_as(&server, "u1@example.org", "/account"), 403);
}

#[test]
fn a_stranger_gets_the_default_role() {
    let server = behind("127.0.0.1", &["--proxy-default-role", "viewer"]);
    assert_eq!(["/account", "/admin/users"].map(|path| status_as(&server, "u2", path)), [200, 403]);
    assert_eq!(server.get("/users/u2")["role"], "viewer");
}
