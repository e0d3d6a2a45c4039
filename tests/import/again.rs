//! The same accounting, imported again after something changed its times.

use serde_json::json;

use super::Site;

/// Job 2 was requeued twice, a whole hour apart. Job 4 ran as Europe changed to summer time.
const SACCT: &str = "JobID|User|State|Start|End|NodeList
1|u1|FAILED|2026-03-01T10:00:17|2026-03-01T10:20:48|n[1-2]
2|u2|REQUEUED|2026-03-01T10:05:31|2026-03-01T10:35:31|n3
2|u2|REQUEUED|2026-03-01T11:05:31|2026-03-01T11:35:31|n3
2|u2|COMPLETED|2026-03-01T12:05:31|2026-03-01T12:35:31|n3
3|u1|CANCELLED|None|2026-03-01T10:40:44|None assigned
4|u1|TIMEOUT|2026-03-28T22:10:09|2026-03-29T08:10:29|n4
5|u1|RUNNING|2026-03-29T09:00:41|Unknown|n5
";

#[test]
fn another_zone_corrects_the_runs_and_adds_none() {
    let site = Site::new();
    site.write("sacct.txt", SACCT);
    for (zone, start) in [("UTC", "10:00:17"), ("Asia/Kathmandu", "04:15:17"), ("Europe/Zurich", "09:00:17")]
    {
        assert!(site.import(&["--time-zone", zone, "sacct.txt"]).succeeded);
        assert_eq!(site.count("runs"), 7, "{zone}");
        assert_eq!(site.job("1")["started_at"], format!("2026-03-01T{start}Z"));
    }
}

#[test]
fn times_with_their_own_offset_outrank_an_assumed_zone() {
    // The epilog's clock was two seconds ahead of the accounting's.
    let collected = json!({"cluster": "tern", "job_id": "1", "user": "u1", "state": "FAILED", "nodes": "n[1-2]",
                           "started_at": "2026-03-01T09:00:17Z", "ended_at": "2026-03-01T09:20:50Z"});
    for order in
        [["collector", "UTC", "Asia/Tokyo"], ["UTC", "collector", "Asia/Tokyo"], ["UTC", "offset", "UTC"]]
    {
        let site = Site::new();
        site.write("sacct.txt", SACCT).write(
            "offset.txt",
            "JobID|User|State|Start|End|NodeList\n1|u1|FAILED|2026-03-01T10:00:17+01:00|1772356850|n[1-2]\n",
        );
        for source in order {
            match source {
                "collector" => site.server.post_jobs([&collected]),
                "offset" => assert!(site.import(&["--time-zone", "Asia/Tokyo", "offset.txt"]).succeeded),
                zone => assert!(site.import(&["--time-zone", zone, "sacct.txt"]).succeeded),
            }
        }
        let job = site.job("1");
        assert_eq!(site.count("runs"), 7, "{order:?}");
        assert_eq!(job["started_at"], collected["started_at"], "{order:?}");
        assert_eq!(job["ended_at"], collected["ended_at"], "{order:?}");
    }
}

#[test]
fn a_copy_without_seconds_adds_no_run_and_blurs_none() {
    let rounded = regex::Regex::new(r"T(\d\d:\d\d):\d\d").unwrap().replace_all(SACCT, " $1");
    for files in [["exact.txt", "rounded.txt"], ["rounded.txt", "exact.txt"]] {
        let site = Site::new();
        site.write("exact.txt", SACCT).write("rounded.txt", &*rounded);
        for file in files {
            assert!(site.import(&["--time-zone", "UTC", file]).succeeded);
            assert_eq!(site.count("runs"), 7, "{file}");
        }
        assert_eq!(site.job("1")["ended_at"], "2026-03-01T10:20:48Z");
    }
}
