//! Where one process's records and names go.
//!
//! The flusher encodes batches into a buffer, the *spill*, and the writer thread takes them from
//! there to the trace. Once the trace has begun only that thread touches it, so a stalled disk holds
//! up nobody until the spill is full.

mod encoding;
mod heartbeats;
mod requests;
mod writer_thread;

use crate::code_objects::Keeper;
use crate::settings::Settings;
use crate::window_changes::WindowChanges;
use encoding::Encoding;
use requests::{Request, Requests};
use ringtrace::clock::{self, ClockSample};
use ringtrace::internal::spawn_essential;
use ringtrace::{Batch, Context, catalog, warn};
use ringtrace_launch::variable;
use ringtrace_trace::{
    Category, DiskQuota, ProcessInfo, RingFolder, Spill, Wait, Writer, compact_rings,
};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use writer_thread::WriterThread;

/// The least time between the first two samples, from which the first slope comes.
const FIRST_SAMPLE_GAP: Duration = Duration::from_micros(200);

/// How long an exit waits for a disk that stands still. A reader then recovers the rest.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// The same, where the rest has no file and would end with the process.
const UNKEPT_EXIT_PATIENCE: Duration = Duration::from_secs(35);

/// How often, a millisecond apart, the exit tries for the ring folder's lock.
const EXIT_LOCK_TRIES: u32 = 1000;

