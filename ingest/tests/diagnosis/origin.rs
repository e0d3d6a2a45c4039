//! Which nodes are the origin, and which names are one node.

use itertools::Itertools;
use rapsheet_ingest::job::{JobState, Step};
use rapsheet_ingest::nodes::Aliases;
use rapsheet_ingest::{proven_aliases, scan};

use crate::{CATALOGUE, check, log};

const CRAY_ABORT: &str = "Rank 9 [Tue Mar  4 10:00:00 2031] [c3-1c0s2n1] application called MPI_Abort(MPI_COMM_WORLD, 1) - process 9";

fn aliases(text: &str) -> Vec<String> {
    let evidence = scan(&CATALOGUE, text.as_bytes());
    proven_aliases(&[("a.log", &evidence)]).iter().map(|(a, b)| format!("{a}={b}")).collect()
}

#[test]
fn the_head_node_only_reports() {
    let text = "slurmstepd-n01: error: *** JOB 71 ON n01 CANCELLED AT 2031-03-04T10:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***";
    check(text, "1 node node-failure");
    let input = log(&format!("{text}\nsrun: error: Node failure on n03"));
    assert_eq!(input.diagnose().bystanders, ["n01".parse().unwrap()]);
    check(input, "2 node node-failure on n03");
}

#[test]
fn the_odd_one_out_is_the_origin() {
    check(
        "KeyError: 'rate'
         srun: error: n01: tasks 0-3: Killed
         srun: error: n02: task 5: Exited with exit code 1
         srun: error: n03: tasks 8-11: Terminated",
        "1 application error on n02",
    );
}

#[test]
fn a_rank_is_joined_to_its_host_through_any_log_of_the_job() {
    let abort = "MPI_ABORT was invoked on rank 5 in communicator MPI_COMM_WORLD";
    check(log("rank 4 of 8 on n01\nrank 5 of 8 on n02").log(abort), "1 application mpi-abort on n02");
    check(
        "0: GLOBAL NODE 1 [ nid00044 ] : ( 2 MPI TASKS ) 2 3\n3: KeyError: 'rate'",
        "2 application error on nid00044",
    );
}

#[test]
fn ranks_join_only_within_one_step_and_numbering() {
    check(
        "rank 1 of 2 on n01\nsrun: Step created for StepId=71.1\n1: KeyError: 'rate'",
        "3 application error",
    );
    check(
        "[rank1]: KeyError: 'rate'
         srun: error: n01: task 0: Exited with exit code 1
         srun: Terminating StepId=71.0
         srun: error: n02: task 1: Exited with exit code 1",
        "1 application error on n01",
    );
}

#[test]
fn the_allocation_places_a_rank_only_where_the_layout_is_certain() {
    let failure = || log("2: KeyError: 'rate'").nodes("n[09,03-05]");
    check(failure().tasks(4), "1 application error on n04?");
    check(failure(), "1 application error");
    check(failure().tasks(8), "1 application error");
    check(failure().tasks(8).log("rank 1 of 8 on n09"), "1 application error on n03?");
    let mut in_step = failure().tasks(3);
    let step = |id: &str, nodes: &str, state| Step {
        id: id.into(),
        nodes: nodes.parse().ok(),
        task_count: Some(3),
        state: Some(state),
        exit_code: None,
    };
    in_step.facts.steps =
        vec![step("0", "n[09,03-04]", JobState::Completed), step("1", "n[03-05]", JobState::Failed)];
    let mut under_mpirun =
        log("MPI_ABORT was invoked on rank 2 in communicator").nodes("n[09,03-05]").tasks(16);
    under_mpirun.facts.steps = in_step.facts.steps.clone();
    check(in_step, "1 application error on n05?");
    check(under_mpirun, "1 application mpi-abort");
}

const PEER_EXITED: &str =
    "[rank1]: RuntimeError: NCCL error: remote process exited or there was a network error";

