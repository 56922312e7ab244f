//! A buffer as a tracer sees it: its options, its batches and its losses.

use crate::clock::{ClockSample, Timeline};
use crate::hot_path::ffi_guard::run_callback;
use crate::hot_path::shared::Shared;
use crate::hot_path::sink::{Losses, Sink};
use crate::hot_path::thread;
use crate::{Error, Slot, live_catalog, warn};
use ringtrace_buffers::{self as buffers, Flusher, MAX_RECORD_SLOTS, Policy, SLOT_BYTES};
use ringtrace_records::{Records, records};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What a thread does when its ring is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFull {
    /// Lossless: wait for the consumer, so a slow one slows the program. If it makes no progress
    /// for the buffer's patience, drop and count until it moves again.
    #[default]
    Wait,
    /// Drop the record and count it. The program never waits.
    Discard,
}

/// How a buffer behaves. The default is lossless, with 1 MiB for each thread.
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct BufferOptions {
    #[doc(hidden)]
    pub size: usize,
    #[doc(hidden)]
    pub watermark: Option<usize>,
    #[doc(hidden)]
    pub interval: Option<Duration>,
    #[doc(hidden)]
    pub on_full: OnFull,
    #[doc(hidden)]
    pub patience: Duration,
    #[doc(hidden)]
    pub own_thread: bool,
    /// See [`BufferOptions::ring_folder`], which says what must hold of it.
    folder: Option<PathBuf>,
    /// For the recorder, which uses the rings' files after the exit's flush and deletes them itself.
    #[doc(hidden)]
    pub keeps_files: bool,
    /// For the SDK layer. Records of work have their [ticket](crate::Work::ticket) as their external
    /// id, and copies that kernels make are left out.
    #[doc(hidden)]
    pub serves_sdk: bool,
}

impl Default for BufferOptions {
    fn default() -> Self {
        Self {
            size: 1 << 20,
            watermark: None,
            interval: Some(Duration::from_millis(50)),
            on_full: OnFull::Wait,
            patience: Duration::from_secs(1),
            own_thread: false,
            folder: None,
            keeps_files: false,
            serves_sdk: false,
        }
    }
}

impl BufferOptions {
    /// Bytes in each thread's ring, at most 1 GiB. It is rounded up to a power of two, and to
    /// 8 KiB so that the longest record fits.
    pub fn size(self, bytes: usize) -> Self {
        Self { size: bytes, ..self }
    }

    /// A ring that holds this many bytes is delivered at once. The default is a quarter of it.
    pub fn watermark(self, bytes: usize) -> Self {
        Self { watermark: Some(bytes), ..self }
    }

    /// The longest that a record waits below the watermark: 50 ms by default. With `None` it
    /// waits for a flush.
    pub fn interval(self, interval: Option<Duration>) -> Self {
        Self { interval, ..self }
    }

    /// What a thread does when its ring is full.
    pub fn on_full(self, on_full: OnFull) -> Self {
        Self { on_full, ..self }
    }

    /// How long [`OnFull::Wait`] bears with a consumer that stands still: one second by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Gives the callback a thread of its own, so that a slow one delays no other buffer.
    pub fn own_thread(self, own_thread: bool) -> Self {
        Self { own_thread, ..self }
    }

    /// Keeps each ring in a file of `folder`, `N.ring`, where its records outlive a killed
    /// process. The folder should be this buffer's alone, absolute and on a tmpfs.
    ///
    /// A normal exit deletes the files once their records are delivered. Those that a killed process
    /// has left are not touched: new rings take higher numbers.
    ///
    /// # Safety
    /// Batches are lent from mappings of these files. So nothing may write to the files or truncate
    /// them, in this process or any other, until the buffer is destroyed or the process has ended.
    pub unsafe fn ring_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    #[doc(hidden)]
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub(crate) fn checked(self) -> Result<buffers::Config, Error> {
        let slots = self.size.div_ceil(SLOT_BYTES);
        if !(1..=buffers::Config::MAX_CAPACITY).contains(&slots) {
            return Err(Error::InvalidArgument("a buffer's size must be between 1 byte and 1 GiB"));
        }
        if self.watermark.is_some_and(|watermark| watermark > self.size) {
            return Err(Error::InvalidArgument("a buffer's watermark must not be above its size"));
        }
        check_interval(self.interval)?;
        let capacity = slots.max(MAX_RECORD_SLOTS).next_power_of_two();
        Ok(buffers::Config {
            capacity,
            watermark: self
                .watermark
                .map_or(capacity / 4, |bytes| bytes.div_ceil(SLOT_BYTES).max(1)),
            interval: self.interval,
            policy: match self.on_full {
                OnFull::Wait => Policy::Lossless { patience: self.patience },
                OnFull::Discard => Policy::Discard,
            },
            folder: self.folder,
        })
    }
}

