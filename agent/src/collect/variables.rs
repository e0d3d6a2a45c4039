//! What Slurm, PBS and LSF say of a job in its environment.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fs};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, JobRecord, JobState};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use regex::Regex;

/// An environment. A variable with no value counts as unset.
pub struct Variables(HashMap<OsString, OsString>);

impl Variables {
    pub fn of_process() -> Self {
        env::vars_os().collect()
    }

    pub fn raw(&self, name: &str) -> Option<OsString> {
        self.0.get(OsStr::new(name)).filter(|value| !is_unset(value.as_encoded_bytes())).cloned()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.raw(name).map(|value| value.to_string_lossy().into_owned())
    }

    pub fn parse<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.trim().parse().ok()
    }

    /// Seconds since 1970, of which 0 stands for no time.
    fn time(&self, name: &str) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp(self.parse(name).filter(|&seconds| seconds > 0)?, 0)
    }

    /// The job that this environment belongs to, under any of the schedulers.
    pub fn record(&self, cluster: &ClusterName) -> Option<JobRecord> {
        // Slurm comes first, since it can set PBS's variables too.
        let readers = [Self::slurm_record, Self::pbs_record, Self::lsf_record];
        readers.iter().find_map(|read| read(self, cluster.clone()))
    }

    pub fn slurm_record(&self, cluster: ClusterName) -> Option<JobRecord> {
        let pair =
            |first, joint, second| format!("{}{joint}{}", self.text(first)?, self.text(second)?).parse().ok();
        // The first component's log speaks for the nodes of all.
        let is_leader = self.parse::<u32>("SLURM_HET_JOB_OFFSET") == Some(0);
        let whole_job = if is_leader { self.parse("SLURM_HET_JOB_NODELIST") } else { None };
        let nodes: Option<Hostlist> = whole_job.or_else(|| self.parse("SLURM_JOB_NODELIST"));
        Some(JobRecord {
            job_alias: pair("SLURM_ARRAY_JOB_ID", '_', "SLURM_ARRAY_TASK_ID")
                .or_else(|| pair("SLURM_HET_JOB_ID", '+', "SLURM_HET_JOB_OFFSET")),
            user: self.text("SLURM_JOB_USER"),
            name: self.text("SLURM_JOB_NAME"),
            partition: self.text("SLURM_JOB_PARTITION"),
            account: self.text("SLURM_JOB_ACCOUNT"),
            nodes,
            task_count: self.parse("SLURM_NTASKS"),
            started_at: self.time("SLURM_JOB_START_TIME"),
            ..JobRecord::new(cluster, self.parse("SLURM_JOB_ID")?)
        })
    }

    fn pbs_record(&self, cluster: ClusterName) -> Option<JobRecord> {
        let job_id = self.parse("PBS_JOBID")?;
        // The file has a line for each rank, and exists only on the job's first node.
        let ranks = self.raw("PBS_NODEFILE").and_then(|path| fs::read_to_string(path).ok());
        let ranks: Vec<&str> = ranks.iter().flat_map(|text| text.split_whitespace()).collect();
        Some(JobRecord {
            user: self.text("PBS_O_LOGNAME"),
            name: self.text("PBS_JOBNAME"),
            partition: self.text("PBS_QUEUE"),
            account: self.text("PBS_ACCOUNT"),
            nodes: hostlist(ranks.iter().copied()),
            task_count: u32::try_from(ranks.len()).ok().filter(|&count| count > 0),
            ..JobRecord::new(cluster, job_id)
        })
    }

    fn lsf_record(&self, cluster: ClusterName) -> Option<JobRecord> {
        let job = self.text("LSB_JOBID")?;
        // An array's tasks share LSB_JOBID. The index is 0 outside an array.
        let job_id = match self.parse::<u32>("LSB_JOBINDEX") {
            Some(index @ 1..) => format!("{job}_{index}"),
            _ => job,
        };
        let (nodes, cpus) = match self.text("LSB_MCPU_HOSTS") {
            Some(hosts_and_slots) => {
                let words = || hosts_and_slots.split_whitespace();
                let slots = words().skip(1).step_by(2).filter_map(|slots| slots.parse().ok());
                (hostlist(words().step_by(2)), slots.reduce(u32::saturating_add))
            }
            None => {
                let hosts = self.text("LSB_HOSTS").unwrap_or_default();
                let slots = hosts.split_whitespace().map(|_| 1).reduce(u32::saturating_add);
                (hostlist(hosts.split_whitespace()), slots)
            }
        };
        let exit_code = self.parse("LSB_JOBEXIT_STAT").map(exit_code_of);
        Some(JobRecord {
            user: self.text("LSFUSER").or_else(|| self.text("USER")),
            name: self.text("LSB_JOBNAME"),
            partition: self.text("LSB_QUEUE"),
            account: self.text("LSB_PROJECT_NAME"),
            cpus,
            gpus: self.lsf_gpus(nodes.as_ref(), cpus),
            nodes,
            started_at: self.time("LSB_JOB_START_TIME"),
            state: exit_code.and_then(|code| self.lsf_state(code)),
            exit_code,
            ..JobRecord::new(cluster, job_id.parse().ok()?)
        })
    }

    /// LSF counts GPUs for each host, unless it says otherwise. A request in several parts gives no total.
    fn lsf_gpus(&self, nodes: Option<&Hostlist>, tasks: Option<u32>) -> Option<u32> {
        let request = self.text("LSB_EFFECTIVE_RSRCREQ").filter(|request| !request.contains('{'))?;
        let pattern =
            Regex::new(r"rusage\[[^\]]*\bngpus_physical=([0-9]+)[.0-9]*(/task|/job)?").expect("valid");
        let found = pattern.captures(&request)?;
        let times = match found.get(2).map(|unit| unit.as_str()) {
            Some("/job") => 1,
            Some(_) => tasks?,
            None => nodes?.len().try_into().ok()?,
        };
        found[1].parse::<u32>().ok()?.checked_mul(times)
    }

    /// The state, where LSF says more than the exit code does.
    fn lsf_state(&self, exit_code: i32) -> Option<JobState> {
        let signal = self.text("LSB_JOBEXIT_INFO").unwrap_or_default();
        let says = |words: &[&str]| words.iter().any(|word| signal.contains(word));
        if says(&["RUNLIMIT", "CPULIMIT"]) {
            Some(JobState::Timeout)
        } else if says(&["MEMLIMIT"]) {
            Some(JobState::OutOfMemory)
        } else if says(&["TERM_USER", "TERM_FORCE"]) {
            Some(JobState::Cancelled)
        } else if says(&["REQUEUE", "CHKPNT"]) || (exit_code == 0 && self.raw("LSB_JOBPEND").is_some()) {
            Some(JobState::Requeued)
        } else {
            None
        }
    }

    /// The files of `bsub -o` and `-e`, with LSF's `%J` and `%I` filled in.
    pub fn lsf_logs(&self) -> Vec<PathBuf> {
        let value = |name| self.text(name).unwrap_or_default();
        let directory = PathBuf::from(self.raw("LS_EXECCWD").or(self.raw("LS_SUBCWD")).unwrap_or_default());
        ["LSB_OUTPUTFILE", "LSB_ERRORFILE"]
            .into_iter()
            .filter_map(|name| self.text(name))
            .filter(|path| path != "/dev/null")
            .map(|path| path.replace("%J", &value("LSB_JOBID")).replace("%I", &value("LSB_JOBINDEX")))
            .map(|path| directory.join(path))
            .unique()
            .collect()
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Slurm hands a missing text to `printf` all the same.
pub fn is_unset(value: &[u8]) -> bool {
    matches!(value, b"" | b"(null)")
}

fn hostlist<'a>(hosts: impl Iterator<Item = &'a str>) -> Option<Hostlist> {
    let names: Vec<NodeName> = hosts.unique().filter_map(|host| host.parse().ok()).collect();
    (!names.is_empty()).then(|| Hostlist::fold(&names))
}

