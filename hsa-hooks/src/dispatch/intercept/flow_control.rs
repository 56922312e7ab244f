//! Shows the runtime only as much of an intercept queue as it can handle safely.
//!
//! An intercept queue has two rings: the program's, and the hardware's behind it. At a doorbell
//! the runtime takes every ready packet below the write index as one batch. Two things go wrong:
//!
//! - ROCr 7.2 copies a batch that wraps around the ring's end into a buffer of 256 packets.
//! - If the hardware's ring lacks room, the runtime parks the rest, and can lose its wake-up.
//!
//! So while the runtime looks, we lower the write index to a *limit*: the ring's end, or as many
//! packets as surely fit. A lock keeps producers from seeing that. Packets that do not fit are
//! *held*: they stay in the program's ring until the next doorbell, or the [feeder](crate::dispatch::feeder).

use crate::process::lock;
use crate::protocols::reentrant_lock::{Guard, ReentrantLock};
use ringtrace_aql::abi::{QueueHeader, QueuePtr, Signal};
use ringtrace_aql::{Packet, QueueMemory};
use ringtrace_core::profile;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::time::Instant;

/// The most packets that one of the program's becomes: a kernel, and a barrier for its signal.
const TIMING_EXPANSION: u64 = 2;
/// The same for a kernel whose counters are read.
const PROFILING_EXPANSION: u64 = 16;

thread_local! {
    /// This thread is inside the runtime's doorbell.
    static RINGING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct FlowControl {
    program: *const QueueHeader,
    /// Null until the first batch, whose marker tells us.
    hardware: AtomicPtr<QueueHeader>,
    /// Held around each of the program's doorbells and uses of its write index, and by the feeder.
    index_lock: ReentrantLock<()>,
    /// Taken after that, around the runtime's doorbell. A profiler below us takes its own in between.
    locked: Mutex<Locked>,
    /// While the write index is lowered: the limit, and its true value. Used under the lock.
    limit: AtomicU64,
    true_write_index: AtomicU64,
    /// Written under the lock, or by a handler that rings. The feeder's wake-up publishes it.
    has_held_packets: AtomicBool,
    /// The read index that the program is told never falls below this.
    min_read_index: AtomicU64,
}

struct Locked {
    /// The most that handlers have been seen to expand a batch by. Other tools add packets too.
    expansion: u64,
    /// The queue is about to be destroyed.
    closed: bool,
}

// SAFETY: the runtime's queues may be used from any thread.
unsafe impl Send for FlowControl {}
// SAFETY: the runtime's indices are atomic, and our own fields are atomic or locked.
unsafe impl Sync for FlowControl {}

/// What became of the packets that were ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Forwarded,
    Held,
}

impl FlowControl {
    /// # Safety
    /// `program` is an intercept queue. Once it is destroyed, the result gets no call but
    /// [`feed`](Self::feed), and that only if it was [closed](Self::close) first.
    pub(crate) unsafe fn new(program: QueuePtr) -> Self {
        Self {
            program,
            hardware: AtomicPtr::default(),
            locked: Mutex::new(Locked { expansion: TIMING_EXPANSION, closed: false }),
            index_lock: ReentrantLock::new(()),
            limit: AtomicU64::new(0),
            true_write_index: AtomicU64::new(0),
            has_held_packets: AtomicBool::new(false),
            min_read_index: AtomicU64::new(0),
        }
    }

    #[inline]
    fn program(&self) -> &QueueMemory {
        // SAFETY: `new` rules out calls after the queue's end, and `feed` checks `closed`.
        unsafe { QueueMemory::of(self.program) }
    }

    #[inline]
    fn hardware(&self) -> Option<&QueueMemory> {
        // Pairs with the release in `note_hardware_queue`.
        let queue = self.hardware.load(Acquire);
        if queue.is_null() {
            return None;
        }
        // SAFETY: the hardware's queue lives as long as the program's.
        Some(unsafe { QueueMemory::of(queue) })
    }

    /// Whether the handler must put [`marker`](Self::marker) before its next batch.
    #[inline]
    pub(crate) fn needs_marker(&self) -> bool {
        self.hardware.load(Relaxed).is_null()
    }

    /// A packet that never reaches the GPU: the runtime answers it with the hardware's queue.
    pub(crate) fn marker(&self) -> Packet {
        unsafe extern "C" fn note_hardware_queue(marker: &Packet, queue: QueuePtr, _index: u64) {
            // SAFETY: the data is our `hardware` field, which lives until the queue is destroyed.
            let hardware = unsafe { &*marker.marker_data().cast::<AtomicPtr<QueueHeader>>() };
            // Pairs with the acquire in `hardware`.
            hardware.store(queue, Release);
        }
        Packet::marker(note_hardware_queue, (&raw const self.hardware).cast())
    }

    /// Runs `access`, which reads or moves the write index, while that has its true value.
    #[inline]
    pub(crate) fn with_write_index<R>(&self, access: impl FnOnce() -> R) -> R {
        let guard = self.index_lock.lock();
        if guard.is_nested {
            // A handler may use its own queue. By then the runtime has read the lowered index.
            self.restore_write_index();
        }
        access()
    }