fn torchrun_summary(host: &str, worker: u32, code: i32) -> String {
    let local = worker % 4;
    format!(
        "E0304 10:00:00.1 400 api.py:874] failed (exitcode: {code}) local_rank: {local} (pid: 410) of binary: python
         torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
         Root Cause (first observed failure):
         [0]:
         time      : 2031-03-04_10:00:00
         host      : {host}
         rank      : {worker} (local_rank: {local})
         exitcode  : {code} (pid: 410)"
    )
}

#[test]
fn a_victim_that_dies_first_is_spared() {
    let (victim, origin) = (torchrun_summary("n01", 1, 1), torchrun_summary("n02", 4, 1));
    check(format!("[rank7]: KeyError: 3\n{PEER_EXITED}\n{victim}\n{origin}"), "1 application error on n02");
    check(format!("KeyError: 3\n{origin}\n{PEER_EXITED}\n{victim}"), "1 application error on n02");
    check(
        format!(
            "[rank6]: KeyError: 3\n{PEER_EXITED}
             srun: error: n01: task 1: Exited with exit code 1
             srun: error: n02: task 6: Exited with exit code 1"
        ),
        "1 application error on n02",
    );
}

#[test]
fn a_sudden_death_explains_the_lost_peer_reported_before_it() {
    check(format!("{PEER_EXITED}\n{}", torchrun_summary("n02", 6, -9)), "2 unknown killed on n02");
    let retry = "[n01:410 :0:410] ib_mlx5_log.c:171  Transport retry count exceeded on mlx5_0:1/IB";
    let then = |death: &str| format!("{retry}\nsrun: error: {death}");
    check(then("n02: task 5: Bus error"), "2 application bus-error on n02");
    check(then("n02: task 5: Killed"), "2 unknown killed on n02");
    check(then("n01: task 1: Bus error"), "1 network ib-retry-exceeded");
    check(then("n02: tasks 4-7: Killed"), "1 network ib-retry-exceeded");
}

#[test]
fn mpirun_reports_only_the_kill_that_came_first() {
    check(
        "Primary job  terminated normally, but 1 process returned
         mpirun noticed that process rank 7 with PID 0 on node n02 exited on signal 9 (Killed).",
        "2 unknown killed on n02",
    );
}

#[test]
fn a_rank_ran_where_those_on_either_side_did() {
    let with_tasks =
        |tasks| format!("4: KeyError: 3\nsrun: error: n01: tasks {tasks}: Exited with exit code 1");
    check(with_tasks("0-3,5-7"), "1 application error on n01?");
    check(with_tasks("1,3,5,7"), "1 application error");
}

#[test]
fn a_lost_node_explains_an_exit_that_names_no_process() {
    let lost = "ORTE has lost communication with a remote daemon.
                HNP daemon   : [[90,0],0] on node n01
                Remote daemon: [[90,0],1] on node n02";
    check(format!("command terminated with exit code 137\n{lost}"), "2 node open-mpi-daemon-lost on n02");
}

#[test]
fn any_naming_scheme_names_an_origin() {
    for host in ["g0104", "v001", "batch3", "cuda012", "r1i3n0", "hpc-alder", "3f2a9c1b77de"] {
        let expected = format!("1 application segmentation-fault on {host}");
        check(format!("srun: error: {host}: task 1: Segmentation fault"), &expected);
        check(format!("[2031/03/04 10:00:00] [{host}:410] Signal: Segmentation fault (11)"), &expected);
        check(format!("norm = [{host}:410 :0:410] Caught signal 11"), &expected);
    }
    check("g16: Segmentation fault", "1 application segmentation-fault");
}

#[test]
fn an_error_on_every_node_is_evidence_against_none() {
    let text = "srun: error: n01: task 0: Segmentation fault\nsrun: error: n02: task 1: Segmentation fault";
    check(log(text).nodes("n[01-02]"), "1 application segmentation-fault on all 2");
    check(log(text).nodes("n[01-03]"), "1 application segmentation-fault on n01 n02");
    check(
        log("0: KeyError: 'a'\n1: KeyError: 'a'\n2: KeyError: 'a'").nodes("n[01-02]").tasks(3),
        "1 application error on all 2",
    );
}

