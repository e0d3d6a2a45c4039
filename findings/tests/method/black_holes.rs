//! Nodes that kill jobs as they start, and the blame of their victims.

use itertools::{Itertools, iproduct};
use rapsheet_findings::Pattern;
use rapsheet_ingest::blame::Blame::{System, User};
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind::Cleared;

use crate::cluster::*;

const END: f64 = 10.0 * DAY;

/// One job in twenty lacks a file or a command of its own.
pub fn campus() -> Cluster {
    let mut cluster = Cluster::of(32);
    let mut jobs = cluster.routine(0..10, 1);
    for (nth, job) in jobs.iter_mut().step_by(20).enumerate() {
        *job = job.clone().dying(missing(["file", "command"][nth % 2]));
    }
    cluster.run(jobs);
    cluster
}

fn victim(user: usize, error: Error) -> Job {
    Job::on("n05", user, END + user as f64 / 30.0).dying(error)
}

fn is_victim(job: &Job) -> bool {
    job.start >= END && job.uses("n05")
}

#[test]
fn a_handful_of_victims_exclude_it_whatever_their_errors() {
    for errors in [vec![missing("library")], vec![missing("file"), missing("command")], vec![silent()]] {
        let mut cluster = campus();
        let mut victims = errors.into_iter().cycle().enumerate().map(|(user, error)| victim(user, error));
        cluster.run(victims.by_ref().take(2));
        cluster.check(&[]);
        cluster.run(victims.take(4));
        let finding = &cluster.check(&["offender n05"]).findings[0];
        assert_eq!(finding.pattern, Pattern::Streak);
        assert_says(&finding.reason, "6 jobs of 6 users failed within seconds of starting here");
        assert_says(&finding.reason, "with no success between them; the same work passed ");
    }
}

#[test]
fn the_first_victim_is_the_systems_once_the_fifth_has_shown_it_and_a_typo_never_is() {
    let mut cluster = campus();
    cluster.run([victim(0, missing("library"))]);
    assert_eq!(cluster.blames(is_victim), [User]);
    cluster.run([victim(1, missing("library")), victim(2, typo())]);
    cluster.run((3..6).map(|user| victim(user, missing("library"))));
    assert_eq!(cluster.blames(is_victim), [System, System, User, System, System, System]);
    assert!(cluster.blames(|job| !is_victim(job)).iter().all(|&blame| blame == User));
    cluster.record("n05", Cleared, END + 1.0);
    assert_eq!(cluster.blames(is_victim), [User; 6]);
}

#[test]
fn the_tasks_of_an_array_count_when_their_siblings_pass() {
    // Every third task lands on it.
    let with_arrays = |users: usize, tasks: usize, siblings_pass: bool| {
        let mut cluster = campus();
        cluster.run(iproduct!(1..=users, 0..tasks).map(|(user, task)| {
            let node = if task % 3 == 0 { "n05".into() } else { format!("n{}", 10 + task % 20) };
            let job = Job::on(&node, user, END + user as f64 + task as f64 / 100.0).lasting(0.1);
            if job.uses("n05") || !siblings_pass { job.dying(missing("file")) } else { job }
        }));
        cluster
    };
    with_arrays(2, 24, false).check(&[]);
    for (users, tasks) in [(2, 9), (3, 6)] {
        let cluster = with_arrays(users, tasks, true);
        cluster.check(&["offender n05"]);
        assert_eq!(cluster.blames(is_victim), [System; 6]);
    }
}

#[test]
fn it_leaves_the_list_when_jobs_pass_again_and_its_victims_stay_the_systems() {
    let mut cluster = campus();
    cluster.run((0..10).map(|user| victim(user, missing("library"))));
    cluster.run(cluster.routine(11..15, 1));
    cluster.check(&[]);
    assert_eq!(cluster.blames(is_victim), [System; 10]);
    assert_says(&cluster.standing("n05").why_not.unwrap(), "A fault here killed 10 jobs, and has ended");
}

#[test]
fn three_at_once_are_three_offenders_and_no_incident() {
    let mut cluster = campus();
    cluster.run(
        cluster
            .routine(10..11, 1)
            .into_iter()
            .filter(|job| !["n05", "n06", "n20"].iter().any(|node| job.uses(node))),
    );
    for (nth, node) in ["n05", "n06", "n20"].into_iter().enumerate() {
        cluster.run((0..8).map(|user| {
            Job::on(node, (user + 4 * nth) % 12, END + user as f64 / 2.0).dying(missing("library"))
        }));
    }
    let assessment = cluster.assess();
    let mut verdicts = cluster.verdicts(&assessment.findings);
    verdicts.sort();
    assert_eq!(verdicts, ["offender n05", "offender n06", "offender n20"]);
    assert!(assessment.incidents.is_empty());
}

