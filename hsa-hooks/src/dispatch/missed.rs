//! Counting what a plain queue cannot give, and telling the user how to get it.

use ringtrace_core::{at_exit, warn};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub(super) enum Reason {
    /// A producer moves the write index or rings the doorbell without the runtime's functions.
    Bypassed,
    /// A kernel was chosen for counters or a thread trace, which need packets around it.
    QueueIsPlain,
}

impl Reason {
    fn explanation(self) -> &'static str {
        match self {
            Self::Bypassed => {
                "a producer moves a queue's write index or rings its doorbell without the HSA \
                 runtime's functions, so that queue's kernels are not seen from here on. Set \
                 RINGTRACE_QUEUES=intercept to trace such a queue"
            }
            Self::QueueIsPlain => {
                "kernels are not measured on a queue that is cooperative, or was made before the \
                 first profile. Create a profile before the program's queues, or set \
                 RINGTRACE_QUEUES=intercept"
            }
        }
    }

    fn total(self) -> &'static str {
        match self {
            Self::Bypassed => "packets that were not seen, on queues that a producer uses directly",
            Self::QueueIsPlain => "kernels that were chosen but not measured, on plain queues",
        }
    }
}

#[derive(Default)]
pub(super) struct Missed([AtomicU64; 2]);

impl Missed {
    /// Explains the reason the first time, and gives the total when the process exits.
    #[cold]
    pub(super) fn count(&'static self, reason: Reason, count: u64) {
        let total = &self.0[reason as usize];
        if total.fetch_add(count, Relaxed) == 0 {
            warn(reason.explanation());
            at_exit(Box::new(move || {
                warn(&format!("{}: {}", reason.total(), total.load(Relaxed)))
            }));
        }
    }
}
