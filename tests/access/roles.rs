//! Each role against each route. Routes are found, not listed, so that a new one is tested at once.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{actions_of, client_with_new_token};
use crate::operations::history;
use crate::support::{Client, Reply, Server, ndjson};

/// The owner is that of the history's job. `tests/owner` shows that they reach no other.
const ROLES: [&str; 5] = ["upload", "viewer", "staff", "admin", "owner"];
const EVERYONE: &[&str] = &ROLES;
const UPLOADERS: &[&str] = &["upload", "staff", "admin"];
const READERS: &[&str] = &["viewer", "staff", "admin"];
const STAFF: &[&str] = &["staff", "admin"];
const OWNER_AND_READERS: &[&str] = &["owner", "viewer", "staff", "admin"];
const OWNER_AND_STAFF: &[&str] = &["owner", "staff", "admin"];
const ADMINS: &[&str] = &["admin"];

/// The first pattern that matches a method and a path says who is let in.
const POLICY: &[(&str, &[&str])] = &[
    (r"\w+ /(admin|users|tokens|actions)(/.*)?", ADMINS),
    (r"\w+ .*/deliveries(/.*)?", ADMINS),
    (r"(PATCH|DELETE) /clusters/\{\}", ADMINS),
    (r"DELETE /clusters/\{\}/jobs/\{\}|POST .*/jobs/\{\}/delete", ADMINS),
    (r"GET /openapi.json|GET /clusters/\{\}(/exclude)?", EVERYONE),
    (
        r"POST /jobs|PUT .*/logs/\{\}|POST .*/events|POST .*/node-logs|PUT .*/(quiet-jobs|node-sizes)",
        UPLOADERS,
    ),
    (r"GET .*/logs/\{\}.*", OWNER_AND_STAFF),
    (r"GET /(jobs)?|GET /clusters/\{\}/(why|jobs|jobs/\{\}(/why)?)", OWNER_AND_READERS),
    (r"GET .*|POST /diagnose(/file)?", READERS),
    (r".*", STAFF),
];

fn allowed(method: &str, template: &str) -> &'static [&'static str] {
    let route = format!("{method} {}", PARAMETER.replace_all(template, "{}"));
    let matches = |pattern| Regex::new(&format!("^({pattern})$")).unwrap().is_match(&route);
    POLICY.iter().find(|(pattern, _)| matches(pattern)).unwrap().1
}

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[^}]*\}").unwrap());
static NAMED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"/([\w-]+)/\{[^}]*\}").unwrap());

struct Site {
    server: Server,
    signature: String,
    clients: [(&'static str, Client); 5],
}

impl Site {
    fn start() -> Self {
        let server = Server::start();
        history::make(&server);
        let token = |role| json!({"role": role, "user": (role == "owner").then_some("u1")});
        let clients = ROLES.map(|role| (role, client_with_new_token(&server, token(role))));
        Self { signature: history::signature_path(&server), clients, server }
    }

    /// A path that names things of the history, so that no 404 hides a missing check.
    fn fill(&self, template: &str) -> String {
        let filled = NAMED.replace_all(template, |found: &Captures| match &found[1] {
            "signatures" => self.signature.clone(),
            "clusters" => "/clusters/alps".into(),
            "jobs" => "/jobs/41".into(),
            "logs" => "/logs/out".into(),
            "nodes" => "/nodes/n002".into(),
            "aliases" => "/aliases/gpu-b".into(),
            "users" => "/users/u1".into(),
            "reports" => "/reports/2026-W10".into(),
            other => format!("/{other}/1"),
        });
        filled.into_owned()
    }

    /// Every operation of the API, with a body that its schema accepts. Deletions come last.
    fn operations(&self) -> Vec<Operation> {
        let document = self.server.get("/openapi.json");
        let mut operations = vec![Operation::new(self, "GET", "/openapi.json", Value::Null)];
        for (template, methods) in document["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let mut body =
                    example(&document, &operation["requestBody"]["content"]["application/json"]["schema"]);
                if let Some(text) = body.get_mut("text") {
                    // A fix that is there already is not written again.
                    *text = json!(format!("{method} {template}"));
                }
                let mut found = Operation::new(self, &method.to_uppercase(), template, body);
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                let required = parameters.filter(|it| it["in"] == "query" && it["required"] == true);
                for (index, parameter) in required.enumerate() {
                    let separator = if index == 0 { '?' } else { '&' };
                    found.path += &format!("{separator}{}=1", parameter["name"].as_str().unwrap());
                }
                operations.push(found);
            }
        }
        operations.sort_by_key(|it| (it.method == "DELETE", std::cmp::Reverse(it.template.len())));
        assert!(operations.len() > 30);
        operations
    }
}

struct Operation {
    method: String,
    template: String,
    path: String,
    body: Value,
}

impl Operation {
    fn new(site: &Site, method: &str, template: &str, body: Value) -> Self {
        Self { method: method.into(), template: template.into(), path: site.fill(template), body }
    }

