//! Asking tracers which kernels the hardware is to measure.

use super::callback::Callback;
use super::shared::Shared;
use super::thread;
use crate::view::Dispatch;
use crate::wire::{self, Head};
use crate::{Record, live_catalog};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Gives the number of a profile, or none.
pub type Choose = dyn Fn(&Record<'_>, &Dispatch<'_>) -> Option<u64> + Send + Sync;
pub(crate) type Chooser = Callback<Choose>;

/// Bit 0: a running context has a chooser. The rest counts [`Hold`]s.
static DEMAND: AtomicUsize = AtomicUsize::new(0);

/// Whether kernels must run one at a time. It is all that a launch reads when nobody profiles.
#[inline]
pub fn is_active() -> bool {
    // Pairs with the release when a `Hold` is dropped: what was done under it is over.
    DEMAND.load(Acquire) != 0
}

pub(crate) fn announce(any_chooser: bool) {
    if any_chooser {
        DEMAND.fetch_or(1, Relaxed);
    } else {
        DEMAND.fetch_and(!1, Relaxed);
    }
}

/// Keeps profiling [active](is_active) for kernels that outlast their chooser.
pub struct Hold(());

impl Hold {
    /// Begins to hold.
    pub fn begin() -> Self {
        DEMAND.fetch_add(2, Relaxed);
        Self(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Pairs with the acquire in `is_active`.
        DEMAND.fetch_sub(2, Release);
    }
}

/// Shows a submission to the running contexts, oldest first, until one gives a profile.
pub fn choose(head: &Head, fields: &wire::Dispatch) -> Option<u64> {
    let thread = thread::current()?;
    let shared = Shared::get();
    let timeline = shared.fresh_timeline();
    let (record, kernel) = ringtrace_records::submission(head, fields, live_catalog(), &timeline);
    thread.reader.enter(|section| {
        shared.snapshot.load_full().choosers.iter().find_map(|chooser| {
            let mut choice = None;
            chooser.run(thread, section, |choose| choice = choose(&record, &kernel));
            choice
        })
    })
}
