//! The thread that drains rings to their consumers.

use crate::buffer::{Buffer, CLOSED, Config};
use crate::event::Event;
use crate::ring::Consumer;
use crate::slot::Slot;
use crate::sync::{self, AtomicU64, Queue};
use crate::waits::Waits;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// About the most slots in a batch. A waiting writer gets room back after each one.
const BATCH_SLOTS: usize = 4096;

/// Whole records from one ring, lent in place. The slots are freed when the consumer returns.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// The ring's number within its buffer, from 1. Zero for drops that had no ring.
    pub ring: u64,
    /// The ring's position of the first slot.
    pub position: u64,
    /// The records, and any padding. Empty if there are only drops to report.
    pub slots: &'a [Slot],
    /// Records that this ring has dropped since its previous batch.
    pub dropped: u64,
    /// The waits of all the buffer's threads, for a consumer that wants them.
    pub waits: &'a Waits,
}

/// How a flusher and the threads that depend on it wake one another.
#[derive(Debug)]
pub(crate) struct Wakes {
    /// The flusher sleeps on this.
    pub(crate) work: Event,
    /// Waiting writers and flushes sleep on this.
    pub(crate) moved: Event,
    /// Batches delivered, to any buffer. Written by the flusher.
    pub(crate) steps: AtomicU64,
    /// The value of `steps` at which a writer last ran out of patience.
    pub(crate) stuck_at: AtomicU64,
}

/// New buffers, and then `None` once no more will come.
type Inbox = Queue<Option<Drain>>;

/// A flusher thread. It ends once this handle is dropped and its buffers are closed.
pub struct Flusher {
    wakes: Arc<Wakes>,
    inbox: Arc<Inbox>,
}

impl Flusher {
    /// Starts the thread, which calls `on_start` first.
    pub fn spawn(name: &str, on_start: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let wakes = Arc::new(Wakes {
            work: Event::default(),
            moved: Event::default(),
            steps: AtomicU64::new(0),
            stuck_at: AtomicU64::new(u64::MAX),
        });
        let inbox = Arc::new(Inbox::new());
        let flusher = Self { wakes: Arc::clone(&wakes), inbox: Arc::clone(&inbox) };
        sync::spawn(name, move || {
            on_start();
            run(&wakes, &inbox);
        })?;
        Ok(flusher)
    }

    /// Makes a buffer that this thread drains. `id` is unique among all buffers, and `consumer`
    /// does not unwind.
    ///
    /// # Panics
    /// If [`Config::capacity`] is not one that a ring can have.
    pub fn add_buffer(
        &self,
        id: u64,
        config: Config,
        consumer: impl FnMut(Batch<'_>) + Send + 'static,
    ) -> Arc<Buffer> {
        let buffer = Arc::new(Buffer::new(id, config, Arc::clone(&self.wakes)));
        self.inbox.push(Some(Drain {
            buffer: Arc::clone(&buffer),
            consumer: Some(Box::new(consumer)),
            rings: Vec::new(),
            due: None,
        }));
        self.wakes.work.notify();
        buffer
    }
}

impl Drop for Flusher {
    fn drop(&mut self) {
        self.inbox.push(None);
        self.wakes.work.notify();
    }
}

fn run(wakes: &Wakes, inbox: &Inbox) {
    let mut drains: Vec<Drain> = Vec::new();
    let mut ended = false;
    loop {
        while let Some(message) = inbox.pop() {
            ended = message.is_none();
            drains.extend(message);
        }
        drains.retain_mut(Drain::serve);
        if ended && drains.is_empty() {
            return;
        }
        wakes.work.wait_until(drains.iter().filter_map(|drain| drain.due).min(), || {
            drains.iter().any(Drain::has_work) || !inbox.is_empty()
        });
    }
}

type ConsumerFn = Box<dyn FnMut(Batch<'_>) + Send>;

/// The flusher's side of a buffer.
struct Drain {
    buffer: Arc<Buffer>,
    consumer: Option<ConsumerFn>,
    rings: Vec<Consumer>,
    /// When the interval ends. A buffer that nobody has written to keeps no time.
    due: Option<Instant>,
}

impl Drain {
    fn has_work(&self) -> bool {
        self.buffer.drains.is_pending()
            || (self.rings.is_empty() && !self.buffer.new_rings.is_empty())
    }

    /// Drains the buffer if that was asked for or is due. Returns false once it has closed.
    fn serve(&mut self) -> bool {
        let requests = self.buffer.drains.begin();
        self.rings.extend(std::iter::from_fn(|| self.buffer.new_rings.pop()));
        let now = Instant::now();
        if !self.buffer.drains.is_served(requests) || self.due.is_some_and(|due| due <= now) {
            self.due = None;
            self.deliver();
            self.finish(requests);
        }
        if self.due.is_none() && !self.rings.is_empty() {
            self.due = self.buffer.interval().and_then(|interval| now.checked_add(interval));
        }
        requests < CLOSED
    }

    fn deliver(&mut self) {
        let Some(consumer) = &mut self.consumer else { return };
        let Buffer { wakes, waits, .. } = &*self.buffer;
        for source in &mut self.rings {
            // One look at each ring, so that a busy writer cannot hold up a flush.
            source.refresh();
            let ring = source.id();
            let mut dropped = source.take_dropped();
            let mut position = source.position();
            while source.consume(BATCH_SLOTS, |slots| {
                let dropped = std::mem::take(&mut dropped);
                consumer(Batch { ring, position, slots, dropped, waits });
            }) {
                position = source.position();
                wakes.steps.fetch_add(1, Relaxed);
                wakes.moved.notify();
            }
            if dropped != 0 {
                consumer(Batch { ring, position, slots: &[], dropped, waits });
            }
        }
        let dropped = self.buffer.ringless_drops.swap(0, Relaxed);
        if dropped != 0 {
            consumer(Batch { ring: 0, position: 0, slots: &[], dropped, waits });
        }
    }

    fn finish(&mut self, requests: u64) {
        if requests >= CLOSED {
            self.consumer = None;
            while self.buffer.spare_rings.pop().is_some() {}
            for ring in self.rings.drain(..) {
                // SAFETY: only `Buffer::close` requests `CLOSED`, after the last write to any ring.
                unsafe { ring.discard() };
            }
        }
        self.buffer.drains.finish(requests);
        self.buffer.wakes.moved.notify();
    }
}