#[test]
fn five_users_exclude_it_although_each_misses_a_command_of_their_own() {
    let mut cluster = campus();
    let victims = (0..40).map(|nth| {
        let job = Job::on("n05", nth % 12, END + nth as f64 / 30.0);
        job.dying(missing(&format!("command {nth}")))
    });
    cluster.run(victims.clone().take(5));
    cluster.check(&["offender n05"]);
    cluster.run(victims.skip(5));
    assert_eq!(cluster.blames(is_victim), [System; 40]);
}

#[test]
fn the_sound_node_that_shared_its_jobs_is_not_accused() {
    let mut cluster = campus();
    let at = |nth: usize| Job::on("n05", nth % 12, END + nth as f64 / 100.0);
    cluster.run((0..400).map(|nth| at(nth).dying(missing("space"))));
    cluster.run((400..408).map(|nth| at(nth).across(&["n05", "n06"]).dying(missing("file"))));
    cluster.run((408..420).map(|nth| at(nth).dying(missing("space"))));
    cluster.check(&["offender n05"]);
    assert!(!cluster.blames(is_victim).contains(&User));
}

#[test]
fn another_users_chance_failure_is_no_second_word_against_it() {
    let mut cluster = campus();
    cluster.run([Job::on("n05", 7, END - 1.0).dying(missing("command"))]);
    cluster.run((0..90).map(|task| {
        let node = if task % 3 == 0 { "n05".into() } else { format!("n{}", 10 + task % 20) };
        let job = Job::on(&node, 1, END + f64::from(task) / 100.0).lasting(0.1);
        if job.uses("n05") { job.dying(missing("staged data")) } else { job }
    }));
    let reason = &cluster.check(&["suspect n05"]).findings[0].reason;
    assert_says(reason, "jobs of 2 users");
    assert_says(reason, "The second user's failures may have another cause. This rests on one user's logs");
}

#[test]
fn victims_whose_logs_were_lost_frame_no_neighbour_of_the_node_that_the_others_name() {
    let mut cluster = campus();
    cluster.run(cluster.routine(0..10, 2));
    let pairs = [["n04", "n05"], ["n12", "n13"]];
    cluster.run(
        cluster.routine(10..11, 2).into_iter().filter(|job| !pairs.iter().any(|pair| job.uses(pair[1]))),
    );
    cluster.run(iproduct!(pairs, 0..60).map(|(pair, nth)| {
        let job = Job::on(pair[1], nth % 11, END + nth as f64 / 4.0);
        match nth % 5 {
            0 => job.across(&pair).dying(silent()),
            1 | 2 => {
                job.across(&pair).dying(Error::new("Memory cannot be locked", Domain::Setup, &pair[1..]))
            }
            // The fault spares jobs of one node.
            _ => job.lasting(0.2),
        }
    }));
    let accused = cluster.verdicts(&cluster.assess().findings).into_iter().sorted().collect_vec();
    assert_eq!(accused, ["offender n05", "offender n13"]);
}

#[test]
fn a_class_convicts_a_node_once_its_exercise_has_passed_on_another() {
    let mut cluster = campus();
    for student in 100..110 {
        let start = END + (student - 100) as f64 / 20.0;
        let attempt = |node, hours| Job { code: 100, ..Job::on(node, student, start + hours) };
        cluster.run([attempt("n06", 0.0).lasting(0.1), attempt("n05", 1.0).dying(missing("handout"))]);
    }
    cluster.check(&["offender n05"]);
    assert_eq!(cluster.blames(is_victim), [System; 10]);
}

#[test]
fn another_users_broken_array_does_not_excuse_it() {
    let mut cluster = campus();
    let broken = cluster.nodes[8..].iter().map(|node| Job::on(node, 11, END - 1.0).dying(missing("file")));
    cluster.run(broken.collect::<Vec<_>>());
    cluster.run((0..6).map(|user| victim(user, missing(&format!("command {user}")))));
    cluster.check(&["offender n05"]);
}
