use std::io::Read;

use proptest::prelude::*;
use rapsheet_ingest::node_log::is_node_log;

use super::*;

#[test]
fn every_format_gives_the_node_the_time_and_the_bare_message() {
    let (named, at) = (Some("gpu07"), Some("2024-01-31T13:30:00Z"));
    for (log, node, at) in [
        ("Jan 31 14:30:00 gpu07 kernel: XID", named, at),
        ("\u{feff}Jan 31 14:30:00 gpu07 kernel: XID\r\n", named, at),
        ("Jan 31 14:29:00 n2 cron: x\rJan 31 14:30:00 gpu07 kernel: XID\r", named, at),
        ("<4>Jan 31 14:30:00 gpu07 kernel: [ 8123.000001] XID", named, at),
        ("Jan 31 2024 14:30:00 gpu07 kernel: XID", named, at),
        ("janv. 31 14:30:00 gpu07 kernel: XID", named, at),
        ("Jan 31 14:30:00.000000 gpu07 kernel: \x1b[0;1;31mXID\x1b[0m", named, at),
        ("Jan 31 14:30:00 kernel: XID", None, at),
        ("Jan 31 14:30:00 localhost kernel: XID", None, at),
        ("<4>1 2024-01-31T13:30:00Z gpu07 kernel - - - XID", named, at),
        ("<4>1 2024-01-31T08:30:00-05:00 gpu07 kernel - - [a b=\"\\]\"][c] \u{feff}XID", named, at),
        ("<4>1 - gpu07 kernel - - - XID", named, None),
        ("2024-01-31T14:30:00.000000+01:00 gpu07 kernel: XID", named, at),
        ("2024-01-31T19:00:00+0530 gpu07 kernel: XID", named, at),
        ("Wed 2024-01-31 13:30:00 UTC gpu07 kernel: XID", named, at),
        ("Wed 2024-01-31 14:30:00 CET gpu07 kernel: XID", named, at),
        ("1706707800.000000 gpu07 kernel: XID", named, at),
        ("[ 8123.000001] gpu07 kernel: XID", named, None),
        (r#"{"__REALTIME_TIMESTAMP":"1706707800000000","_HOSTNAME":"gpu07","MESSAGE":"XID"}"#, named, at),
        ("[ 8123.000001] XID", None, None),
        ("[ 8123.000001][ T4411] XID", None, None),
        ("[ 8123.000001 <    0.000002>] XID", None, None),
        ("<4>[ 8123.000001] XID", None, None),
        ("4,1201,8123000001,-;XID", None, None),
        ("kern  :warn  : [Wed Jan 31 14:30:00 2024] XID", None, at),
        ("[Mi Jan 31 14:30:00 2024] XID", None, at),
        ("[ke tammi 31 14:30:00 2024] XID", None, None),
        ("2024-01-31T14:30:00,000000+01:00 XID", None, at),
        ("[Jan31 14:29] eth0: renamed\n[Jan31 14:30] eth1: renamed\n[  +0.000012] XID", None, at),
        ("gpu07: [Wed Jan 31 14:30:00 2024] XID", named, at),
        ("1970-01-01T00:02:00Z gpu07 kernel: XID", named, None),
        ("2031-01-01T00:02:00Z gpu07 kernel: XID", named, None),
        ("XID", None, None),
    ] {
        let line = line(log);
        assert_eq!(
            (line.node.as_ref().map(|node| node.as_str()), line.at, &*line.text),
            (node, at.map(time), XID),
            "{log}"
        );
        assert_eq!(lines_with(options(), &log.replace("XID", XID).replace(' ', "\u{a0}")), [line], "{log}");
    }
}

#[test]
fn the_given_node_is_for_lines_that_name_none() {
    let options = Options { node: "n1".parse().ok(), ..options() };
    let lines = lines_with(options, "[1.5] XID\nJan 31 14:30:00 n2 kernel: XID");
    assert_eq!(
        [lines[0].node.as_ref().unwrap().as_str(), lines[1].node.as_ref().unwrap().as_str()],
        ["n1", "n2"]
    );
}

#[test]
fn a_time_without_a_year_is_the_latest_that_is_not_in_the_future() {
    let check = |as_of, stamp, expected| {
        let lines = lines_with(Options::new(time(as_of)), &format!("{stamp} n1 kernel: XID"));
        assert_eq!(lines[0].at, Some(time(expected)));
    };
    check("2025-01-01T00:00:10Z", "Dec 31 23:59:58", "2024-12-31T23:59:58Z");
    check("2024-12-31T23:59:58Z", "Jan  1 00:00:03", "2025-01-01T00:00:03Z");
    check("2025-03-01T00:00:00Z", "Feb 29 12:00:00", "2024-02-29T12:00:00Z");
}

#[test]
fn the_order_of_lines_tells_the_two_passes_of_the_repeated_hour() {
    let log =
        "Oct 29 02:50:00 n1 kernel: XID\nOct 29 02:10:00 n1 kernel: XID\nOct 29 02:20:00 n1 kernel: XID";
    let times: Vec<_> =
        lines_with(options(), log).iter().map(|line| line.at.unwrap().format("%R").to_string()).collect();
    assert_eq!(times, ["00:50", "01:10", "01:20"]);
}

#[test]
fn lines_are_found_and_numbered_across_blocks_and_after_an_endless_line() {
    let filler = "Jan 31 14:30:00 n1 systemd[1]: Started a session.\n".repeat(997);
    let log = format!("{filler}{XID}\n").repeat(20) + &"x".repeat(300_000) + XID + "\n" + XID;
    let numbers: Vec<_> = Reader::new(&CATALOGUE, options(), log.as_bytes())
        .flat_map(Result::unwrap)
        .map(|found| found.number)
        .collect();
    assert_eq!(numbers, (1..=20).map(|n| n * 998).chain([20 * 998 + 2]).collect::<Vec<_>>());
}

#[test]
fn no_break_spaces_are_spaces_wherever_the_input_is_cut() {
    let read = |input: &mut dyn Read| -> Vec<_> {
        let found = Reader::new(&CATALOGUE, options(), input).flat_map(Result::unwrap);
        found.map(|found| (found.number, found.raw, found.entry)).collect()
    };
    let log = format!("Jan  1 14:30:00 n1 kernel: {XID} à\n").repeat(2)
        + "Jan  1 14:30:09 n1 last message repeated 2 times\n";
    let row = "GPU-6f1c2a3b-0d4e-4f5a-8b6c-7d8e9f0a1b2c, 1650001, 00000000:3B:00.0\n";
    let listing = format!("uuid, serial, pci.bus_id\n{}", row.repeat(3000));
    for (clean, cuts) in [(log.clone(), log.len()), (log.repeat(2000), 1), (listing, 1)] {
        let (pasted, expected) = (clean.replace(' ', "\u{a0}"), read(&mut clean.as_bytes()));
        assert!(is_node_log(pasted.as_bytes()) && !expected.is_empty());
        for (first, rest) in (0..cuts).map(|cut| pasted.as_bytes().split_at(cut)) {
            assert!(read(&mut first.chain(rest)) == expected, "cut after {} bytes", first.len());
        }
    }
}

#[test]
fn a_layout_that_spreads_an_entry_over_lines_is_refused() {
    for log in [
        "{\n\t\"_HOSTNAME\" : \"n1\",\n",
        "__CURSOR=s=1\nMESSAGE=hello\n",
        "Wed 2024-01-31 14:30:00.000001 UTC [s=1;i=2]\n    _BOOT_ID=1\n",
    ] {
        let error = Reader::new(&CATALOGUE, options(), log.as_bytes()).next().unwrap().unwrap_err();
        assert!(error.to_string().contains("journalctl -o json"));
    }
}

#[test]
fn records_and_jobs_logs_are_no_node_logs() {
    assert!(is_node_log(b"-- Boot 1 --\nJan 31 14:30:00 n1 systemd[1]: Started.\n"));
    assert!(is_node_log(b"[    0.000000] Linux version 6.1\n"));
    for text in [
        "",
        "JobID|State\n7|FAILED\n",
        "{\"job_id\":\"7\"}\n",
        "step 1\nstep 2\nJan 31 14:30:00 n1 kernel: x\n",
    ] {
        assert!(!is_node_log(text.as_bytes()), "{text}");
    }
}

proptest! {
    #[test]
    fn no_header_breaks_the_reader(header in r"(<[0-9]{1,4}>|1 |\[|\]|Jan |[0-9]{1,4}|[-:T.,;+ ]|kernel|é|2024-01-31T14:30:00){0,14}") {
        prop_assert_eq!(lines_with(options(), &format!("{header} a b c d e f XID")).len(), 1);
    }
}
