//! Which line is the cause.

use rapsheet_ingest::job::JobState::*;

use crate::{Input, check, log, progress};

const TIME_LIMIT: &str =
    "slurmstepd: error: *** JOB 71 ON n01 CANCELLED AT 2031-03-04T10:00:00 DUE TO TIME LIMIT ***";
const STEP_CANCELLED: &str = "slurmstepd: error: *** STEP 71.0 ON n01 CANCELLED AT 2031-03-04T10:00:00 ***";

#[test]
fn alarming_words_in_a_healthy_log_are_no_failure() {
    check(
        "slurmstepd: error: couldn't chdir to `/w': No such file or directory: going to /tmp instead
         + grep 'Segmentation fault' old.log
         a.py:4: UserWarning: CUDA error: out of memory, falling back to the CPU
         relative error: 1.2e-9
         Error: 0.004
         0 fatal errors
         Note: The following floating-point exceptions are signalling: IEEE_DENORMAL",
        "healthy",
    );
    check("", "healthy");
}

#[test]
fn an_error_that_the_job_got_past_is_no_failure() {
    check(format!("job.sh: line 2: nvtop: command not found\n{}", progress(100)), "healthy");
    check(format!("ERROR: no plot written\n{}", progress(2)), "healthy");
    check("KeyError: 'cache'\nTraining completed", "healthy");
    check("Training completed\nRuntimeError: NCCL error: unhandled system error", "healthy");
    check(
        "Exception ignored in: <function Pool.__del__>\nTraceback (most recent call last):\nTypeError: x is None",
        "healthy",
    );
}

#[test]
fn a_mistake_in_a_start_up_file_explains_no_abort() {
    let mistake = "/home/u1/.bashrc: line 4: prompt: command not found";
    check(mistake, "healthy");
    check(
        format!("{mistake}\n{}application called MPI_Abort(MPI_COMM_WORLD, 1) - process 3", progress(2)),
        "4 application mpi-abort",
    );
}

#[test]
fn a_failure_after_completion_still_counts() {
    check(
        "Training completed\nbash: line 2: --rate: command not found\nsrun: error: n02: task 0: Exited with exit code 127",
        "2 setup command-not-found-rate on n02",
    );
}

#[test]
fn a_fault_wins_wherever_it_is_printed() {
    check(
        "RuntimeError: a worker vanished
         slurmstepd: error: Detected 1 oom_kill event in StepId=71.0.
         srun: error: n04: task 3: Out Of Memory",
        "2 limit out-of-memory on n04",
    );
}

#[test]
fn the_message_beats_the_abort_and_the_abort_beats_the_launcher() {
    let abort = "[n02:410] Signal: Aborted (6)\nsrun: error: n02: task 1: Aborted";
    check(
        format!("solver: grid.c:9: relax: Assertion `n > 0' failed.\n{abort}"),
        "1 application error on n02",
    );
    check(abort, "1 application aborted on n02");
}

#[test]
fn a_peers_own_error_beats_the_symptom_printed_before_it() {
    check(
        "n01:1:2 [0] socket.cc:49 NCCL WARN socketProgress: Connection closed by remote peer n02<4001>
         n02:3:4 [1] alloc.h:17 NCCL WARN Cuda failure 'out of memory'",
        "2 limit gpu-out-of-memory on n02",
    );
}

#[test]
fn the_last_words_of_an_aborting_rank_are_the_cause() {
    check(
        "3: the front has left the grid
         5: writing the restart file now
         3: MPICH ERROR [Rank 3] [job id 71.0] [Tue Mar  4 10:00:00 2031] [nid000012] - Abort(1) (rank 3 in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 1) - process 3",
        "1 application error on nid000012",
    );
    check(
        format!("{}application called MPI_Abort(MPI_COMM_WORLD, 1) - process 3", progress(2)),
        "3 application mpi-abort",
    );
}

#[test]
fn a_traceback_leads_to_an_exception_of_any_class() {
    let diagnose = |exception: &str| {
        let callers = "  File \"a.py\", line 3, in relax\n    sweep()\n".repeat(40);
        let text = format!("Traceback (most recent call last):\n{callers}{exception}\n");
        Input { logs: vec![text], ..Input::default() }.diagnose()
    };
    let (stalled, tangled) = (diagnose("Stalled: after 300 sweeps"), diagnose("mesh.Tangled: cell 4"));
    assert!(stalled.cause.unwrap().text.ends_with("Stalled: after 300 sweeps"));
    assert_eq!(stalled.signature, diagnose("Stalled: after 12 sweeps").signature);
    assert_ne!(stalled.signature, tangled.signature);
}

