//! The origin of an error that a victim prints: the peer that it accuses, or the ranks that kept silent.

use std::collections::HashSet;
use std::net::IpAddr;

use itertools::Itertools;

use super::{Pointer, Traced, Tracer, sites};
use crate::diagnose::Lead;
use crate::diagnose::layout::At;
use crate::diagnose::timeline::LATE;
use crate::evidence::{Numbering, Process, Site};

/// If more peers are accused, the foremost needs a quarter of the accusations.
const FEW_PEERS: usize = 8;

impl Tracer<'_> {
    pub(super) fn accused_peers(&self, lead: Lead, alike: &[Lead]) -> Traced {
        let others = self
            .run
            .leads()
            .filter(|other| other.is_from_victim() && other.last_line + LATE >= lead.line)
            .collect_vec();
        let (mut accusations, mut witnesses) = (self.accusations(alike), alike.to_vec());
        if accusations.is_empty() {
            accusations = self.accusations(&others);
            witnesses.extend(others);
        }
        let key = |pointer: &Pointer| self.machines.get(&pointer.host).key();
        let reporters: HashSet<_> = sites(&witnesses)
            .filter_map(|(at, site)| self.point_at(&site.by, at))
            .map(|by| key(&by))
            .collect();
        // One that still complains is alive and only passes the failure on, unless most others complain of it.
        let (votes, total) = (accusations.iter().counts_by(key), accusations.len());
        let score = |pointer: &Pointer| match (votes[&key(pointer)], reporters.contains(&key(pointer))) {
            (votes, false) => 2 * votes,
            (votes, true) if 2 * votes > total => 2 * votes - 1,
            _ => 0,
        };
        let best = accusations.iter().map(score).max().unwrap_or(0);
        // When a launcher's tree is torn down, each parent is accused by its own few children.
        let scattered = votes.len() > FEW_PEERS && 2 * best < total;
        accusations.retain(|pointer| score(pointer) == best && best > 1 && !scattered);
        if accusations.is_empty() {
            (
                accusations,
                "It is a communication error: the hosts that print it only report it, and no peer stands out.",
            )
        } else {
            (accusations, "It is the peer that the reporting processes could not reach.")
        }
    }

    fn accusations(&self, leads: &[Lead]) -> Vec<Pointer> {
        let key = |pointer: &Pointer| self.machines.get(&pointer.host).key();
        let accusation = |(at, site): (At, &Site)| {
            let peer = self.point_at(&site.peer, at).filter(|peer| self.is_in_cluster(peer))?;
            self.point_at(&site.by, at).is_none_or(|by| key(&by) != key(&peer)).then_some(peer)
        };
        sites(leads).filter_map(accusation).collect()
    }

    /// With the allocation known, a peer must be in it: anything else may be a server outside.
    fn is_in_cluster(&self, peer: &Pointer) -> bool {
        let machine = self.machines.get(&peer.host);
        let nowhere =
            machine.name.as_str().parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified());
        let unlisted = !machine.allocated && self.machines.allocation().is_some();
        !nowhere && (!unlisted || crate::nodes::Location::of(&machine.name).is_some())
    }

    /// A timeout comes from those who waited. If most ranks did, and the rest share one node, they waited for it.
    pub(super) fn silent_ranks(&self, alike: &[Lead]) -> Traced {
        let reports = self.run.leads().filter(|lead| alike.iter().any(|own| lead.is_like(own))).collect_vec();
        let named = self.accusations(&reports);
        if !named.is_empty() {
            return (named, "The timeout's report names a rank that never arrived, and it ran here.");
        }
        let nobody =
            (Vec::new(), "A timeout is printed by those who waited, and the log does not show for whom.");
        let Some((at, first)) = sites(alike).next() else { return nobody };
        let by_launcher = first.by.worker.is_none()
            || sites(alike).all(|(_, site)| site.by.ranks.map(|ranks| ranks.0) == site.by.worker);
        let numbering = if by_launcher { Numbering::Rank } else { Numbering::Worker };
        let waited: HashSet<_> = sites(alike)
            .filter_map(|(_, site)| site.by.worker.or(site.by.ranks.map(|ranks| ranks.0)))
            .collect();
        let mut all = self.layout.ranks(numbering);
        if by_launcher {
            all.extend(0..self.run.facts.task_count.unwrap_or(0).min(1 << 20));
        }
        let silent = all.iter().filter(|rank| !waited.contains(rank)).collect_vec();
        let complete = all.last().is_some_and(|&last| last as usize + 1 == all.len())
            && waited.iter().all(|rank| all.contains(rank));
        if !complete || silent.len() >= waited.len() {
            return nobody;
        }
        let process = |&rank| match numbering {
            Numbering::Rank => Process { ranks: Some((rank, rank)), ..Process::default() },
            Numbering::Worker => Process { worker: Some(rank), ..Process::default() },
        };
        let pointers: Option<Vec<_>> =
            silent.into_iter().map(|rank| self.point_at(&process(rank), at)).collect();
        let on_one_node =
            |pointers: &Vec<Pointer>| pointers.iter().map(|pointer| &pointer.host).all_equal_value().is_ok();
        let several_nodes =
            self.machines.node_count().unwrap_or_else(|| self.machines.named(false).count()) > 1;
        let why = "Every other rank timed out waiting; the ranks that never reported ran here.";
        match pointers {
            Some(pointers) if several_nodes && on_one_node(&pointers) => (pointers, why),
            _ => nobody,
        }
    }
}
