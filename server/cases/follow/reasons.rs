//! What the reason of a drain says.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// Whether it names a part of the machine.
pub fn names_hardware(note: &str) -> bool {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        let parts = "gpus?|s?xid|ecc|dimms?|(real)?memory|hbm|mce|machine.check|nvlink|nvswitch|nvidia|pcie?|hca|nic|ib|\
                     infiniband|cable|link|disk|ssd|nvme|psu|fans?|thermal|overheat[a-z]*|(mother|main|base)?board|\
                     hardware|hw|rma|powers off|not responding|unexpectedly rebooted";
        Regex::new(&format!("(?i)(^|[^a-z])({parts})($|[^a-z])")).expect("a valid pattern")
    });
    PARTS.is_match(note) && !is_planned(note)
}

/// Whether it speaks of work that staff chose to do, and so of no fault.
pub fn is_planned(note: &str) -> bool {
    static PLANNED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?i)maint|upgrad|updat|reimag|install|benchmark|reboot (asap|requested)")
            .expect("a valid pattern")
    });
    static FAULT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(s?xid|ecc|mce|errors?|fail\w*|fault[sy]?|bad|broken|dead|missing|crash\w*)\b")
            .expect("a valid pattern")
    });
    PLANNED.is_match(note) && !FAULT.is_match(note)
}

/// Its words without their numbers, which a health check gives anew each time.
pub fn gist(note: &str) -> String {
    note.to_lowercase().split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).join(" ")
}

#[cfg(test)]
mod tests {
    use super::names_hardware;

    #[test]
    fn a_reason_names_hardware_by_whole_words() {
        for note in [
            "NHC: check_hw_ib failed",
            "GPU3 ECC",
            "Low RealMemory",
            "Not responding",
            "bad DIMM",
            "Xid 79 after update",
        ] {
            assert!(names_hardware(note), "{note}");
        }
        for note in
            ["", "Kill task failed", "GPU driver update", "library missing", "unlink test", "Nick's run"]
        {
            assert!(!names_hardware(note), "{note}");
        }
    }
}
