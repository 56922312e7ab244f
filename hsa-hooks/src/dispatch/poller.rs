//! The thread that harvests when the program's own threads do not.

use super::Dispatches;
use super::harvest::Effort;
use crate::process::{PerProcess, lock};
use ringtrace_core::{Event, spawn_untraced};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

/// The pause doubles from the first to the second while no kernel finishes.
const MIN_PAUSE: Duration = Duration::from_micros(250);
const MAX_PAUSE: Duration = Duration::from_millis(10);

/// With nothing in flight it sleeps this long, unless a launch wakes it.
const PARKED_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Poller {
    /// Whether the thread could be started, once that has been tried.
    started: OnceLock<bool>,
    /// It polls by itself, so a launch need not wake it.
    awake: AtomicBool,
    /// Harvests that flushes have asked for, and the count before the last whole one.
    requests: AtomicU64,
    served: AtomicU64,
    work: Event,
    done: Event,
}

impl Poller {
    /// It has no fence, to spare the launch: the poller looks once more before it parks.
    #[inline]
    pub(super) fn work_launched(&'static self, dispatches: &'static Dispatches) {
        if !self.awake.load(Relaxed) {
            self.awake.store(true, Relaxed);
            self.wake(dispatches);
        }
    }

    /// Returns false if there is no thread to wake.
    #[cold]
    fn wake(&'static self, dispatches: &'static Dispatches) -> bool {
        self.work.notify();
        *self
            .started
            .get_or_init(|| spawn_untraced("ringtrace-poll", || self.run(dispatches)).is_ok())
    }

    fn run(&self, dispatches: &Dispatches) {
        let (mut pause, mut served) = (MIN_PAUSE, 0);
        loop {
            let parked = pause == PARKED_PAUSE;
            self.work.wait_until(Some(Instant::now() + pause), || {
                self.requests.load(Relaxed) != served || (parked && self.awake.load(Relaxed))
            });
            // Pairs with the release in `gather`: we see the kernels that the flush's caller did.
            served = self.requests.load(Acquire);
            let found = harvest(dispatches);
            // Pairs with the acquire in `gather`.
            self.served.store(served, Release);
            self.done.notify();

            pause = if found != 0 || (parked && self.awake.load(Relaxed)) {
                MIN_PAUSE
            } else if pause < MAX_PAUSE || dispatches.any_in_flight() {
                (2 * pause).min(MAX_PAUSE)
            } else if self.awake.swap(false, Relaxed) {
                // One more look, by when a launch that missed this store is in plain sight.
                MAX_PAUSE
            } else {
                PARKED_PAUSE
            };
        }
    }
}

fn harvest(dispatches: &Dispatches) -> usize {
    let _runtime_stays_up = lock(&dispatches.shutdown_gate);
    dispatches.harvest(Effort::Thorough)
}

/// Has the records of all finished kernels written. The poller does it, so that the caller can
/// give up at its deadline.
pub(crate) fn gather(deadline: Option<Instant>) -> bool {
    let gather = |dispatches: &'static Dispatches| {
        let poller = &dispatches.poller;
        if !dispatches.any_in_flight() {
            return true;
        }
        // Pairs with the acquire in `Poller::run`.
        let ticket = poller.requests.fetch_add(1, Release) + 1;
        if !poller.wake(dispatches) {
            harvest(dispatches);
            return true;
        }
        // Pairs with the release in `Poller::run`.
        poller.done.wait_until(deadline, || poller.served.load(Acquire) >= ticket)
    };
    Dispatches::with(gather).unwrap_or(true)
}
