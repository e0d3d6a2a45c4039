use std::io::{Seek, Write};

use serde_json::{Value, json};

use super::browser::{Browser, texts};
use super::{PASSWORD, add_user, signed_in, stdout_of};
use crate::support::Server;

fn server_with_u1(flags: &[&str]) -> Server {
    let server = Server::start_with(flags);
    add_user(&server, "u1", "staff");
    server
}

#[test]
fn a_piped_password_is_kept_as_an_argon2_hash_and_signs_in() {
    let server = Server::start();
    let mut input = tempfile::tempfile().unwrap();
    write!(input, "\u{feff}{PASSWORD}\r\n").and_then(|()| input.rewind()).unwrap();
    stdout_of(server.command().args(["user", "add", "U1", "--password-stdin"]).stdin(input));
    assert!(server.database.sql("select password_hash from users")[0].starts_with("$argon2id$"));
    assert!(signed_in(&server, " u1 ").is_signed_in());
}

#[test]
fn a_wrong_name_and_a_wrong_password_look_the_same() {
    let server = server_with_u1(&[]);
    server.post("/users", json!({"name": "u2", "role": "staff"}));
    let mut browser = Browser::new(&server);
    for (name, password) in [("u1", "wrong"), ("u1", ""), ("u2", ""), ("u3", PASSWORD), ("<b>\0", PASSWORD)] {
        let reply = browser.sign_in(name, password);
        assert_eq!((reply.status, reply.header("set-cookie")), (401, ""));
        assert_eq!(texts(&reply, "[role=alert]"), ["The name or the password is wrong."]);
    }
}

