//! The front end for *plain* queues: the program's own, which the GPU reads directly.
//!
//! [`HeldIndex`] keeps packets from the GPU until their doorbell. We then time each kernel where it
//! lies, and the only thing that we ever change is a completion signal.

mod origins;
mod patches;

use super::graph_nodes::packet_origin;
use super::launcher::{Completion, Wanted, note_signal};
use super::missed::Reason;
use super::queue::Queue;
use super::ticket::Unfinished;
use crate::protocols::held_index::{HeldIndex, Mode, RealQueue};
use crate::protocols::reentrant_lock::{Guard, ReentrantLock};
use crate::real;
use origins::Origins;
use patches::Patches;
use ringtrace_aql::abi::QueuePtr;
use ringtrace_aql::{PacketType, QueueMemory, SignalMemory};
use ringtrace_core::{KeepErrno, catch_panic, profile};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

/// How long a written packet waits for its doorbell before we ring for it.
const DOORBELL_PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct PlainQueue(ReentrantLock<Held>);

/// What the queue's lock protects, beside the queue's launcher.
pub(super) struct Held {
    index: HeldIndex,
    origins: Origins,
    patches: Patches,
    /// The packet that the poller last found waiting for its doorbell, and since when.
    unrung_since: Cell<Option<(u64, Instant)>>,
    /// The runtime's queue has gone, or is about to.
    is_closed: Cell<bool>,
}

/// A queue whose lock this thread holds, and which the runtime has not destroyed.
#[derive(Clone, Copy)]
struct Locked<'a> {
    queue: &'a Queue,
    held: &'a Held,
}

impl PlainQueue {
    pub(super) fn new(size: usize) -> Self {
        Self(ReentrantLock::new(Held {
            index: HeldIndex::default(),
            origins: Origins::default(),
            patches: Patches::new(size),
            unrung_since: Cell::new(None),
            is_closed: Cell::new(false),
        }))
    }

    /// Serves a call that gives the write index the value `update(old)`, and returns the old one.
    /// `call` is the real call.
    #[inline(always)]
    pub(super) fn update_index(
        &self,
        queue: &Queue,
        update: impl FnOnce(u64) -> u64,
        call: impl FnOnce() -> u64,
    ) -> u64 {
        let held = self.0.lock();
        match held.index.update(&Locked { queue, held: &held }, update) {
            Some(old) => old,
            None => call(),
        }
    }

    /// Serves the program's doorbell. `call` is the real call.
    #[inline(always)]
    pub(super) fn ring(&self, queue: &Queue, value: i64, call: impl FnOnce()) {
        let held = self.0.lock();
        if !held.index.ring(&Locked { queue, held: &held }, value as u64) {
            call();
        }
    }

    pub(super) fn lock_until(&self, deadline: Instant) -> Option<Guard<'_, Held>> {
        self.0.lock_until(deadline)
    }

    /// Runs `work` unless the queue is closed. Returns `None` if it was busy until the deadline.
    fn with<R: Default>(
        &self,
        queue: &Queue,
        deadline: Instant,
        work: impl FnOnce(Locked<'_>) -> R,
    ) -> Option<R> {
        let held = self.0.lock_until(deadline)?;
        if held.is_nested {
            return None;
        }
        if held.is_closed.get() {
            return Some(R::default());
        }
        Some(work(Locked { queue, held: &held }))
    }

    /// Returns false if the queue was busy until the deadline.
    pub(super) fn set_mode(&self, queue: &Queue, mode: Mode, deadline: Instant) -> bool {
        self.with(queue, deadline, |locked| locked.set_mode(mode)).is_some()
    }

    pub(super) fn count_missed(&self, queue: &Queue) {
        self.with(queue, Instant::now(), |locked| locked.held.index.count_missed(&locked));
    }

    /// A queue that is busy counts as having some.
    pub(super) fn has_held_slots(&self) -> bool {
        self.0.try_lock().is_none_or(|held| !held.is_closed.get() && held.index.has_held_slots())
    }

    /// The poller's look for packets that no doorbell is coming for. Returns whether it found any.
    pub(super) fn publish_late_packets(&self, queue: &Queue) -> bool {
        self.with(queue, Instant::now(), |locked| locked.publish_late_packets()).unwrap_or(false)
    }

    /// Leaves the queue to the program for good.
    pub(super) fn release(&self, queue: &Queue) {
        let held = self.0.lock();
        if !held.is_closed.replace(true) && !held.index.is_publishing() {
            Locked { queue, held: &held }.set_mode(Mode::Dormant);
        }
    }

    /// The same for a queue that has gone with its runtime.
    pub(super) fn abandon(&self) {
        self.0.lock().is_closed.set(true);
    }
}