pub(crate) fn check_interval(interval: Option<Duration>) -> Result<(), Error> {
    if interval.is_some_and(|interval| interval < Duration::from_millis(1)) {
        return Err(Error::InvalidArgument(
            "a buffer's interval must be at least 1 ms; lower the watermark for prompter delivery",
        ));
    }
    Ok(())
}

/// Records from one thread's ring, in the order of their writing, lent without a copy.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    ring: u64,
    position: u64,
    slots: &'a [Slot],
    dropped: u64,
    waits: Option<&'a buffers::Waits>,
    timeline: &'a Timeline,
}

impl<'a> Batch<'a> {
    /// One that another copy of ringtrace has lent.
    #[doc(hidden)]
    pub fn new(
        ring: u64,
        position: u64,
        slots: &'a [Slot],
        dropped: u64,
        timeline: &'a Timeline,
    ) -> Self {
        Self { ring, position, slots, dropped, waits: None, timeline }
    }

    /// The records. There are none in a batch that only reports drops.
    #[inline]
    pub fn records(&self) -> Records<'a> {
        records(self.slots, live_catalog(), self.timeline)
    }

    /// How many records this ring has dropped since its previous batch.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The ring's number within the buffer; 0 for drops by threads that got no ring.
    pub fn ring(&self) -> u64 {
        self.ring
    }

    /// How many 64-byte slots that ring had delivered before this batch.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The slots as they lie in the ring, aligned to 64, for a consumer that stores them.
    pub fn bytes(&self) -> &'a [u8] {
        bytemuck::cast_slice(self.slots)
    }

    /// The oldest wait of any thread for room in this buffer, of those not yet taken.
    #[doc(hidden)]
    pub fn take_wait(&self) -> Option<buffers::Wait> {
        self.waits?.take()
    }

    /// The samples from which the ticks in those slots are converted, oldest first.
    pub fn clock_samples(&self) -> impl DoubleEndedIterator<Item = ClockSample> + use<'a> {
        self.timeline.samples()
    }
}

/// What a buffer has lost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferStats {
    /// Records that found a full ring, as of the last delivery, or a callback that had panicked.
    pub dropped: u64,
    /// Calls, spans and kernels that began while a context ran and finished after its stop.
    pub late: u64,
    /// Rings made: the most threads that have written to the buffer at one time.
    pub rings: u64,
    /// Rings that could not have a file in the ring folder, and would not outlive a kill.
    pub rings_without_file: u64,
    /// The callback panicked, and is no longer called.
    pub panicked: bool,
}

impl BufferStats {
    pub(super) fn of(sink: &Sink) -> Self {
        Self {
            dropped: sink.losses.dropped.load(Relaxed),
            late: sink.losses.late.load(Relaxed),
            rings: sink.buffer.rings(),
            rings_without_file: sink.buffer.rings_without_file(),
            panicked: sink.losses.panicked.load(Relaxed),
        }
    }
}

pub(super) fn new_sink(
    shared: &'static Shared,
    flusher: &Flusher,
    id: u64,
    config: buffers::Config,
    serves_sdk: bool,
    callback: impl FnMut(&Batch<'_>) + Send + 'static,
) -> Sink {
    let losses = Arc::<Losses>::default();
    let mut consumer = Consumer { shared, losses: Arc::clone(&losses), callback: Some(callback) };
    Sink {
        buffer: flusher.add_buffer(id, config, move |raw| consumer.deliver(raw)),
        losses,
        serves_sdk,
    }
}

/// Keeps a tracer's panics, in its callback or its destructor, from ending the flusher.
struct Consumer<F> {
    shared: &'static Shared,
    losses: Arc<Losses>,
    callback: Option<F>,
}

impl<F: FnMut(&Batch<'_>)> Consumer<F> {
    fn deliver(&mut self, raw: buffers::Batch<'_>) {
        self.losses.dropped.fetch_add(raw.dropped, Relaxed);
        let buffers::Batch { ring, position, slots, dropped, waits } = raw;
        let timeline = &self.shared.fresh_timeline();
        let batch = Batch { ring, position, slots, dropped, waits: Some(waits), timeline };
        if !self.losses.panicked.load(Relaxed)
            && let (Some(thread), Some(callback)) = (thread::current(), &mut self.callback)
        {
            if run_callback(thread, || callback(&batch)) {
                return;
            }
            self.losses.panicked.store(true, Relaxed);
            warn("a buffer's callback panicked; its records now count as dropped");
        }
        self.losses.dropped.fetch_add(batch.records().count() as u64, Relaxed);
    }
}

impl<F> Drop for Consumer<F> {
    fn drop(&mut self) {
        if let Some(thread) = thread::current() {
            run_callback(thread, || self.callback = None);
        }
    }
}