    fn call(&self, client: &Client) -> Reply {
        client.api(&self.method, &self.path, self.body.clone())
    }
}

/// The least value of a schema.
fn example(document: &Value, schema: &Value) -> Value {
    if let Some(reference) = schema["$ref"].as_str() {
        return example(document, document.pointer(&reference[1..]).unwrap());
    }
    if let Some(parts) = schema["allOf"].as_array() {
        return parts.iter().flat_map(|part| example(document, part).as_object().cloned().unwrap()).collect();
    }
    if !schema["oneOf"].is_null() {
        return example(document, &schema["oneOf"][0]);
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required.map(|name| (name, example(document, &schema["properties"][name]))).collect()
        }
        Some("array") => json!([example(document, &schema["items"])]),
        Some("string") if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("string") if schema["format"] == "date-time" => json!("2026-03-03T00:00:00Z"),
        Some("string") => json!("alps"),
        Some("boolean") => json!(false),
        Some(_) => json!(1),
        None => Value::Null,
    }
}

fn misjudged(role: &str, is_allowed: bool, status: u16) -> Option<String> {
    let is_right = if is_allowed { !matches!(status, 401 | 403 | 500..) } else { status == 403 };
    (!is_right).then(|| format!("{status} for {role}"))
}

#[test]
fn the_api_lets_in_exactly_the_roles_of_the_policy() {
    let site = Site::start();
    let mut faults = Vec::new();
    for operation in site.operations() {
        let Operation { method, template, .. } = &operation;
        for stranger in [None, Some("rapsheet_unknown")] {
            operation.call(&site.server.client(stranger)).problem(401);
        }
        for (role, client) in &site.clients {
            let fault =
                misjudged(role, allowed(method, template).contains(role), operation.call(client).status);
            faults.extend(fault.map(|fault| format!("{method} {template}: {fault}")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_staff_action_in_the_api_is_recorded_and_nothing_else() {
    let site = Site::start();
    let (_, admin) = &site.clients[3];
    let mut recorded = 0;
    for operation in site.operations() {
        let Operation { method, template, body, .. } = &operation;
        let roles = allowed(method, template);
        let succeeded = operation.call(admin).status < 300;
        let before = std::mem::replace(&mut recorded, actions_of(&site.server, "token admin").len());
        let changes_nothing = *body == json!({}) && method == "PATCH";
        if roles != UPLOADERS && !changes_nothing {
            let is_action = succeeded && method != "GET" && roles != READERS;
            assert_eq!(recorded - before, usize::from(is_action), "{method} {template}");
        }
    }
    assert!(recorded > 10);
}

#[test]
fn a_change_that_cannot_be_recorded_is_not_made() {
    let site = Site::start();
    site.server.database.sql("alter table actions add check (false) not valid");
    let tables = "clusters users sessions sign_in_links destinations signatures signature_history known_fixes \
                  node_events corrections site_changes switches";
    let dump = tables.split(' ').map(|table| format!("select t::text from {table} t order by 1;"));
    let dump = dump.collect::<String>()
        + "select id from runs order by 1; select (id, revoked_at)::text from tokens order by 1";
    let (mut refused, mut faults) = (0, Vec::new());
    for operation in site.operations() {
        let Operation { method, template, .. } = &operation;
        if method != "GET" && [STAFF, ADMINS].contains(&allowed(method, template)) {
            let before = site.server.database.sql(&dump);
            refused += usize::from(operation.call(&site.server).status == 500);
            if site.server.database.sql(&dump) != before {
                faults.push(format!("{method} {template}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(refused > 10, "{refused}");
}

/// Pages have no OpenAPI document, so their paths are read from the routers' source.
fn page_templates() -> Vec<String> {
    let route = Regex::new(r#"\.route\(\s*"(/[^"]*)""#).unwrap();
    let files = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/server/web/pages/**/*.rs")).unwrap();
    let source: String = files.map(|file| std::fs::read_to_string(file.unwrap()).unwrap()).collect();
    let templates = route.captures_iter(&source).map(|found| found[1].to_owned());
    templates.filter(|template| !template.starts_with("/static/")).collect()
}

/// A form is parsed before its sender is judged, so this tries several until one fits.
fn page_status(client: &Client, method: &str, path: &str) -> u16 {
    let kind = [("Content-Type", "application/x-www-form-urlencoded")];
    let forms = ["", "text=x", "into=x", "kind=drained&nodes=n002", "logs=1"];
    let mut statuses = forms.iter().map(|form| client.send(method, path, &kind, form.as_bytes()).status);
    statuses.find(|status| *status != 422 || method == "GET").unwrap_or(422)
}

#[test]
fn pages_keep_out_the_roles_that_the_api_does() {
    let site = Site::start();
    let templates = page_templates();
    let mut faults = Vec::new();
    for (method, template) in itertools::iproduct!(["GET", "POST"], &templates) {
        let status = |client: &Client| page_status(client, method, &site.fill(template));
        match status(&site.server.client(None)) {
            405 => continue,
            status => assert_eq!(status, 401, "{method} {template}"),
        }
        for (role, client) in &site.clients {
            let is_allowed = *role != "upload" && allowed(method, template).contains(role);
            faults.extend(
                misjudged(role, is_allowed, status(client)).map(|it| format!("{method} {template}: {it}")),
            );
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_token_tied_to_a_cluster_reaches_no_other() {
    let site = Site::start();
    let tied = client_with_new_token(&site.server, json!({"role": "upload", "cluster": "jura"}));
    let owner =
        client_with_new_token(&site.server, json!({"role": "owner", "user": "u1", "cluster": "jura"}));
    for operation in site.operations().iter().filter(|it| it.template.starts_with("/clusters/{")) {
        let statuses = [&tied, &owner].map(|client| operation.call(client).status);
        assert_eq!(statuses, [403; 2], "{} {}", operation.method, operation.template);
    }
    let records = ["alps", "jura"].map(|cluster| json!({"cluster": cluster, "job_id": "42"}));
    assert!(tied.post_ndjson("/jobs", &ndjson(records)).status >= 400);
    site.server.api("GET", "/clusters/alps/jobs/42", Value::Null).problem(404);
    site.server.get("/clusters/jura/jobs/42");

    assert_eq!(owner.get("/jobs")["items"], json!([]));
    owner.api("GET", "/jobs?cluster=alps", Value::Null).problem(403);
    assert_eq!(owner.send("GET", history::JOB, &[], &[]).status, 404);
}

#[test]
fn no_route_tells_an_owner_of_another_users_job() {
    let site = Site::start();
    let stranger = client_with_new_token(&site.server, json!({"role": "owner", "user": "u2"}));
    let calls = site.operations().into_iter().filter(|it| it.method == "GET" && it.path != "/openapi.json");
    let calls = calls.map(|it| format!("/api/v1{}", it.path));
    let paths: Vec<_> = calls.chain(page_templates().iter().map(|it| site.fill(it))).collect();
    let tells = |client: &Client, path: &str| {
        let text = client.send("GET", path, &[], &[]).text();
        ["wärme", "egmentation", "n002", "new compiler"].iter().any(|word| text.contains(word))
    };
    let leaks: Vec<_> = paths.iter().filter(|path| tells(&stranger, path)).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
    assert!(paths.iter().filter(|path| tells(&site.server, path)).count() > 15);
}

#[test]
fn a_token_tied_to_a_user_writes_only_their_runs() {
    let site = Site::start();
    let tied = client_with_new_token(&site.server, json!({"role": "upload", "user": "u2"}));
    let before = site.server.get(history::JOB);
    for path in ["41/logs/forged", "41/logs/forged?user=u2", "42/logs/out?user=u1"] {
        tied.put_log(&format!("/clusters/alps/jobs/{path}"), "Killed\n").problem(403);
    }
    assert!(
        tied.api("POST", "/jobs", json!({"cluster": "alps", "job_id": "41", "state": "COMPLETED"})).status
            >= 400
    );
    assert_eq!(site.server.get(history::JOB), before);

    tied.put_log("/clusters/alps/jobs/43/logs/out", "Killed\n").ok();
    assert_eq!(site.server.get("/clusters/alps/jobs/43")["user"], "u2");
}
