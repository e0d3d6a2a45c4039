use rapsheet_ingest::node_log::Class;
use rapsheet_ingest::node_log::Writer::{self, Kernel, Root, Unproven, Untagged, User};

use super::*;

#[track_caller]
fn check(log: &str, by_default: Writer, if_vouched_for: Writer) {
    let vouched = lines_with(Options { trust_kernel_tag: true, ..options() }, log);
    assert_eq!((line(log).writer, vouched[0].writer), (by_default, if_vouched_for), "{log}");
}

#[test]
fn only_what_logger_cannot_write_is_trusted() {
    check("<4>Jan 31 14:30:00 n1 kernel: XID", Kernel, Kernel);
    check("<4>1 2024-01-31T13:30:00Z n1 kernel - - - XID", Kernel, Kernel);
    check("[ 81.5] XID", Kernel, Kernel);
    check("Jan 31 14:30:00 n1 kernel: XID", Unproven, Kernel);
    check("Jan 31 14:30:00 n1 kernel: [ 81.5] XID", Unproven, Kernel);
    check("[2024-01-31T14:30:00.002] error: cannot open XID", Unproven, Unproven);
    check("<12>Jan 31 14:30:00 n1 kernel: XID", User, User);
    check("Jan 31 14:30:00 n1 kernel[4411]: XID", User, User);
    check("Jan 31 14:30:00 n1 alice: XID", User, User);
    check("Jan 31 14:30:00 n1 a b: XID", Untagged, Untagged);
    check("Jan 31 14:30:00 n1 alice: <4>Jan 31 14:30:00 n2 kernel: XID", User, User);
}

#[test]
fn a_tag_or_a_second_line_cannot_pass_for_the_kernel_in_the_journals_text() {
    check("Jan 31 14:30:00 n1 kernel: x[4411]: XID", Unproven, Unproven);
    check("[ 81.5] n1 a b[4411]: XID", Unproven, Unproven);
    check("                    [ 81.5] XID", Unproven, Unproven);
    check("                    <4>Jan 31 14:30:00 n1 kernel: XID", Unproven, Unproven);
    check("                    Jan 31 14:30:00 n1 kernel: XID", Unproven, Unproven);
    check("                    n2: [ 81.5] XID", Unproven, Unproven);
}

#[test]
fn the_journal_proves_the_kernel_and_roots_own_programs() {
    let entry = |transport: &str, uid: &str, program: &str, message: &str| {
        format!(
            r#"{{"_TRANSPORT":"{transport}","_UID":"{uid}","SYSLOG_IDENTIFIER":"{program}","MESSAGE":"{message}"}}"#
        )
    };
    let failed = "Health check failed:  check_hw_ib:  No IB port is ACTIVE";
    check(&entry("kernel", "", "kernel", XID), Kernel, Kernel);
    check(&entry("syslog", "1000", "kernel", XID), User, User);
    check(&entry("syslog", "0", "sudo", XID), User, User);
    check(&entry("syslog", "0", "nhc", failed), Root, Root);
    check(&entry("syslog", "1000", "nhc", failed), User, User);
    check(&format!("<27>Jan 31 14:30:00 n1 nhc[7]: {failed}"), Unproven, Unproven);
}

#[test]
fn a_users_copy_of_a_fault_is_none() {
    assert_eq!(line("Jan 31 14:30:00 n1 alice: XID").class, Class::Warning);
    assert_eq!(line("[ 81.5] a[7]: segfault at 0 ip 1 sp 2 error 4 in XID[1+1000]").class, Class::Job);
    assert_eq!(
        line("[ 81.5] NVRM: Xid (PCI:0000:3b:00): 13, pid=7, name=Xid (0): 79, x, Graphics Exception").class,
        Class::Job
    );
    assert!(
        entries(options(), "Jan 31 14:30:00 n1 alice: NVRM: GPU Board Serial Number: 1650001").is_empty()
    );
}

#[test]
fn a_users_line_at_the_top_cannot_hide_the_lines_after_it() {
    for text in ["a,uuid,GPU-1", "=====NVSMI LOG=====", "[s=1;i=2]", "__CURSOR=s=1"] {
        for start in ["Jan 31 14:29:00 n1 alice: ", "        "] {
            assert_eq!(line(&format!("{start}{text}\n<4>Jan 31 14:30:00 n1 kernel: XID")).writer, Kernel);
        }
    }
}
