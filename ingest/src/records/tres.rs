//! Slurm's trackable resources, as in `cpu=64,gres/gpu=4,gres/gpu:a100=4,mem=200G`.

use super::values;

/// What a job was given, on all its nodes together.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tres {
    /// Its CPUs.
    pub cpus: Option<u32>,
    /// Its GPUs, of any type.
    pub gpus: Option<u32>,
}

impl Tres {
    /// A site may track GPUs as a whole, by type, or both.
    pub fn parse(text: &str) -> Self {
        let counts = || {
            let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
            pairs.filter_map(|(name, count)| Some((name.trim(), values::count(count.trim()).ok()??)))
        };
        let of = |wanted| counts().find(|&(name, _)| name == wanted).map(|(_, count)| count);
        let typed = counts().filter(|(name, _)| name.starts_with("gres/gpu:")).map(|(_, count)| count);
        Self { cpus: of("cpu"), gpus: of("gres/gpu").or(typed.reduce(u32::saturating_add)) }
    }
}
