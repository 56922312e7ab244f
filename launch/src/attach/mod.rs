//! How `ringtrace attach` and a dormant recorder find each other, and what they say.
//!
//! Each listens on an abstract socket that is named after a PID, so nothing is left behind. The
//! attacher calls the processes that exist, and one that starts later calls its ancestors'
//! attachers. Either way, a window lasts as long as the connection:
//!
//! | From | What | Meaning |
//! |---|---|---|
//! | recorder | the trace's folder, then a NUL | The window is open. |
//! | attacher | the end of the stream, also by its death | Close it. |
//! | recorder | 1 | It is closed, and can be read. |
//! | recorder | 2 | It is closed, but the writer is behind. |

mod client;
mod server;
mod socket;

pub use client::{AttachListener, Session, Stage};
pub use server::{AttachServer, ClosingSession};
pub use socket::wait_for_input;

use ringtrace_trace::os;
use std::collections::HashMap;

const WRITTEN: u8 = 1;
const BEHIND: u8 = 2;

/// Containers may share abstract sockets and not PIDs.
fn address(role: &str, pid: u32) -> String {
    format!("ringtrace-1/{role}/{}/{pid}", os::namespace("pid"))
}

fn recorder_address(pid: u32) -> String {
    address("recorder", pid)
}

fn attacher_address(pid: u32) -> String {
    address("attacher", pid)
}

/// When the process with this PID started, in nanoseconds of `CLOCK_BOOTTIME`, unless it has ended.
pub fn start_of(pid: u32) -> Option<u64> {
    // `/proc` counts in hundredths of a second, whatever the kernel's own tick.
    os::birth(pid).filter(|_| !os::is_zombie(pid)).map(|ticks| ticks * 10_000_000)
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let line = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"PPid:"))?;
    str::from_utf8(line).ok()?.trim().parse().ok().filter(|&parent| parent != 0)
}

/// A process and its descendants.
pub fn family(pid: u32) -> Vec<u32> {
    let mut children = HashMap::<u32, Vec<u32>>::new();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(child) = entry.file_name().to_str().and_then(|name| name.parse().ok())
            && let Some(parent) = parent_of(child)
        {
            children.entry(parent).or_default().push(child);
        }
    }
    let mut family = vec![pid];
    let mut next = 0;
    while let Some(member) = family.get(next) {
        family.extend(children.remove(member).unwrap_or_default());
        next += 1;
    }
    family
}
