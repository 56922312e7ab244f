//! A buffer: one consumer, a policy, and a ring for each thread that writes to it.

use crate::flusher::Wakes;
use crate::handshake::Handshake;
use crate::layout;
use crate::ring::{Consumer, Producer, Storage, ring};
use crate::sync::{AtomicU64, Queue};
use crate::waits::Waits;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// What a writer does when its ring is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Drop the record and count it.
    Discard,
    /// Wait while the flusher advances. Once it has stood still for `patience`, drop and count
    /// until it moves again.
    Lossless {
        /// How long a flusher may stand still.
        patience: Duration,
    },
}

/// How a [`Buffer`] behaves.
#[derive(Clone, Debug)]
pub struct Config {
    /// Slots in each ring: a power of two, at most [`Config::MAX_CAPACITY`].
    pub capacity: usize,
    /// A ring that holds this many slots wakes the flusher.
    pub watermark: usize,
    /// The longest that a record waits below the watermark, or `None` for no limit.
    pub interval: Option<Duration>,
    /// What happens when a ring is full.
    pub policy: Policy,
    /// A folder for the rings' files, `N.ring`. A ring that cannot have one is anonymous, and
    /// leaves an empty `N.unkept`. The numbers go on from those of the rings that are there already.
    pub folder: Option<PathBuf>,
}

impl Config {
    /// The largest ring, in slots.
    pub const MAX_CAPACITY: usize = layout::MAX_CAPACITY;
}

static A_RING_LACKS_ITS_FILE: AtomicBool = AtomicBool::new(false);

/// Whether any buffer has [a ring without its file](Buffer::rings_without_file). It takes no lock,
/// so a signal handler may ask.
pub fn any_ring_lacks_its_file() -> bool {
    A_RING_LACKS_ITS_FILE.load(Relaxed)
}

/// The step of the request for the last drain.
pub(crate) const CLOSED: u64 = 1 << 63;

/// The side of a buffer that writers and controlling threads share.
#[derive(Debug)]
pub struct Buffer {
    pub(crate) id: u64,
    pub(crate) config: Config,
    pub(crate) wakes: Arc<Wakes>,
    /// Reading ends on their way to the flusher, which keeps them until the buffer closes.
    pub(crate) new_rings: Queue<Consumer>,
    /// Writing ends of threads that have exited. Their records stay in the ring, still drained.
    pub(crate) spare_rings: Queue<Producer>,
    /// The drains that anyone has asked the flusher for.
    pub(crate) drains: Handshake,
    /// Records dropped because no ring could be made, not yet reported.
    pub(crate) ringless_drops: AtomicU64,
    pub(crate) waits: Waits,
    /// [`Config::interval`] as it is now, or `u64::MAX` for none.
    interval_ns: AtomicU64,
    last_ring_id: AtomicU64,
    /// The files of its rings, in no order.
    files: Queue<PathBuf>,
    rings_made: AtomicU64,
    rings_without_file: AtomicU64,
}

fn to_ns(interval: Option<Duration>) -> u64 {
    interval.and_then(|interval| interval.as_nanos().try_into().ok()).unwrap_or(u64::MAX)
}

