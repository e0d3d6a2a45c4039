//! What the Slurm of `tests/slurm` is too old or too small to show. Scripts stand in for its commands, and
//! print what Slurm 25.11 does in a federation.

use chrono::Utc;
use serde_json::{Value, json};

use super::site::{CRASH, FAILED, Site, stored_log};
use crate::support::Server;

/// Prints the asked columns of a job whose cells are shell variables. Without `--local` it lists a sibling
/// cluster's job too.
const SQUEUE: &str = r#"
row() { for column in $(echo "$format" | tr , ' '); do
    eval "printf %s \"\${${column%%:*}-(null)}\" '${column#*:}'"
done; echo; }
for argument; do [ "$before" = --Format ] && format=$argument; before=$argument; done
. "${0%/*}/job"
case "$*" in *--jobs=*) row ;; esac
case "$*" in *--local*) ;; *) JobID=67108871 State=FAILED; row ;; esac
. "${0%/*}/next"
"#;

struct Slurm {
    site: Site,
    server: Server,
    start: i64,
}

impl Slurm {
    fn new() -> Self {
        let slurm = Self { site: Site::new(), server: Server::start(), start: Utc::now().timestamp() - 60 };
        slurm.site.program("scontrol", "echo 'ClusterName = c1'");
        slurm.site.program("squeue", SQUEUE);
        slurm.site.program(
            "sinfo",
            r#"case "$*" in
                *--list-reasons*--local* | *--local*--list-reasons*) ;;
                *--list-reasons*) echo 'sibling1|down|root|1710414000|fan' ;;
                *) echo 'n1 blade7.example.org' ;;
            esac"#,
        );
        slurm.site.write("bin/next", "");
        slurm
    }

    /// Ends job 7 after 30 seconds, and collects it while `squeue` shows these cells.
    fn collect(&self, variables: &[(&str, &str)], cells: &str) -> Value {
        let (start, end) = (self.start.to_string(), (self.start + 30).to_string());
        let usual = "JobID=7 BatchFlag=1 NodeList='n[1-2]' BatchHost=n1 State=FAILED exit_code=1:0";
        self.site.write("bin/job", format!("{usual} StartTime={start} EndTime={end}\n{cells}\n"));
        let times = [FAILED, ("SLURM_JOB_START_TIME", &start), ("SLURM_JOB_END_TIME", &end)];
        self.site.end_job("7", &[&times, variables].concat());
        self.site.collect(&self.server, &[]);
        self.server.get("/clusters/c1/jobs/7")
    }
}

#[test]
fn exit_codes_are_read_in_both_of_squeues_forms() {
    for (printed, code) in [("139:0", 139), ("0:11", 139), ("35584", 139), ("0:53", 181)] {
        let job = Slurm::new().collect(&[], &format!("exit_code={printed}"));
        assert_eq!(job["exit_code"], code, "{printed}");
    }
}

#[test]
fn an_exit_code_is_explained() {
    for (printed, meaning) in [("139:0", "segmentation fault"), ("0:53", "file could not be opened")] {
        let job = Slurm::new().collect(&[], &format!("exit_code={printed}"));
        assert!(job["diagnosis"]["cause"]["text"].as_str().unwrap().contains(meaning), "{job}");
    }
}

#[test]
fn a_sibling_clusters_jobs_and_nodes_stay_out() {
    let slurm = Slurm::new();
    slurm.collect(&[], "");
    for path in ["jobs/67108871", "nodes/sibling1"] {
        slurm.server.send("GET", &format!("/api/v1/clusters/c1/{path}"), &[], &[]).problem(404);
    }
}

#[test]
fn null_is_no_value() {
    let slurm = Slurm::new();
    slurm.site.write("slurm-7.out", CRASH);
    let job = slurm.collect(&[("SLURM_JOB_PARTITION", "(null)")], "STDOUT='(null)' STDERR='(null)'");
    assert_eq!(job["partition"], Value::Null);
    assert_eq!(stored_log(&slurm.server, "7", "slurm-7.out").as_deref(), Some(CRASH));
}

#[test]
fn a_paths_host_is_the_machines_own_name_or_the_nodes() {
    for (node, name) in [("n1", "blade7.out"), ("n1", "n1.out"), ("n2.ib", "n2.ib.out")] {
        let slurm = Slurm::new();
        slurm.site.write(name, CRASH);
        slurm.collect(&[("SLURM_JOB_STDOUT", "%N.out")], &format!("BatchHost={node}"));
        assert_eq!(stored_log(&slurm.server, "7", name).as_deref(), Some(CRASH), "{name}");
    }
}

#[test]
fn an_expedited_jobs_log_is_taken_while_it_waits() {
    let slurm = Slurm::new();
    slurm.site.write("slurm-7.out", CRASH);
    let job = slurm.collect(&[], "State=EXPEDITING NodeList= StartTime=N/A EndTime=N/A");
    assert_eq!(json!([job["state"], job["exit_code"], job["log_count"]]), json!(["REQUEUED", 1, 1]));
}

#[test]
fn a_run_is_not_given_the_output_of_a_restart_that_overtakes_the_collector() {
    let slurm = Slurm::new();
    slurm.site.write("slurm-7.out", CRASH);
    // The job restarts as soon as `squeue` has been asked about it.
    let running = format!("State=RUNNING NodeList=n3 StartTime={}", slurm.start + 31);
    slurm
        .site
        .write("bin/next", format!(r#"case "$*" in *--jobs=*) echo {running} >>"${{0%/*}}/job" ;; esac"#));
    let job = slurm.collect(&[], "State=EXPEDITING NodeList= StartTime=N/A EndTime=N/A");
    assert_eq!(json!([job["state"], job["nodes"], job["log_count"]]), json!(["REQUEUED", "n[1-2]", 0]));
    assert!(job["no_log_reason"].as_str().unwrap().contains("next run"), "{job}");
}

#[test]
fn a_job_keeps_its_account_and_what_it_was_given() {
    // The shell reads `${tres-alloc}` as the variable `tres`.
    let job = Slurm::new().collect(&[], "Account=chem tres=cpu=8,mem=4G,gres/gpu=2");
    assert_eq!(
        (job["account"].as_str(), job["cpus"].as_u64(), job["gpus"].as_u64()),
        (Some("chem"), Some(8), Some(2))
    );
}
