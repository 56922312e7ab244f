//! Copies, allocations, markers, scratch memory and the driver's events.

mod copies;
pub(crate) mod markers;
mod memory;
mod streams_and_threads;

use ringtrace_trace::catalog::Agent;

/// `cpu`, `gpu0` and so on.
fn place(agent: Option<&Agent>) -> String {
    agent.map_or("none".into(), |agent| agent.gpu_index.map_or("cpu".into(), |n| format!("gpu{n}")))
}