/// The highest number of a ring that an earlier process has left in `folder`, or 0.
fn last_ring_in(folder: &Path) -> u64 {
    let number = |entry: std::fs::DirEntry| {
        entry.file_type().ok().filter(std::fs::FileType::is_file)?;
        entry.file_name().to_str()?.strip_suffix(".ring")?.parse::<u32>().ok()
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(number).max().map_or(0, u64::from)
}

impl Buffer {
    pub(crate) fn new(id: u64, config: Config, wakes: Arc<Wakes>) -> Self {
        // Here, rather than in whichever of the program's threads writes first.
        layout::check_capacity(config.capacity);
        let last_ring_id = config.folder.as_deref().map_or(0, last_ring_in);
        Self {
            id,
            interval_ns: AtomicU64::new(to_ns(config.interval)),
            config,
            wakes,
            new_rings: Queue::new(),
            spare_rings: Queue::new(),
            drains: Handshake::default(),
            ringless_drops: AtomicU64::new(0),
            waits: Waits::new(),
            last_ring_id: AtomicU64::new(last_ring_id),
            files: Queue::new(),
            rings_made: AtomicU64::new(0),
            rings_without_file: AtomicU64::new(0),
        }
    }

    /// The key of this buffer's ring in each thread.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// How many rings have been made: the most threads that have written at one time.
    pub fn rings(&self) -> u64 {
        self.rings_made.load(Relaxed)
    }

    /// How many of them were meant to have a file, and have none.
    pub fn rings_without_file(&self) -> u64 {
        self.rings_without_file.load(Relaxed)
    }

    /// Changes the interval. What is waiting is delivered now, and the new one counts from then.
    pub fn set_interval(&self, interval: Option<Duration>) {
        // The request publishes it to the flusher.
        if self.interval_ns.swap(to_ns(interval), Relaxed) != to_ns(interval) {
            self.request(1);
        }
    }

    pub(crate) fn interval(&self) -> Option<Duration> {
        Some(self.interval_ns.load(Relaxed)).filter(|&ns| ns != u64::MAX).map(Duration::from_nanos)
    }

    /// Waits until every record written before the call has been delivered. Returns false if
    /// `deadline` came first.
    pub fn flush(&self, deadline: Option<Instant>) -> bool {
        self.wait_for(self.request(1), deadline)
    }

    /// Delivers what is left, drops the consumer and frees the rings. Returns false if `deadline`
    /// came first; the flusher then finishes the job when it can.
    ///
    /// # Safety
    /// No thread is writing to this buffer or will again, and this is the only call.
    pub unsafe fn close(&self, deadline: Option<Instant>) -> bool {
        self.request(CLOSED);
        self.wait_for(CLOSED, deadline)
    }

    /// Deletes the files of the rings that it has now. The rings themselves go on working.
    pub fn remove_files(&self) {
        while let Some(path) = self.files.pop() {
            drop(std::fs::remove_file(path));
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.drains.requested() >= CLOSED
    }

    /// Asks for a drain, and returns its ticket.
    pub(crate) fn request(&self, step: u64) -> u64 {
        let ticket = self.drains.request(step);
        self.wakes.work.notify();
        ticket.min(CLOSED)
    }

    fn wait_for(&self, ticket: u64, deadline: Option<Instant>) -> bool {
        self.wakes.moved.wait_until(deadline, || self.drains.is_served(ticket))
    }

    /// A ring for a thread that has none: a spare one, or else a new one.
    pub(crate) fn take_ring(&self) -> Option<Producer> {
        if let Some(spare) = self.spare_rings.pop() {
            return Some(spare);
        }
        let (producer, consumer) = ring(self.new_storage()?);
        self.new_rings.push(consumer);
        self.wakes.work.notify();
        Some(producer)
    }

    fn new_storage(&self) -> Option<Storage> {
        let id = self.last_ring_id.fetch_add(1, Relaxed) + 1;
        let Config { capacity, folder, .. } = &self.config;
        let path = folder.as_ref().map(|folder| folder.join(format!("{id}.ring")));
        let in_file = path.and_then(|path| Storage::in_file(id, *capacity, &path).ok());
        let lacks_file = folder.is_some() && in_file.is_none();
        let storage = match (in_file, folder) {
            (Some(storage), _) => storage,
            (None, Some(folder)) => {
                Storage::with_marker(id, *capacity, &folder.join(format!("{id}.unkept"))).ok()?
            }
            (None, None) => Storage::anonymous(id, *capacity).ok()?,
        };
        self.rings_made.fetch_add(1, Relaxed);
        if let Some(path) = storage.path() {
            self.files.push(path.to_owned());
        }
        if lacks_file {
            self.rings_without_file.fetch_add(1, Relaxed);
            A_RING_LACKS_ITS_FILE.store(true, Relaxed);
        }
        Some(storage)
    }
}