/// While the spill is full, the threads' waits are added to it this often.
const FULL_SPILL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Output {
    folder: PathBuf,
    /// Until the writer thread takes it.
    writer: Mutex<Option<Writer<'static>>>,
    /// The flusher's, but for the exit's last blocks.
    encoding: Mutex<Encoding>,
    spill: Spill,
    /// Records for which the spill found no memory, and that the trace has yet to count.
    unspilled: AtomicU64,
    requests: Requests,
    /// Never held across a write to the trace. `None` without one, or once the trace has ended.
    rings: Mutex<Option<RingFolder>>,
    /// [`Spill::is_unkept`] as of its last change, for those who may take no lock.
    spill_is_unkept: AtomicBool,
    pub(crate) code_objects: Keeper,
    /// No recording window is open. Relaxed: a request or a wake of the writer thread publishes it.
    dormant: AtomicBool,
    /// The process has called `_exit(0)`.
    has_succeeded: AtomicBool,
    pub(crate) window_changes: WindowChanges,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Output {
    /// Starts the trace, with two clock samples and the names so far.
    pub(crate) fn create(settings: &Settings) -> Result<Self, String> {
        let first_sample = clock::sample();
        let mut info = ProcessInfo::current();
        info.traced = Category::list(&settings.categories);
        if let Some(run) = &settings.run {
            info.run.clone_from(run);
        }
        info.launch.clone_from(&settings.launch);
        info.keep_variables(&settings.kept_variables);
        let folder = settings.folder.clone();
        let (mut rings, spill) = create_ring_folder(settings, &mut info)
            .map_err(|error| format!("cannot start a trace: {error}"))?;
        let quota = settings
            .max_size
            .map(|bytes| &*Box::leak(Box::new(DiskQuota::new(&folder, &info, bytes))));
        let (writer, samples) = Writer::create_in(&folder, info, catalog(), quota)
            .and_then(|writer| write_start(writer, first_sample))
            .inspect_err(|_| {
                if let Some(rings) = rings.take() {
                    rings.remove();
                }
            })
            .map_err(|error| format!("cannot write a trace in {}: {error}", folder.display()))?;
        if let Some(rings) = &mut rings {
            rings.release_definitions(writer.definitions_written());
        }
        Ok(Self {
            code_objects: Keeper::new(folder.clone(), quota),
            folder,
            writer: Mutex::new(Some(writer)),
            encoding: Mutex::new(Encoding::new(samples)),
            spill_is_unkept: AtomicBool::new(spill.is_unkept()),
            spill,
            unspilled: AtomicU64::new(0),
            requests: Requests::default(),
            rings: Mutex::new(rings),
            dormant: AtomicBool::new(false),
            has_succeeded: AtomicBool::new(false),
            window_changes: WindowChanges::new(settings),
        })
    }

    /// Starts the writer thread. `context` is that of the records.
    pub(crate) fn start_writing(&'static self, context: Context) -> Result<(), String> {
        let Some(writer) = locked(&self.writer).take() else { return Ok(()) };
        let thread = WriterThread::new(self, context, writer);
        spawn_essential("ringtrace-write", || thread.run())
            .map_err(|error| format!("cannot start the thread that writes the trace: {error}"))
    }

    pub(crate) fn ring_folder(&self) -> Option<PathBuf> {
        locked(&self.rings).as_ref().map(|rings| rings.path().into())
    }

    /// Puts new names where they outlive a kill, as the records that need them will.
    pub(crate) fn keep_definitions(&self) {
        let kept = locked(&self.rings).as_mut().map(|rings| rings.keep_definitions(catalog()));
        if matches!(kept, Some(Err(_))) {
            // The tmpfs is full. Behind a backlog, the next write brings them anyway.
            let patience = if self.spill.unwritten().is_empty() { 20 } else { 0 };
            self.requests.ask(Request::Names, Duration::from_millis(patience));
        }
    }

    /// Says whether we are between windows. The trace learns it with its next write.
    pub(crate) fn set_dormant(&self, dormant: bool) {
        self.dormant.store(dormant, Relaxed);
    }

    /// Makes that write now, after all that has been flushed. Returns false if the disk is stalled.
    pub(crate) fn mark_window(&self) -> bool {
        self.requests.ask(Request::Names, Duration::from_secs(5))
    }

    /// The buffer's callback. The batch's slots are released when it returns.
    pub(crate) fn write(&self, batch: &Batch<'_>) {
        while !self.spill.wait_for_room(FULL_SPILL_INTERVAL) {
            self.encode(|encoding| encoding.add_waits(batch));
        }
        let mut is_new_ring = false;
        let is_spilled = self.encode(|encoding| {
            is_new_ring = batch.ring() > encoding.rings_seen;
            encoding.rings_seen = encoding.rings_seen.max(batch.ring());
            encoding.add_waits(batch);
            encoding.add_records(batch);
        });
        if !is_spilled {
            self.unspilled.fetch_add(batch.records().count() as u64, Relaxed);
        }
        // A warning is a definition, so it needs the lock to be free.
        let lacks_file = is_new_ring
            && locked(&self.rings).as_ref().is_some_and(|it| !it.has_ring(batch.ring()));
        if lacks_file {
            warn(&format!(
                "there was no room for some rings' files, so a kill would lose those threads' \
                 last 100 ms; set {} to a larger tmpfs, or lower {}",
                variable::RING_DIR,
                variable::RING_KIB
            ));
        }
    }

    /// Records that the calling thread has waited for the disk from `start_ns` until now.
    pub(crate) fn add_own_wait(&self, start_ns: u64) {
        let thread = ringtrace_buffers::os::thread_id();
        let wait = Wait { start_ns, end_ns: clock::boottime_ns(), thread };
        self.encode(|encoding| encoding.encoder.add_wait(wait));
    }

    /// Spills the blocks that `add` makes. Returns false if there was no memory for them.
    fn encode(&self, add: impl FnOnce(&mut Encoding)) -> bool {
        let mut encoding = locked(&self.encoding);
        add(&mut encoding);
        let pushed = self.spill.push(encoding.encoder.blocks());
        encoding.encoder.clear();
        self.spill_is_unkept.store(self.spill.is_unkept(), Relaxed);
        self.requests.wake();
        pushed.is_ok()
    }

    fn is_unkept(&self) -> bool {
        self.spill_is_unkept.load(Relaxed) || ringtrace_buffers::any_ring_lacks_its_file()
    }

    /// Ends the trace and deletes the rings. If the trace cannot be ended, they stay for a reader.
    pub(crate) fn finish(&self, is_flushed: bool) {
        // A signal handler may have called `exit` while this very thread held a lock.
        for _ in 0..EXIT_LOCK_TRIES {
            if let Ok(rings) = self.rings.try_lock() {
                if let Some(rings) = &*rings {
                    rings.mark_exited();
                }
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let spill_is_unkept = self.spill_is_unkept.load(Relaxed);
        let patience = if spill_is_unkept { UNKEPT_EXIT_PATIENCE } else { EXIT_PATIENCE };
        if is_flushed {
            self.requests.ask(Request::Finish, patience);
        } else if spill_is_unkept {
            self.requests.ask(Request::Names, patience);
        }
    }

    /// At `_exit`, has the ends of finished kernels collected and all records written. It takes no
    /// lock.
    pub(crate) fn save_before_exit(&self, has_succeeded: bool) {
        // The request publishes it to the writer thread.
        self.has_succeeded.store(has_succeeded, Relaxed);
        let patience = if self.is_unkept() { EXIT_PATIENCE } else { Duration::from_secs(1) };
        self.requests.ask(Request::Flush, patience);
    }
}

/// Without a folder, the process keeps all in memory and warns of it.
fn create_ring_folder(
    settings: &Settings,
    info: &mut ProcessInfo,
) -> io::Result<(Option<RingFolder>, Spill)> {
    let parent = ringtrace_launch::ring_parent();
    compact_rings(&parent);
    let created = RingFolder::create(&parent, &settings.folder, info)
        .and_then(|rings| add_spill(rings, settings.spill_bytes));
    created.or_else(|error| {
        warn(&format!(
            "rings cannot have files in {} ({error}), so a kill would lose the last 100 ms; \
             set {} to a tmpfs with room",
            parent.display(),
            variable::RING_DIR
        ));
        info.ring_folder = None;
        Ok((None, Spill::in_memory(settings.spill_bytes)?))
    })
}

fn add_spill(rings: RingFolder, bytes: u64) -> io::Result<(Option<RingFolder>, Spill)> {
    match Spill::in_folder(rings.path(), bytes) {
        Ok(spill) => Ok((Some(rings), spill)),
        Err(error) => {
            rings.remove();
            Err(error)
        }
    }
}

fn write_start(
    mut writer: Writer<'static>,
    first: ClockSample,
) -> io::Result<(Writer<'static>, [ClockSample; 2])> {
    let passed = Duration::from_nanos(clock::boottime_ns() - first.boottime_ns);
    std::thread::sleep(FIRST_SAMPLE_GAP.saturating_sub(passed));
    let second = clock::sample();
    writer.add_clock_sample(first);
    writer.add_clock_sample(second);
    writer.write_clock()?;
    // On a full disk these wait in the ring folder, and the loss of records is counted.
    drop(writer.write_definitions());
    Ok((writer, [first, second]))
}
