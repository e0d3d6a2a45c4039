//! A switch, a rollout, an incident and a wave of drains are one case each.

use itertools::Itertools;
use serde_json::json;

use super::life::{TODAY, case_of, cases, change, event, site_with};
use crate::findings::site::{DAY, Job, Site, ecc, text};
use crate::triage::html::{attributes, submit, texts};

const MINUTE: f64 = 1.0 / 60.0;

/// Drains these nodes a minute apart, and looks at the cases after each.
fn drain_one_by_one<'a>(site: &Site, nodes: impl Iterator<Item = &'a String>, from: f64, note: &str) {
    for (node, minute) in nodes.zip(0..) {
        event(site, node, "drained", from + f64::from(minute) * MINUTE, &note.replace("{}", node));
        cases(site);
    }
}

#[test]
fn a_switch_is_one_case_from_its_finding_to_its_relapse() {
    let site = Site::of(96);
    let on_leaf = |leaf| site.nodes.iter().skip(leaf).step_by(8);
    let topology =
        (0..8).map(|leaf| format!("SwitchName=leaf{leaf} Nodes={}\n", on_leaf(leaf).join(","))).join("");
    site.server.send("PUT", "/api/v1/clusters/lab/topology", &[], topology.as_bytes()).ok();
    let run_badly = |days| {
        let mut jobs = site.routine(days, 3);
        let log =
            "UCX  ERROR Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n";
        let on_it = jobs.iter_mut().filter(|job| on_leaf(2).any(|node| job.uses(node)));
        on_it.step_by(3).for_each(|job| job.log = Some(log.into()));
        site.run(jobs);
    };
    let stages = || {
        site.list("cases")
            .iter()
            .map(|it| format!("{} {}", text(&it["title"]), text(&it["stage"])))
            .collect_vec()
    };
    site.run(site.routine(0..10, 3));
    for day in (10..20).step_by(2) {
        run_badly(day..day + 2);
        cases(&site);
    }
    assert_eq!(stages(), ["switch leaf2 open"]);
    assert_eq!(texts(&site.server.page(TODAY), ".findings tbody th"), ["switch leaf2"]);

    drain_one_by_one(&site, on_leaf(2), 20.0 * DAY, "switch");
    assert_eq!(stages(), ["switch leaf2 out"]);
    event(&site, &on_leaf(2).join(","), "repaired", 20.5 * DAY, "");
    assert_eq!(stages(), ["switch leaf2 probation"]);
    site.run(site.routine(21..30, 3));
    assert_eq!(stages(), ["switch leaf2 closed"]);
    run_badly(30..40);
    assert_eq!(stages(), ["switch leaf2 open"]);
    assert_eq!(site.list("cases")[0]["is_back"], true);
}

#[test]
fn a_rollout_is_one_case_as_it_spreads_and_can_be_closed_as_unfounded() {
    let site = Site::of(64);
    let updated = site.nodes.iter().step_by(5).collect_vec();
    site.run(site.routine(0..10, 1));
    for day in 10..16 {
        let log =
            "./solver: error while loading shared libraries: libm7.so: cannot open shared object file\n";
        let is_hit = |job: &Job| !job.user.is_multiple_of(3) && updated.contains(&&job.nodes[0]);
        let jobs = site.routine(day..day + 1, 1).into_iter();
        site.run(jobs.map(|job| if is_hit(&job) { job.lasting(MINUTE).failing(log.into()) } else { job }));
        cases(&site);
    }
    let [case] = site.list("cases").try_into().unwrap();
    assert_eq!(text(&case["title"]), "rollout on 13 nodes");
    change(&site, &case, json!({"step": "unfounded"}));
    site.run(site.routine(16..17, 1));
    assert_eq!(site.list("cases").iter().map(|it| text(&it["outcome"])).collect_vec(), ["unfounded"]);
    assert!(site.verdicts().is_empty());
}

#[test]
fn an_incident_is_one_case_as_it_grows() {
    let site = site_with(&[]);
    let lost = |user: usize| {
        let log = "OSError: [Errno 116] Stale file handle: '/scratch/input'\n".to_owned();
        Job::on(&format!("n{:02}", 2 * user), user, 19.5 * DAY + user as f64 / 60.0).failing(log)
    };
    site.run((4..12).map(lost));
    let first = site.list("cases");
    site.run((0..4).map(lost));
    let [case] = site.list("cases").try_into().unwrap();
    assert_eq!(
        (&case["id"], text(&case["source"]), &case["job_count"]),
        (&first[0]["id"], "incident", &json!(12))
    );
    assert_eq!(change(&site, &case, json!({"step": "confirmed"}))["stage"], "closed");
}

#[test]
fn an_outage_that_health_checks_meet_one_by_one_is_one_case_and_the_next_is_another() {
    let site = site_with(&[]);
    let note = "NHC: /scratch is not mounted on {}";
    drain_one_by_one(&site, site.nodes[..2].iter(), 15.0 * DAY, note);
    let taken = change(&site, &case_of(&site, "n01"), json!({"owner": "ana"}));
    drain_one_by_one(&site, site.nodes[2..12].iter(), 15.0 * DAY + 2.0 * MINUTE, note);
    assert_eq!(cases(&site), ["n[00-11] closed unknown"]);
    assert_eq!(case_of(&site, "n11")["id"], taken["id"]);
    event(&site, "n[00-11]", "drained", 19.9 * DAY, "NHC: /scratch is not mounted on n");
    assert_eq!(cases(&site), ["n[00-11] closed unknown", "n[00-11] out"]);
}

#[test]
fn the_whole_exclude_list_is_drained_with_one_command_or_one_click() {
    let site = Site::of(200);
    let offenders = site.nodes.iter().step_by(23).collect_vec();
    // They break one after the other, so that they make no incident.
    let broke_at = |nth: usize| (10 + 4 * nth) as f64 * DAY;
    let mut routine = site.routine(0..45, 20);
    for job in &mut routine {
        let start = job.start;
        job.nodes.retain(|node| {
            offenders.iter().position(|it| *it == node).is_none_or(|nth| start < broke_at(nth) - DAY)
        });
    }
    site.run(routine);
    for (nth, node) in offenders.iter().enumerate() {
        site.run(
            (0..5).map(|user| Job::on(node, user, broke_at(nth) + 5.0 * user as f64).failing(ecc(node))),
        );
    }
    let all = |stage: &str| offenders.iter().map(|node| format!("{node} {stage}")).sorted().collect_vec();
    let listed = || cases(&site).into_iter().sorted().collect_vec();
    assert_eq!(listed(), all("open"));

    let rows = attributes(&site.server.page(TODAY), "[name=row]", "value");
    let form = rows.iter().map(|row| ("row", row.as_str())).collect_vec();
    let reply = submit(&site.server, "/clusters/lab/case-steps", &form);
    assert_eq!(listed(), all("out"));
    let batch = reply.header("location").rsplit('=').next().unwrap();
    site.server.api("DELETE", &format!("/clusters/lab/case-steps/{batch}"), json!(null)).ok();
    assert_eq!(listed(), all("open"));

    event(&site, &site.exclude(), "drained", 45.0 * DAY, "rapsheet");
    assert_eq!(listed(), all("out"));
}
