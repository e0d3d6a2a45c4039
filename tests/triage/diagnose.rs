use serde_json::{Value, json};

use super::*;

const TICKET: &str = include_str!("six-jobs.txt");

fn ask(server: &Server, text: impl AsRef<[u8]>) -> Value {
    server.send("POST", "/api/v1/diagnose", &[], text.as_ref()).ok().json()
}

fn paste(server: &Server, text: &str) -> Html {
    Html::parse_document(&submit(server, "/diagnose", &[("text", &text.replace('\n', "\r\n"))]).ok().text())
}

/// Sends a form as a browser would, with these values in the fields that are empty, and as the cluster.
fn send(server: &Server, page: &Html, form: &str, typed: &[(&str, &str)]) -> Reply {
    let sent = format!("{form} :is(textarea, input:not([type=checkbox]), [checked])[name]");
    let field = |field: scraper::ElementRef<'_>| {
        let name = field.attr("name").unwrap().to_owned();
        let value = field.attr("value").map_or_else(|| field.text().collect(), String::from);
        let typed = typed.iter().find(|(key, _)| *key == name && (value.is_empty() || name == "cluster"));
        (name, typed.map_or(value, |(_, value)| value.to_string()))
    };
    let fields: Vec<_> = page.select(&Selector::parse(&sent).unwrap()).map(field).collect();
    let mut fields: Vec<_> = fields.iter().map(|(name, value)| (&**name, &**value)).collect();
    fields.extend(typed.iter().filter(|(name, _)| *name == "new_cluster"));
    submit(server, &attributes(page, form, "action")[0], &fields)
}

/// Saves, and confirms the plans if the page asks.
fn save(server: &Server, review: &Html, typed: &[(&str, &str)]) -> Reply {
    let reply = send(server, review, "#review", typed);
    if reply.status != 200 {
        return reply;
    }
    send(server, &Html::parse_document(&reply.text()), "#review", &[])
}

/// Pastes and saves a text, and gives the page that follows.
fn save_text(server: &Server, text: &str, typed: &[(&str, &str)]) -> Html {
    follow(server, &save(server, &paste(server, text), typed))
}

fn refusal(reply: &Reply) -> String {
    assert_eq!(reply.status, 422, "{}", reply.text());
    text(&Html::parse_document(&reply.text()), ".notice.bad")
}

fn undo(server: &Server, page: &Html) {
    let undone = follow(server, &send(server, page, "[action$='/undo']", &[]));
    assert_eq!(text(&undone, ".notice.good"), "The save is undone.");
}

fn facts(server: &Server, id: &str, fields: &[&str]) -> Value {
    let job = server.get(&format!("{C}/jobs/{id}"));
    fields.iter().map(|field| job[field].clone()).collect()
}

fn stored(server: &Server) -> Value {
    server.get("/jobs?sort=at")["items"].clone()
}

