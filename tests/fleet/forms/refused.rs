use super::*;

const TYPED: &str = "</textarea>\"$1 <b>";

/// The page that comes back, the field that it marks, and what it says.
#[track_caller]
fn refusal(reply: &Reply) -> (Html, Vec<String>, String) {
    assert_eq!(reply.status, 422, "{}", reply.text());
    let page = html(reply);
    let (fields, reason) = (attributes(&page, "[aria-invalid]", "name"), text(&page, "form [role=alert]"));
    (page, fields, reason)
}

fn without_keys(form: &Form) -> Vec<(&str, &str)> {
    let fields = form.fields.iter().filter(|(name, _)| name != "once");
    itertools::sorted(fields.map(|(name, value)| (name.as_str(), value.as_str()))).collect()
}

#[test]
fn a_bad_value_is_named_at_its_field_and_the_rest_stays() {
    let (server, signature) = site();
    let long = "x".repeat(5000);
    for (path, selector, typed, reason) in [
        (
            "/admin/clusters",
            "form[action$='/peak']",
            &[("time_zone", "Mars"), ("size", "12")][..],
            "no time zone",
        ),
        ("/admin/clusters", "form[action$='/clusters']", &[("name", "a b"), ("time_zone", TYPED)], "name"),
        ("/admin/clusters", "form[action$='/delete']", &[("name", "pea")], "nothing was deleted"),
        (
            "/clusters/peak/nodes/n1",
            "#action",
            &[("date", "2999-01-01"), ("note", TYPED), ("kind", "fault")],
            "to come",
        ),
        ("/clusters/peak/changes", "#action", &[("nodes", "n[1"), ("note", TYPED)], "bracket"),
        (
            "/clusters/peak/jobs/1",
            "#blame form",
            &[("origin", "n9"), ("blame", "user"), ("note", TYPED)],
            "not among",
        ),
        (&signature, "#fixes form", &[("text", &long), ("user", TYPED)], "this is over the limit"),
    ] {
        let blank = Form::of(&server.page(path), selector);
        let form = typed.iter().fold(blank, |form, (name, value)| form.with(name, value));
        let (page, fields, said) = refusal(&form.send(&server));
        assert!(fields == [typed[0].0] && said.contains(reason), "{path}: {fields:?} {said}");
        assert!(texts(&page, "details:not([open]) [role=alert], form b").is_empty(), "{path}");
        assert_eq!(text(&page, "h1"), text(&server.page(path), "h1"));
        // So it can be refused again.
        assert_eq!(without_keys(&Form::of(&page, selector)), without_keys(&form), "{path}");
    }
}

#[test]
fn a_reason_that_is_no_field_s_heads_the_form() {
    let (server, _) = site();
    let form = Form::of(&server.page("/clusters/peak/jobs/1"), "#blame form").with("note", "a hunch");
    let (page, fields, reason) = refusal(&form.send(&server));
    assert!(fields.is_empty() && reason.starts_with("a correction needs a domain"), "{reason}");
    assert_eq!(attributes(&page, "#blame [name=note]", "value"), ["a hunch"]);
}

#[test]
fn a_refused_edit_still_cannot_overwrite_what_its_author_has_not_seen() {
    let (server, _) = site();
    let selector = "form[action$='/peak']";
    let stale = Form::of(&server.page("/admin/clusters"), selector);
    let (page, ..) = refusal(&stale.with("time_zone", "Mars").send(&server));
    server.api("PATCH", "/clusters/peak", json!({"size": 99})).ok();
    assert_eq!(Form::of(&page, selector).with("time_zone", "Asia/Tokyo").send(&server).status, 409);
}

#[test]
fn a_bad_filter_is_named_at_its_field_and_the_others_hold() {
    let (server, _) = site();
    server.post_jobs([json!({"cluster": "peak", "job_id": "2", "user": "u2"})]);
    let (page, fields, reason) = refusal(&server.send("GET", "/jobs?user=u2&node=n%5B1", &[], &[]));
    assert!(fields == ["node"] && reason.contains("bracket"), "{reason}");
    assert_eq!(attributes(&page, "[name=user], [name=node]", "value"), ["u2", "n[1"]);
    assert_eq!(texts(&page, "tbody th a"), ["2"]);
    let backwards = "/clusters/peak/reports?from=2024-03-09&to=2024-03-01";
    assert_eq!(refusal(&server.send("GET", backwards, &[], &[])).1, ["from"]);
}
