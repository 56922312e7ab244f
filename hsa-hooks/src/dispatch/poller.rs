//! The thread that harvests when the program's own threads do not. It also publishes packets that
//! were written after their doorbell, and finishes switches.

use super::Dispatches;
use super::harvest::Effort;
use super::queue::Front;
use crate::process::{PerProcess, lock};
use crate::protocols::wake::Wake;
use ringtrace_buffers::Handshake;
use ringtrace_core::{Event, KeepErrno, spawn_untraced};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// The pause doubles from the first to the second while nothing happens.
const MIN_PAUSE: Duration = Duration::from_micros(250);
const MAX_PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Poller {
    /// Whether the thread could be started, once that has been tried.
    started: OnceLock<bool>,
    wake: Wake,
    /// The harvests that flushes have asked for.
    harvests: Handshake,
    harvested: Event,
}

impl Dispatches {
    /// Call after making work for the poller.
    #[inline(always)]
    pub(super) fn wake_poller(&'static self) {
        if self.poller.wake.note_work() {
            self.start_poller();
        }
    }

    /// Returns false if the thread could not be started.
    #[cold]
    fn start_poller(&'static self) -> bool {
        let _errno = KeepErrno::save();
        *self
            .poller
            .started
            .get_or_init(|| spawn_untraced("ringtrace-poll", move || run(self)).is_ok())
    }
}

fn run(dispatches: &'static Dispatches) {
    let Poller { wake, harvests, harvested, .. } = &dispatches.poller;
    // `None` while it is parked.
    let mut pause = Some(MIN_PAUSE);
    loop {
        let deadline = pause.map(|pause| Instant::now() + pause);
        wake.event
            .wait_until(deadline, || harvests.is_pending() || (pause.is_none() && wake.is_awake()));
        let request = harvests.begin();
        let progressed = poll(dispatches);
        harvests.finish(request);
        harvested.notify();

        pause = match pause {
            Some(pause) if !progressed => {
                let is_idle = pause == MAX_PAUSE && !has_work(dispatches);
                if is_idle && wake.park(|| has_work(dispatches)) {
                    None
                } else {
                    Some((2 * pause).min(MAX_PAUSE))
                }
            }
            _ => Some(MIN_PAUSE),
        };
    }
}

fn has_work(dispatches: &Dispatches) -> bool {
    // The held slots first, since a kernel is in flight before its slot stops being held.
    let is_held = |front: &Front| matches!(front, Front::Plain(plain) if plain.has_held_slots());
    dispatches.queues.load().iter().any(|queue| is_held(&queue.front))
        || dispatches.any_in_flight()
        || dispatches.is_switching()
}

/// Returns whether anything had finished, or was published.
fn poll(dispatches: &'static Dispatches) -> bool {
    let _runtime_stays_up = lock(&dispatches.shutdown_gate);
    let mut progressed = false;
    for queue in dispatches.queues.load().iter() {
        if let Front::Plain(plain) = &queue.front {
            progressed |= plain.publish_late_packets(queue);
        }
    }
    progressed |= dispatches.harvest(Effort::Thorough) != 0;
    dispatches.finish_switching();
    progressed
}

/// Has the records of all finished kernels written. The poller does it, so that the caller can
/// give up at its deadline.
pub(crate) fn gather(deadline: Option<Instant>) -> bool {
    let gather = |dispatches: &'static Dispatches| {
        dispatches.count_missed();
        if !dispatches.any_in_flight() {
            return true;
        }
        let poller = &dispatches.poller;
        let request = poller.harvests.request(1);
        poller.wake.event.notify();
        if !dispatches.start_poller() {
            poll(dispatches);
            return true;
        }
        poller.harvested.wait_until(deadline, || poller.harvests.is_served(request))
    };
    Dispatches::with(gather).unwrap_or(true)
}
