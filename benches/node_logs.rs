//! Reads a busy site's day of syslog beside ripgrep, which searches it for the rules' phrases.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::process::{Command, Stdio};

use rapsheet_ingest::Catalogue;

use crate::support::binary;

const NODES: u32 = 4000;
const CHATTER: [&str; 12] = [
    "systemd[1]: Started Session @ of User root.",
    "systemd[1]: session-@.scope: Deactivated successfully.",
    "sshd[@]: Accepted publickey for root from 10.1.0.1 port @ ssh2: ED25519 SHA256:mJ0tq3Zb1Xv8c5kWQe2LrH7u",
    "sshd[@]: pam_unix(sshd:session): session closed for user root",
    "slurmd[@]: launch task StepId=@.0 request from UID:@ GID:100 HOST:10.1.4.7 PORT:@",
    "slurmd[@]: task/affinity: lllp_distribution: JobId=@ auto binding off: mask_cpu",
    "slurmstepd[@]: task/cgroup: _memcg_initialize: job: alloc=@MB mem.limit=@MB memsw.limit=unlimited",
    "slurmstepd[@]: done with job",
    "CROND[@]: (root) CMD (/usr/lib64/sa/sa1 1 1)",
    "chronyd[@]: Selected source 10.1.0.1",
    "kernel: [@.@] nvidia-uvm: Loaded the UVM driver, major device number 511.",
    "kernel: [@.@] solver (@): drop_caches: 3",
];
const TROUBLE: [&str; 5] = [
    "kernel: [@.@] EDAC MC1: 1 CE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0 (page:0x@ offset:0x@)",
    "kernel: [@.@] LustreError: 11-0: fs-OST0003-osc-ffff@: operation ost_write to node 10.0.0.3 failed: rc = -107",
    "kernel: [@.@] solver[@]: segfault at 0 ip 000055d0@ sp 00007ffc@ error 4 in solver[55d0+1000]",
    "kernel: [@.@] CPU7: Package temperature above threshold, cpu clock throttled (total events = @)",
    "kernel: [@.@] NVRM: Xid (PCI:0000:3b:00): 45, pid=@, name=solver, Ch 00000010",
];

#[derive(clap::Args)]
pub struct Args {
    /// How many lines the day has
    #[arg(long, default_value_t = 10_000_000)]
    lines: u32,
    /// One line in so many means something
    #[arg(long, default_value_t = 200)]
    one_in: u32,
}

pub fn run(Args { lines, one_in }: Args) {
    let folder = tempfile::tempdir().unwrap();
    let (log, phrases) = (folder.path().join("syslog"), folder.path().join("phrases"));
    write_day(BufWriter::new(fs::File::create(&log).unwrap()), lines, one_in).unwrap();
    let catalogue = Catalogue::builtin();
    fs::write(&phrases, itertools::join(catalogue.node_rules().iter().flat_map(|rule| &rule.phrases), "\n"))
        .unwrap();
    println!("{lines} lines, {} MB", log.metadata().unwrap().len() / 1_000_000);

    let (binary, phrases) = (binary().display().to_string(), phrases.display().to_string());
    for (name, command) in [
        ("rapsheet", vec![&*binary, "analyze", "--node-log", "--json"]),
        ("ripgrep, the same phrases", vec!["rg", "-Fin", "-f", &phrases]),
        ("ripgrep, in their own letter case", vec!["rg", "-Fn", "-f", &phrases]),
    ] {
        let measure = |_| {
            let mut timed = Command::new("/usr/bin/time");
            let output = timed
                .args(["-f", "%U %S %M"])
                .args(&command)
                .arg(&log)
                .stdout(Stdio::null())
                .output()
                .unwrap();
            let figures = String::from_utf8(output.stderr).unwrap();
            assert!(output.status.success(), "{figures}");
            let figures: Vec<f64> =
                figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
            (figures[0] + figures[1], figures[2] / 1000.0)
        };
        let (seconds, megabytes) = (0..3).map(measure).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{name}: {seconds:.2} s of processor time, {megabytes:.0} MB");
    }
}

fn write_day(mut out: impl Write, lines: u32, one_in: u32) -> io::Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for line in 0..lines {
        let second = u64::from(line) * 86_400 / u64::from(lines);
        let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
        let kinds: &[&str] = if rng.u32(..one_in) == 0 { &TROUBLE } else { &CHATTER };
        write!(
            out,
            "2024-01-31T{hour:02}:{minute:02}:{second:02}.{:06}+01:00 nid{:05} ",
            rng.u32(..1_000_000),
            rng.u32(..NODES)
        )?;
        for (index, part) in kinds[rng.usize(..kinds.len())].split('@').enumerate() {
            if index > 0 {
                write!(out, "{}", rng.u32(1000..999_999))?;
            }
            out.write_all(part.as_bytes())?;
        }
        writeln!(out)?;
    }
    out.flush()
}
