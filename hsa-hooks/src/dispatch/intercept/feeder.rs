//! The thread that forwards [held](super::flow_control) packets as the GPU makes room for them.
//! It starts when a queue first fills, and runs whether or not anything is traced.

use crate::dispatch::Dispatches;
use crate::process::lock;
use crate::real;
use ringtrace_core::{Event, KeepErrno, spawn_untraced};
use std::sync::OnceLock;
use std::time::Duration;

/// The pause doubles from the first to the second while the GPU takes nothing.
const MIN_PAUSE: Duration = Duration::from_micros(20);
const MAX_PAUSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Feeder {
    /// Whether the thread could be started, once that has been tried.
    started: OnceLock<bool>,
    work: Event,
}

impl Feeder {
    /// Returns false if there is no thread to wake.
    #[cold]
    pub(crate) fn wake(&'static self, dispatches: &'static Dispatches) -> bool {
        let _errno = KeepErrno::save();
        self.work.notify();
        *self
            .started
            .get_or_init(|| spawn_untraced("ringtrace-feed", || self.run(dispatches)).is_ok())
    }

    fn run(&self, dispatches: &Dispatches) {
        let mut pause = MIN_PAUSE;
        loop {
            self.work.wait_until(None, || any_held(dispatches));
            std::thread::sleep(pause);
            pause = if feed(dispatches) { MIN_PAUSE } else { (2 * pause).min(MAX_PAUSE) };
        }
    }
}

fn any_held(dispatches: &Dispatches) -> bool {
    let queues = dispatches.queues.load();
    queues.iter().filter_map(|queue| queue.flow.as_ref()).any(|flow| flow.has_held_packets())
}

/// Returns whether any packet went on.
fn feed(dispatches: &Dispatches) -> bool {
    let _runtime_stays_up = lock(&dispatches.shutdown_gate);
    // SAFETY: `feed` passes the doorbell of a queue that is live.
    let ring =
        |doorbell, index| unsafe { real::hsa_signal_store_screlease(doorbell, index as i64) };
    let mut any_fed = false;
    for flow in dispatches.queues.load().iter().filter_map(|queue| queue.flow.as_ref()) {
        any_fed |= flow.has_held_packets() && flow.feed(ring);
    }
    any_fed
}
