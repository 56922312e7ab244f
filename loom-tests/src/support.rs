//! Exploring a model, and a buffer whose consumer notes what it is given.

use loom::sync::atomic::AtomicUsize;
use ringtrace_buffers::{
    Batch, Buffer, Config, Flusher, Header, Policy, Records, Slot, ThreadRings,
};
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

/// Makes `slots` a record with `value` in every slot.
pub(crate) fn fill(slots: &mut [Slot], value: u64) {
    slots.fill(Slot([value; 8]));
    let header = Header { kind: 1, slots: slots.len() as u16, ..Header::default() };
    slots[0].set_header(header);
}

/// The values of the records in `slots`, which must all be whole.
pub(crate) fn values(slots: &[Slot]) -> Vec<u64> {
    let mut records = Records::new(slots);
    let values = records.by_ref().map(|record| {
        assert!(record.iter().all(|slot| slot.0[7] == record[0].0[7]), "a torn record");
        record[0].0[7]
    });
    let values = values.collect();
    assert!(records.rest().is_empty(), "a batch ends inside a record");
    values
}

/// Waits for ever, so that a lost wake is a deadlock.
pub(crate) const PATIENT: Policy = Policy::Lossless { patience: Duration::MAX };

/// A buffer with a watermark beyond its capacity, which only a request or a full ring drains.
pub(crate) fn config(capacity: usize, policy: Policy) -> Config {
    Config { capacity, watermark: capacity + 1, interval: None, policy, folder: None }
}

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
