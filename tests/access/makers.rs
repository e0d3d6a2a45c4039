//! What an admin has made ends with their right to make it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::browser::{Browser, texts};
use super::{add_user, client_with_new_token, signed_in, stdout_of};
use crate::operations::first_schema;
use crate::support::{Client, Server};

fn works(client: &Client) -> bool {
    client.api("GET", "/openapi.json", Value::Null).status == 200
}

/// A server with the admin `u1`, and tokens of theirs: admin, staff, viewer and upload.
fn server_with_tokens() -> (Server, [Client; 4]) {
    let server = Server::start();
    add_user(&server, "u1", "admin");
    let mut maker = signed_in(&server, "u1");
    let tokens = ["admin", "staff", "viewer", "upload"].map(|role| {
        let page = maker.submit("/admin/tokens", &[("name", &format!("for-{role}")), ("role", role)]).ok();
        server.client(Some(&texts(&page, "#secret").concat()))
    });
    (server, tokens)
}

#[test]
fn a_token_may_do_no_more_than_its_maker() {
    let (server, tokens) = server_with_tokens();
    let of_nobody = server.client(Some(&stdout_of(server.command().args(["token", "create"]))));
    for (change, revoked, working) in [
        (json!({"role": "admin"}), 0, [true, true, true, true]),
        (json!({"role": "staff"}), 1, [false, true, true, true]),
        (json!({"role": "viewer"}), 2, [false, false, true, false]),
        (json!({"disabled": true}), 1, [false; 4]),
        (json!({"disabled": false, "role": "admin"}), 0, [false; 4]),
    ] {
        let changed = server.api("PATCH", "/users/u1", change.clone()).ok().json();
        assert_eq!(tokens.each_ref().map(works), working, "{change}");
        assert_eq!(changed["revoked_tokens"].as_array().unwrap().len(), revoked, "{change}");
    }
    assert!(works(&of_nobody));
}

#[test]
fn tokens_and_links_made_through_a_token_end_with_the_account_too() {
    let (server, [admin, ..]) = server_with_tokens();
    add_user(&server, "u2", "admin");
    let child = server.client(admin.post("/tokens", json!({"role": "admin"}))["token"].as_str());
    let link_by =
        |client: &Client| client.post("/users/u2/links", Value::Null)["url"].as_str().unwrap().to_owned();
    let (theirs, another) = (link_by(&child), link_by(&server));
    let unrelated = client_with_new_token(&server, json!({"role": "admin"}));

    let told = server.command().args(["user", "remove", "u1"]).output().unwrap().stderr;
    let told = String::from_utf8(told).unwrap();
    assert_eq!([&admin, &child, &unrelated].map(works), [false, false, true]);
    assert!(told.contains("for-upload (upload)") && told.contains("a collector keeps its jobs"), "{told}");
    assert_eq!([theirs, another].map(|link| Browser::new(&server).follow(&link).status), [410, 303]);
}

#[test]
fn the_page_names_the_tokens_before_and_after() {
    let (server, _) = server_with_tokens();
    add_user(&server, "u2", "admin");
    let mut admin = signed_in(&server, "u2");
    let asking = "form[data-confirm*='for-upload (upload)'] button";
    assert_eq!(texts(&admin.get("/admin/users"), asking), ["Change", "Disable", "Remove"]);
    let page = admin.submit("/admin/users/u1", &[("action", "disable")]).ok();
    assert!(texts(&page, "[role=alert]").concat().contains("for-upload (upload)"));
    assert!(texts(&page, asking).is_empty());
}

#[test]
fn an_upgrade_revokes_the_tokens_of_those_who_have_left() {
    let database = first_schema();
    database.sql(
        "insert into users (name, role, disabled) values ('here', 'admin', false), ('off', 'admin', true),
             ('demoted', 'staff', false);
         insert into tokens (hash, name, role, created_by) values
             ('1', 'kept', 'admin', 'here'), ('2', 'parent', 'admin', 'off'), ('3', 'child', 'admin', 'token parent'),
             ('4', 'grandchild', 'upload', 'token child'), ('5', 'above', 'admin', 'demoted'),
             ('6', 'within', 'upload', 'demoted'), ('7', 'orphan', 'viewer', 'removed'),
             ('8', 'typed', 'admin', 'command line (root)'), ('9', 'scripted', 'admin', 'admin token'),
             ('10', 'heir', 'staff', 'token kept')",
    );
    let server = Server::start_on(Arc::new(database), &[]);
    let active = || server.database.sql("select name from tokens where revoked_at is null order by id");
    assert_eq!(active(), ["kept", "within", "typed", "scripted", "heir"]);
    assert_eq!(
        server.get("/actions")["items"][0]["summary"],
        "revoked the token 7 (orphan), which removed made"
    );
    server.api("DELETE", "/users/here", Value::Null).ok();
    assert_eq!(active(), ["within", "typed", "scripted"]);
}
