use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::Signal;

use super::*;
use crate::support::{ADMIN_TOKEN, Serving, query, rapsheet};

/// Starts the demo, looks at it through a client and its database's address, and stops it.
fn visit<T>(data: &Path, look: impl FnOnce(&Client, &str) -> T) -> T {
    let mut command = rapsheet();
    command.args(["serve", "--demo", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data);
    let mut serving = Serving::start(command.env("RAPSHEET_ADMIN_TOKEN", ADMIN_TOKEN).stdout(Stdio::null()));
    let database = serving.logged_after("database_url=").unwrap();
    let seen = look(&Client::new(&serving.url, Some(ADMIN_TOKEN)), &database);
    serving.signal(Signal::SIGTERM);
    serving.wait();
    seen
}

#[test]
fn the_demo_tells_its_story_and_a_later_start_goes_on_with_it() {
    let directory = tempfile::tempdir().unwrap();
    // Under root, Postgres runs as another user.
    std::fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
    let data = directory.path().join("data");

    let (newest, digest) = visit(&data, |client, database| {
        assert!(text(&client.page("/clusters/demo"), ".demo").contains("made up"));
        let overview = client.get("/clusters/demo/overview");
        assert!(overview["window"]["run_count"].as_u64() > Some(4000));
        assert_eq!(overview["incident_count"], 1);
        let findings = client.get("/clusters/demo/offenders")["items"].take();
        let shows =
            |field: &str, value: &str| findings.as_array().unwrap().iter().any(|found| found[field] == value);
        assert!(["loud", "disguised", "silent", "place"].iter().all(|pattern| shows("pattern", pattern)));
        assert!(["new", "continuing", "relapsed"].iter().all(|status| shows("status", status)));
        // Six nodes, a blade, and at most the four nodes on it.
        assert!((7..=11).contains(&findings.as_array().unwrap().len()), "{findings}");
        assert_eq!(client.get("/clusters/demo/nodes/nid00040")["switches"][0]["name"], "leaf01");
        let stranded = client.get("/jobs?q=libhdf5")["items"][0]["failure"]["signature_id"].take();
        let onset = client.get(&format!("/signatures/{}", stranded.as_str().unwrap()))["onsets"][0].take();
        assert!(onset["changes"][0]["note"].as_str().is_some_and(|note| note.contains("HDF5")), "{onset}");
        let victims = client.get("/jobs?node=nid01232&domain=setup&blame=system")["items"].take();
        assert!(victims.as_array().unwrap().len() >= 20, "{victims}");
        assert_eq!(texts(&client.page("/clusters/demo/map"), "figcaption a").len(), 8);
        assert_eq!(
            query(database, "select (max(at) between now() - interval '6 hours' and now())::text from runs"),
            ["true"]
        );

        super::figures::assert_that_they_agree(client);

        let newest = query(database, "select max(at) from runs").remove(0);
        let digest = digest_up_to(database, &newest);
        // As if it had last been started ten days ago.
        query(database, "delete from runs where at > now() - interval '10 days'");
        (newest, digest)
    });
    assert_eq!(visit(&data, |_, database| digest_up_to(database, &newest)), digest);
}

fn digest_up_to(database: &str, time: &str) -> Vec<String> {
    let jobs = format!(
        "select md5(string_agg(job_id || nodes || at, ',' order by job_id)) from runs where at <= '{time}'"
    );
    query(database, &format!("{jobs}; select count(*) from node_events where at <= '{time}'"))
}