#[test]
fn a_paste_finds_earlier_jobs_and_the_known_fix_and_stores_nothing() {
    let server = Server::start();
    server
        .post_jobs([job("1", 1, json!({"log": ecc_error("n02")})), job("2", 2, json!({"log": NO_LIBRARY}))]);
    server.post(&format!("/signatures/{}/fixes", signature_of(&server, "1")), json!({"text": "Drain it."}));

    let answer = ask(&server, ecc_error("n44"));
    assert_eq!(answer["diagnosis"]["origin"][0]["name"], "n44");
    assert_eq!([each(&answer["similar"], "cluster"), each(&answer["similar"], "job_id")], [["c1"], ["1"]]);
    assert_eq!(
        (each(&answer["known_fixes"], "text"), &answer["near_matches"]),
        (vec!["Drain it."], &json!([]))
    );
    let utf16: Vec<u8> =
        format!("\u{feff}{}", ecc_error("n44")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(ask(&server, utf16), answer);

    let page = paste(&server, &ecc_error("n44").replace(' ', "\u{a0}"));
    assert_eq!([text(&page, ".fix .prose"), text(&page, "tbody th a")], ["Drain it.", "1"]);
    assert_eq!(each(&stored(&server), "job_id"), ["1", "2"]);
    server.api("GET", &format!("{C}/nodes/n44"), Value::Null).problem(404);
}

#[test]
fn an_unseen_error_gets_near_matches() {
    let server = Server::start();
    let known = exception("main", "RuntimeError: halo exchange buffer overflowed during tracer advection");
    server.post_jobs([job("1", 1, json!({"log": known})), job("2", 2, json!({"log": NO_LIBRARY}))]);
    let alike = exception("main", "RuntimeError: halo exchange buffer overflowed during momentum advection");
    for text in [&*alike, "the halo exchange buffer overflowed, it says"] {
        let answer = ask(&server, text);
        assert_eq!(each(&answer["near_matches"], "signature_id"), [signature_of(&server, "1")], "{text}");
        assert_eq!(texts(&paste(&server, text), ".near li").len(), 1);
    }
    assert_eq!(
        ask(&server, exception("main", "RuntimeError: the buffer is frozen"))["near_matches"],
        json!([])
    );
    assert_eq!(ask(&server, "")["diagnosis"]["failed"], false);
}

#[test]
fn a_ticket_is_split_and_saved_to_its_repeat_offender() {
    let server = Server::start();
    let answer = ask(&server, TICKET);
    let ids = each(&answer["jobs"], "job_id");
    assert_eq!(ids[..4], ["81204", "81377", "81590", "81733"]);
    let days = ["12", "14", "16", "18", "20", "22"].map(|day| format!("2019-03-{day}"));
    assert_eq!(each(&answer["jobs"], "date"), days);
    assert_eq!(answer["repeats"], json!([{"node": "c3-0c1s4n1", "job_ids": ["81204", "81590"]}]));

    for _ in 0..2 {
        let review = paste(&server, TICKET);
        assert_eq!(attributes(&review, "[name=job_id]", "value"), ids);
        assert_eq!(texts(&review, "h2 .badge"), ["stand-in id"; 2]);
        let saved = follow(&server, &save(&server, &review, &[("cluster", "c1")]));
        assert_eq!(
            [text(&saved, ".notice.good"), text(&saved, ".shared th a")],
            ["Saved 6 jobs to c1.", "c3-0c1s4n1"]
        );
    }
    assert_eq!(each(&stored(&server), "job_id"), ids);
    assert_eq!(each(&stored(&server), "at")[2..4], ["2019-03-16T04:40:31Z", "2019-03-18T00:00:00Z"]);
    assert_eq!(server.get(&format!("{C}/offenders"))["items"][0]["nodes"], json!(["c3-0c1s4n1"]));
    assert_eq!(text(&server.page(&format!("{C}/jobs/{}", ids[5])), "h1 .badge"), "stand-in id");
}

#[test]
fn a_date_is_asked_for_and_nothing_is_saved_until_each_job_has_one() {
    let server = Server::start();
    let review = paste(&server, &format!("job 70 (4 May 2018)\n{NO_LIBRARY}job?\n{NO_LIBRARY}"));
    for (typed, cause) in [("", "no full date"), ("2999-01-01", "today"), ("soon", "2016-08-24")] {
        let refused = save(&server, &review, &[("cluster", "c1"), ("user", "u7"), ("date", typed)]);
        let page = Html::parse_document(&refused.text());
        assert!(refused.status == 422 && text(&page, ".draft + .draft .notice").contains(cause), "{typed}");
        assert_eq!(attributes(&page, "[name=user]", "value"), ["u7", "u7"]);
        assert_eq!(stored(&server), json!([]));
    }
    follow(&server, &save(&server, &review, &[("cluster", "c1"), ("date", "2018-05-06")]));
    assert_eq!(each(&stored(&server), "at"), ["2018-05-04T00:00:00Z", "2018-05-06T00:00:00Z"]);
}

#[test]
fn headings_without_a_year_ask_for_it_once() {
    let server = Server::start();
    server.api("PATCH", C, json!({"time_zone": "Europe/Zurich"})).ok();
    let review = paste(&server, &format!("job71 / 24 Aug.\n{NO_LIBRARY}job72 (1 Sept)\n{NO_LIBRARY}"));
    assert_eq!(save(&server, &review, &[]).status, 422);
    follow(&server, &save(&server, &review, &[("year", "2016")]));
    assert_eq!(each(&stored(&server), "at"), ["2016-08-23T22:00:00Z", "2016-08-31T22:00:00Z"]);
}

#[test]
fn a_paste_and_the_schedulers_record_are_one_run_in_either_order() {
    let server = Server::start();
    server.post_jobs([job("70", 4, json!({})), job("72", 4, json!({}))]);
    let ticket =
        format!("job 70\n{NO_LIBRARY}job 71 (5 March 2019)\n{NO_LIBRARY}job 72 (5 June 2020)\n{NO_LIBRARY}");
    follow(&server, &save(&server, &paste(&server, &ticket), &[]));
    server.post_jobs([job("71", 5, json!({}))]);
    let summary = |id: &str| {
        let job = server.get(&format!("{C}/jobs/{id}"));
        json!([job["run_count"], job["at"], job["diagnosis"]["cause"]["domain"]])
    };
    assert_eq!(summary("70"), json!([1, "2019-03-04T12:00:00Z", "setup"]));
    assert_eq!(summary("71"), json!([1, "2019-03-05T12:00:00Z", "setup"]));
    // The id was used again.
    assert_eq!(summary("72"), json!([2, "2020-06-05T00:00:00Z", "setup"]));
}

#[test]
fn files_are_jobs_named_after_them_and_a_large_one_is_saved_byte_for_byte() {
    let server = Server::start_with(&["--max-record-size", "8KiB"]);
    let files =
        [("file", "slurm-19_2.out"), ("text", NO_LIBRARY), ("file", "wave.o88"), ("text", "all is well\n")];
    let review = Html::parse_document(&submit(&server, "/diagnose", &files).ok().text());
    assert_eq!(attributes(&review, "[name=job_id]", "value"), ["19_2", "88"]);
    assert_eq!(texts(&review, "h2:has([checked])"), ["Job 19_2"]);

    let log = [b"\xff\r\n".repeat(9000), NO_LIBRARY.into()].concat();
    assert_eq!(ask(&server, &log)["diagnosis"]["cause"]["line"], 9001);
    let review = server.send("POST", "/diagnose/file?file=slurm-7.out", &[], &log).ok().text();
    assert!(text(&Html::parse_document(&review), "pre.cause").contains("libwave.so.2"));
    let path = "/diagnose/file/save?file=slurm-7.out&keep=yes&job_id=7&cluster=c1";
    assert_eq!(server.send("POST", path, &[], &log).status, 422);
    let path = format!("{path}&date=2019-03-01");
    let plan = Html::parse_document(&server.send("POST", &path, &[], &log).ok().text());
    let seen = &attributes(&plan, "[name=seen]", "value")[0];
    follow(&server, &server.send("POST", &format!("{path}&seen={seen}"), &[], &log));
    assert_eq!(server.api("GET", &format!("{C}/jobs/7/logs/slurm-7.out"), Value::Null).body, log);
}

#[test]
fn too_many_jobs_or_no_text_get_a_message() {
    let server = Server::start();
    let many: String = (100..201).map(|id| format!("job {id}\n")).collect();
    for (pasted, cause) in [(&*many, "101 jobs"), (" \n", "no text")] {
        let reply = submit(&server, "/diagnose", &[("text", pasted)]);
        assert!(
            reply.status == 422 && text(&Html::parse_document(&reply.text()), "[role=alert]").contains(cause)
        );
    }
    let answer = ask(&server, many);
    assert_eq!((answer["jobs"].as_array().unwrap().len(), &answer["job_count"]), (100, &json!(101)));
}

#[test]
fn a_save_shows_its_changes_first_and_again_if_they_have_changed() {
    let server = Server::start();
    server.post_jobs([job("1", 1, json!({}))]);
    let review = paste(&server, &format!("job 70 (4 March 2019)\n{NO_LIBRARY}"));
    assert_eq!(text(&review, ".plan"), "Adds job 70 to c1, with the date 2019-03-04.");
    let asked = send(&server, &review, "#review", &[("user", "u1"), ("nodes", "n[03-05]")]).ok();
    let asked = Html::parse_document(&asked.text());
    assert!(text(&asked, ".plan").ends_with("the user u1 and the nodes n[03-05] (1 new to c1)."));
    assert_eq!(each(&stored(&server), "job_id"), ["1"]);

    server.post_jobs([job("70", 4, json!({}))]);
    let again = Html::parse_document(&send(&server, &asked, "#review", &[]).ok().text());
    assert!(text(&again, ".plan").starts_with("Adds this text as a log of job 70 (u1, 2019-03-04)."));
    follow(&server, &send(&server, &again, "#review", &[]));
}

#[test]
fn one_error_in_the_tickets_of_two_users_or_two_days_is_two_jobs() {
    let server = Server::start();
    let tickets = [("ann", "2019-03-04"), ("bob", "2019-03-04"), ("bob", "2019-03-05")];
    for (user, date) in [tickets, tickets].concat() {
        save_text(&server, NO_LIBRARY, &[("cluster", "c1"), ("user", user), ("date", date)]);
    }
    assert_eq!(each(&stored(&server), "user"), ["ann", "bob", "bob"]);
    assert_eq!(server.database.sql("select count(distinct job_id) from runs"), ["3"]);
    assert_eq!(server.database.sql("select count(*) from logs"), ["3"]);
}

#[test]
fn a_ticket_that_has_grown_or_is_quoted_adds_no_job() {
    let server = Server::start();
    let ticket = format!("Hello,\nmy job died:\n{}Regards\n", ecc_error("n02"));
    let quoted: String = ticket.lines().map(|line| format!("> {line}\n")).collect();
    for (pasted, date, logs) in [
        (ticket.clone(), "2019-03-04", "1"),
        (quoted.clone(), "2019-03-04", "1"),
        (ticket.replace("Regards", "It ran well last week.\nRegards"), "2019-03-04", "2"),
        (format!("Any news?\n\nOn Monday, Ann wrote:\n{quoted}"), "2019-03-08", "3"),
    ] {
        save_text(&server, &pasted, &[("cluster", "c1"), ("date", date)]);
        assert_eq!(each(&stored(&server), "at"), ["2019-03-04T00:00:00Z"], "{pasted}");
        assert_eq!(server.database.sql("select count(*) from logs"), [logs], "{pasted}");
    }

    save_text(&server, TICKET, &[]);
    let reply: String = TICKET.lines().map(|line| format!("> {line}\n")).collect();
    save_text(&server, &format!("Any news?\n{reply}Thanks\n"), &[]);
    assert_eq!(stored(&server).as_array().unwrap().len(), 7);
}

#[test]
fn the_scheduler_outranks_the_log_and_the_log_what_is_pasted_or_typed() {
    let server = Server::start();
    server.post_jobs([job("70", 4, json!({"log": NO_LIBRARY}))]);
    let ticket = |id| format!("job {id} (7 March 2019)\n{}", ecc_error("n02"));
    let typed = [("name", "guess"), ("nodes", "n[02-09]")];
    let of_another = save(&server, &paste(&server, &ticket("70")), &[("user", "u2")]);
    assert!(refusal(&of_another).contains("job 70 (u1, 2019-03-04)"));
    let elsewhere = save(&server, &paste(&server, &ticket("71")), &[("nodes", "n[07-09]")]);
    assert!(refusal(&elsewhere).contains("failed on n02"));

    save_text(&server, &ticket("70"), &typed);
    save_text(&server, &ticket("71"), &typed);
    server.post_jobs([job("71", 4, json!({}))]);
    for id in ["70", "71"] {
        assert_eq!(
            facts(&server, id, &["run_count", "name", "nodes", "node_count", "at", "log_modified_at"]),
            json!([1, "wave", "n[01-04]", 4, "2019-03-04T12:00:00Z", null])
        );
    }
    assert_eq!(each(&server.get(&format!("{C}/nodes/n02"))["failures"], "job_id"), ["71"]);
}

#[test]
fn a_number_of_nodes_is_no_hostlist() {
    let server = Server::start();
    let review = |id| paste(&server, &format!("job {id} (7 March 2019)\n{NO_LIBRARY}"));
    for (id, typed) in [("70", "2000 nodes"), ("71", "2,000"), ("72", "2000")] {
        follow(&server, &save(&server, &review(id), &[("cluster", "c1"), ("nodes", typed)]));
        assert_eq!(facts(&server, id, &["nodes", "node_count"]), json!([null, 2000]));
    }
    for typed in ["all of them", "64 GPU nodes"] {
        assert!(
            refusal(&save(&server, &review("73"), &[("nodes", typed)])).contains("is no node"),
            "{typed}"
        );
    }
    assert_eq!(server.database.sql("select count(*) from names"), ["0"]);
}

#[test]
fn what_is_saved_is_what_was_given() {
    let server = Server::start();
    let download = |path| server.api("GET", &format!("{C}/jobs/{path}"), Value::Null).ok().body;
    let typed = [("cluster", "c1"), ("date", "2019-03-04")];
    let pasted = format!("\njob 70\n{}", NO_LIBRARY.replace(' ', "\u{a0}"));
    save_text(&server, &pasted, &typed);
    assert_eq!(download("70/logs/pasted.txt"), pasted.as_bytes());
    assert!(!server.get(&format!("{C}/jobs/70/triage"))["reply"].to_string().contains("pasted.txt"));

    let file = [&b"\xef\xbb\xbfw\xe4rme 10%\r20%\r\n\0"[..], NO_LIBRARY.as_bytes()].concat();
    let review = submit(&server, "/diagnose", &[("file", "slurm-71.out"), ("bytes", &hex::encode(&file))]);
    follow(&server, &save(&server, &Html::parse_document(&review.ok().text()), &typed));
    assert_eq!(download("71/logs/slurm-71.out"), file);
}

#[test]
fn a_slip_in_the_clusters_name_makes_no_cluster() {
    let server = Server::start();
    server.post_jobs([job("1", 1, json!({}))]);
    let review = paste(&server, &format!("job 70 (7 March 2019)\n{NO_LIBRARY}"));
    follow(&server, &save(&server, &review, &[("cluster", "C1")]));
    assert!(refusal(&save(&server, &review, &[("cluster", "1c")])).contains("choose among c1"));
    assert_eq!(server.database.sql("select name from clusters"), ["c1"]);
    follow(&server, &save(&server, &review, &[("cluster", "c2"), ("new_cluster", "c2")]));
    assert_eq!(each(&stored(&server), "cluster"), ["c1", "c1", "c2"]);
}

#[test]
fn undoing_a_save_takes_back_all_that_it_added_and_nothing_else() {
    let server = Server::start();
    server.post_jobs([job("70", 4, json!({"name": null}))]);
    let before = server.get(&format!("{C}/jobs/70"));
    let log = ecc_error("n02");
    let ticket = format!("job 70\n{log}job 71 (5 March 2019)\n{log}job 72 (6 March 2019)\n{log}");
    let saved = save_text(&server, &ticket, &[("name", "guess")]);
    assert_eq!(facts(&server, "70", &["name", "log_count"]), json!(["guess", 1]));
    server.post_jobs([job("72", 6, json!({"name": "guess"}))]);
    assert_eq!(submit(&viewer(&server), "/diagnose/undo", &[("logs", "1")]).status, 403);

    undo(&server, &saved);
    assert_eq!(each(&stored(&server), "job_id"), ["70", "72"]);
    assert_eq!(server.get(&format!("{C}/jobs/70")), before);
    assert_eq!(facts(&server, "72", &["name", "log_count"]), json!(["guess", 0]));
    assert_eq!(server.get(&format!("{C}/nodes/n02"))["failures"], json!([]));

    let alone = format!("job 73 (5 March 2019)\n{log}");
    undo(&server, &save_text(&server, &alone, &[]));
    assert_eq!(each(&stored(&server), "job_id"), ["70", "72"]);

    let page = save_text(&server, &alone, &[]);
    server.put_log(&format!("{C}/jobs/73/logs/pasted.txt"), &alone).ok();
    assert_eq!(send(&server, &page, "[action$='/undo']", &[]).status, 410, "an upload is not undone");
}
