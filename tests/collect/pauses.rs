//! A collector with no epilog, over pauses too long for `tests/slurm` to wait out.

use std::fs;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::site::Site;
use crate::support::Server;

/// Prints the rows in the file `accounted`, whose cells are JobID, State, Start, End and NodeList.
const SACCT: &str = r#"
for argument; do case $argument in
    --helpformat) echo JobID State Start End NodeList; exit ;;
    --delimiter=*) delimiter=${argument#*=} ;;
esac; done
sed "s/|/$delimiter/g" "${0%/*}/accounted"
"#;

fn site() -> Site {
    let site = Site::new();
    site.program(
        "scontrol",
        "echo ClusterName = c1; echo AccountingStorageType = accounting_storage/slurmdbd",
    );
    site.program("sacct", SACCT);
    site.program("squeue", "");
    site.program("sacctmgr", "");
    site.write("bin/accounted", "");
    site
}

fn account(site: &Site, hours_ago: i64) {
    let end = (Utc::now() - TimeDelta::hours(hours_ago)).timestamp();
    site.write("bin/accounted", format!("7|FAILED|{}|{end}|n1|\n", end - 60));
}

/// Makes every time that the sweeps have noted so much older.
fn let_pass(site: &Site, time: TimeDelta) {
    fn age(value: &mut Value, time: TimeDelta) {
        match value {
            Value::String(text) => *text = (text.parse::<DateTime<Utc>>().unwrap() - time).to_rfc3339(),
            Value::Array(items) => items.iter_mut().for_each(|item| age(item, time)),
            Value::Object(fields) => fields.values_mut().for_each(|field| age(field, time)),
            _ => {}
        }
    }
    let mut progress = serde_json::from_slice(&fs::read(site.path("spool/sweep.json")).unwrap()).unwrap();
    age(&mut progress, time);
    site.write("spool/sweep.json", progress.to_string());
}

fn job_count(server: &Server) -> usize {
    server.get("/jobs")["items"].as_array().unwrap().len()
}

#[test]
fn a_record_that_reaches_the_database_only_after_its_outage_is_found() {
    let (server, site) = (Server::start(), site());
    site.collect(&server, &[]);
    let_pass(&site, TimeDelta::hours(3));
    site.collect(&server, &[]);
    account(&site, 2);
    let_pass(&site, TimeDelta::minutes(20));
    site.collect(&server, &[]);
    assert_eq!(job_count(&server), 1);
}

#[test]
fn a_job_from_a_pause_of_a_day_is_sent_once_though_the_pause_is_swept_twice() {
    let (first, second, site) = (Server::start(), Server::start(), site());
    site.collect(&first, &[]);
    let_pass(&site, TimeDelta::hours(24));
    account(&site, 10);
    for server in [&first, &second] {
        (0..6).for_each(|_| site.collect(server, &[]));
        let_pass(&site, TimeDelta::minutes(20));
    }
    assert_eq!((job_count(&first), job_count(&second)), (1, 0));
}
