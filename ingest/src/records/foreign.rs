//! Records that people have to hand and that are not read. Each is refused by name, with what to do.

use std::sync::LazyLock;

use regex::RegexSet;

/// A pattern for one line of each format, and the refusal. The first that matches counts.
const FORMATS: [(&str, &str); 11] = [
    (
        r#"^(?:[^:\n]*:){5}[0-9]+:[^:\n]*:-?[0-9]+(?::[0-9]+){3}:|^qname {2,}\S|"job_number"\s*:"#,
        "it is Grid Engine's accounting, which is not read: write its jobs as CSV",
    ),
    (
        r#"^ClusterId = [0-9]|"ClusterId"\s*:|^ *ID +OWNER +SUBMITTED |^[0-9]{3} \([0-9]+\.[0-9]+\.[0-9]+\) "#,
        "it is HTCondor's history or event log, which is not read: write its jobs as CSV",
    ),
    (
        r"^; *(?:MaxJobs|MaxRecords|UnixStartTime):|^ *[0-9]+(?:[ \t]+-?[0-9.]+){14}(?:[ \t]+-1){3}[ \t]*$",
        "it is a trace in the Standard Workload Format (SWF), which names no nodes: import the scheduler's accounting",
    ),
    (
        r#"^"[A-Z_]+" "[0-9.]+" [0-9]{9,} |^Job <[0-9\[\]]+>, |^JOBID +USER +STAT "#,
        "it is LSF's lsb.events, or the output of bacct, bhist or bjobs: import lsb.acct",
    ),
    (
        r"^JobId=[0-9]+ (?:ArrayJobId|HetJobId|JobName)=|^NodeName=\S+ |^ *JOBID +PARTITION +NAME ",
        "it is the output of scontrol or squeue, or slurm.conf: import that of sacct -P or sinfo -R",
    ),
    (
        r#"^Job Id: [0-9]|^[0-9/]{10} [0-9:.]{8,};[0-9a-f]{2,4};|"pbs_version"\s*:"#,
        "it is the output of qstat, or the log of a PBS daemon: import the files in server_priv/accounting",
    ),
    (
        r#"^"?[0-9/]{10} [0-9:]{5,8}"? ?[,;\t] ?"?[QSE]"? ?[,;\t] ?"?[0-9]"#,
        "it is a PBS accounting log that a spreadsheet has rewritten: import the file that PBS wrote",
    ),
    (
        r"^\[[^\]\n]+\] (?:slurmd version |Launching batch job |launch task StepId=|\[[0-9]+\.\w+\] done with )",
        "it is the log of slurmd: import slurmctld.log, or the output of sacct -P",
    ),
    (
        r"\bslurmctld(?:\[[0-9]+\])?: |^\[[^\]\n]+\] (?:_job_complete: |sched: Allocate )",
        "it is a log of slurmctld whose lines have no full date: import SlurmctldLogFile, written with the \
         default LogTimeFormat",
    ),
    (r"\A\s*<(?:\?xml |(?i:!doctype html|html|table))", "it is XML or HTML: save its table as CSV"),
    (r"\A\{\\rtf", "it is rich text (RTF): save it as plain text"),
];

pub fn refusal(head: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(FORMATS.map(|(pattern, _)| format!("(?mR){pattern}"))).expect("valid patterns")
    });
    PATTERNS.matches(head).iter().next().map(|index| FORMATS[index].1)
}

pub fn is_refusal(text: &str) -> bool {
    FORMATS.iter().any(|&(_, refusal)| refusal == text)
}
