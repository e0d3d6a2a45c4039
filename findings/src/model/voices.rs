//! Who speaks with each failure, so that one user, one retry loop or one class is not taken for many.

use std::collections::HashSet;

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rustc_hash::FxHashMap;

use super::{Kind, PartKind};
use crate::history::{DAY, HOUR, Time, Work};
use crate::observation::Observation;
use crate::scope::Scope;

/// A cluster is shared once the other users are this many, or have this many runs,
const OTHER_USERS: usize = 3;
const OTHER_RUNS: usize = 20;
/// and have this share of its node-hours. Counted in runs, a retry loop would own any cluster.
const OTHERS_SHARE: f64 = 0.1;
/// A user is no newcomer after this many passes, and no student after this many.
const TRACK_RECORD: [usize; 2] = [3, 10];
/// A job name of this many users may be a class's exercise.
const CLASS_SIZE: usize = 3;
/// A sum of passes stands for at most this many moments.
const MOMENTS_OF_A_SUM: Time = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Voice {
    User(usize),
    /// Where one account runs everything, or jobs name no user.
    Program(usize),
    /// All who have yet to show that any work of theirs can pass.
    Newcomers,
    /// All who have passed little, and never with a job name that several of them use.
    Class,
    /// The scheduler, a fault event or an anonymous log, each speaking for itself.
    Alone(usize),
}

#[derive(Default, Clone)]
struct Usage {
    runs: usize,
    node_hours: f64,
    /// Of those, the ones that the user's own token reported.
    claimed_node_hours: f64,
}

pub struct Voices {
    /// For each work: its user and the stem of its job name, as an index.
    programs: Vec<usize>,
    /// For each program, when its passing runs began, with their running count.
    passes: Vec<Vec<(Time, f64)>>,
    node_hours_by_program: Vec<f64>,
    /// By user and job name.
    first_passes: FxHashMap<(Option<usize>, Option<usize>), Time>,
    /// By user: when they reached each `TRACK_RECORD`.
    known_since: Vec<[Time; 2]>,
    /// From when enough users were known for others to be new beside them.
    established: Time,
    users_of_code: Vec<usize>,
    usage: FxHashMap<Option<usize>, Usage>,
    sees_all_work: bool,
    /// Whether no single account runs nearly everything.
    pub is_shared: bool,
}

