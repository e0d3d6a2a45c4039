//! Destinations, and deliveries through outages, restarts and a second server.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use scraper::Html;
use serde_json::{Value, json};

use super::mail::test;
use super::receivers::{Health, Receiver};
use super::{EAGER, add_destination, assert_says, each, hours_ago, items, lab, offence};
use crate::support::{Server, eventually};
use crate::triage::html::{attributes, follow, submit, text};

pub fn wait_for_error(server: &Server, words: &str) {
    eventually(&format!("a delivery shows {words:?}"), || {
        server.get("/deliveries")["items"][0]["last_error"].to_string().contains(words)
    });
}

pub fn wait_until_all_is_sent(server: &Server, count: usize) {
    eventually("all is sent", || {
        let deliveries = server.get("/deliveries");
        items(&deliveries).len() == count && items(&deliveries).iter().all(|it| !it["sent_at"].is_null())
    });
}

#[test]
fn alerts_outlast_an_outage_and_a_restart_and_two_servers_send_each_once() {
    let (mut server, hook) = (Server::spawn_on(lab(&[]).database, &EAGER), Receiver::webhook());
    hook.set(Health::HangingUp);
    add_destination(&server, json!({"kind": "webhook", "address": hook.url()}));
    server.post_jobs(offence(10, "n1", hours_ago(1)));
    wait_for_error(&server, "could not be reached");
    hook.set(Health::Refusing);
    wait_for_error(&server, "503");
    let page = server.send("GET", "/admin/deliveries", &[], &[]).ok().text();
    assert_says(&page, "the webhook answered 503");
    let shown =
        [page, server.get("/deliveries/destinations").to_string(), server.get("/actions").to_string()];
    assert!(!(shown.concat() + &server.process.log()).contains("private-part"));
    server.process.kill();

    let [one, other] = [(); 2].map(|()| Server::start_on(server.database.clone(), &EAGER));
    other.post_jobs(offence(20, "n2", hours_ago(2)));
    hook.set(Health::Up);
    wait_until_all_is_sent(&one, 2);
    assert_eq!(each(&hook.wait_for_json(2), "nodes").into_iter().sorted().collect_vec(), ["n1", "n2"]);
    assert_eq!(one.get("/deliveries/destinations")["items"][0]["last_error"], Value::Null);
}

#[test]
fn a_delivery_that_fails_for_a_week_is_given_up() {
    let (server, hook) = (lab(&EAGER), Receiver::webhook());
    hook.set(Health::Refusing);
    add_destination(&server, json!({"kind": "chat", "address": hook.url()}));
    server.post_jobs(offence(10, "n1", hours_ago(1)));
    wait_for_error(&server, "503");
    server.database.sql("update deliveries set created_at = now() - interval '8 days'");
    eventually("it is given up", || server.get("/deliveries")["items"][0]["due_at"].is_null());
    assert_says(server.send("GET", "/admin/deliveries", &[], &[]).ok().text(), "given up");
}

#[test]
fn the_page_adds_tests_and_removes_a_destination() {
    let (server, hook) = (lab(&[]), Receiver::webhook());
    let submit = |path: &str, fields: &str| {
        let form = [("Content-Type", "application/x-www-form-urlencoded")];
        let answer = server.send("POST", &format!("/admin/deliveries{path}"), &form, fields.as_bytes());
        server.send("GET", answer.header("location"), &[], &[]).ok().text()
    };
    submit("", &format!("kind=webhook&address={}&alerts=true&cluster=&anonymous=false", hook.url()));
    assert_says(submit("/1/test", ""), "The test was sent");
    assert_eq!(hook.wait_for_json(1)[0]["kind"], "test");
    assert_says(submit("/1/remove", ""), "No destinations yet");

    let added =
        submit("", "kind=mail&address=u1@example.org;+U+<u2@example.org>&day=Friday&time=16:30&cluster=lab");
    assert_says(&added, "u1@example.org, u2@example.org");
    assert_says(&added, "Fri 16:30");
    assert_says(submit("/2/test", ""), "u2@example.org: no mail server is set");
}

#[test]
fn a_destination_that_cannot_work_is_refused() {
    let (server, hook) = (lab(&[]), Receiver::webhook());
    let address = "u1@example.org";
    for (settings, status, cause) in [
        (json!({"kind": "mail", "address": "u1"}), 422, "no list of mail addresses"),
        (json!({"kind": "mail", "address": "u1@example.org\r\nBcc: u2@example.org"}), 422, "no list of mail"),
        (json!({"kind": "webhook", "address": "example.org"}), 422, "starts with https://"),
        (json!({"kind": "chat", "address": hook.url(), "report": "Mon 07:00"}), 422, "only by mail"),
        (json!({"kind": "mail", "address": address, "report": "weekly"}), 422, "as in Mon 07:00"),
        (json!({"kind": "mail", "address": address, "alerts": false}), 422, "alerts, the report or both"),
        (json!({"kind": "mail", "address": address, "cluster": "lob"}), 404, "no cluster named"),
    ] {
        assert_says(server.api("POST", "/deliveries/destinations", settings).problem(status), cause);
    }
}