#[test]
fn a_communication_error_accuses_the_peer_that_most_name() {
    let retry = |from, to| {
        format!(
            "{from}:1:2 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer {to}<4001> with error 12, opcode 0\n"
        )
    };
    let text = [retry("n01", "10.0.0.3"), retry("n02", "10.0.0.3"), retry("n03", "10.0.0.1")].concat();
    check(&text, "1 network ib-retry-exceeded on 10.0.0.3");
    check(log(&text).nodes("n[01-03]"), "1 network ib-retry-exceeded");
    check(
        log(&text).log("n03:1:1 [0] NCCL INFO Bootstrap : Using ib0:10.0.0.3<0>"),
        "1 network ib-retry-exceeded on n03",
    );
    check(
        "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.7]:4001",
        "1 network connection-lost on 10.0.0.7",
    );
}

#[test]
fn a_watchdog_timeout_accuses_the_ranks_that_kept_silent() {
    let map = (0..6)
        .map(|rank| {
            format!(
                "n0{}:1:2 [0] NCCL INFO comm 0x1 rank {rank} nranks 6 cudaDev 0 - Init COMPLETE",
                rank / 2
            )
        })
        .join("\n");
    let waited = |ranks: &[u32]| {
        ranks
            .iter()
            .map(|rank| format!("[rank{rank}]: Watchdog caught collective operation timeout: WorkNCCL"))
            .join("\n")
    };
    check(log(&waited(&[0, 1, 4, 5])).log(&map), "1 network collective-timeout on n01");
    check(log(&waited(&[0, 1])).log(&map), "1 network collective-timeout");
}

#[test]
fn a_node_that_will_not_end_is_the_origin_of_a_stop() {
    check(
        "error: *** JOB 71 ON n01 CANCELLED AT 2031-03-04T10:00:00 DUE TO TIME LIMIT ***
         error: *** STEP 71.0 STEPD TERMINATED ON n03 AT 2031-03-04T10:05:00 DUE TO JOB NOT ENDING WITH SIGNALS ***",
        "1 limit time-limit on n03",
    );
}

#[test]
fn a_host_outside_the_allocation_is_no_origin() {
    check(
        log("srun: error: n99: task 1: Segmentation fault").nodes("n[01-04]"),
        "1 application segmentation-fault",
    );
}

#[test]
fn an_origin_has_the_allocations_spelling() {
    check(
        log("[GPU07.example.org:41] Signal: Bus error (7)").nodes("gpu[07-08]"),
        "1 application bus-error on gpu07=GPU07.example.org",
    );
    let mut on_an_xc = log(CRAY_ABORT).nodes("nid[02504-02507]");
    on_an_xc.aliases = Aliases::new(Vec::new(), Some(10));
    check(on_an_xc, "1 application mpi-abort on nid02505=c3-1c0s2n1");
}

#[test]
fn one_rank_under_two_names_proves_an_alias_and_nearness_does_not() {
    assert_eq!(
        aliases(&format!("{CRAY_ABORT}\nsrun: error: nid02505: task 9: Aborted")),
        ["c3-1c0s2n1=nid02505"]
    );
    assert!(
        aliases(&format!("DBG: nid02505 ready\n{CRAY_ABORT}\nsrun: error: nid02505: task 8: Aborted"))
            .is_empty()
    );
    assert!(aliases("rank 0 of 1 on cpu01\nsrun: error: gpu07: task 0: Aborted").is_empty());
    assert!(aliases("srun: error: cpu01: task 0: Aborted\nsrun: error: gpu07: task 0: Aborted").is_empty());
}

#[test]
fn the_gpu_and_the_ranks_are_kept() {
    let origin = log("[rank6]: torch.OutOfMemoryError: CUDA out of memory. GPU 2 has 1 GiB\nsrun: error: n02: task 1: Exited with exit code 1").diagnose().origin;
    assert_eq!((origin[0].gpu.as_deref(), &origin[0].ranks[..]), (Some("2"), &[6][..]));
}