#[test]
fn a_wrapper_gives_way_to_the_error_inside_it() {
    check(
        "Abort(5) on node 4 (rank 4 in comm 0): Fatal error in PMPI_Wait: Other MPI error, error stack:
         PMPI_Wait(202)......: MPI_Wait(request=0x7f01) failed
         MPIDI_OFI_handle_cq_error(1062): OFI poll failed (ofi_events.c:1064:MPIDI_OFI_handle_cq_error:Input/output error - UNDELIVERABLE)",
        "3 network ofi-transfer-failed-undeliverable",
    );
    check(
        "terminate called after throwing an instance of 'c10::Error'\nwhat():  CUDA error: unknown error",
        "2 node cuda-unknown-error",
    );
}

#[test]
fn a_missing_module_explains_what_is_missing_next() {
    check(
        "Lmod has detected the following error: The following module(s) are unknown: \"mpi/9\"
         ./solver: error while loading shared libraries: libmpi.so.40: cannot open shared object file: No such file or directory",
        "1 setup module-not-found-mpi",
    );
}

#[test]
fn a_time_limit_yields_to_a_fatal_error_before_it_and_to_nothing_else() {
    check(format!("KeyError: 'rate'\n{TIME_LIMIT}"), "1 application error");
    check(format!("ERROR: no plot written\n{TIME_LIMIT}"), "2 limit time-limit");
    check(format!("{TIME_LIMIT}\nKeyError: 'rate'"), "1 limit time-limit");
    check(format!("KeyError: 'rate'\n{}{TIME_LIMIT}", progress(2_000)), "2002 limit time-limit");
}

#[test]
fn a_failure_is_found_deep_in_a_long_log() {
    let filler = progress(100_000);
    check(
        format!(
            "{filler}CUDA error: an illegal memory access was encountered\n{filler}srun: error: n07: task 6: Exited with exit code 1"
        ),
        "100001 application cuda-illegal-address on n07",
    );
}

#[test]
fn the_state_refines_and_never_overrules_a_crash() {
    check(
        log("srun: error: n02: task 1: Segmentation fault").state(Completed),
        "1 application segmentation-fault on n02",
    );
    check(STEP_CANCELLED, "1 cancelled cancelled");
    check(log(STEP_CANCELLED).state(Failed), "state unknown job-failed");
    check(log(STEP_CANCELLED).state(Timeout), "state limit time-limit");
    check(log(STEP_CANCELLED).state(Completed), "healthy");
    check(log("srun: error: n02: task 1: Killed").state(OutOfMemory), "state limit out-of-memory on n02");
}

#[test]
fn without_a_log_the_state_is_all() {
    check(Input::default().state(Completed), "healthy");
    check(Input::default().state(Preempted), "state cancelled preempted");
    let mut input = Input::default().state(NodeFail).nodes("n[01-04]");
    input.facts.failed_node = Some("n03".parse().unwrap());
    check(input, "state node node-failure on n03");
}

#[test]
fn the_first_of_a_flood_of_different_errors_is_the_cause() {
    let word =
        |n: u32| n.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect::<String>();
    check(
        (0..2_000).map(|n| format!("KeyError: '{}'\n", word(n))).collect::<String>(),
        "1 application error",
    );
}

#[test]
fn a_complaint_of_the_batch_script_explains_no_crash() {
    let crash = "srun: error: n02: task 1: Segmentation fault";
    check(
        format!("rm: cannot remove 'old.nc': No such file or directory\n{crash}"),
        "2 application segmentation-fault on n02",
    );
    check(
        format!("job.sh: line 8: module: command not found\n{crash}"),
        "2 application segmentation-fault on n02",
    );
    check(format!("fopen in.nc: No such file or directory\n{crash}"), "1 setup file-not-found on n02");
}

#[test]
fn an_error_late_in_a_flood_of_crashes_explains_them_only_if_it_is_the_systems() {
    let crashes = |count| "corrupted double-linked list\nBacktrace for this error:\n".repeat(count);
    let misuse = "Fatal error in PMPI_Wait: Invalid communicator, error stack:";
    check(format!("{}{misuse}", crashes(100)), "1 application heap-corruption");
    check(format!("{}{misuse}", crashes(1)), "3 application mpi-bad-argument-invalid-communicator");
    check(format!("{}OSError: [Errno 122] Disk quota exceeded", crashes(100)), "201 limit quota-exceeded");
}

#[test]
fn a_reason_that_was_held_back_explains_the_death_before_it() {
    check(
        format!("srun: error: n02: task 1: Exited with exit code 1\n{}KeyError: 'rate'", progress(200)),
        "202 application error on n02?",
    );
    check(
        "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD
         with errorcode 1.

         the grid does not match the number of ranks",
        "4 application error",
    );
}