    pub(crate) fn lock_until(&self, deadline: Instant) -> Option<Guard<'_, ()>> {
        self.index_lock.lock_until(deadline)
    }

    /// Serves the program's doorbell. `ring` is the runtime's own.
    #[inline]
    pub(crate) fn ring(&self, ring: impl Fn()) -> Outcome {
        // The runtime would leave a handler's doorbell to a thread of its own, past our limit.
        if RINGING.get() {
            self.has_held_packets.store(true, Relaxed);
            return Outcome::Held;
        }
        self.forward(&mut lock(&self.locked), ring)
    }

    pub(crate) fn has_held_packets(&self) -> bool {
        self.has_held_packets.load(Relaxed)
    }

    /// Forwards held packets, unless another thread is at it. Returns whether any went on.
    pub(crate) fn feed(&self, ring: impl Fn(Signal, u64)) -> bool {
        let Some(_index) = self.index_lock.try_lock() else { return false };
        let Ok(mut locked) = self.locked.try_lock() else { return false };
        if locked.closed {
            self.has_held_packets.store(false, Relaxed);
            return false;
        }
        let program = self.program();
        let before = program.read_index.load(Relaxed);
        let last_reserved = || program.write_index.load(Relaxed).saturating_sub(1);
        self.forward(&mut locked, || ring(program.doorbell(), last_reserved()));
        program.read_index.load(Relaxed) != before
    }

    /// Keeps the feeder off the queue from here on.
    pub(crate) fn close(&self) {
        lock(&self.locked).closed = true;
    }

    #[inline]
    fn forward(&self, locked: &mut Locked, ring: impl Fn()) -> Outcome {
        // Before the scan, so that the mark of a handler that rings is not lost. The acquire keeps
        // the scan's loads after it.
        if self.has_held_packets.load(Relaxed) {
            self.has_held_packets.swap(false, Acquire);
        }
        let program = self.program();
        loop {
            let next = program.read_index.load(Relaxed);
            let ring_end = (next | (program.size() - 1)) + 1;
            let limit = ring_end.min(next + self.room(locked));
            if program.write_index.load(Relaxed) <= limit {
                self.forward_batch(locked, next, &ring);
                return Outcome::Forwarded;
            }
            // Its producer has yet to ring.
            if !program.has_packet(next) {
                return Outcome::Forwarded;
            }
            if limit > next {
                self.lower_write_index(limit);
                self.forward_batch(locked, next, &ring);
            }
            if program.read_index.load(Relaxed) == next {
                self.has_held_packets.store(true, Relaxed);
                return Outcome::Held;
            }
        }
    }

    /// How many of the program's packets surely fit in the hardware's ring.
    #[inline]
    fn room(&self, locked: &Locked) -> u64 {
        let size = self.program().size();
        // The runtime keeps one slot for itself.
        let free = (size - 1).saturating_sub(self.hardware().map_or(0, pending));
        let ours = if profile::is_active() { PROFILING_EXPANSION } else { TIMING_EXPANSION };
        // At most half the ring, so that an empty one always takes a packet.
        let expansion = locked.expansion.max(ours).min(size / 2).next_power_of_two();
        free >> expansion.trailing_zeros()
    }

    /// Lets the runtime take one batch, which begins at `first`.
    #[inline]
    fn forward_batch(&self, locked: &mut Locked, first: u64, ring: &impl Fn()) {
        let written = || self.hardware().map_or(0, |queue| queue.write_index.load(Relaxed));
        let written_before = written();
        let ringing = Ringing::begin(self);
        ring();
        drop(ringing);
        let end = self.program().read_index.load(Relaxed);
        let (taken, sent) = (end - first, written() - written_before);
        if sent != taken {
            self.min_read_index.fetch_max(end, Relaxed);
            locked.expansion = locked.expansion.max(sent.div_ceil(taken.max(1)));
        }
    }

    #[cold]
    fn lower_write_index(&self, limit: u64) {
        self.limit.store(limit, Relaxed);
        self.true_write_index.store(self.program().write_index.swap(limit, Relaxed), Relaxed);
    }

    #[inline]
    fn restore_write_index(&self) {
        let true_index = self.true_write_index.load(Relaxed);
        if true_index != 0 {
            self.true_write_index.store(0, Relaxed);
            // A tool that stores the index directly may have put a newer value there.
            let limit = self.limit.load(Relaxed);
            let _ =
                self.program().write_index.compare_exchange(limit, true_index, Relaxed, Relaxed);
        }
    }

    /// The read index that the program would see untraced: how far the GPU has come. `forwarded`
    /// is how far the runtime has. Packets of a batch that was expanded count as taken at once,
    /// so that the program never has less room than it would untraced.
    #[inline]
    pub(crate) fn read_index(&self, forwarded: u64) -> u64 {
        let taken = forwarded.saturating_sub(self.hardware().map_or(0, pending));
        let min = self.min_read_index.load(Relaxed);
        if taken > min {
            return self.min_read_index.fetch_max(taken, Relaxed).max(taken).min(forwarded);
        }
        min.min(forwarded)
    }
}

/// The packets in a hardware ring that the GPU has not taken.
#[inline]
fn pending(queue: &QueueMemory) -> u64 {
    let written = queue.write_index.load(Relaxed);
    // Pairs with the GPU's release of the read index: it has finished with those slots.
    written.saturating_sub(queue.read_index.load(Acquire))
}

/// Marks this thread as inside a doorbell. Another tool's handler may throw through it.
struct Ringing<'a>(&'a FlowControl);

impl<'a> Ringing<'a> {
    #[inline]
    fn begin(queue: &'a FlowControl) -> Self {
        RINGING.set(true);
        Self(queue)
    }
}

impl Drop for Ringing<'_> {
    #[inline]
    fn drop(&mut self) {
        RINGING.set(false);
        self.0.restore_write_index();
    }
}