#[test]
fn a_long_list_of_ranks_is_cut_and_counted() {
    let origin = log("srun: error: n02: tasks 0-1499: Bus error").diagnose().origin;
    assert_eq!((origin[0].ranks.len(), origin[0].rank_count), (1_000, 1_500));
}

#[test]
fn a_node_that_only_passes_a_lost_connection_on_is_spared() {
    let lost = |(on, from)| {
        format!("[PE_0]:inet_recv:inet_recv: unexpected socket EOF on {on} from {from}: Success")
    };
    let relayed = [("n02", "n01"), ("n03", "n01"), ("n05", "n04"), ("n04", "n02"), ("n01", "n09")];
    check(relayed.map(lost).join("\n"), "1 network cray-pmi-connect on n09");
    let tree = (20..50).map(|child| {
        format!("[PE_0]:inet_recv:inet_recv: unexpected socket EOF on n{child} from m{}", child % 13)
    });
    check(tree.collect::<Vec<_>>().join("\n"), "1 network cray-pmi-connect");
}

#[test]
fn a_timeouts_report_of_the_lagging_rank_is_believed() {
    check(
        "n03:410:455 [0] NCCL INFO comm 0x55a1 rank 2 nranks 3 cudaDev 0 busId c1000 - Init COMPLETE
         [rank0]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)
         [2] finished collective #8, but didn't join collective #9 (count from 1)",
        "2 network collective-timeout on n03",
    );
}

#[test]
fn any_lost_connection_accuses_the_address_that_it_names() {
    check(
        "Unable to connect to the peer 10.0.0.4 on port 9: No route to host",
        "1 network connection-failed on 10.0.0.4",
    );
}

#[test]
fn a_death_without_a_rank_places_a_cause_that_has_only_a_rank() {
    let crash = "[3] free(): invalid pointer";
    let banner = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   PID 410 RUNNING AT n02\n=   EXIT CODE: 6";
    check(format!("{crash}\n{banner}"), "1 application heap-corruption on n02");
    check(format!("{crash}\nsrun: error: n02: task 9: Aborted"), "1 application heap-corruption");
}

#[test]
fn as_many_deaths_as_copies_of_an_error_are_its_origin() {
    let deaths = |second: &str| {
        format!(
            "srun: error: n02: tasks 2-3: Aborted
             srun: Terminating StepId=71.0
             srun: error: n01: tasks 0-1: {second}
             srun: error: n03: tasks 4-5: Terminated"
        )
    };
    let errors = |copies| "what():  no cells\n".repeat(copies);
    check(errors(4) + &deaths("Aborted"), "1 application error on n01 n02");
    check(errors(6) + &deaths("Terminated"), "1 application error on all 3");
    check(errors(2) + &deaths("Aborted"), "1 application error on n02");
    check(errors(4) + &deaths("Killed"), "1 application error on n02");
    check(
        log(&(errors(6) + &deaths("Aborted").replace("Terminated", "Aborted"))),
        "1 application error on all 3",
    );
}

#[test]
fn the_hosts_on_a_wrappers_first_line_hold_for_the_error_inside_it() {
    let stack = |rank| {
        format!(
            "MPICH ERROR [Rank {rank}] [job id 71.0] [Tue Mar  4 10:00:00 2031] [n0{rank}] - Abort(5): Fatal error in PMPI_Send: Other MPI error, error stack:
             MPIDI_OFI_send_normal(368): OFI tagged senddata failed (ofi_send.h:368:MPIDI_OFI_send_normal:Bad address)\n"
        )
    };
    check(log(&(stack(1) + &stack(2))).nodes("n[01-02]"), "1 network ofi-post-failed-bad-address on all 2");
}

#[test]
fn the_hosts_in_a_log_are_not_all_if_it_shows_that_there_were_more() {
    let crashes =
        |a, b| format!("srun: error: n05: task {a}: Bus error\nsrun: error: n09: task {b}: Bus error");
    check(crashes(3, 70), "1 application bus-error on all 2");
    check(
        format!("Data for node: n01 Num slots: 4\n{}", crashes(3, 70)),
        "2 application bus-error on n05 n09",
    );
    check(crashes(300, 570), "1 application bus-error on n05 n09");
    check(format!("SLURM_NNODES=8\n{}", crashes(3, 70)), "2 application bus-error on n05 n09");
}

