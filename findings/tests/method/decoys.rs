//! Ordinary things that look like a bad node.

use itertools::{chain, iproduct};
use rapsheet_ingest::blame::Blame::System;
use rapsheet_ingest::diagnosis::Domain;

use crate::black_holes::campus;
use crate::cluster::*;

#[track_caller]
fn check_innocent(jobs: impl IntoIterator<Item = Job>) {
    let mut cluster = campus();
    cluster.run(jobs);
    assert!(cluster.check(&[]).incidents.is_empty());
    assert!(!cluster.blames(|_| true).contains(&System));
}

#[test]
fn a_class_that_runs_a_wrong_handout() {
    for nodes in [&["n05"][..], &["n05", "n06", "n07", "n08"]] {
        check_innocent(iproduct!(0..3, 100..140).map(|(attempt, student)| {
            let start = 10.0 * DAY + f64::from(attempt) / 4.0 + (student - 100) as f64 / 200.0;
            Job { code: 100, ..Job::on(nodes[student % nodes.len()], student, start) }
                .dying(missing("handout"))
        }));
    }
}

#[test]
fn a_debug_partition() {
    (0..60).for_each(|seed| check_debug_partition(fastrand::Rng::with_seed(seed)));
}

/// Its nodes' names are like all others, and one of them is always a little unluckier than the other.
fn check_debug_partition(mut random: fastrand::Rng) {
    check_innocent((0..400).map(|nth| {
        let job =
            Job { partition: 1, ..Job::on(["n40", "n41"][nth % 2], random.usize(..12), nth as f64 * 0.6) };
        if random.bool() {
            job.lasting(0.1)
        } else {
            job.dying(missing(["file", "module", "command"][random.usize(..3)]))
        }
    }));
}

#[test]
fn a_broken_array_that_is_pinned_to_a_node() {
    check_innocent(iproduct!(7..10, 0..150).map(|(day, task)| {
        Job::on("n05", 3, f64::from(day) * DAY + 11.0 + f64::from(task) / 500.0).dying(segfault("n05"))
    }));
}

#[test]
fn limits_in_a_streak_and_on_the_one_big_node() {
    let limit = |title| Error::new(title, Domain::Limit, &[]);
    let streak =
        (0..12).map(|user| Job::on("n05", user, 10.0 * DAY + user as f64).failing(limit("Time limit")));
    let big = (0..60).map(|nth| Job::on("big", nth % 12, nth as f64 * 4.0).dying(limit("Out of memory")));
    check_innocent(streak.chain(big));
}

#[test]
fn one_accounts_broken_pipelines_at_one_time() {
    let mut cluster = Cluster::of(32);
    let broken = iproduct!(0..4, 0..20).map(|(code, task)| {
        let job = Job::on(&format!("n{}", 10 + task), code, 10.0 * DAY + code as f64 / 10.0);
        job.dying(Error::new(&format!("Bad input {code}"), Domain::Application, &[]))
    });
    cluster.run(cluster.routine(0..10, 1).into_iter().chain(broken).map(|job| Job { user: Some(0), ..job }));
    assert!(cluster.check(&[]).incidents.is_empty());
}

#[test]
fn a_group_whose_environment_is_broken_and_who_mostly_run_on_one_node() {
    let mut cluster = Cluster::of(64);
    let member = |user: usize| 20 + user;
    let before =
        iproduct!(0..5, 0..10).map(|(user, day)| Job::on("n05", member(user), day as f64 * DAY + 11.0));
    let broken = iproduct!(0..5, 0..4).map(|(user, day)| {
        let node = if day == 2 { format!("n{}", 10 + user) } else { "n05".into() };
        Job::on(&node, member(user), (10 + day) as f64 * DAY + user as f64 * 4.0).dying(missing("symbol"))
    });
    let others = cluster.routine(0..14, 1).into_iter().filter(|job| !job.uses("n05"));
    cluster.run(before.chain(broken).chain(others));
    assert!(cluster.check(&[]).incidents.is_empty());
    assert!(!cluster.blames(|_| true).contains(&System));
}

