use serde_json::{Value, json};

use super::{client_with_new_token, refusal_of, stdout_of};
use crate::support::{ADMIN_TOKEN, Client, Server};

fn status(client: &Client) -> u16 {
    client.api("GET", "/openapi.json", Value::Null).status
}

#[test]
fn a_token_from_the_command_line_works_at_once_until_it_is_revoked() {
    let server = Server::start();
    let token = stdout_of(server.command().args(["token", "create", "grafana", "--role", "viewer"]));
    let client = server.client(Some(&token));
    assert_eq!(status(&client), 200);

    stdout_of(server.command().args(["token", "revoke", "grafana"]));
    assert_eq!(status(&client), 401);
    let list = stdout_of(server.command().args(["token", "list"]));
    let row: Vec<_> = list.lines().nth(1).unwrap().split_whitespace().take(6).collect();
    assert_eq!(row, ["1", "grafana", "viewer", "any", "any", "revoked"]);
}

#[test]
fn a_name_that_two_tokens_share_revokes_neither() {
    let server = Server::start();
    let twins = [(); 2].map(|()| client_with_new_token(&server, json!({"name": "epilog", "role": "upload"})));
    assert!(refusal_of(server.command().args(["token", "revoke", "epilog"])).contains("give one id"));
    stdout_of(server.command().args(["token", "revoke", "1"]));
    assert_eq!(twins.each_ref().map(status), [401, 200]);
}

#[test]
fn no_secret_is_stored_listed_or_logged() {
    let server = Server::spawn(&["--log-level", "debug"]);
    let token = server.post("/tokens", json!({"role": "admin"}))["token"].as_str().unwrap().to_owned();
    let listed = server.client(Some(&token)).get("/tokens").to_string();
    let stored = server.database.sql("select tokens::text from tokens; select actions::text from actions");
    let random_part = token.strip_prefix("rapsheet_").unwrap();
    for text in [listed, stored.concat(), server.process.log()] {
        assert!(!text.contains(random_part) && !text.contains(ADMIN_TOKEN), "{text}");
    }
}

#[test]
fn a_token_expires() {
    let server = Server::start();
    let client =
        server.client(Some(&stdout_of(server.command().args(["token", "create", "--expires-in", "1h"]))));
    assert_eq!(status(&client), 200);
    server.database.sql("update tokens set expires_at = expires_at - interval '61 minutes'");
    assert_eq!(status(&client), 401);
}

#[test]
fn only_a_whole_bearer_token_gets_in() {
    let server = Server::start();
    let status_with = |value: String| {
        server.client(None).send("GET", "/api/v1/openapi.json", &[("Authorization", &value)], &[]).status
    };
    assert_eq!(status_with(format!("bearer  {ADMIN_TOKEN}")), 200);
    for wrong in ["Bearer ", "Bearer rapsheet_00", ADMIN_TOKEN, &format!("Basic {ADMIN_TOKEN}")] {
        assert_eq!(status_with(wrong.into()), 401, "{wrong}");
    }
}

#[test]
fn a_token_that_would_not_be_what_was_asked_for_is_refused() {
    let server = Server::start();
    for (token, cause) in [
        (json!({"role": "staff", "cluster": "alps"}), "only an upload token"),
        (json!({"role": "owner", "cluster": "alps"}), "needs a user"),
        (json!({"role": "upload", "clustre": "alps"}), "unknown field"),
        (json!({"role": "upload", "user": " "}), "one line"),
        (json!({"role": "upload", "name": "a\u{1b}[2J"}), "one line"),
        (json!({"role": "upload", "expires_at": "2020-01-01T00:00:00Z"}), "in the future"),
    ] {
        let detail = server.api("POST", "/tokens", token).problem(422);
        assert!(detail.contains(cause), "{detail}");
    }
    assert_eq!(server.get("/tokens")["items"], json!([]));
}
