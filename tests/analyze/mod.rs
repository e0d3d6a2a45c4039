//! `rapsheet analyze` and `rapsheet rules`, which need no server.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::rapsheet;

const CRASH: &str = "rank 1 of 2 on n02\n1: KeyError: 'rate'\n";
const TICKET: &str = "Dear support, these died.

job4711 (3 March)
  # cuCtxSynchronize failed: unknown error
  # Rank 9 [Mon Mar  3 10:00:00 2031] [c3-1c0s2n1] application called
MPI_Abort(MPI_COMM_WORLD, 1) - process 9
  # srun: error: nid02505: task 9: Aborted

jobid 4712
  RuntimeError: CUDA error: unknown error
  srun: error: nid02505: task 2: Exited with exit code 1

job?
  KeyError: 'rate'
";

struct Output {
    ok: bool,
    stdout: String,
    stderr: String,
}

impl Output {
    fn json_lines(&self) -> Vec<Value> {
        assert!(self.ok, "{}", self.stderr);
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn run(dir: &Path, args: &str, stdin: &[u8]) -> Output {
    let mut command = rapsheet();
    command.current_dir(dir).args(args.split(' '));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output { ok: output.status.success(), stdout, stderr }
}

fn piped(args: &str, stdin: impl AsRef<[u8]>) -> Output {
    run(Path::new("."), args, stdin.as_ref())
}

#[test]
fn several_files_are_one_job_unless_each_is_asked_for() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("job.out"), "rank 1 of 2 on n02\n").unwrap();
    fs::write(dir.path().join("job.err"), "1: KeyError: 'rate'\n").unwrap();
    let one = &run(dir.path(), "analyze --json job.out job.err", b"").json_lines()[0];
    assert_eq!((&one["cause"]["file"], &one["origin"][0]["name"]), (&json!("job.err"), &json!("n02")));
    let each = run(dir.path(), "analyze --json --each job.out job.err", b"").json_lines();
    assert_eq!(each.iter().map(|job| &job["failed"]).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn compressed_and_utf16_input_reads_like_plain() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CRASH.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{CRASH}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = piped("analyze -", CRASH).stdout;
    assert!(plain.contains("n02, rank 1"), "{plain}");
    for bytes in [gzip.finish().unwrap(), zstd::encode_all(CRASH.as_bytes(), 1).unwrap(), utf16] {
        assert_eq!(piped("analyze -", bytes).stdout, plain);
    }
}

#[test]
fn a_ticket_is_split_and_ends_with_what_repeats() {
    let jobs = piped("analyze --each --json -", TICKET).json_lines();
    let found: Vec<_> = jobs.iter().map(|job| json!([job["job_id"], job["cause"]["line"]])).collect();
    assert_eq!(found, [json!(["4711", 4]), json!(["4712", 10]), json!([null, 14])]);
    let text = piped("analyze --each -", TICKET).stdout;
    assert!(text.contains("c3-1c0s2n1 = nid02505: 2 jobs (4711, 4712)"), "{text}");
    assert!(text.ends_with("CUDA unknown error [cuda-unknown-error]: 2 jobs (4711, 4712)\n"), "{text}");
}

#[test]
fn several_jobs_read_as_one_get_a_warning() {
    assert!(piped("analyze -", TICKET).stderr.contains("several jobs (3)"));
    assert_eq!(piped("analyze -", CRASH).stderr, "");
}

#[test]
fn a_logs_control_characters_do_not_reach_the_terminal() {
    let text = piped("analyze -", "KeyError: '\x1b]0;title\x07\u{9b}2J'\n").stdout;
    assert!(text.contains("title") && !text.contains(['\x1b', '\x07', '\u{9b}']), "{text:?}");
}

#[test]
fn an_unreadable_file_is_named() {
    let output = piped("analyze no-such.log", "");
    assert!(
        !output.ok && output.stderr.contains("cannot read no-such.log: No such file"),
        "{}",
        output.stderr
    );
}

#[test]
fn a_sites_rules_are_listed_checked_and_used() {
    let dir = tempdir().unwrap();
    let rule = "\n[[rule]]\nid = 'no-seat'\ntitle = 'No seat'\ndomain = 'setup'\nadvice = 'Wait.'\n\
                phrases = ['seats are taken']\nexamples = ['no seat is free']\n";
    fs::write(dir.path().join("site.toml"), rule).unwrap();
    let list = run(dir.path(), "rules list --rules-dir .", b"").stdout;
    assert!(list.contains("no-seat\terror\tsetup\tNo seat\t./site.toml:2\n"));
    let check = run(dir.path(), "rules check --rules-dir .", b"");
    assert!(!check.ok && check.stderr.contains("site.toml:2: rule no-seat: the example"), "{}", check.stderr);
    let found = run(dir.path(), "analyze --json --rules-dir . -", b"all seats are taken").json_lines();
    assert_eq!(found[0]["signature"]["id"], "no-seat");
}

#[test]
fn explain_lists_the_candidates_and_why_each_won_or_lost() {
    let dir = tempdir().unwrap();
    let log = b"recv failed: Connection reset by peer\nCUDA error: out of memory\n";
    let text = run(dir.path(), "analyze --explain -", log).stdout;
    assert!(text.contains("  -:1  symptom, rule connection-lost\n    > recv failed"), "{text}");
    assert!(text.contains("Gives way: ") && text.contains("* -:2  error, rule gpu-out-of-memory"), "{text}");
    assert_eq!(run(dir.path(), "analyze --json -", log).json_lines()[0].get("candidates"), None);
    let last = run(dir.path(), "analyze --each --explain --json -", TICKET.as_bytes()).json_lines().remove(2);
    assert_eq!(
        (&last["candidates"][0]["line"], &last["candidates"][0]["chosen"]),
        (&json!(14), &json!(true))
    );
}