#[test]
fn known_users_who_try_out_new_programs_on_one_switch() {
    for seed in 0..10 {
        let (mut cluster, mut random) = (campus(), fastrand::Rng::with_seed(seed));
        cluster.switches = cluster.nodes.chunks(8).map(<[String]>::to_vec).collect();
        for (_, user) in iproduct!(0..12, 0..12) {
            let job = Job::on(&cluster.nodes[random.usize(..8)], user, 10.0 * DAY + random.f64() * 9.0);
            let job = Job { code: 50 + user, ..job };
            cluster.run([if random.usize(..3) == 0 {
                job.lasting(0.1)
            } else {
                job.dying(missing("library"))
            }]);
        }
        cluster.run(cluster.routine(10..12, 1).into_iter().filter(|job| job.nodes[0].as_str() > "n07"));
        assert!(cluster.check(&[]).incidents.is_empty(), "seed {seed}");
        assert!(!cluster.blames(|_| true).contains(&System), "seed {seed}");
    }
}

#[test]
fn one_users_long_array_that_dies_without_a_word_while_two_others_have_bad_luck() {
    let job = |nth: usize, user| Job::on(&format!("n{:02}", nth % 32), user, 10.0 * DAY + nth as f64 / 8.0);
    let array = (0..60).map(|task| job(task, 0).failing(silent()));
    let strays = (0..8).map(|nth| job(7 * nth, 1 + nth % 2).failing(silent()));
    let others = (0..27).map(|nth| job(2 * nth + 1, 3 + nth % 9));
    check_innocent(chain!(array, strays, others, campus().routine(12..59, 1)));
}

/// Eight users, who each start a job every hour. `fate` is given the hour and the user, and strikes on one day.
fn small_site(fate: impl Fn(usize, usize) -> Option<Error>) -> Cluster {
    let mut cluster = Cluster::of(24);
    let jobs = iproduct!(0..12 * 24, 0..8).map(|(hour, user)| {
        let job = Job::on(&cluster.nodes[(hour * 5 + user) % 24], user, hour as f64 + user as f64 / 8.0);
        match fate(hour, user).filter(|_| hour / 24 == 10) {
            Some(error) => job.dying(error),
            None => job.lasting(0.5),
        }
    });
    cluster.run(jobs.collect::<Vec<_>>());
    cluster
}

#[test]
fn a_few_of_a_small_sites_users_who_fail_without_a_word() {
    // Most users make an incident, even if each loses only every fifth job.
    for (group, every, incidents) in [(3, 1, 0), (6, 1, 1), (6, 5, 1)] {
        // The last user's two failures are bad luck.
        let cluster = small_site(|hour, user| {
            ((user < group && (hour + user) % every == 0) || (user == 7 && [245, 255].contains(&hour)))
                .then(silent)
        });
        assert_eq!(cluster.check(&[]).incidents.len(), incidents, "{group} users, one job in {every}");
        assert_eq!(
            cluster.blames(|_| true).contains(&System),
            incidents > 0,
            "{group} users, one job in {every}"
        );
    }
}

#[test]
fn a_large_groups_typo_of_which_some_logs_were_lost() {
    let cluster =
        small_site(|hour, user| (user < 6).then(|| if (hour + user) % 3 == 0 { silent() } else { typo() }));
    assert!(cluster.check(&[]).incidents.is_empty());
    assert!(!cluster.blames(|_| true).contains(&System));
}

/// New users on six nodes, who make a few mistakes in each of four exercises and mostly pass in the end.
/// All their jobs have one name.
fn workshop(seed: u64) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut jobs = Vec::new();
    for (_, student) in iproduct!(0..4, 100..135) {
        let (start, mistakes) = (10.0 * DAY + random.f64() * 6.0, [0, 1, 1, 2, 4][random.usize(..5)]);
        for attempt in 0..mistakes + usize::from(random.f64() < 0.8) {
            let job = Job::on(&format!("n{}", 40 + random.usize(..6)), student, start + attempt as f64 / 8.0);
            let job = Job { code: 100, ..job.lasting(0.05) };
            let error = missing(["file", "command", "package", "environment"][random.usize(..4)]);
            jobs.push(if attempt < mistakes { job.dying(error) } else { job });
        }
    }
    jobs
}

