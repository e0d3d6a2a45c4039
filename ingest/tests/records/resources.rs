//! A job's account, CPUs and GPUs, in each format that has them.

use serde_json::json;

use super::{check, rows};

#[test]
fn slurm_gives_them_in_columns_or_as_trackable_resources() {
    check(
        "JobID|Account|AllocCPUS|AllocTRES|State\n\
         1|chem|8|billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=9,mem=4G|FAILED\n\
         2|||cpu=2K,gres/gpu:a100=2,gres/gpu:v100=1|FAILED\n\
         3|bio|0||FAILED\n",
        json!([{"account": "chem", "cpus": 8, "gpus": 2}, {"account": null, "cpus": 2048, "gpus": 3},
               {"account": "bio", "cpus": null, "gpus": null}]),
    );
    check(
        "Job ID,Project,CPUs,GPUs\n1,chem,4,1\n2,chem,many,\n",
        json!([{"account": "chem", "cpus": 4, "gpus": 1}, {"bad": "cpus"}]),
    );
    let tres =
        json!([{"type": "cpu", "name": null, "count": 8}, {"type": "gres", "name": "gpu", "count": 2}]);
    let job = json!({"job_id": 1, "time": {}, "exit_code": {}, "account": "chem", "state": {"current": "FAILED"}, "tres": {"allocated": tres}});
    check(&json!({"jobs": [job]}).to_string(), json!([{"account": "chem", "cpus": 8, "gpus": 2}]));
}

#[test]
fn every_schedulers_log_gives_the_cpus() {
    for sample in [
        include_str!("samples/jobcomp.txt"),
        include_str!("samples/slurmctld.txt"),
        include_str!("samples/pbs.txt"),
        include_str!("samples/lsb.acct"),
    ] {
        assert_eq!(rows(sample)[0]["cpus"], 12, "{sample}");
    }
    assert_eq!(rows(include_str!("samples/lsb.acct"))[0]["account"], "default");
}

#[test]
fn pbs_and_torque_count_differently() {
    let end = |rest| format!("03/14/2024 11:30:07;E;7.head;user=u1 start=1710406805 Exit_status=1 {rest}\n");
    check(
        &end("project=chem exec_vnode=(a:ncpus=4:ngpus=1)+(b:ngpus=2:ncpus=4)"),
        json!([{"account": "chem", "cpus": 8, "gpus": 3}]),
    );
    check(&end("project=_pbs_project_default Resource_List.ncpus=2"), json!([{"account": null, "cpus": 2}]));
    check(
        &end("account=bio total_execution_slots=16 exec_gpus=a-gpu/0+a-gpu/1"),
        json!([{"account": "bio", "cpus": 16, "gpus": 2}]),
    );
}
