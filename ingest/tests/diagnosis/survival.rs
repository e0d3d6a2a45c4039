//! Errors that a job lives through, and tools that say at their close that it failed.

use itertools::Itertools;
use rapsheet_ingest::job::JobState::{Completed, Failed};

use crate::{check, log, progress};

const NO_QUEUE: &str = "[n02:410 :0] ib_iface.c:9 UCX  ERROR ibv_create_qp() failed: Cannot allocate memory";

fn traceback(function: &str, file: &str) -> String {
    format!(
        "Traceback (most recent call last):\nFile \"{file}\", line 3, in {function}\nf()\nKeyError: 'rate'"
    )
}

#[test]
fn a_logged_error_that_work_follows_is_no_failure_unless_something_shows_one() {
    let went_on = format!("{NO_QUEUE}\n{}", progress(12));
    check(&went_on, "healthy");
    check(log(&went_on).state(Failed), "1 limit memory-registration on n02");
    check(format!("{went_on}srun: error: n02: task 1: Aborted"), "1 limit memory-registration on n02");
    check(format!("{NO_QUEUE}\n{}", progress(2)), "1 limit memory-registration on n02");
}

#[test]
fn a_fatal_error_is_not_undone_by_the_output_flushed_after_it() {
    check(
        format!("CUDA error: misaligned address\n{}", progress(30)),
        "1 application cuda-bad-kernel-misaligned-address",
    );
    check(format!("{}\n{}", traceback("<module>", "a.py"), progress(30)), "4 application error");
}

#[test]
fn an_exception_that_was_caught_or_ended_only_a_helper_is_no_failure() {
    check(format!("{}\n{}", traceback("plot", "a.py"), progress(12)), "healthy");
    check(format!("{}\n{}", traceback("<module>", "<string>"), progress(12)), "healthy");
    check(format!("Training finished\n{}", traceback("upload", "a.py")), "healthy");
    check(format!("Training finished\n{}", traceback("main", "a.py")), "5 application error");
    check(traceback("<module>", "<string>"), "4 application error");
}

#[test]
fn lines_that_differ_only_in_their_numbers_are_progress_in_any_words() {
    let after = |line: &dyn Fn(u32) -> String| {
        format!("fopen restart.nc: No such file or directory\n{}", (1..12).map(line).join("\n"))
    };
    check(after(&|n| format!("tile {n} remapped in 0.{n} s")), "healthy");
    check(after(&|n| format!("{n} 0.{n} 1e-{n}")), "1 setup file-not-found");
    check(after(&|n| format!("rank {n} is stopping")), "1 setup file-not-found");
}

#[test]
fn a_tools_verdict_counts_wherever_it_stands() {
    for (verdict, expected) in [
        ("==== 1 failed, 7 passed in 2.01s ====", "1 application tests-failed"),
        ("90% tests passed, 1 tests failed out of 10", "1 application tests-failed"),
        ("ninja: build stopped: subcommand failed.", "1 setup build-failed"),
    ] {
        check(format!("{verdict}\n{}", progress(200)), expected);
    }
    check("100% tests passed, 0 tests failed out of 10", "healthy");
    check("FAILED (errors=2)\nmake: *** [Makefile:4: check] Error 1", "1 application tests-failed");
}

#[test]
fn a_summary_gives_way_to_the_error_that_it_sums_up() {
    let make = "make: *** [Makefile:4: all] Error 1";
    for summary in
        ["fatal error: too many errors emitted, stopping now", "ninja: build stopped: subcommand failed."]
    {
        check(
            format!("grid.c:4:1: error: unknown type name 'cell'\n{summary}\n{make}"),
            "1 application compile-error",
        );
    }
    check(
        format!(
            "grid.c:(.text+0x4): undefined reference to `dgemm_'\ncollect2: error: ld returned 1 exit status\n{make}"
        ),
        "1 setup link-failed",
    );
}

#[test]
fn a_lost_task_is_a_failure_that_starts_no_teardown() {
    let lost = "slurmstepd: error:  mpi/pmix_v4: _errhandler: n02 [1]: pmixp_client_v2.c:9: Error handler invoked: status = -61";
    check(lost, "1 unknown slurm-pmix-task-lost");
    check(log(lost).state(Completed), "healthy");
    check(format!("{lost}\nsrun: error: n02: task 4: Killed"), "2 unknown killed on n02");
}

#[test]
fn newer_prefixes_change_nothing() {
    let step = "[2031-03-04T10:00:00.123] error:";
    check(format!("{step} the plugin could not add the task"), "healthy");
    check(format!("{step} execve(): ./solver: No such file or directory"), "1 setup executable-not-found");
    let nccl = "[2031-03-04 10:00:00] n02:410:455 [3] ib.cc:9 (ibThread) NCCL WARN NET/IB : mlx5_1:1 Got";
    check(format!("{nccl} non-fatal async event: port error(10)"), "1 network ib-port-down on n02");
    check(
        format!("job-1 | {nccl} async event : local catastrophic error"),
        "1 node ib-adapter-failed on n02",
    );
}

#[test]
fn a_record_spliced_onto_an_error_does_not_soften_it() {
    check(
        "n01:1:2 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.3<4> with error 5 n01:1:3 [1] NCCL INFO net.cc:9 -> 6",
        "1 network connection-lost on 10.0.0.3",
    );
}
