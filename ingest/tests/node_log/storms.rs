use rapsheet_ingest::node_log::{Storm, Storms};

use super::*;

fn storms(log: &str) -> Vec<Storm> {
    let mut storms = Storms::default();
    lines_with(options(), log).into_iter().for_each(|line| storms.add(line));
    storms.finish()
}

fn counts(log: &str) -> Vec<u64> {
    storms(log).iter().map(Storm::count).collect()
}

fn xids(minutes: impl IntoIterator<Item = u32>) -> String {
    minutes.into_iter().map(|minute| format!("Jan 31 14:{minute:02}:00 n1 kernel: XID\n")).collect()
}

#[test]
fn a_pause_another_node_or_another_gpu_starts_another_storm() {
    assert_eq!(counts(&xids([0, 9, 18, 40])), [3, 1]);
    let log = xids([0]);
    assert_eq!(
        counts(
            &[&*log, &log.replace("n1", "n2"), &log.replace("XID", &XID.replace("3b", "5e")), &log].concat()
        ),
        [2, 1, 1]
    );
}

#[test]
fn counts_within_lines_are_added() {
    let head = "Jan 31 14:00:00 n1";
    assert_eq!(counts(&format!("{head} kernel: XID\n{head} kernel: message repeated 4 times: [ XID]")), [5]);
    assert_eq!(counts(&format!("{head} kernel: XID\n{head} last message repeated 7 times")), [8]);
    assert_eq!(
        counts(&format!("{head} kernel: XID\n{head} cron: x\n{head} last message repeated 7 times")),
        [1]
    );
    assert_eq!(counts(&format!("{head} kernel: EDAC MC0: 31 CE memory read error on DIMM#0")), [31]);
    let lustre = format!("{head} kernel: LustreError: 7:0:(client.c:1:f())");
    assert_eq!(counts(&format!("{lustre} rc = -5\n{lustre} Skipped 24 previous similar messages")), [25]);
}

#[test]
fn a_resend_adds_nothing_and_pieces_add_up_in_any_order() {
    let mut storm = storms(&xids(0..3)).remove(0);
    for (minutes, count) in [(0..3, 3), (6..9, 6), (1..2, 6), (3..6, 9), (0..9, 9), (0..11, 11)] {
        let piece = storms(&xids(minutes)).remove(0);
        assert!(storm.meets(&piece));
        storm.absorb(piece);
        assert_eq!(storm.count(), count);
    }
    for minute in 11..60 {
        storm.absorb(storms(&xids([minute])).remove(0));
    }
    assert_eq!((storm.count(), storm.parts.len()), (60, 32));
}
