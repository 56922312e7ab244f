//! The processes that outlive the program, as a server does that a script has started. One that has
//! not come to the GPU yet is in no trace, so they are found by the launch's id in their environment.

use ringtrace_launch::variable;
use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

/// Helpers that end with their parent, as Python's do, get this long.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// By PID, a name for each.
pub(super) fn of_launch(id: &str) -> BTreeMap<u32, String> {
    let mark = format!("{}={id}", variable::LAUNCH);
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = marked(&mark);
        if found.is_empty() || Instant::now() >= deadline {
            return found;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn marked(mark: &str) -> BTreeMap<u32, String> {
    let describe = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        if !environment.split(|&byte| byte == 0).any(|entry| entry == mark.as_bytes()) {
            return None;
        }
        let name = fs::read_to_string(entry.path().join("comm")).unwrap_or_default();
        Some((pid, format!("{} (PID {pid})", name.trim_end())))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe).collect()
}