#[test]
fn a_webhook_gets_nothing_before_its_retry_after() {
    let in_two_hours = (Utc::now() + TimeDelta::hours(2)).format("%a, %d %b %Y %T GMT");
    let dated = format!("503 Service Unavailable\r\nRetry-After: {in_two_hours}").leak();
    for answer in ["429 Too Many Requests\r\nRetry-After: 7200", dated] {
        let (server, hook) = (lab(&EAGER), Receiver::webhook());
        hook.set(Health::Answering(answer));
        let id = add_destination(&server, json!({"kind": "webhook", "address": hook.url()}));
        server.post_jobs(offence(10, "n1", hours_ago(1)));
        wait_for_error(&server, &answer[..3]);
        hook.set(Health::Up);
        server.post_jobs(offence(20, "n2", hours_ago(2)));
        eventually("a second alert is queued", || items(&server.get("/deliveries")).len() == 2);
        for delivery in items(&server.get("/deliveries")) {
            let due: DateTime<Utc> = delivery["due_at"].as_str().expect("it waits").parse().unwrap();
            assert!(due > hours_ago(-1) && due <= hours_ago(-2) + TimeDelta::minutes(1), "{delivery}");
        }
        assert_eq!(hook.taken(), [""; 0]);
        test(&server, id);
        wait_until_all_is_sent(&server, 2);
    }
}

#[test]
fn a_webhook_that_is_gone_gets_nothing_until_a_test_succeeds() {
    let (server, hook, witness) = (lab(&EAGER), Receiver::webhook(), Receiver::webhook());
    hook.set(Health::Answering("410 Gone"));
    let id = add_destination(&server, json!({"kind": "webhook", "address": hook.url()}));
    server.post_jobs(offence(10, "n1", hours_ago(1)));
    wait_for_error(&server, "410");
    assert_eq!(server.get("/deliveries")["items"][0]["due_at"], Value::Null);
    assert_eq!(server.metric("rapsheet_failed_deliveries"), 1.0);

    hook.set(Health::Up);
    add_destination(&server, json!({"kind": "webhook", "address": witness.url()}));
    server.post_jobs(offence(20, "n2", hours_ago(2)));
    witness.wait_for(1);
    assert_eq!(test(&server, id), Value::Null);
    server.post_jobs(offence(30, "n3", hours_ago(3)));
    assert_eq!(each(&hook.wait_for_json(2), "nodes"), ["", "n3"]);
}

#[test]
fn a_workflow_of_teams_gets_a_card() {
    let (server, hook) = (lab(&EAGER), Receiver::webhook());
    let address = format!("{}/workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sig=x", hook.url());
    add_destination(&server, json!({"kind": "chat", "address": address}));
    server.post_jobs(offence(10, "n1", hours_ago(1)));
    let message = hook.wait_for_json(1).remove(0);
    assert_eq!(message["type"], "message");
    assert_eq!(message["attachments"][0]["contentType"], "application/vnd.microsoft.card.adaptive");
    let card = &message["attachments"][0]["content"];
    assert_eq!(card["type"], "AdaptiveCard");
    assert_eq!(card["body"][0]["inlines"][0]["text"], "lab: new offender n1");
    assert_eq!(card["actions"][0]["url"], format!("{}/clusters/lab/nodes/n1", server.process.url));
}

#[test]
fn a_deleted_cluster_takes_its_alerts_along() {
    let (server, hook) = (lab(&EAGER), Receiver::webhook());
    hook.set(Health::Refusing);
    add_destination(&server, json!({"kind": "webhook", "address": hook.url()}));
    server.post_jobs(offence(10, "n1", hours_ago(1)));
    wait_for_error(&server, "503");
    server.api("DELETE", "/clusters/lab", Value::Null).ok();
    assert_eq!(server.get("/deliveries")["items"], json!([]));
}

#[test]
fn a_destination_is_named_and_mended_without_losing_what_waits() {
    let (server, wrong, right) = (lab(&EAGER), Receiver::webhook(), Receiver::webhook());
    wrong.set(Health::Refusing);
    add_destination(&server, json!({"kind": "webhook", "address": wrong.url()}));
    server.post_jobs(offence(10, "n1", hours_ago(1)));
    wait_for_error(&server, "503");
    let page = format!("/admin/deliveries/{}", server.get("/deliveries/destinations")["items"][0]["id"]);
    let save = |address: &str| {
        let typed = [("kind", "webhook"), ("alerts", "true"), ("name", "On call"), ("address", address)];
        submit(&server, &page, &[&typed[..], &[("shown_at", &page)]].concat())
    };

    let refused = Html::parse_document(&save("pager").text());
    assert_eq!(attributes(&refused, "[aria-invalid]", "value"), ["pager"]);
    assert_eq!(attributes(&refused, "input[name=name]", "value"), ["On call"]);
    assert!(text(&follow(&server, &save("")), "#destinations tbody th").contains("On call"));
    assert!(!server.send("GET", &page, &[], &[]).ok().text().contains("private-part"));
    wait_for_error(&server, "503");

    follow(&server, &save(&right.url()));
    assert_eq!(each(&right.wait_for_json(1), "nodes"), ["n1"]);
}
