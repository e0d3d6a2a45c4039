//! Tells two faults of one node apart by the hardware that they name.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Hardware that fails, and is replaced, by itself. Power and cooling are none, since they upset all the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Component {
    Gpu,
    Disk,
    Adapter,
    /// A machine check may be of either.
    CpuOrMemory,
}

/// The first that fits wins, so a GPU's memory is the GPU.
const WORDS: [(Component, &str); 4] = [
    (Component::Gpu, "gpu gpus cuda xid sxid nvlink nvswitch nvidia nvml dcgm hbm amdgpu rocm gaudi"),
    (Component::Disk, "disk disks ssd nvme raid"),
    (Component::Adapter, "adapter hca nic ib infiniband slingshot omni psm cable network"),
    (Component::CpuOrMemory, "dimm dimms memory realmemory edac mce machine cpu"),
];

impl Component {
    /// In a signature's title, a health check's message or a drain's reason.
    pub fn named_in(text: &str) -> Option<Self> {
        let words = text.split(|c: char| !c.is_ascii_alphabetic()).collect_vec();
        let is_said = |known: &str| words.iter().any(|word| word.eq_ignore_ascii_case(known));
        WORDS.iter().find(|(_, known)| known.split(' ').any(is_said)).map(|&(component, _)| component)
    }

    /// Whether two faults surely differ. One that names nothing, such as a node's death, may be any other.
    pub fn differ(these: impl IntoIterator<Item = Self>, those: impl IntoIterator<Item = Self>) -> bool {
        let (these, those) = (Vec::from_iter(these), Vec::from_iter(those));
        !these.is_empty() && !those.is_empty() && these.iter().all(|one| !those.contains(one))
    }
}

#[cfg(test)]
mod tests {
    use super::Component::{self, *};

    #[test]
    fn a_text_names_one_component_or_none() {
        for (text, expected) in [
            ("Uncorrectable GPU memory error", Some(Gpu)),
            ("NHC: gpu3 has fallen off the bus", Some(Gpu)),
            ("Uncorrectable memory error", Some(CpuOrMemory)),
            ("Machine check exception", Some(CpuOrMemory)),
            ("An NVMe disk stopped answering", Some(Disk)),
            ("check_hw_ib failed", Some(Adapter)),
            ("Node failure", None),
            ("The node overheated", None),
            ("library missing", None),
        ] {
            assert_eq!(Component::named_in(text), expected, "{text}");
        }
    }
}
