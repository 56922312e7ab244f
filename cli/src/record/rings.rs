//! The launcher's care of the tmpfs in which processes keep their rings.

use crate::say;
use crate::text::counted;
use ringtrace_trace::{Recovery, sweep_rings};
use std::collections::BTreeMap;
use std::path::Path;

/// Recovers the rings of a trace's processes as they die, for as long as the result is kept.
/// Without a thread for that, they are recovered at the end.
pub(super) fn recover_meanwhile(trace: &Path) -> Option<Recovery> {
    Recovery::start(ringtrace_launch::ring_parent(), trace.into()).ok()
}

/// Sweeps up after all dead processes, and says what that has cost.
pub(super) fn sweep() {
    let mut counts = BTreeMap::<_, u64>::new();
    for expired in sweep_rings(&ringtrace_launch::ring_parent()) {
        *counts.entry((expired.trace, expired.for_age)).or_default() += 1;
    }
    for ((trace, for_age), count) in counts {
        let cause = if for_age { "after 7 days" } else { "to make room" };
        say(format_args!(
            "deleted the unclaimed rings of {} {cause}; their trace was written to {}",
            counted(count, "process"),
            trace.display()
        ));
    }
}
