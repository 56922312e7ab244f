//! Where one process's records and names go. Between its start and its exit, only our own
//! threads touch the trace, so a stuck disk holds up no thread of the program's for long.

use super::code_objects::Keeper;
use super::settings::Settings;
use ringtrace::clock::{self, ClockSample};
use ringtrace::{Batch, catalog, warn};
use ringtrace_trace::{Category, ProcessInfo, RingFolder, RingRange, Room, Writer, variable};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The oldest that the newest clock sample may be when records are written.
const LONGEST_SAMPLE_GAP_NS: u64 = 100_000_000;

/// The least time between the first two samples, from which the first slope comes.
const FIRST_SAMPLE_GAP: Duration = Duration::from_micros(200);

pub(super) struct Output {
    folder: PathBuf,
    /// `None` once the process has finished.
    trace: Mutex<Option<TraceFile>>,
    /// Locked after `trace`, and never held across a write to it.
    rings: Mutex<Option<RingFolder>>,
    pub(super) code_objects: Keeper,
    dormant: AtomicBool,
}

struct TraceFile {
    writer: Writer<'static>,
    first_sample_ns: u64,
    last_sample_ns: u64,
    /// The highest ring that has delivered.
    rings_seen: u64,
    /// The value of [`ringtrace::unrecorded`] that the trace has accounted for.
    unrecorded: u64,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Output {
    /// Starts the trace, with two clock samples and the names so far.
    pub(super) fn create(settings: &Settings) -> Result<Self, String> {
        let first_sample = clock::sample();
        let mut info = ProcessInfo::current();
        info.traced = Category::list(&settings.categories);
        let parent = RingFolder::parent_from_environment();
        let rings = RingFolder::create(&parent, &settings.folder, &mut info).inspect_err(|error| {
            warn(&format!(
                "rings cannot have files in {} ({error}), so a kill would lose the last 100 ms; \
                 set {} to a tmpfs with room",
                parent.display(),
                variable::RING_DIR
            ));
        });
        let (folder, mut rings) = (settings.folder.clone(), rings.ok());
        let room =
            settings.max_size.map(|bytes| &*Box::leak(Box::new(Room::new(&folder, &info, bytes))));
        let trace = Writer::create_in(&folder, info, catalog(), room)
            .and_then(|writer| TraceFile::start(writer, first_sample))
            .inspect_err(|_| rings.take().into_iter().for_each(RingFolder::remove))
            .map_err(|error| format!("cannot write a trace in {}: {error}", folder.display()))?;
        if let Some(rings) = &mut rings {
            rings.release_definitions(trace.writer.definitions_written());
        }
        Ok(Self {
            code_objects: Keeper::new(folder.clone(), room),
            folder,
            trace: Mutex::new(Some(trace)),
            rings: Mutex::new(rings),
            dormant: AtomicBool::new(false),
        })
    }

    pub(super) fn ring_folder(&self) -> Option<PathBuf> {
        locked(&self.rings).as_ref().map(|rings| rings.path().into())
    }

    /// Puts new names where they outlive a kill, as the records that need them will.
    pub(super) fn keep_definitions(&self) {
        let kept = locked(&self.rings).as_mut().map(|rings| rings.keep_definitions(catalog()));
        if matches!(kept, Some(Err(_))) {
            // The tmpfs is full. If the flusher is busy, its next write brings them.
            self.with_trace_within(Duration::from_millis(20), |trace| {
                trace.as_mut().map(|trace| trace.writer.write_definitions())
            });
        }
    }

    /// Says whether we are between windows. The trace learns it with its next write.
    pub(super) fn set_dormant(&self, dormant: bool) {
        self.dormant.store(dormant, Relaxed);
    }

    /// Makes that write now. Returns false if the disk is stalled.
    pub(super) fn mark_window(&self) -> bool {
        let write = |trace: &mut TraceFile| {
            trace.writer.set_dormant(self.dormant.load(Relaxed));
            drop(trace.writer.write_definitions());
        };
        self.with_trace_within(Duration::from_secs(1), |trace| trace.as_mut().map(write)).is_some()
    }

    /// The buffer's callback. The batch's slots are released when it returns.
    pub(super) fn write(&'static self, batch: &Batch<'_>) {
        let mut guard = locked(&self.trace);
        let Some(trace) = guard.as_mut() else { return };
        let definitions_before = trace.writer.definitions_written();
        let lost_before = trace.writer.lost();
        trace.writer.set_dormant(self.dormant.load(Relaxed));
        let written = trace.write(batch.into());
        let (definitions, lost) = (trace.writer.definitions_written(), trace.writer.lost());
        let new_ring = batch.ring() > trace.rings_seen;
        trace.rings_seen = trace.rings_seen.max(batch.ring());
        let was_deleted = trace.writer.take_deletion();
        drop(guard);

        let mut ring_has_file = true;
        if (new_ring || definitions != definitions_before)
            && let Some(rings) = locked(&self.rings).as_mut()
        {
            rings.release_definitions(definitions);
            ring_has_file = !new_ring || rings.has_ring(batch.ring());
        }
        // A warning is a definition, so it needs both locks to be free.
        if !ring_has_file {
            warn(&format!(
                "there was no room for some rings' files, so a kill would lose those threads' \
                 last 100 ms; set {} to a larger tmpfs, or lower {}",
                variable::RING_DIR,
                variable::RING_KIB
            ));
        }
        if lost != lost_before {
            self.warn_of_loss(written);
        }
        if was_deleted {
            self.code_objects.restore();
        }
    }

    /// Ends the trace and deletes the rings. If the trace cannot be ended, they stay for a reader.
    pub(super) fn finish(&'static self, is_flushed: bool) {
        locked(&self.rings).iter().for_each(RingFolder::mark_exited);
        if !is_flushed {
            return;
        }
        let Some(Some(mut trace)) = self.with_trace_within(Duration::from_secs(1), Option::take)
        else {
            return;
        };
        let lost_before = trace.writer.lost();
        trace.writer.add_clock_sample(clock::sample());
        let finished = trace.count_unrecorded().and_then(|()| trace.writer.finish());
        if finished.is_ok() {
            locked(&self.rings).take().into_iter().for_each(RingFolder::remove);
        }
        if trace.writer.lost() != lost_before {
            self.warn_of_loss(finished);
        }
        if trace.writer.take_deletion() {
            self.code_objects.restore();
        }
    }

    fn warn_of_loss(&self, written: io::Result<()>) {
        let cause = written.map_or_else(|error| error.to_string(), |()| "it was deleted".into());
        let folder = self.folder.display();
        warn(&format!("the trace in {folder} is losing records ({cause}); the program runs on"));
    }

    /// Runs `work` unless the flusher holds the trace for longer than `patience`.
    fn with_trace_within<R>(
        &self,
        patience: Duration,
        work: impl FnOnce(&mut Option<TraceFile>) -> R,
    ) -> Option<R> {
        let start = std::time::Instant::now();
        while start.elapsed() < patience {
            if let Ok(mut trace) = self.trace.try_lock() {
                return Some(work(&mut trace));
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        None
    }
}

impl TraceFile {
    fn start(mut writer: Writer<'static>, first: ClockSample) -> io::Result<Self> {
        let passed = Duration::from_nanos(clock::boottime_ns() - first.boottime_ns);
        std::thread::sleep(FIRST_SAMPLE_GAP.saturating_sub(passed));
        let second = clock::sample();
        writer.add_clock_sample(first);
        writer.add_clock_sample(second);
        writer.write_clock()?;
        // On a full disk these wait in the ring folder, and the loss of records is counted.
        drop(writer.write_definitions());
        Ok(Self {
            writer,
            first_sample_ns: first.boottime_ns,
            last_sample_ns: second.boottime_ns,
            rings_seen: 0,
            unrecorded: ringtrace::unrecorded(),
        })
    }

    fn write(&mut self, range: RingRange<'_>) -> io::Result<()> {
        // A line is never continued for longer than it was measured.
        let allowed = (self.last_sample_ns - self.first_sample_ns).min(LONGEST_SAMPLE_GAP_NS);
        if clock::boottime_ns() - self.last_sample_ns >= allowed {
            let sample = clock::sample();
            self.writer.add_clock_sample(sample);
            self.last_sample_ns = sample.boottime_ns;
        }
        self.writer.write(range).and_then(|()| self.count_unrecorded())
    }

    /// Records of hooks that interrupted another reach no ring, so they count as ring 0's drops.
    fn count_unrecorded(&mut self) -> io::Result<()> {
        let total = ringtrace::unrecorded();
        match total - std::mem::replace(&mut self.unrecorded, total) {
            0 => Ok(()),
            dropped => self.writer.write(RingRange { ring: 0, position: 0, bytes: &[], dropped }),
        }
    }
}
