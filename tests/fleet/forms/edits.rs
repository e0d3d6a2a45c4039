use super::*;
use crate::report::receivers::Receiver;

/// Sends a form that is out of date, and gives the page that says so.
#[track_caller]
fn overtaken(form: &Form, server: &Server) -> Html {
    let reply = form.send(server);
    assert_eq!(reply.status, 409, "{}", reply.text());
    html(&reply)
}

#[test]
fn the_later_of_two_edits_is_shown_beside_the_first_and_saved_only_on_request() {
    let (server, signature) = site();
    server.post(&format!("{signature}/fixes"), json!({"text": "Reseat it.\nThen test.", "user": "u1"}));
    server.post("/users", json!({"name": "u1", "role": "viewer"}));
    let (job, receiver) = ("/clusters/peak/jobs/1", Receiver::webhook());
    let add = |settings| server.api("POST", "/deliveries/destinations", settings).ok().json()["id"].take();
    let [mail, hook] = [
        json!({"kind": "mail", "address": "a@example.org", "report": "Tue 08:30", "alerts": false}),
        json!({"kind": "chat", "address": receiver.url()}),
    ]
    .map(|settings| format!("/admin/deliveries/{}", add(settings)));
    server.api("PUT", &format!("{job}/correction"), json!({"origin": ["n2"]})).ok();
    for (path, selector, field, theirs, mine, stored) in [
        (&*signature, ".fix form", "text", "Swap it.", "</textarea>\nReboot.", "text from known_fixes"),
        (&signature, "#identity form", "title", "Bad HBM", "Bad GPU", "max(staff_title) from signatures"),
        (job, "form[action*=correction]", "note", "By dmesg", "By the BMC", "note from corrections"),
        ("/admin/clusters", "form.filters", "size", "400", "512", "size::text from clusters"),
        ("/admin/users", "form.row", "role", "admin", "staff", "role from users"),
        (
            &mail,
            "form.card",
            "address",
            "b@example.org",
            "c@example.org",
            "address from destinations order by id",
        ),
        (&hook, "form.card", "name", "Operators", "On call", "max(name) from destinations"),
    ] {
        let stored = || server.database.sql(&format!("select {stored}")).remove(0);
        let mut form = Form::of(&server.page(path), selector);
        if field == "role" {
            form = form.with("action", "role");
        }
        assert_eq!(form.with(field, theirs).send(&server).status, 303, "{field}");
        let page = overtaken(&form.with(field, mine), &server);
        assert_eq!(texts(&page, "#theirs .prose"), [theirs]);
        assert_eq!(stored(), theirs);
        assert_eq!(Form::of(&page, "#yours").send(&server).status, 303, "{field}");
        assert_eq!(stored(), mine);
    }
    assert_eq!(server.database.sql("select user_name from known_fixes"), ["u1"]);
    assert_eq!(server.database.sql("select origin::text from corrections"), ["{n2}"]);
    let kept = server.database.sql("select coalesce(report, address) from destinations order by id");
    assert_eq!(kept, ["Tue 08:30", &receiver.url()]);
}

#[test]
fn of_edits_at_the_same_moment_one_is_saved() {
    let (server, signature) = site();
    server.post(&format!("{signature}/fixes"), json!({"text": "Reseat it."}));
    let (form, client): (_, &Client) = (&Form::of(&server.page(&signature), ".fix form"), &server);
    let mut statuses = std::thread::scope(|scope| {
        let edit = |text| scope.spawn(move || form.with("text", text).send(client).status);
        ["a", "b", "c", "d"].map(edit).map(|edit| edit.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [303, 409, 409, 409]);
}

#[test]
fn a_fix_is_not_removed_unseen_and_an_edit_outlives_its_removal() {
    let (server, signature) = site();
    let fixes = || server.database.sql("select text from known_fixes");
    server.post(&format!("{signature}/fixes"), json!({"text": "Reseat it."}));
    let form = Form::of(&server.page(&signature), ".fix form");
    form.with("text", "Swap it.").send(&server);

    let page = overtaken(&form.to("/remove"), &server);
    assert_eq!(fixes(), ["Swap it."]);
    assert_eq!(Form::of(&page, "#yours").send(&server).status, 303);
    assert!(fixes().is_empty());

    let page = overtaken(&form.with("text", "Reboot."), &server);
    assert_eq!(text(&page, "h1"), "Someone removed this fix meanwhile");
    assert_eq!(Form::of(&page, "#yours").send(&server).status, 303);
    assert_eq!(fixes(), ["Reboot."]);
}

#[test]
fn adding_a_cluster_that_exists_changes_nothing() {
    let (server, _) = site();
    let before = server.api("PATCH", "/clusters/peak", json!({"size": 400})).ok().json();
    let form = Form::of(&server.page("/admin/clusters"), "form.card").with("time_zone", "Asia/Tokyo");
    for name in ["peak", " Peak "] {
        let page = overtaken(&form.with("name", name), &server);
        assert!(text(&page, "[role=alert]").contains("already a cluster named peak"));
        assert_eq!(attributes(&page, "form.card [name=time_zone]", "value"), ["Asia/Tokyo"]);
    }
    assert_eq!(server.get("/clusters")["items"], json!([before]));
}