#[test]
fn a_launchers_label_keeps_a_message_together_when_every_rank_calls_itself_zero() {
    let fatal = "MPICH ERROR [Rank 0] [job id unknown] [Tue Mar  4 10:00:00 2031] [n02] - Abort(1) (rank 0 in comm 0): \
                 Fatal error in PMPI_Init: Other MPI error, error stack:";
    let diagnosis =
        log(&format!("7: {fatal}\n3: step 1\n7: MPIR_pmi_init(110)...: PMI_Init returned 1")).diagnose();
    assert!(diagnosis.cause.unwrap().text.ends_with("PMI_Init returned 1"));
}

#[test]
fn a_report_ahead_of_the_output_starts_no_teardown() {
    let report = "Exited with exit code 127.\nThe output (if any) follows:";
    check(format!("{report}\njob.sh: line 8: solver: command not found"), "3 setup command-not-found-solver");
    check(format!("{report}\nstep 1"), "1 unknown lsf-exit-code-127");
}

#[test]
fn a_traceback_that_ends_in_an_interrupt_explains_no_abort() {
    let traceback =
        "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\nKeyboardInterrupt";
    let mut input = Input::default();
    input.logs.push(format!("MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD\n{traceback}"));
    check(input, "1 application mpi-abort");
}

#[test]
fn a_shell_that_could_not_set_up_conda_went_on() {
    let mistake =
        "CommandNotFoundError: Your shell has not been properly configured to use 'conda activate'.";
    check(
        format!("{mistake}\n{}RuntimeError: CUDA out of memory", progress(60)),
        "62 limit gpu-out-of-memory",
    );
}

#[test]
fn a_vague_error_gives_way_to_the_systems_own_words_beside_it() {
    check(
        "[n02:410:0] ib_mlx5_dv.c:1 UCX ERROR create(QP) failed: Cannot allocate memory
         Abort(1) on node 5 (rank 5 in comm 0): Fatal error in PMPI_Init: Other MPI error, error stack:",
        "1 limit allocation-failed on n02",
    );
    check(
        "nvidia-smi failed with return code 18\nFailed to initialize NVML: Driver/library version mismatch",
        "2 node nvml-version-mismatch",
    );
}

#[test]
fn what_a_job_does_to_itself_is_no_fault_of_the_node() {
    for (message, expected) in [
        ("RuntimeError: CUDA error: initialization error", "setup cuda-initialisation"),
        ("cuMemAlloc: CUDA_ERROR_NOT_INITIALIZED", "setup cuda-initialisation"),
        (
            "RuntimeError: CUDA driver initialization failed, you might not have a CUDA gpu.",
            "setup cuda-initialisation",
        ),
        ("RuntimeError: Cannot re-initialize CUDA in forked subprocess.", "application cuda-after-fork"),
        ("LogicError: cuCtxPopCurrent failed: context is destroyed", "application cuda-context-misused"),
        ("nvidia-container-cli: device error: 7: unknown device", "setup container-gpu-request"),
        ("slurmstepd: error: --task-prolog failed status=2", "setup slurm-own-prolog-failed"),
        ("slurmstepd: error: TaskProlog failed status=2", "node slurm-prolog-failed"),
    ] {
        let exit = "srun: error: n02: task 0: Exited with exit code 2";
        check(format!("{message}\n{exit}"), &format!("1 {expected} on n02"));
    }
}

#[test]
fn a_failed_task_epilog_ends_no_job() {
    for script in ["--task-epilog", "TaskEpilog"] {
        let epilog = format!("slurmstepd: error: {script} failed status=9");
        check(&epilog, "healthy");
        check(
            format!("{epilog}\nsrun: error: n02: task 0: Exited with exit code 3"),
            "2 unknown exit-code-3 on n02",
        );
    }
}

#[test]
fn the_innermost_code_decides_the_domain() {
    let allocate = "ALLOCATE: 64 bytes requested; not enough memory:";
    check(format!("{allocate} 2(out of memory)"), "1 limit allocation-failed");
    check(
        format!("{allocate} 700(an illegal memory access was encountered)"),
        "1 application cuda-illegal-address",
    );
    check("forrtl: Bad address\nforrtl: severe (39): error during read, unit 9", "1 application bad-address");
    check("shmget: No space left on device", "1 limit shared-memory-full");
    check("ERROR: the license has expired", "1 setup licence-refused");
    check(
        "=>> PBS: job killed: node 1 (n02) requested job die, code 0",
        "1 limit pbs-sister-over-limit on n02",
    );
}

#[test]
fn an_xid_is_the_nodes_fault_only_if_the_catalogue_says_so() {
    for (xid, expected) in [
        (11, "1 application xid-application-11"),
        (25, "1 application xid-application-25"),
        (68, "1 unknown xid-engine-68"),
        (156, "1 node xid-retirement"),
        (162, "healthy"),
    ] {
        check(format!("NVRM: Xid (PCI:0000:5e:00): {xid}, pid=1"), expected);
    }
}
