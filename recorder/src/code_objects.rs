//! Keeping the ELF files that only the program's memory has.
//!
//! A freeze waits until they are written, so that the trace has a kernel's code before it can be
//! launched. Another thread does the writing, so that a freeze can give up on a stuck disk.

use ringtrace::code_objects::{self, Change, LoadedCodeObject};
use ringtrace::internal::spawn_essential;
use ringtrace::{clock, warn};
use ringtrace_trace::{DiskQuota, code_objects as store};
use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

/// A disk counts as stuck if it takes a second longer than it would at this rate.
const MIN_BYTES_PER_SECOND: f64 = 10e6;

/// A shorter wait is an ordinary part of a load.
const MIN_RECORDED_WAIT_NS: u64 = 100_000_000;

pub(crate) struct Keeper {
    folder: PathBuf,
    quota: Option<&'static DiskQuota>,
    queue: Mutex<Queue>,
    emptied: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The first is being written. There is a writer exactly while this holds any.
    waiting: VecDeque<Arc<LoadedCodeObject>>,
    /// The catalog's ids of those that wait or have been written.
    known: BTreeSet<u32>,
    /// A freeze has given up, so none waits until the queue has emptied.
    is_stuck: bool,
}

impl Keeper {
    pub(crate) fn new(folder: PathBuf, quota: Option<&'static DiskQuota>) -> Self {
        Self { folder, quota, queue: Mutex::default(), emptied: Condvar::new() }
    }

    /// Keeps those that are loaded now, and each later one. A freeze that the disk has held up
    /// calls `held_up` with the time at which it began to wait.
    pub(crate) fn start(&'static self, held_up: impl Fn(u64) + Send + Sync + 'static) {
        code_objects::watch(move |change, executable| {
            let in_memory = |loaded: &Arc<LoadedCodeObject>| loaded.code_object.file.is_none();
            if change == Change::Created && executable.code_objects.iter().any(in_memory) {
                for loaded in &executable.code_objects {
                    self.add(loaded);
                }
                let start_ns = clock::boottime_ns();
                self.wait_unless_stuck();
                if clock::boottime_ns() - start_ns >= MIN_RECORDED_WAIT_NS {
                    held_up(start_ns);
                }
            }
        });
    }

    /// Writes those that are still loaded again, since the trace was deleted. It does not wait.
    pub(crate) fn restore(&'static self) {
        self.queue().known.clear();
        let mut live = Vec::new();
        code_objects::for_each(|executable| live.extend_from_slice(&executable.code_objects));
        for loaded in &live {
            self.add(loaded);
        }
    }

    /// Waits for those that are not written yet, as the process exits.
    pub(crate) fn finish(&self, patience: Duration) {
        if !self.wait(self.queue(), patience).waiting.is_empty() {
            self.warn("the disk stood still");
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&'static self, loaded: &Arc<LoadedCodeObject>) {
        let mut queue = self.queue();
        if loaded.code_object.file.is_some() || !queue.known.insert(loaded.code_object.id) {
            return;
        }
        queue.waiting.push_back(Arc::clone(loaded));
        let needs_writer = queue.waiting.len() == 1;
        drop(queue);
        if needs_writer && spawn_essential("ringtrace-keep", || self.write_all()).is_err() {
            self.write_all();
        }
    }

    fn wait_unless_stuck(&self) {
        let queue = self.queue();
        if !queue.is_stuck {
            let bytes: u64 = queue.waiting.iter().map(|loaded| loaded.code_object.bytes).sum();
            let patience = Duration::from_secs_f64(1.0 + bytes as f64 / MIN_BYTES_PER_SECOND);
            let mut queue = self.wait(queue, patience);
            queue.is_stuck = !queue.waiting.is_empty();
        }
    }

    fn wait<'a>(&self, queue: MutexGuard<'a, Queue>, patience: Duration) -> MutexGuard<'a, Queue> {
        let waited = self.emptied.wait_timeout_while(queue, patience, |it| !it.waiting.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn write_all(&self) {
        let mut queue = self.queue();
        while let Some(loaded) = queue.waiting.front().cloned() {
            drop(queue);
            let written = self.write(&loaded).inspect_err(|error| self.warn(&error.to_string()));
            queue = self.queue();
            queue.waiting.pop_front();
            if written.is_err() {
                // Its next load tries again.
                queue.known.remove(&loaded.code_object.id);
            }
        }
        queue.is_stuck = false;
        self.emptied.notify_all();
    }

    fn write(&self, loaded: &LoadedCodeObject) -> io::Result<()> {
        let object = loaded.code_object;
        if store::is_kept(&self.folder, object) {
            return Ok(());
        }
        // It may have been deleted since the last records were written.
        drop(fs::create_dir(&self.folder));
        let write = || store::keep(&self.folder, object, &loaded.elf()?);
        self.quota.map_or_else(write, |quota| quota.spend_on_code_object(object.bytes, write))
    }

    fn warn(&self, cause: &str) {
        let folder = self.folder.display();
        warn(&format!("some code objects could not be kept in {folder} ({cause})"));
    }
}
