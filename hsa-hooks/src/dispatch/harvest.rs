//! Finding the kernels that have finished, and writing their records.

use super::queue::Queue;
use super::ticket::Ticket;
use crate::process::lock;
use ringtrace_aql::abi::Interval;
use ringtrace_core::clock;
use rtrb::{Consumer, Producer};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Mutex, MutexGuard};

/// A hurried harvest gives up after this many unfinished kernels in a row.
const HURRIED_LOOK_AHEAD: usize = 256;

/// How hard a harvest tries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Waits for the lock, and misses no kernel that has finished.
    Thorough,
    /// Waits for the lock, but is in a hurry.
    ForTickets,
    /// Is in a hurry, and leaves the job to whoever has the lock.
    InPassing,
}

impl Effort {
    pub(super) fn take<T>(self, mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
        if self == Self::InPassing { mutex.try_lock().ok() } else { Some(lock(mutex)) }
    }

    /// After how many that are unfinished it gives up.
    pub(super) fn look_ahead(self) -> usize {
        if self == Self::Thorough { usize::MAX } else { HURRIED_LOOK_AHEAD }
    }
}

pub(super) struct Harvester {
    in_flight: Consumer<Box<Ticket>>,
    recycled: Producer<Box<Ticket>>,
    /// Found unfinished by an earlier harvest, oldest first.
    running: VecDeque<Box<Ticket>>,
    /// These two are empty between harvests.
    #[allow(clippy::vec_box, reason = "tickets are boxed so that the queues move only a pointer")]
    passed_over: Vec<Box<Ticket>>,
    finished: Vec<(Box<Ticket>, Interval)>,
}

impl Harvester {
    pub(super) fn new(
        in_flight: Consumer<Box<Ticket>>,
        recycled: Producer<Box<Ticket>>,
        tickets: usize,
    ) -> Self {
        // Room for all from the start: pages that are never reached cost nothing.
        Self {
            in_flight,
            recycled,
            running: VecDeque::with_capacity(tickets),
            passed_over: Vec::with_capacity(tickets),
            finished: Vec::with_capacity(tickets),
        }
    }

    /// Lets go of the kernels that have not finished.
    pub(super) fn abandon(&mut self) {
        self.running.extend(std::iter::from_fn(|| self.in_flight.pop().ok()));
        for ticket in &self.running {
            ticket.abandon();
        }
    }

    /// Moves the finished kernels to `finished`. It looks past the oldest, which may be hung.
    ///
    /// # Safety
    /// The queue is open.
    unsafe fn collect(&mut self, effort: Effort) {
        let mut misses = 0;
        // Only what is there now, or a busy launcher could keep us here.
        for _ in 0..self.running.len() + self.in_flight.slots() {
            let Some(mut ticket) = self.running.pop_front().or_else(|| self.in_flight.pop().ok())
            else {
                break;
            };
            // SAFETY: the queue is open, so the ticket's signal is live.
            if let Some(ticks) = unsafe { ticket.poll() } {
                self.finished.push((ticket, ticks));
                misses = 0;
                continue;
            }
            // Packets start in order, and this one only when all before it have finished.
            let rest_wait = ticket.has_barrier_bit && !self.passed_over.is_empty();
            self.passed_over.push(ticket);
            misses += 1;
            if rest_wait || misses == effort.look_ahead() {
                break;
            }
        }
        while let Some(ticket) = self.passed_over.pop() {
            self.running.push_front(ticket);
        }
    }
}

/// The runtime's straight line from GPU ticks to time, taken at both ends of a harvest. That
/// spares its lock for each kernel.
struct ClockFit {
    ticks: Interval,
    start_ns: u64,
    ns_per_tick: f64,
}

impl ClockFit {
    fn through(queue: &Queue, timed: impl Iterator<Item = Interval>) -> Option<Self> {
        let bounds = timed.map(|Interval { start, end }| (start.min(end), start.max(end)));
        let (start, end) = bounds.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))?;
        // The end first: only it can move the runtime's fit of the two clocks.
        let end_ns = queue.dispatches.to_ns(queue.agent, end)?;
        let start_ns = queue.dispatches.to_ns(queue.agent, start)?;
        let ns_per_tick = end_ns.saturating_sub(start_ns) as f64 / (end - start).max(1) as f64;
        Some(Self { ticks: Interval { start, end }, start_ns, ns_per_tick })
    }

    fn convert(&self, ticks: Interval) -> Interval {
        let at = |tick: u64| {
            self.start_ns + ((tick - self.ticks.start) as f64 * self.ns_per_tick + 0.5) as u64
        };
        Interval { start: at(ticks.start), end: at(ticks.end) }
    }
}

fn is_timed(ticks: &Interval) -> bool {
    ticks.start != 0 && ticks.end != 0
}

impl Queue {
    /// Returns how many kernels it found finished.
    pub(super) fn harvest(&self, effort: Effort) -> usize {
        if !self.has_kernels_in_flight() {
            return 0;
        }
        let Some(mut harvester) = effort.take(&self.harvester) else { return 0 };
        if !self.open.load(Relaxed) {
            return 0;
        }
        // SAFETY: the queue stays open while we hold the lock.
        unsafe { harvester.collect(effort) };

        let Harvester { finished, recycled, .. } = &mut *harvester;
        let count = finished.len();
        let fit =
            ClockFit::through(self, finished.iter().map(|(_, ticks)| *ticks).filter(is_timed));
        let seen = clock::now();
        for (mut ticket, ticks) in finished.drain(..) {
            let times = match &fit {
                Some(fit) if is_timed(&ticks) => Some(fit.convert(ticks)),
                _ => None,
            };
            ticket.finish(times, seen);
            assert!(recycled.push(ticket).is_ok(), "the queue has room for every ticket");
        }
        // Pairs with the acquire in `has_kernels_in_flight`.
        self.harvested.store(self.harvested.load(Relaxed) + count as u64, Release);
        count
    }
}
