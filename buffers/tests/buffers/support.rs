//! A buffer whose consumer notes what it is given and can be held up, and child processes.

pub(crate) use crate::samples::{config, fill, values};
use ringtrace_buffers::{Batch, Buffer, Config, Flusher, Policy, ThreadRings};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

/// Longer than anything takes on a loaded machine. Only a failing test waits it out.
pub(crate) const AGES: Duration = Duration::from_secs(60);

/// Time for something that must not happen to show itself.
pub(crate) const MOMENT: Duration = Duration::from_millis(50);

pub(crate) const PATIENT: Policy = Policy::Lossless { patience: AGES };

/// The size of a stress test: a hundred times `small` under `make test-full`.
pub(crate) fn stress_count(small: u64) -> u64 {
    if std::env::var_os("RINGTRACE_TEST_FULL").is_some() { small * 100 } else { small }
}

pub(crate) fn after(time: Duration) -> Option<Instant> {
    Some(Instant::now() + time)
}

pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < AGES, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// What a consumer has been given.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    pub(crate) values: Vec<u64>,
    pub(crate) dropped: u64,
    /// The ring, position and length of each batch.
    pub(crate) batches: Vec<(u64, u64, usize)>,
    /// The consumer does not return while this is set.
    held: bool,
}

#[derive(Default)]
struct Notes {
    seen: Mutex<Seen>,
    released: Condvar,
}

impl Notes {
    fn add(&self, batch: Batch<'_>) {
        let mut seen = self.seen.lock().unwrap();
        seen.values.extend(values(batch.slots));
        seen.dropped += batch.dropped;
        seen.batches.push((batch.ring, batch.position, batch.slots.len()));
        drop(self.released.wait_while(seen, |seen| seen.held));
    }
}

/// A flusher with one buffer.
pub(crate) struct Rig {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) flusher: Flusher,
    /// The flusher's folder in /proc.
    pub(crate) task: PathBuf,
    notes: Arc<Notes>,
}

impl Rig {
    pub(crate) fn new(config: Config) -> Self {
        let (send, receive) = mpsc::channel();
        let flusher = Flusher::spawn("test-flusher", move || send.send(own_task()).unwrap());
        let flusher = flusher.unwrap();
        let notes = Arc::new(Notes::default());
        let theirs = Arc::clone(&notes);
        let buffer = flusher.add_buffer(1, config, move |batch| theirs.add(batch));
        Self { buffer, flusher, task: receive.recv().unwrap(), notes }
    }

    /// Writes a one-slot record for each value.
    pub(crate) fn write(&self, rings: &mut ThreadRings, values: impl IntoIterator<Item = u64>) {
        for value in values {
            rings.write(&self.buffer, 1, |slots| fill(slots, value));
        }
    }

    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.notes.seen.lock().unwrap()
    }

    /// Flushes, and returns all the values and the count of drops so far.
    pub(crate) fn flushed(&self) -> (Vec<u64>, u64) {
        assert!(self.buffer.flush(after(AGES)));
        let seen = self.seen();
        (seen.values.clone(), seen.dropped)
    }

    /// Keeps the consumer from returning from its next batch.
    pub(crate) fn hold(&self) {
        self.seen().held = true;
    }

    pub(crate) fn release(&self) {
        self.seen().held = false;
        self.notes.released.notify_all();
    }

    pub(crate) fn consumer_is_dropped(&self) -> bool {
        Arc::strong_count(&self.notes) == 1
    }

    /// Call once, after the last write.
    pub(crate) fn close(&self, deadline: Option<Instant>) -> bool {
        // SAFETY: the tests keep to the line above.
        unsafe { self.buffer.close(deadline) }
    }
}

/// The calling thread's folder in /proc.
pub(crate) fn own_task() -> PathBuf {
    std::fs::canonicalize("/proc/thread-self").unwrap()
}

/// A field of a thread's `status` in /proc.
pub(crate) fn status(task: &std::path::Path, field: &str) -> String {
    let status = std::fs::read_to_string(task.join("status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.unwrap().trim().to_owned()
}

const CHILD: &str = "RINGTRACE_TEST_CHILD";

/// A command that runs the calling test again, where [`child_argument`] is `argument`.
pub(crate) fn this_test_in_a_child(argument: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(CHILD, argument);
    command
}

pub(crate) fn child_argument() -> Option<PathBuf> {
    std::env::var_os(CHILD).map(PathBuf::from)
}

pub(crate) fn assert_passed(child: &std::process::Output) {
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(child.status.success() && report.contains(" 1 passed"), "{}: {report}", child.status);
}

/// Runs `test` in a process of its own, so that it can change limits or fork.
pub(crate) fn isolated(test: fn()) {
    match child_argument() {
        Some(_) => test(),
        None => assert_passed(&this_test_in_a_child("isolated").output().unwrap()),
    }
}

pub(crate) fn raise(signal: libc::c_int) {
    // SAFETY: the call takes no pointers.
    assert_eq!(unsafe { libc::raise(signal) }, 0);
}

/// Lowers a limit of this process, and returns the old value.
pub(crate) fn set_limit(resource: libc::__rlimit_resource_t, value: u64) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for both calls.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limit), 0);
        assert_eq!(libc::setrlimit(resource, &libc::rlimit { rlim_cur: value, ..limit }), 0);
    }
    limit.rlim_cur
}