#[test]
fn a_workshop_whose_mistakes_fall_unevenly() {
    for seed in 0..20 {
        let mut cluster = campus();
        // Passing jobs of the same partition and hours make the students' mistakes look unusual.
        let others = (0..1500).map(|nth| {
            Job::on(&format!("n{:02}", nth % 32), nth % 12, 10.0 * DAY - 3.0 + nth as f64 / 100.0)
                .lasting(0.3)
        });
        cluster.run(chain!(workshop(seed), others));
        assert_eq!(cluster.verdicts(&cluster.assess().findings), [""; 0], "seed {seed}");
        assert!(!cluster.blames(|_| true).contains(&System), "seed {seed}");
    }
}

#[test]
fn a_workshop_during_an_outage_keeps_its_own_mistakes() {
    let mut cluster = campus();
    let outage = (0..120).map(|nth| {
        let job = Job::on(&cluster.nodes[nth % 32], nth % 12, 10.0 * DAY + nth as f64 / 16.0);
        if nth % 5 < 3 { job.dying(missing("module")) } else { job }
    });
    let a_student_too = Job { code: 100, ..Job::on("n40", 140, 10.1 * DAY) }.dying(missing("module"));
    let after = cluster.routine(11..13, 1);
    let students = workshop(0).into_iter().filter(|job| job.user < Some(108));
    cluster.run(chain!(outage, students, [a_student_too], after).collect::<Vec<_>>());
    assert_eq!(cluster.check(&[]).incidents.len(), 1);
    let is_victim = |job: &Job| job.error.as_ref().is_some_and(|error| error.title == "No module");
    assert_eq!(cluster.blames(is_victim), [System; 73]);
    assert!(!cluster.blames(|job| !is_victim(job)).contains(&System));
}

#[test]
fn two_arrays_that_outrun_their_inputs_do_not_exclude_a_node_that_is_seldom_used() {
    let mut cluster = campus();
    cluster.run(iproduct!([(1, silent()), (2, missing("input"))], 0..20).map(|((user, error), task)| {
        let start = (10 + user) as f64 * DAY;
        match task {
            ..16 => Job::on(&format!("n{}", 10 + task), user, start),
            _ => Job::on("n05", user, start).dying(error),
        }
    }));
    cluster.check(&["suspect n05"]);
    assert!(!cluster.blames(|_| true).contains(&System));
}

#[test]
fn the_one_transfer_nodes_usual_failures_are_no_early_signs_of_a_fault() {
    let mut cluster = campus();
    let transfer =
        |nth: usize, start| Job { partition: 1, code: 60, ..Job::on("n40", nth % 12, start).lasting(0.2) };
    cluster.run((0..240).map(|nth| {
        let job = transfer(nth / 2, nth as f64);
        if nth % 2 == 0 { job.dying(missing("remote file")) } else { job }
    }));
    cluster.run((0..5).map(|nth| transfer(nth, 10.0 * DAY + nth as f64 / 4.0).failing(ecc("n40"))));
    assert_eq!(cluster.check(&["offender n40"]).findings[0].runs.len(), 5);
}

#[test]
fn the_better_of_two_debug_nodes_does_not_look_bad_once_the_worse_is_in_doubt() {
    for (seed, worse) in iproduct!(0..3, [46, 50, 54, 58, 62, 66]) {
        let (mut cluster, mut random) = (campus(), fastrand::Rng::with_seed(seed));
        cluster.run((0..500).map(|nth| {
            let job = Job::on(["n40", "n41"][nth % 2], random.usize(..12), nth as f64 * 0.48);
            let job = Job { partition: 1, ..job };
            let error = missing(["file", "module", "command"][random.usize(..3)]);
            if random.usize(..100) < [worse, 35][nth % 2] { job.dying(error) } else { job.lasting(0.1) }
        }));
        let verdicts = cluster.verdicts(&cluster.assess().findings);
        assert!(verdicts.iter().all(|it| it.ends_with(" n40")), "seed {seed}, {worse}%: {verdicts:?}");
    }
}