impl Voices {
    pub fn new(scope: &Scope) -> Self {
        let history = scope.history;
        let stems = history.codes.iter().map(|code| stem(code)).collect_vec();
        let mut indices = FxHashMap::default();
        let programs = history.works.iter().map(|work| {
            let next = indices.len();
            *indices.entry((work.user, work.code.map(|code| &stems[code]))).or_insert(next)
        });
        let programs = programs.collect_vec();
        let mut passes = vec![Vec::new(); indices.len()];
        let mut by_work = vec![(Usage::default(), Time::MAX); history.works.len()];
        let mut user_passes = vec![0; history.users.len()];
        let mut known_since = vec![[Time::MAX; 2]; history.users.len()];
        for run in &scope.runs {
            let (work, times, (usage, first_pass)) = (scope.work(run), run.times, &mut by_work[run.work]);
            usage.runs += run.count();
            usage.node_hours += times.hours() * work.size.unwrap_or(1) as f64;
            if !run.passed() {
                continue;
            }
            *first_pass = times.began.min(*first_pass);
            let moments = Time::from(times.count).min(MOMENTS_OF_A_SUM);
            let moment = |nth| times.began + (times.last_began - times.began) * nth / (moments - 1).max(1);
            passes[programs[run.work]]
                .extend((0..moments).map(|nth| (moment(nth), f64::from(times.count) / moments as f64)));
            if let Some(user) = work.user {
                user_passes[user] += run.count();
                for (since, _) in known_since[user]
                    .iter_mut()
                    .zip(TRACK_RECORD)
                    .filter(|&(_, passes)| user_passes[user] >= passes)
                {
                    *since = times.began.min(*since);
                }
            }
        }
        for passes in &mut passes {
            passes.sort_by_key(|&(at, _)| at);
            (1..passes.len()).for_each(|nth| passes[nth].1 += passes[nth - 1].1);
        }
        let mut node_hours_by_program = vec![0.0; passes.len()];
        programs
            .iter()
            .zip(&by_work)
            .for_each(|(&program, (used, _))| node_hours_by_program[program] += used.node_hours);
        let (mut usage, mut first_passes) = (FxHashMap::<_, Usage>::default(), FxHashMap::default());
        let mut users_of_code = vec![0; history.codes.len()];
        for (work, (used, first_pass)) in
            history.works.iter().zip(by_work).filter(|(_, (used, _))| used.runs > 0)
        {
            let usage = usage.entry(work.user).or_default();
            usage.runs += used.runs;
            usage.node_hours += used.node_hours;
            usage.claimed_node_hours += if work.self_reported { used.node_hours } else { 0.0 };
            let first = first_passes.entry((work.user, work.code)).or_insert_with(|| {
                work.code.into_iter().for_each(|code| users_of_code[code] += 1);
                first_pass
            });
            *first = first_pass.min(*first);
        }
        let own_hours = |usage: &Usage| usage.node_hours - usage.claimed_node_hours;
        let heaviest =
            usage.iter().max_by(|a, b| own_hours(a.1).total_cmp(&own_hours(b.1)).then(a.0.cmp(b.0)));
        let heaviest = heaviest.map(|(&user, _)| user).into_iter().collect();
        let established = known_since
            .iter()
            .map(|since| since[1])
            .sorted()
            .nth(OTHER_USERS - 1)
            .map_or(Time::MAX, |at| at.saturating_add(HOUR));
        let sees_all_work = scope.sees_all_work;
        let voices = Self {
            programs,
            passes,
            node_hours_by_program,
            first_passes,
            known_since,
            established,
            users_of_code,
            usage,
            sees_all_work,
            is_shared: false,
        };
        Self { is_shared: voices.could_others_agree(&heaviest), ..voices }
    }

    pub fn program(&self, work: usize) -> usize {
        self.programs[work]
    }

    /// What one program launches within an hour tries the whole cluster once, so its runs share one trial.
    pub fn trial_shares(&self, scope: &Scope) -> Vec<f32> {
        let mut launches = vec![0.0; self.passes.len()];
        let mut shares = Vec::with_capacity(scope.runs.len());
        for runs in scope.runs.chunk_by(|a, b| a.times.began / HOUR == b.times.began / HOUR) {
            for run in runs {
                let hours = 1 + (run.times.last_began - run.times.began) / HOUR;
                launches[self.program(run.work)] += run.count() as f32 / hours as f32;
            }
            shares.extend(runs.iter().map(|run| launches[self.program(run.work)].max(1.0).recip()));
            runs.iter().for_each(|run| launches[self.program(run.work)] = 0.0);
        }
        shares
    }

    pub fn of(&self, index: usize, observation: &Observation) -> Voice {
        let Some(failed) = observation.failed_run().filter(|_| !observation.is_from_site()) else {
            return Voice::Alone(index);
        };
        let Work { user, code, .. } = *failed.work;
        let began = observation.began();
        let is_untried = began > self.established && self.first_passes[&(user, code)] > began;
        let is_exercise = code.is_some_and(|code| self.users_of_code[code] >= CLASS_SIZE);
        match (user, code) {
            (None, None) => Voice::Alone(index),
            _ if is_untried && is_exercise && self.is_beginner(user, began) => Voice::Class,
            (Some(user), _) if is_untried && self.known_since[user][0] > began => Voice::Newcomers,
            (Some(user), _) if self.is_shared || !self.sees_all_work => Voice::User(user),
            // Names that never pass may all be one work, each with a suffix of its own.
            _ if self.sees_all_work && self.pass_count(self.program(failed.run.work)) < TRACK_RECORD[0] => {
                Voice::Newcomers
            }
            _ => Voice::Program(self.program(failed.run.work)),
        }
    }

    /// Whether a user had passed little by then, on a cluster where others had passed more.
    pub fn is_beginner(&self, user: Option<usize>, at: Time) -> bool {
        at > self.established && user.is_some_and(|user| self.known_since[user][1] > at)
    }