impl Locked<'_> {
    #[inline(always)]
    fn handle(&self) -> QueuePtr {
        std::ptr::with_exposed_provenance_mut(self.queue.address as usize)
    }

    #[inline(always)]
    fn memory(&self) -> &QueueMemory {
        // SAFETY: it is a GPU's queue, and a `Locked` exists only while that is live.
        unsafe { QueueMemory::of(self.handle()) }
    }

    fn set_mode(&self, mode: Mode) {
        let Held { index, origins, patches, .. } = self.held;
        let was_dormant = index.mode() == Mode::Dormant;
        if mode == Mode::Dormant {
            patches.undo_all(self.queue.ring, index.published());
            origins.clear();
        }
        index.set_mode(self, mode);
        if was_dormant && mode != Mode::Dormant {
            patches.begin(index.published());
            self.note_waiting_packets();
        }
    }

    /// Packets that were launched before we looked will write their times to their signals too.
    fn note_waiting_packets(&self) {
        let first = self.read_index();
        for index in first..self.held.index.published().min(first + self.size()) {
            let is_waiting = || self.is_written(index) && self.read_index() <= index;
            if !is_waiting() {
                continue;
            }
            // SAFETY: the slot is in the ring. What we read counts only if it is still waiting after.
            let packet = unsafe { self.queue.ring.slot(index).read_volatile() };
            let signal = packet.completion_signal;
            if packet.packet_type() != PacketType::Opaque && signal.0 != 0 {
                let history = self.queue.dispatches.signals.history(signal);
                // SAFETY: a packet's signal lives until the packet completes.
                history.note_waiting_packet(is_waiting, || unsafe { SignalMemory::of(signal) });
            }
        }
    }

    fn publish_late_packets(&self) -> bool {
        let Held { index, unrung_since, .. } = self.held;
        if !index.has_held_slots() {
            return false;
        }
        if index.retry(self) {
            return true;
        }
        if !index.awaits_doorbell(self) {
            return false;
        }
        match unrung_since.get() {
            Some((packet, since)) if packet == index.published() => {
                if since.elapsed() >= DOORBELL_PATIENCE {
                    index.ring_for_program(self);
                }
            }
            _ => unrung_since.set(Some((index.published(), Instant::now()))),
        }
        false
    }

    #[inline(never)]
    fn inspect_packets(self, packets: Range<u64>, mode: Mode) {
        // A queue is released before it is closed, so it is open in this mode.
        let wanted = if mode == Mode::Timing { Wanted::now() } else { Wanted::NOTHING };
        for index in packets.clone() {
            self.inspect_packet(index, wanted);
        }
        self.held.origins.forget_before(packets.end);
    }

    #[inline(always)]
    fn inspect_packet(&self, index: u64, wanted: Wanted) {
        let Self { queue, held } = *self;
        let slot = queue.ring.slot(index).cast_mut();
        // SAFETY: the slot is held and its header is valid, so nobody else reads or writes it.
        let packet = unsafe { &mut *slot };
        held.patches.undo_leftover(index, packet);
        if !wanted.includes(packet) {
            return note_signal(queue, packet);
        }
        let theirs = packet.completion_signal;
        // SAFETY: only the call that is publishing uses the launcher, and it holds the queue's lock.
        let launcher = unsafe { &mut *queue.launcher.get() };
        let origin = || held.origins.of(index);
        launcher.launch(queue, packet, origin, wanted, Completion::ByHost, |record| {
            if profile::is_active() {
                self.note_unmeasured(record);
            }
        });
        held.patches.note(index, theirs, packet.completion_signal);
    }

    #[cold]
    fn note_unmeasured(&self, record: &Unfinished) {
        if profile::choose(&record.submission(), &record.fields).is_some() {
            self.queue.dispatches.missed.count(Reason::QueueIsPlain, 1);
        }
    }
}

// The write index and the doorbell are reached through the runtime's table, since a tool below us
// may hold packets in the same way.
impl RealQueue for Locked<'_> {
    #[inline(always)]
    fn size(&self) -> u64 {
        self.queue.ring.size
    }

    #[inline(always)]
    fn read_index(&self) -> u64 {
        // Pairs with the GPU's release of the index: it has invalidated the slots below it.
        self.memory().read_index.load(Acquire)
    }

    #[inline(always)]
    fn is_write_index(&self, index: u64) -> bool {
        // The word in memory is at hand, and lags only while a tool below us holds packets.
        self.memory().write_index.load(Relaxed) == index || self.write_index() == index
    }

    fn write_index(&self) -> u64 {
        // SAFETY: the queue is live.
        unsafe { real::hsa_queue_load_write_index_relaxed(self.handle()) }
    }

    #[inline(always)]
    fn add_to_write_index(&self, count: u64) -> u64 {
        // SAFETY: the queue is live, and the program has reserved these slots.
        unsafe { real::hsa_queue_add_write_index_screlease(self.handle(), count) }
    }

    fn store_write_index(&self, index: u64) {
        // SAFETY: the queue is live, and this is the value that the program stores.
        unsafe { real::hsa_queue_store_write_index_screlease(self.handle(), index) }
    }

    #[inline(always)]
    fn ring(&self, index: u64) {
        // SAFETY: the queue is live, and so is its doorbell.
        unsafe { real::hsa_signal_store_screlease(self.queue.doorbell, index as i64) }
    }

    #[inline(always)]
    fn is_written(&self, index: u64) -> bool {
        self.memory().has_packet(index)
    }

    #[inline(always)]
    fn reserved(&self, slots: Range<u64>) {
        self.held.origins.push(slots.clone(), || packet_origin(self.queue, &slots));
        // The poller looks after held slots too.
        self.queue.dispatches.wake_poller();
    }

    #[inline(always)]
    fn inspect(&self, packets: Range<u64>, mode: Mode) {
        let _errno = KeepErrno::save();
        catch_panic(move || self.inspect_packets(packets, mode));
    }

    fn missed(&self, count: u64) {
        catch_panic(|| self.queue.dispatches.missed.count(Reason::Bypassed, count));
    }
}
