//! Which GPU is where, from the driver's lines and from `nvidia-smi`.

use std::sync::LazyLock;

use chrono::{DateTime, NaiveDateTime, Utc};
use itertools::Itertools;
use regex::Regex;
use serde::Serialize;

use super::clock::Stamp;
use super::header::Header;
use crate::nodes::NodeName;

/// A GPU that a node had at some time.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Sighting {
    /// The node.
    pub node: Option<NodeName>,
    /// When. Where the input gives no time, that of the input itself.
    pub at: DateTime<Utc>,
    /// As in `GPU-…`. The driver prints a serial alone, just after the UUID that it belongs to.
    pub uuid: Option<String>,
    /// The number on the board's label.
    pub serial: Option<String>,
    /// Its PCI address.
    pub address: Option<String>,
    /// The product's name.
    pub model: Option<String>,
}

/// One spelling for the kernel's `0000:9b:00.0`, an Xid's `0000:9b:00` and `nvidia-smi`'s `00000000:9B:00.0`.
pub fn pci_address(text: &str) -> Option<String> {
    let parts = text.trim().split('.').next()?.split(':').map(|part| u32::from_str_radix(part, 16).ok());
    let (domain, bus, device) = parts.collect_tuple()?;
    Some(format!("{:04x}:{:02x}:{:02x}", domain?, bus?, device?))
}

fn uuid(text: &str) -> Option<String> {
    let id = text.trim().strip_prefix("GPU-")?;
    let is_id = id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    // A GPU that is lost reads as all zeros or all ones.
    (is_id && id.bytes().filter(|&byte| byte != b'-').unique().count() > 1)
        .then(|| format!("GPU-{}", id.to_ascii_lowercase()))
}

/// Boards without one print `0`, all zeros or `N/A`.
fn serial(text: &str) -> Option<String> {
    let text = text.trim();
    let is_plain = text.len() <= 40 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (is_plain && text.contains(|c| matches!(c, '1'..='9'))).then(|| text.to_owned())
}

pub(super) const DRIVER_PHRASES: [&str; 2] = ["NVRM: GPU at ", "NVRM: GPU Board Serial Number"];

/// What the driver prints before a GPU's first Xid.
pub(super) fn from_driver(message: &str) -> Option<Sighting> {
    if let Some(number) = message.strip_prefix("NVRM: GPU Board Serial Number:") {
        return Some(Sighting { serial: Some(serial(number)?), ..Sighting::default() });
    }
    let (address, id) = message.strip_prefix("NVRM: GPU at ")?.split_once(": ")?;
    let address = pci_address(address.trim_start_matches("PCI:"));
    Some(Sighting { uuid: Some(uuid(id)?), address, ..Sighting::default() })
}

/// Whether text that starts so is the output of `nvidia-smi`: `-q`, `-q -x`, `-L`, or CSV with its header.
pub(super) fn is_listing(head: &str) -> bool {
    let is_mark = |line: &str| {
        line.starts_with("==") && line.contains("=NVSMI LOG=")
            || line.starts_with("<nvidia_smi_log>")
            || line.starts_with("GPU ") && line.contains("(UUID: GPU-")
    };
    first_lines(head).any(is_mark) || table(head).is_some() && head.contains("GPU-")
}

/// Those before any line of a log, whose text a user may have chosen.
fn first_lines(text: &str) -> impl Iterator<Item = &str> {
    let is_logged = |line: &str| line.starts_with([' ', '\t']) || Header::of(line.as_bytes()).stamp.is_some();
    text.lines().filter(|line| !line.trim().is_empty()).take(8).take_while(move |line| !is_logged(line))
}

/// The delimiter of a table with a column of UUIDs, and its text from the header on.
fn table(text: &str) -> Option<(u8, &str)> {
    let is_uuid = |cell: &str| {
        ["uuid", "gpu_uuid"].iter().any(|name| cell.trim().trim_matches('"').eq_ignore_ascii_case(name))
    };
    first_lines(text).find_map(|line| {
        let delimiter = b",;\t".iter().find(|&&delimiter| line.split(char::from(delimiter)).any(is_uuid))?;
        Some((*delimiter, &text[text.find(line)?..]))
    })
}

/// Each GPU of a listing, with the time that it was listed.
pub(super) fn from_listing(text: &str) -> Vec<(Option<Stamp>, Sighting)> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let xml = r"<(gpu) id=.([^>]*).>|<(\w+)>([^<\n]*)</";
        let short = r"^(GPU) \d+: (.*) \(UUID: ([^)]*)\)";
        Regex::new(&format!(r"(?mR){xml}|{short}|^(GPU) (\S+)[ ]*$|^ {{0,4}}(\w[\w ]*?) +: (.*)$"))
            .expect("a valid pattern")
    });
    let mut listing = Listing::default();
    if let Some((delimiter, table)) = table(text) {
        let mut rows = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(table.as_bytes());
        let names = rows.headers().cloned().unwrap_or_default();
        for row in rows.records().flatten() {
            listing.take("gpu", "");
            names.iter().zip(&row).for_each(|(name, value)| listing.take(name, value));
        }
    } else {
        for found in FIELD.captures_iter(text) {
            match found.iter().skip(1).flatten().map(|part| part.as_str()).collect_vec()[..] {
                [name, value] => listing.take(name, value),
                [_, model, id] => [("gpu", ""), ("name", model), ("uuid", id)]
                    .into_iter()
                    .for_each(|(name, value)| listing.take(name, value)),
                _ => {}
            }
        }
    }
    listing.gpus.retain(|(_, gpu)| gpu.uuid.is_some());
    listing.gpus
}

#[derive(Default)]
struct Listing {
    stamp: Option<Stamp>,
    gpus: Vec<(Option<Stamp>, Sighting)>,
}

impl Listing {
    fn take(&mut self, name: &str, value: &str) {
        let (name, value) = (name.to_ascii_lowercase().replace([' ', '.'], "_"), value.trim());
        if name == "gpu" {
            self.gpus.push((self.stamp, Sighting { address: pci_address(value), ..Sighting::default() }));
        } else if name == "timestamp" {
            let parse = |format| NaiveDateTime::parse_from_str(value, format).ok();
            self.stamp = parse("%a %b %e %T %Y").or_else(|| parse("%Y/%m/%d %T%.f")).map(Stamp::Local);
        }
        let Some((stamp, gpu)) = self.gpus.last_mut() else { return };
        let (field, value) = match name.trim_start_matches("gpu_") {
            "uuid" => (&mut gpu.uuid, uuid(value)),
            "serial" | "serial_number" => (&mut gpu.serial, serial(value)),
            "pci_bus_id" | "bus_id" => (&mut gpu.address, pci_address(value)),
            "name" | "product_name" => {
                (&mut gpu.model, Some(value.chars().filter(|c| !c.is_control()).take(80).collect()))
            }
            _ => return,
        };
        // A row's time may stand after its first cell, and a later field of the same name is a process's.
        *stamp = self.stamp;
        *field = field.take().or(value);
    }
}