#[test]
fn guessing_is_throttled_on_all_servers_without_locking_the_owner_out() {
    let flags = ["--trusted-proxy", "127.0.0.1"];
    let server = server_with_u1(&flags);
    let twin = Server::start_on(server.database.clone(), &flags);
    let mut guesser = Browser::new(&server).with("X-Forwarded-For", "192.0.2.7");
    let statuses: Vec<_> = (0..60).map(|_| guesser.sign_in("u1", "a guess").status).collect();
    assert_eq!(statuses, [vec![401; 5], vec![429; 55]].concat());

    // Only the last hop is the proxy's word.
    let mut disguised = Browser::new(&twin).with("X-Forwarded-For", "192.0.2.99, 192.0.2.7");
    let refusal = disguised.sign_in("u1", PASSWORD);
    assert_eq!(refusal.status, 429);
    assert!((1..=900).contains(&refusal.header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(
        Browser::new(&server).with("X-Forwarded-For", "192.0.2.8").sign_in("u1", PASSWORD).status,
        303
    );

    server.database.sql("update sign_in_attempts set resets_at = resets_at - interval '15 minutes'");
    assert_eq!(guesser.sign_in("u1", PASSWORD).status, 303);
}

#[test]
fn a_new_password_ends_every_lock_out_of_its_account_and_of_no_other() {
    let server = server_with_u1(&["--trusted-proxy", "127.0.0.1"]);
    add_user(&server, "u2", "staff");
    let from = |host: u8| Browser::new(&server).with("X-Forwarded-For", &format!("192.0.2.{host}"));
    let guess = |name, host, times| (0..times).for_each(|_| drop(from(host).sign_in(name, "a guess")));
    guess("u2", 1, 5);
    guess("u1", 1, 110);
    (2..=10).for_each(|host| guess("u1", host, 5));
    assert_eq!([1, 2, 11].map(|host| from(host).sign_in("u1", PASSWORD).status), [429; 3]);

    let (mut owner, new) = (from(1), "another long phrase");
    owner.follow(server.post("/users/u1/links", Value::Null)["url"].as_str().unwrap());
    assert_eq!(owner.submit("/account/password", &[("password", new), ("again", new)]).status, 303);
    assert_eq!([1, 2, 11].map(|host| from(host).sign_in("u1", new).status), [303; 3]);
    assert_eq!(from(1).sign_in("u2", PASSWORD).status, 429);
}

#[test]
fn right_passwords_are_not_throttled() {
    let server = server_with_u1(&[]);
    assert!((0..7).all(|_| signed_in(&server, "u1").is_signed_in()));
}

#[test]
fn a_session_holds_on_every_server_until_it_expires() {
    let server = server_with_u1(&["--session-lifetime", "2h"]);
    let browser = signed_in(&server, "u1");
    assert!(browser.at(&Server::start_on(server.database.clone(), &[])).is_signed_in());
    server.database.sql("update sessions set expires_at = expires_at - interval '2 hours'");
    assert!(!browser.is_signed_in());
}

#[test]
fn a_session_can_be_ended_by_its_owner_or_an_admin() {
    let server = server_with_u1(&[]);
    let ends = |action: &dyn Fn(&mut Browser)| {
        let browser = signed_in(&server, "u1");
        assert!(browser.is_signed_in());
        action(&mut browser.clone());
        assert!(!browser.is_signed_in());
    };
    ends(&|same| drop(same.submit("/sign-out", &[])));
    ends(&|_| drop(signed_in(&server, "u1").submit("/account/sign-out-elsewhere", &[])));
    ends(&|_| drop(server.api("DELETE", "/users/u1/sessions", Value::Null).ok()));
    ends(&|_| drop(stdout_of(server.command().args(["user", "disable", "u1"]))));
    assert_eq!(Browser::new(&server).sign_in("u1", PASSWORD).status, 401);
    stdout_of(server.command().args(["user", "enable", "u1"]));
    ends(&|_| drop(stdout_of(server.command().args(["user", "remove", "u1"]))));
}

#[test]
fn changing_a_password_needs_the_old_one_and_ends_other_sessions() {
    let server = server_with_u1(&[]);
    let (mut here, elsewhere) = (signed_in(&server, "u1"), signed_in(&server, "u1"));
    let mut change = |current, password, again| {
        let reply = here
            .submit("/account/password", &[("current", current), ("password", password), ("again", again)]);
        texts(&reply, "[role=alert]").concat()
    };
    let new = "ein anderes Paßwort";
    assert_eq!(change("wrong", new, new), "The current password is wrong.");
    assert_eq!(change(PASSWORD, new, "a slip"), "The two new passwords differ.");
    assert_eq!(change(PASSWORD, "short", "short"), "a password needs 12 to 256 characters");
    assert_eq!(change(PASSWORD, new, new), "");
    assert_eq!((here.is_signed_in(), elsewhere.is_signed_in()), (true, false));
    assert_eq!(
        [PASSWORD, new].map(|password| Browser::new(&server).sign_in("u1", password).status),
        [401, 303]
    );
}

#[test]
fn signing_in_returns_to_the_wanted_page_but_never_to_another_site() {
    let server = server_with_u1(&[]);
    let lands_on = |next| {
        let fields = [("name", "u1"), ("password", PASSWORD), ("next", next)];
        Browser::new(&server).submit("/sign-in", &fields).header("location").to_owned()
    };
    assert_eq!(lands_on("/signatures?cluster=alps"), "/signatures?cluster=alps");
    for foreign in ["https://example.org/", "//example.org", "/\\example.org", "/\t/example.org", "/a\nb"] {
        assert_eq!(lands_on(foreign), "/");
    }
}

#[test]
fn the_cookie_is_kept_from_scripts_and_within_the_public_address() {
    let server = server_with_u1(&["--public-url", "https://hpc.example.org/rapsheet/"]);
    let reply = Browser::new(&server).submit("/rapsheet/sign-in", &[("name", "u1"), ("password", PASSWORD)]);
    assert_eq!(reply.header("location"), "/rapsheet/");
    let attributes: Vec<_> = reply.header("set-cookie").split("; ").skip(1).collect();
    assert_eq!(attributes, ["HttpOnly", "SameSite=Lax", "Secure", "Path=/rapsheet", "Max-Age=604800"]);
}
