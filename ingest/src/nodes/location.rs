use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::NodeName;

const NODES_PER_BLADE: u32 = 4;
const NODES_PER_CHASSIS: u32 = 16 * NODES_PER_BLADE;
const NODES_PER_CABINET: u32 = 3 * NODES_PER_CHASSIS;

/// Where a node stands. Each label is unique within its cluster, as in `c2-1`, `c2-1c2`, `c2-1c2s3`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Location {
    /// The cabinet or rack.
    pub cabinet: Option<String>,
    /// The chassis or enclosure.
    pub chassis: Option<String>,
    /// The blade or sled.
    pub blade: Option<String>,
}

impl Location {
    /// The location that a Cray cname or xname spells out.
    pub fn of(name: &NodeName) -> Option<Self> {
        static CRAY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)^(((c\d+-\d+|x\d{1,4})c[0-7])s\d+)(?:b\d+)?n\d+(?:h\d)?(?:[-.]|$)")
                .expect("a valid pattern")
        });
        let (_, [blade, chassis, cabinet]) = CRAY.captures(name.as_str())?.extract();
        Some(Self { cabinet: Some(cabinet.into()), chassis: Some(chassis.into()), blade: Some(blade.into()) })
    }
}

/// A Cray XC cname, `c<column>-<row>c<chassis>s<slot>n<node>`. Its nid follows from the site's row
/// width: the number of cabinets in a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct XcName {
    column: u32,
    row: u32,
    within_cabinet: u32,
}

impl XcName {
    /// Reads a cname.
    pub fn parse(name: &NodeName) -> Option<Self> {
        static CNAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)^c(\d{1,2})-(\d{1,2})c([0-2])s(\d|1[0-5])n([0-3])$").expect("a valid pattern")
        });
        let (_, parts) = CNAME.captures(name.as_str())?.extract();
        let [column, row, chassis, slot, node] =
            parts.map(|digits| digits.parse::<u32>().unwrap_or_default());
        Some(Self {
            column,
            row,
            within_cabinet: chassis * NODES_PER_CHASSIS + slot * NODES_PER_BLADE + node,
        })
    }

    /// The cname of a five-digit nid.
    pub fn of_nid(name: &NodeName, row_width: u16) -> Option<Self> {
        if name.as_str().len() != "nid00000".len() {
            return None;
        }
        let nid = name.nid()?;
        let (cabinet, width) = (nid / NODES_PER_CABINET, u32::from(row_width));
        Some(Self {
            column: cabinet.checked_rem(width)?,
            row: cabinet.checked_div(width)?,
            within_cabinet: nid % NODES_PER_CABINET,
        })
    }

    /// Its nid, unless a row of that width has no such column.
    pub fn nid(self, row_width: u16) -> Option<NodeName> {
        let width = u32::from(row_width);
        let nid = (self.row * width + self.column) * NODES_PER_CABINET + self.within_cabinet;
        (self.column < width).then(|| format!("nid{nid:05}").parse().ok())?
    }

    /// The row width under which this cname is `nid`. The first row tells nothing.
    pub fn row_width(self, nid: &NodeName) -> Option<u16> {
        let cabinets_before = (nid.nid()? / NODES_PER_CABINET).checked_sub(self.column)?;
        let width = u16::try_from(cabinets_before.checked_div(self.row)?).ok()?;
        (self.nid(width)? == *nid).then_some(width)
    }

    /// The cname as a name.
    pub fn name(self) -> NodeName {
        self.to_string().parse().expect("a cname is a name")
    }
}

impl fmt::Display for XcName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { column, row, within_cabinet } = self;
        let (chassis, rest) = (within_cabinet / NODES_PER_CHASSIS, within_cabinet % NODES_PER_CHASSIS);
        write!(f, "c{column}-{row}c{chassis}s{}n{}", rest / NODES_PER_BLADE, rest % NODES_PER_BLADE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> NodeName {
        text.parse().unwrap()
    }

    #[test]
    fn one_proven_pair_places_every_node() {
        let width = XcName::parse(&name("c7-2c0s14n2")).unwrap().row_width(&name("nid05242"));
        assert_eq!(width, Some(10));
        let other = XcName::parse(&name("c2-1c2s3n2")).unwrap();
        assert_eq!(other.nid(10), Some(name("nid02446")));
        assert_eq!(XcName::of_nid(&name("nid02446"), 10), Some(other));
    }

    #[test]
    fn a_pair_that_fits_no_width_or_every_width_teaches_none() {
        assert_eq!(XcName::parse(&name("c2-1c2s3n2")).unwrap().row_width(&name("nid01361")), None);
        assert_eq!(XcName::parse(&name("c1-0c0s0n1")).unwrap().row_width(&name("nid00193")), None);
    }

    #[test]
    fn cray_names_spell_their_location() {
        let blade = |text| Location::of(&name(text)).and_then(|location| location.blade);
        assert_eq!(blade("c2-1c2s3n2").as_deref(), Some("c2-1c2s3"));
        assert_eq!(blade("x1000c7s5b1n0.example.org").as_deref(), Some("x1000c7s5"));
        assert_eq!(blade("nid00012"), None);
    }
}
