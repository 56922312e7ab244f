//! Exploring a model, and a buffer whose consumer notes what it is given.

pub(crate) use crate::samples::{config, fill, values};
use loom::sync::atomic::AtomicUsize;
use ringtrace_buffers::{Batch, Buffer, Config, Flusher, Policy, ThreadRings};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Tries every schedule.
pub(crate) fn explore_all(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = None;
    builder.check(model);
}

/// Tries the schedules with at most `preemptions`, or with `LOOM_MAX_PREEMPTIONS` if it is set.
pub(crate) fn explore(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(model);
}

/// Waits for ever, so that a lost wake is a deadlock.
pub(crate) const PATIENT: Policy = Policy::Lossless { patience: Duration::MAX };

/// What a consumer had been given at some moment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    pub(crate) values: Vec<u64>,
    pub(crate) dropped: u64,
}

/// A consumer's notes. A reader may get stale ones unless the code under test orders it after
/// the delivery: the lock is invisible to loom, and the index is relaxed.
struct Notes {
    history: Mutex<Vec<Seen>>,
    latest: AtomicUsize,
}

impl Notes {
    fn add(&self, batch: Batch<'_>) {
        let mut history = self.history.lock().unwrap();
        let mut seen = history.last().unwrap().clone();
        seen.values.extend(values(batch.slots));
        seen.dropped += batch.dropped;
        history.push(seen);
        let latest = history.len() - 1;
        drop(history);
        self.latest.store(latest, Relaxed);
    }
}

/// A flusher with one buffer.
pub(crate) struct Rig {
    pub(crate) buffer: Arc<Buffer>,
    notes: Arc<Notes>,
    _flusher: Flusher,
}

impl Rig {
    pub(crate) fn new(config: Config) -> Self {
        let notes = Arc::new(Notes {
            history: Mutex::new(vec![Seen::default()]),
            latest: AtomicUsize::new(0),
        });
        let flusher = Flusher::spawn("flusher", || ()).unwrap();
        let theirs = Arc::clone(&notes);
        let buffer = flusher.add_buffer(1, config, move |batch| theirs.add(batch));
        Self { buffer, notes, _flusher: flusher }
    }

    pub(crate) fn seen(&self) -> Seen {
        let latest = self.notes.latest.load(Relaxed);
        self.notes.history.lock().unwrap()[latest].clone()
    }

    /// Runs `work` on a thread with rings of its own, which it hands back as it exits.
    pub(crate) fn spawn_writer(
        &self,
        work: impl FnOnce(&mut Writer) + 'static,
    ) -> loom::thread::JoinHandle<()> {
        let mut writer = self.writer();
        loom::thread::spawn(move || work(&mut writer))
    }

    pub(crate) fn writer(&self) -> Writer {
        Writer { rings: ThreadRings::default(), buffer: Arc::clone(&self.buffer) }
    }

    /// Closes the buffer on a single schedule, since closing has models of its own.
    pub(crate) fn finish(self) -> Seen {
        loom::skip_branch();
        close(&self.buffer);
        self.seen()
    }
}

/// Call once, after joining every writer.
pub(crate) fn close(buffer: &Buffer) {
    // SAFETY: the models keep to the line above, and loom reports a write that races with this.
    assert!(unsafe { buffer.close(None) });
}

/// One thread's way into a [`Rig`].
pub(crate) struct Writer {
    rings: ThreadRings,
    buffer: Arc<Buffer>,
}

impl Writer {
    pub(crate) fn write(&mut self, slots: usize, value: u64) {
        self.rings.write(&self.buffer, slots, |slots| fill(slots, value));
    }
}
