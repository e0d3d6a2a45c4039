//! Uploads, and what becomes of them.

mod aliases;
mod corrections;
mod faults;
mod hosts;
mod limits;
mod logs;
mod metrics;
mod openapi;
mod reanalyze;
mod records;
mod runs;

use serde_json::{Value, json};

use crate::support::{Server, gzip};

const ECC: &str = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n";

/// A log in which one task on `node` meets a hardware error.
fn ecc_on(node: &str) -> String {
    format!("step 10 done\n{ECC}srun: error: {node}: task 3: Exited with exit code 1\n")
}

/// A record of the cluster `c` with these further fields.
fn record(job_id: &str, mut fields: Value) -> Value {
    fields["cluster"] = json!("c");
    fields["job_id"] = json!(job_id);
    fields
}

fn job(server: &Server, id: &str) -> Value {
    server.get(&format!("/clusters/c/jobs/{id}"))
}

/// One field of each object in a list, as text.
fn column(list: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}

/// The jobs whose failures arose on a node.
fn history(server: &Server, node: &str) -> Vec<String> {
    column(&server.get(&format!("/clusters/c/nodes/{node}"))["failures"], "job_id")
}

fn download(server: &Server, path: &str) -> Vec<u8> {
    server.api("GET", path, Value::Null).ok().body
}

/// Lines that do not compress well, at least `size` bytes of them.
fn noise(seed: u64, size: usize) -> Vec<u8> {
    let (mut random, mut log) = (fastrand::Rng::with_seed(seed), Vec::new());
    while log.len() < size {
        log.extend(format!("step {} residual {:x}\n", random.u32(..), random.u128(..)).into_bytes());
    }
    log
}
