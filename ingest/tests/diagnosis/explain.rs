//! What a diagnosis says beside cause and origin.

use itertools::Itertools;

use rapsheet_ingest::job::Facts;
use rapsheet_ingest::{explain, scan};

use crate::{CATALOGUE, log, progress};

#[test]
fn fallout_is_folded_with_its_counts() {
    let teardown =
        (1..=8).map(|rank| format!("{rank}: forrtl: error (78): process killed (SIGTERM)")).join("\n");
    let diagnosis = log(&format!("[2031-03-04T10:00:07] 0: FATAL: no cells\n{teardown}")).diagnose();
    assert_eq!(
        diagnosis.fallout.iter().map(|fallout| (fallout.line, fallout.count, fallout.ranks)).collect_vec(),
        [(2, 8, 8)]
    );
    assert_eq!(diagnosis.logged_at.unwrap().to_string(), "2031-03-04 10:00:07");
}

#[test]
fn frames_are_demangled_even_from_interleaved_backtraces() {
    let cause = log("[n02:41] Signal: Segmentation fault (11)
         [n02:41] [ 0] [n02:42] [ 0] /lib64/libc.so.6(gsignal+0x10f)[0x7f01]
         [n02:42] [ 1] /w/solver(_ZN4grid5relaxEi+0x1c)[0x40a1]
         [n02:42] [ 2] /w/solver(_ZN4grid5relaxEi+0x1c)[0x40a1]
         [n02:41] [ 2] [n02:42] [ 3] /w/solver(__flow_MOD_advance+0x2c)[0x40b1]
         [n02:41] [ 3] /w/solver(main+0x3c)[0x40c1]")
    .diagnose()
    .cause;
    assert_eq!(cause.unwrap().frames, ["grid::relax", "flow::advance", "main"]);
}

#[test]
fn the_source_location_is_a_variant_of_the_signature() {
    for (text, location) in [
        ("At line 12 of file /w/grid.f90\nFortran runtime error: Bad integer", "grid.f90:12"),
        ("FATAL ERROR: no cells\nFile: /w/grid.F\nFunction: relax\nLine: 40", "grid.F:40"),
        (
            "File \"/w/a.py\", line 3, in main\nf()\nFile \"/w/b.py\", line 7, in f\nx[k]\nKeyError: 'k'\nc.py:9: UserWarning: bye",
            "b.py:7",
        ),
    ] {
        let diagnosis = log(text).diagnose();
        assert_eq!(diagnosis.cause.unwrap().source_location.as_deref(), Some(location));
        assert_eq!(diagnosis.signature.unwrap().variant.as_deref(), Some(location));
    }
}

#[test]
fn the_text_of_a_huge_line_is_bounded_and_holds_the_error() {
    let padding = "é ".repeat(400_000);
    let text =
        log(&format!("{padding}CUDA error: misaligned address {padding}")).diagnose().cause.unwrap().text;
    assert!(text.chars().count() <= 1_000 && text.contains("misaligned address"), "{text}");
}

#[test]
fn the_text_leaves_out_progress_bars_and_the_next_programs_output() {
    let text = |text: &str| log(text).diagnose().cause.unwrap().text;
    let (bar, error) =
        ("Epoch 2: 40%|##  | 4/10 [00:01<00:02, 3.1it/s]", "RuntimeError: the mesh has no cells");
    assert_eq!(text(&format!("{bar}{bar}{error} 50%|###| 5/10 [00:02<00:02, 3.1it/s]")), error);
    for unrelated in ["[0.5, 0.25]", "2031-03-04 10:00:00 loading the next mesh", "Job finished at noon"] {
        assert_eq!(text(&format!("{error}\n{unrelated}")), error);
    }
    assert!(text(&format!("{error}\nGive it with the mesh option.")).ends_with("option."));
}

fn outcomes(texts: &[&str]) -> Vec<String> {
    let evidence = texts.iter().map(|text| scan(&CATALOGUE, text.as_bytes())).collect_vec();
    let logs = ["a.log", "b.log"].into_iter().zip(&evidence).collect_vec();
    explain(&CATALOGUE, &logs, &Facts::default()).into_iter().map(|candidate| candidate.outcome).collect()
}

const ERROR: &str = "CUDA error: misaligned address";
const EXIT: &str = "srun: error: n02: task 1: Exited with exit code 1";
const KILL: &str = "srun: error: n01: task 0: Killed";
const CRASH: &str = "srun: error: n03: task 2: Segmentation fault";
const LOST: &str = "recv failed: Connection reset by peer";
const STOP: &str = "error: *** JOB 71 ON n01 CANCELLED AT 2031-03-04T10:00:00 DUE TO TIME LIMIT ***";
const TEARDOWN: &str = "srun: Terminating StepId=71.0";
const WARNING: &str = "write: No space left on device";

/// Each step and each clause decides what becomes of one of these lines.
#[test]
fn every_step_and_clause_names_itself() {
    let work = progress(600);
    let holdout = "error: *** STEP 71.0 STEPD TERMINATED ON n03 AT 2031-03-04T10:05:00";
    for (lines, index, expected) in [
        (&[ERROR, "srun: error: Node failure on n02"][..], 1, "step \"fault\""),
        (&[ERROR, EXIT], 0, "step \"first failure\""),
        (&[STOP], 0, "step \"stop\""),
        (&[WARNING], 0, "step \"last warning\""),
        (&[holdout], 0, "step \"holdout\""),
        (&[TEARDOWN], 0, "step \"ending\""),
        (&[TEARDOWN, ERROR, STOP], 1, "the job had been stopped"),
        (&[TEARDOWN, KILL], 1, "the launcher's clean-up"),
        (&[ERROR, "Training finished"], 0, "then reported success"),
        (&["Training finished", LOST], 0, "had finished"),
        (&["UCX  ERROR ibv_reg_mr() failed", &work], 0, "only logged"),
        (&[ERROR, &work, STOP], 0, "ended for another reason"),
        (&[LOST, ERROR], 0, "explains a lost peer"),
        (&[KILL, ERROR], 0, "why a process gave up"),
        (&[EXIT, &work, ERROR], 0, "held-back output"),
        (&[CRASH, ERROR], 0, "printed with a crash"),
        (&[EXIT, CRASH], 0, "says more than an exit"),
        (&[KILL, EXIT], 0, "says more than a kill"),
        (&[LOST, KILL], 0, "died suddenly"),
        (&[WARNING, EXIT], 1, "a warning printed with it"),
        (&["Fatal error:", ERROR], 0, "it wraps the chosen"),
        (&[ERROR, EXIT], 1, "it follows the chosen"),
    ] {
        let outcomes = outcomes(&[&lines.join("\n")]);
        assert!(outcomes[index].contains(expected), "{expected}: {outcomes:?}");
    }
    assert_eq!(outcomes(&[EXIT, ERROR])[0], "Gives way: b.log says more.");
}

#[test]
fn a_candidate_shows_no_secret() {
    let evidence = scan(&CATALOGUE, b"RuntimeError: no login with DB_PASSWORD=hunter2hunter2");
    let candidate = explain(&CATALOGUE, &[("a.log", &evidence)], &Facts::default()).remove(0);
    assert!(candidate.chosen && candidate.text.contains("no login") && !candidate.text.contains("hunter2"));
}
