//! What holds of every history, tried on random ones with loops, arrays and bad stretches.

use fastrand::Rng;
use rapsheet_findings::Verdict;
use rapsheet_ingest::diagnosis::Domain;

use crate::cluster::*;

fn random_cluster(random: &mut Rng) -> Cluster {
    let mut cluster = Cluster::of(random.usize(4..24));
    cluster.switches = cluster.nodes.chunks(4).map(<[String]>::to_vec).collect();
    cluster.run(cluster.routine(0..random.u32(1..8), random.usize(1..4)));
    for _ in 0..random.usize(1..12) {
        let first = random.usize(..cluster.nodes.len());
        let nodes = cluster.nodes[first..].iter().take(random.usize(1..8)).cloned().collect::<Vec<_>>();
        let (start, gap, hours) = (random.f64() * 8.0 * DAY, random.f64() * 3.0, random.f64().powi(4) * 2.0);
        let (user, users, width) = (random.usize(..12), random.usize(1..4), random.usize(1..3));
        let kind = random.usize(..5);
        for nth in 0..random.usize(1..30) {
            let own = &nodes[random.usize(..nodes.len())..];
            let error = match kind {
                0 => ecc(&own[0]),
                1 => segfault(&own[0]),
                2 => illegal_access(),
                3 => Error::new("Retries exhausted", Domain::Network, &[]),
                _ => missing("file"),
            };
            let job = Job::on("", user + nth % users, start + nth as f64 * gap)
                .across(&own[..width.min(own.len())]);
            cluster.run([job.lasting(hours).failing(error)]);
        }
    }
    cluster
}

#[test]
fn a_finding_has_victims_and_more_of_them_than_it_says_that_its_peers_have() {
    let mut compared = 0;
    for seed in 0..200 {
        for finding in random_cluster(&mut Rng::with_seed(seed)).assess().findings {
            assert!(!finding.runs.is_empty(), "seed {seed}");
            assert!(finding.verdict != Verdict::Offender || finding.nodes.len() == 1, "seed {seed}");
            let Some((_, rest)) = finding.reason.split_once("its peers average ") else { continue };
            let average: f64 = rest.trim_start_matches("under ").split(' ').next().unwrap().parse().unwrap();
            assert!(average < finding.runs.len() as f64, "seed {seed}: {}", finding.reason);
            compared += 1;
        }
    }
    assert!(compared > 25, "{compared}");
}
