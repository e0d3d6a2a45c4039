//! Who gets in, and what each may do.

mod admin;
mod browser;
mod links;
mod makers;
mod passwords;
mod providers;
mod proxy;
mod roles;
mod tls;
mod tokens;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Client, Server};
use browser::Browser;

const PASSWORD: &str = "correct horse battery";

/// The standard output of a command that must succeed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// The standard error of a command that must fail.
#[track_caller]
pub fn refusal_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "it succeeded: {}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}

fn client_with_new_token(server: &Server, token: Value) -> Client {
    server.client(server.post("/tokens", token)["token"].as_str())
}

fn add_user(server: &Server, name: &str, role: &str) {
    server.post("/users", json!({"name": name, "role": role, "password": PASSWORD}));
}

fn signed_in(server: &Server, name: &str) -> Browser {
    let mut browser = Browser::new(server);
    assert_eq!(browser.sign_in(name, PASSWORD).status, 303);
    browser
}

/// What is recorded of this actor, oldest first.
fn actions_of(server: &Server, actor: &str) -> Vec<String> {
    let list = server.get(&format!("/actions?actor={}", actor.replace(' ', "+")));
    let actions = list["items"].as_array().unwrap().iter().rev();
    actions.map(|action| action["summary"].as_str().unwrap().to_owned()).collect()
}
