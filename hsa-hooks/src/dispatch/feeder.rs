//! The thread that does at once what the program may be waiting for: it sends on the packets that
//! [flow control](super::intercept::flow_control) has held, and [forwards](super::forwarding)
//! completions. It starts when either is first needed, and runs whether or not anything is traced.

use super::Dispatches;
use super::doorbells;
use crate::process::lock;
use ringtrace_core::{Event, KeepErrno, spawn_untraced};
use std::sync::OnceLock;
use std::time::Duration;

/// The pause grows from the first to the second while the GPU finishes nothing.
const MIN_PAUSE: Duration = Duration::from_micros(20);
const MAX_PAUSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Feeder {
    /// Whether the thread could be started, once that has been tried.
    started: OnceLock<bool>,
    work: Event,
}

impl Dispatches {
    /// Returns false if the thread could not be started.
    pub(super) fn start_feeder(&'static self) -> bool {
        *self.feeder.started.get_or_init(|| spawn_untraced("ringtrace-feed", || run(self)).is_ok())
    }

    /// Returns false if there is no thread to wake.
    #[cold]
    pub(super) fn wake_feeder(&'static self) -> bool {
        let _errno = KeepErrno::save();
        self.feeder.work.notify();
        self.start_feeder()
    }
}

fn run(dispatches: &Dispatches) {
    let mut pause = MIN_PAUSE;
    loop {
        if !has_work(dispatches) {
            dispatches.feeder.work.wait_until(None, || has_work(dispatches));
            pause = MIN_PAUSE;
        }
        std::thread::sleep(pause);
        pause = if feed(dispatches) { MIN_PAUSE } else { (pause + pause / 4).min(MAX_PAUSE) };
    }
}

fn has_work(dispatches: &Dispatches) -> bool {
    let queues = dispatches.queues.load();
    let mut flows = queues.iter().filter_map(|queue| queue.flow());
    flows.any(|flow| flow.has_held_packets()) || !dispatches.forwarding.is_empty()
}

/// Returns whether anything went on.
fn feed(dispatches: &Dispatches) -> bool {
    let _runtime_stays_up = lock(&dispatches.shutdown_gate);
    // SAFETY: `feed` passes the doorbell of a queue that is live.
    let ring = |doorbell, index| unsafe { doorbells::ring_runtime(doorbell, index as i64) };
    let mut any = dispatches.forwarding.forward_finished();
    for flow in dispatches.queues.load().iter().filter_map(|queue| queue.flow()) {
        any |= flow.has_held_packets() && flow.feed(ring);
    }
    any
}
