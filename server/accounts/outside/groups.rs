//! Which of the centre's groups gives which role.

use super::Standing;
use crate::accounts::{Role, users};

/// Semicolons separate groups, since an LDAP group's name holds commas.
#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct Groups {
    /// Groups whose members are admins, between semicolons; for LDAP, each is a whole DN
    #[arg(long, env = "RAPSHEET_ADMIN_GROUP", value_name = "GROUP", value_delimiter = ';')]
    admin_group: Vec<String>,
    /// Groups whose members are staff
    #[arg(long, env = "RAPSHEET_STAFF_GROUP", value_name = "GROUP", value_delimiter = ';')]
    staff_group: Vec<String>,
    /// Groups whose members are viewers
    #[arg(long, env = "RAPSHEET_VIEWER_GROUP", value_name = "GROUP", value_delimiter = ';')]
    viewer_group: Vec<String>,
    /// Groups whose members read their own jobs
    #[arg(long, env = "RAPSHEET_OWNER_GROUP", value_name = "GROUP", value_delimiter = ';')]
    owner_group: Vec<String>,
    /// Let those who are in none of these groups read their own jobs [default: refuse them]
    #[arg(long, env = "RAPSHEET_EVERYONE_IS_OWNER", value_parser = clap::builder::BoolishValueParser::new())]
    everyone_is_owner: bool,
}

impl Groups {
    /// Each group with its role, the highest first.
    pub(super) fn ranked(&self) -> Vec<(&str, Role)> {
        let lists = [
            (&self.admin_group, Role::Admin),
            (&self.staff_group, Role::Staff),
            (&self.viewer_group, Role::Viewer),
            (&self.owner_group, Role::Owner),
        ];
        let groups = lists.into_iter().flat_map(|(list, role)| list.iter().map(move |it| (it.trim(), role)));
        groups.filter(|(group, _)| !group.is_empty()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ranked().is_empty() && !self.everyone_is_owner
    }

    pub(super) fn admit_owners(&self) -> bool {
        self.everyone_is_owner || self.ranked().iter().any(|(_, role)| *role == Role::Owner)
    }

    /// `role` is that of someone's highest group.
    pub(super) fn standing(&self, role: Option<Role>, cluster_user: Option<&str>) -> Option<Standing> {
        let role = role.or(self.everyone_is_owner.then_some(Role::Owner))?;
        let cluster_user = cluster_user.and_then(|name| users::parse_cluster_user(name).ok().flatten());
        // Their sign-in name may be someone else's on the cluster.
        if role == Role::Owner && cluster_user.is_none() {
            return None;
        }
        Some(Standing { role, cluster_user: cluster_user.map(String::from) })
    }
}