    /// How many passing runs of a program began from one time to another.
    pub fn passes(&self, program: usize, from: Time, to: Time) -> f64 {
        let passes = &self.passes[program];
        let up_to = |time: Time| {
            let count = passes.partition_point(|&(at, _)| at <= time);
            count.checked_sub(1).map_or(0.0, |last| passes[last].1)
        };
        up_to(to) - up_to(from - 1)
    }

    pub fn pass_count(&self, program: usize) -> usize {
        self.passes[program].last().map_or(0, |&(_, count)| count.round() as usize)
    }

    pub fn node_hours_of(&self, program: usize) -> f64 {
        self.node_hours_by_program[program]
    }

    /// Of all runs.
    pub fn node_hours(&self) -> f64 {
        self.usage.values().map(|usage| usage.node_hours).sum()
    }

    /// Whether enough is run by others than these users that somebody else could have agreed with them.
    pub fn could_others_agree(&self, reporters: &HashSet<Option<usize>>) -> bool {
        let (mut users, mut runs, mut others_hours, mut own_hours) = (0, 0, 0.0, 0.0);
        for (user, usage) in &self.usage {
            if reporters.contains(user) {
                own_hours += usage.node_hours - usage.claimed_node_hours;
            } else {
                users += 1;
                runs += usage.runs;
                others_hours += usage.node_hours;
            }
        }
        (users >= OTHER_USERS || runs >= OTHER_RUNS)
            && others_hours >= OTHERS_SHARE * (own_hours + others_hours)
    }
}

/// A job's name without what tells its runs apart: digits and hashes.
fn stem(name: &str) -> String {
    let is_hash = |word: &str| word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_hash(word));
    words.flat_map(str::chars).filter(|c| !c.is_ascii_digit()).collect()
}

/// Tells, of failures in the order of their times, which only repeat an earlier one of the same owner.
#[derive(Default)]
pub struct Bursts {
    open: FxHashMap<(Voice, Kind, Option<usize>), Burst>,
    /// Passes meanwhile speak against a part only if they were somewhere else.
    has_no_elsewhere: bool,
}

struct Burst {
    began: Time,
    last_end: Time,
    votes: u32,
    last_vote: usize,
}

impl Bursts {
    pub fn on(part: &PartKind) -> Self {
        Self { has_no_elsewhere: *part == PartKind::Cluster, ..Self::default() }
    }

    /// The vote that this failure repeats. If there is none, it is the vote `next`.
    ///
    /// Broken work fails again wherever it lands. So another short run counts only for each time that the
    /// same program has passed meanwhile, as the other tasks of an array do.
    pub fn repeated(
        &mut self,
        voices: &Voices,
        observation: &Observation,
        kind: Kind,
        place: Option<usize>,
        next: usize,
    ) -> Option<usize> {
        let failed = observation.failed_run()?;
        // A node that gives the next job a hardware error too is surer to be bad, but the cluster is no worse.
        let is_hardware = observation.caused_by == CausedBy::Machine && kind == Kind::Hardware;
        if is_hardware && !self.has_no_elsewhere {
            return None;
        }
        let place = if is_hardware { observation.touches().iter().next() } else { place };
        let (program, times) = (voices.program(failed.run.work), failed.run.times);
        let owner = failed.work.user.map_or(Voice::Program(program), Voice::User);
        let fresh = Burst { began: times.began, last_end: times.ended, votes: 0, last_vote: next };
        let burst = self.open.entry((owner, kind, place)).or_insert(Burst { ..fresh });
        let is_over = self.has_no_elsewhere && voices.is_shared && times.began > burst.began + HOUR;
        if is_over || times.began > burst.last_end + DAY || times.duration() > HOUR {
            *burst = fresh;
        }
        burst.last_end = burst.last_end.max(times.ended);
        let passes = if self.has_no_elsewhere || burst.votes == 0 {
            0.0
        } else {
            voices.passes(program, burst.began, times.began)
        };
        if passes < f64::from(burst.votes) {
            return Some(burst.last_vote);
        }
        (burst.votes, burst.last_vote) = (burst.votes + 1, next);
        None
    }
}
