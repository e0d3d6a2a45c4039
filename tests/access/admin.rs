use serde_json::{Value, json};

use super::browser::{Browser, texts};
use super::{actions_of, add_user, signed_in, stdout_of};
use crate::support::Server;

fn admin_browser(flags: &[&str]) -> (Server, Browser) {
    let server = Server::start_with(flags);
    add_user(&server, "u1", "admin");
    let browser = signed_in(&server, "u1");
    (server, browser)
}

#[test]
fn an_admin_invites_promotes_and_removes_a_user() {
    let (server, mut admin) = admin_browser(&[]);
    let page = admin.submit("/admin/users", &[("name", "u2"), ("role", "viewer")]).ok();
    assert_eq!(page.header("cache-control"), "no-store");
    let mut invited = Browser::new(&server);
    invited.follow(&texts(&page, "#secret")[0]);
    assert_eq!(invited.get("/admin/users").status, 403);
    admin.submit("/admin/users/u2", &[("role", "admin"), ("action", "role")]);
    assert_eq!(invited.get("/admin/users").status, 200);
    admin.submit("/admin/users/u2", &[("role", "admin"), ("action", "remove")]);
    assert!(!invited.is_signed_in());

    let expected = [
        "added the user u2 as viewer",
        "made a sign-in link for u2",
        "changed u2 from viewer to admin",
        "removed the user u2",
    ];
    assert_eq!(actions_of(&server, "u1"), expected);
}

#[test]
fn an_admin_says_whose_jobs_are_an_accounts_own() {
    let (server, mut admin) = admin_browser(&[]);
    let stored = || server.get("/users/u2")["cluster_user"].clone();
    server.post("/users", json!({"name": "u2", "role": "owner", "cluster_user": "Ab12"}));
    server.api("PATCH", "/users/u2", json!({"role": "viewer"})).ok();
    assert_eq!(stored(), "Ab12");
    server.api("PATCH", "/users/u2", json!({"cluster_user": null})).ok();
    assert_eq!(stored(), Value::Null);
    admin.submit("/admin/users/u2", &[("action", "cluster-user"), ("cluster_user", " 1234 ")]);
    assert_eq!(stored(), "1234");
    stdout_of(server.command().args(["user", "cluster-user", "u2", "ef56"]));
    assert!(
        server.api("PATCH", "/users/u2", json!({"cluster_user": "a b"})).problem(422).contains("one word")
    );
    assert_eq!(stored(), "ef56");
    assert_eq!(actions_of(&server, "u1"), ["set the cluster user of u2 to 1234"]);
}

#[test]
fn among_thousands_of_owners_staff_come_first_and_anyone_is_found() {
    let (server, admin) = admin_browser(&[]);
    server.database.sql(
        "insert into users (name, role, cluster_user) select 'o' || n, 'owner', 'C' || n from generate_series(1, 3000) n",
    );
    let shown = |query| texts(&admin.get(&format!("/admin/users{query}")).ok(), "tbody th a");
    let first = shown("");
    assert_eq!((first.len(), first[0].as_str()), (200, "u1"));
    assert_eq!([shown("?find=O999"), shown("?find=c999")], [["o999"], ["o999"]]);
}

#[test]
fn an_admin_cannot_lock_themselves_out() {
    let (_server, mut admin) = admin_browser(&[]);
    for action in ["role", "disable", "remove"] {
        assert_eq!(admin.submit("/admin/users/u1", &[("action", action), ("role", "staff")]).status, 409);
    }
    admin.get("/admin/users").ok();
}

#[test]
fn a_bad_account_is_refused_with_its_cause() {
    let (server, _) = admin_browser(&[]);
    for (account, status, cause) in [
        (json!({"name": "U1", "role": "staff"}), 409, "already a user named u1"),
        (json!({"name": "token epilog", "role": "staff"}), 422, "letters, digits"),
        (json!({"name": "u2", "role": "upload"}), 422, "is for tokens"),
        (json!({"name": "u2", "role": "staff", "password": "short"}), 422, "12 to 256"),
    ] {
        let detail = server.api("POST", "/users", account).problem(status);
        assert!(detail.contains(cause), "{detail}");
    }
}

#[test]
fn a_token_is_shown_once_and_its_name_stays_text() {
    let (server, mut admin) = admin_browser(&[]);
    let name = "<img src=x> \"epilog\"";
    let fields = [("name", name), ("role", "upload"), ("cluster", "alps"), ("user", ""), ("days", "30")];
    let secret = texts(&admin.submit("/admin/tokens", &fields).ok(), "#secret").concat();
    let client = server.client(Some(&secret));
    client.get("/openapi.json");

    let page = admin.get("/admin/tokens");
    assert!(!page.text().contains(&secret));
    assert_eq!(texts(&page, "tbody th"), [name]);
    assert_eq!(
        texts(&admin.get("/admin/actions"), "td.wrap")[0],
        format!("created the upload token 1 ({name})")
    );
    admin.submit("/admin/tokens/1/revoke", &[]);
    client.api("GET", "/openapi.json", Value::Null).problem(401);
}

#[test]
fn a_cluster_is_set_up_and_deleted_only_by_its_typed_name() {
    let (server, mut admin) = admin_browser(&[]);
    let mut save = |zone, size| {
        admin.submit("/admin/clusters", &[("name", "alps"), ("time_zone", zone), ("size", size)]).status
    };
    assert_eq!(
        [save("Mars/Olympus", ""), save("UTC", "many"), save("Europe/Zurich", "5000")],
        [422, 422, 303]
    );

    assert_eq!(admin.submit("/admin/clusters/alps/delete", &[("name", "alp")]).status, 422);
    assert_eq!(texts(&admin.get("/admin/clusters"), "h2 a"), ["alps"]);
    assert_eq!(admin.submit("/admin/clusters/alps/delete", &[("name", "alps")]).status, 303);
    assert!(texts(&admin.get("/admin/clusters"), "h2 a").is_empty());
    let expected = ["set the cluster alps to the zone Europe/Zurich, size 5000", "deleted the cluster alps"];
    assert_eq!(actions_of(&server, "u1"), expected);
}

#[test]
fn a_write_from_another_site_changes_nothing() {
    let (server, admin) = admin_browser(&["--public-url", "https://hpc.example.org"]);
    let add = |browser: &mut Browser| browser.submit("/admin/users", &[("name", "u2"), ("role", "admin")]);
    for (header, value) in [
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
        ("Origin", "https://example.org"),
        ("Origin", "null"),
    ] {
        let mut forged = admin.with(header, value);
        assert!(add(&mut forged).problem(403).contains("another site"));
        forged.send("POST", "/api/v1/users/u1/links", "").problem(403);
    }
    server.api("GET", "/users/u2", Value::Null).problem(404);
    add(&mut admin.with("Origin", "https://hpc.example.org")).ok();
}