#[test]
fn a_clean_up_kill_places_no_crash() {
    let killed = |host| format!("=   RANK 9 PID 410 RUNNING AT {host}\n=   KILLED BY SIGNAL: 9 (Killed)\n");
    let kills = killed("n02") + &killed("n03");
    check(
        format!("Program received signal SIGFPE: erroneous\n{kills}"),
        "1 application floating-point-exception",
    );
}

#[test]
fn the_reporter_of_a_node_failure_is_its_origin_if_the_job_had_no_other_node() {
    let report =
        "slurmstepd: error: *** JOB 71 ON n01 CANCELLED AT 2031-03-04T10:00:00 DUE TO NODE FAILURE ***";
    let stuck = format!(
        "{report}\nslurmstepd: error: Container 9 in cgroup plugin has 2 processes, giving up after 63 sec"
    );
    check(log(report).nodes("n01"), "1 node node-failure on n01?");
    check(format!("SLURM_JOB_NUM_NODES=1\n{report}"), "2 node node-failure on n01?");
    check(&stuck, "1 node node-failure on n01?");
    check(log(&stuck).nodes("n[01-02]"), "1 node node-failure");
}

#[test]
fn a_peer_is_read_in_any_form_of_address() {
    for (own, peer) in
        [("fd00:7::3", "fd00:7::3"), ("fe80::a:3%ib0", "fe80::a:3%ib1"), ("10.0.0.3", "::ffff:10.0.0.3")]
    {
        check(
            format!(
                "n03:1:1 [0] NCCL INFO Bootstrap : Using ib0:{own}<0>
                 n01:1:2 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer {peer}<4001> with error 12"
            ),
            "2 network ib-retry-exceeded on n03",
        );
    }
    check("send failed: Connection reset by peer, remote_host=n03", "1 network connection-lost on n03");
}

#[test]
fn the_node_that_reports_a_failed_exchange_is_spared() {
    check(
        "[n02:41:0:41] ud_ep.c:9  Fatal: UD endpoint 0x1: unhandled timeout error",
        "1 network ucx-connect-failed",
    );
    check(
        "n02:1:2 [0] proxy.cc:9 NCCL WARN Socket recv failed while polling for opId=0x1",
        "1 network nccl-proxy-failed",
    );
    check("RuntimeError: timed out waiting for rank 3\nsrun: error: n02: task 1: Aborted", "1 network error");
    let start = |rank| {
        format!(
            "8: [PE_8]:inet_connect:inet_connect: connect failed after 301 attempts
             {rank}: Fatal error in PMPI_Init: Other MPI error, error stack:
             srun: error: n02: tasks 8-9: Exited with exit code 255"
        )
    };
    check(start(8), "1 network cray-pmi-connect");
    check(start(9), "2 setup mpi-init-failed on n02");
}

#[test]
fn a_missing_gpu_is_the_nodes_fault_only_beside_nodes_that_had_theirs() {
    let failure =
        "CUDA error: no CUDA-capable device is detected\nsrun: error: n02: task 1: Exited with exit code 1";
    let others = |how| format!("srun: error: n01: task 0: {how}\nsrun: error: n03: task 2: {how}");
    check(failure, "1 setup cuda-no-device on n02");
    check(format!("{failure}\n{}", others("Terminated")), "1 node cuda-no-device on n02");
    check(format!("{failure}\n{}", others("Exited with exit code 1")), "1 setup cuda-no-device on all 3");
}

#[test]
fn a_name_ends_where_a_process_id_is_glued_to_it() {
    check(
        "n-02.hpc.example.org.410hfi_userinit: assign_context command failed: Device or resource busy",
        "1 setup psm-no-context on n-02.hpc.example.org",
    );
}