/// The exit code of a `wait` status, as a shell gives it: 128 + N for signal N.
pub fn exit_code_of(wait_status: u32) -> i32 {
    let [low, high, ..] = wait_status.to_le_bytes();
    match low & 0x7f {
        0 => high.into(),
        signal => 128 + i32::from(signal),
    }
}

/// The state that an exit code implies when nothing says more.
pub fn state_of(exit_code: i32) -> JobState {
    if exit_code == 0 { JobState::Completed } else { JobState::Failed }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(variables: &[(&str, &str)], expected: &Value) {
        let record = variables.iter().copied().collect::<Variables>().record(&"c1".parse().unwrap());
        let record = serde_json::to_value(record.unwrap()).unwrap();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&record[field], value, "{field} of {variables:?}");
        }
    }

    #[test]
    fn slurm_array_tasks_and_components_keep_both_ids() {
        check(
            &[("SLURM_JOB_ID", "71"), ("SLURM_ARRAY_JOB_ID", "64"), ("SLURM_ARRAY_TASK_ID", "0")],
            &json!({"job_id": "71", "job_alias": "64_0"}),
        );
        for (offset, nodes) in [("0", "n[1,7-8]"), ("1", "n1")] {
            check(
                &[
                    ("SLURM_JOB_ID", "80"),
                    ("SLURM_HET_JOB_ID", "80"),
                    ("SLURM_HET_JOB_OFFSET", offset),
                    ("SLURM_JOB_NODELIST", "n1"),
                    ("SLURM_HET_JOB_NODELIST", "n[1,7-8]"),
                ],
                &json!({"job_alias": format!("80+{offset}"), "nodes": nodes}),
            );
        }
    }

    #[test]
    fn a_pbs_node_file_gives_nodes_and_ranks() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "n2\nn2\nn3\nn3\n").unwrap();
        check(
            &[("PBS_JOBID", "12[3].pbs.example.org"), ("PBS_NODEFILE", file.path().to_str().unwrap())],
            &json!({"job_id": "12_3", "nodes": "n[2-3]", "task_count": 4}),
        );
    }

    #[test]
    fn an_lsf_job_has_the_cpus_and_gpus_of_all_its_hosts() {
        for hosts in [("LSB_MCPU_HOSTS", "n1 2 n2 1 "), ("LSB_HOSTS", "n1 n1 n2")] {
            for (request, gpus) in [
                ("select[(ngpus>0)] rusage[mem=64.00:ngpus_physical=4.00] span[ptile=2]", json!(8)),
                ("rusage[ngpus_physical=4.00/host]", json!(8)),
                ("rusage[ngpus_physical=2.00/task:mem=64.00]", json!(6)),
                ("1*{select[LN]} + 2*{rusage[ngpus_physical=4.00]}", Value::Null),
                ("rusage[mem=64.00]", Value::Null),
            ] {
                let job = [("LSB_JOBID", "90"), hosts, ("LSB_EFFECTIVE_RSRCREQ", request)];
                check(&job, &json!({"cpus": 3, "gpus": gpus}));
            }
        }
    }

    #[test]
    fn lsf_post_exec_variables_give_the_outcome() {
        let job = [("LSB_JOBID", "90"), ("LSB_JOBINDEX", "0"), ("LSB_MCPU_HOSTS", "n1 4 n2 4 ")];
        check(&job, &json!({"job_id": "90", "nodes": "n[1-2]", "exit_code": null}));
        for (status, variable, value, state, code) in [
            ("35584", "LSB_JOBEXIT_INFO", "", Value::Null, 139),
            ("33280", "LSB_JOBEXIT_INFO", "SIGNAL -14 SIG_TERM_USER", json!("CANCELLED"), 130),
            ("12", "LSB_JOBEXIT_INFO", "SIGNAL -24 SIG_TERM_RUNLIMIT", json!("TIMEOUT"), 140),
            ("0", "LSB_JOBPEND", "Y", json!("REQUEUED"), 0),
        ] {
            let ending = [("LSB_JOBEXIT_STAT", status), (variable, value)];
            check(&[&job[..], &ending].concat(), &json!({"state": state, "exit_code": code}));
        }
    }
}
