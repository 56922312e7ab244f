//! Our threads, and what happens at a flush, a fork and the process's exit.

use crate::control::{flush, stop_without_waiting};
use crate::service::{CatalogWriter, Service};
use crate::{Error, contain, in_callback, manners, sanitizers, thread, warn};
use ringtrace_buffers::{Flusher, os};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The longest that consumers may hold up the program's exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// The longest that a fork waits for the catalog. A signal handler may be forking under its lock.
const FORK_PATIENCE: Duration = Duration::from_secs(1);

thread_local! {
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<MutexGuard<'static, CatalogWriter>>>> =
        const { Cell::new(None) };
}

type Gatherer = fn(Option<Instant>) -> bool;

static GATHERERS: boxcar::Vec<Gatherer> = boxcar::Vec::new();
static REVIEWS: boxcar::Vec<fn()> = boxcar::Vec::new();
static RESTARTS: boxcar::Vec<fn()> = boxcar::Vec::new();

/// Has every flush and stop call `gather`, which writes the records of work that has finished
/// unnoticed. It returns false if the deadline came first.
pub fn before_flush(gather: Gatherer) {
    GATHERERS.push(gather);
}

pub(crate) fn gather_finished_work(deadline: Option<Instant>) -> bool {
    GATHERERS.iter().fold(true, |done, (_, gather)| gather(deadline) & done)
}

/// Has every start and stop call `review`, with no lock held, before it returns. It is for hooks
/// that cost something to keep in place while nobody wants them.
pub fn after_reconfiguring(review: fn()) {
    REVIEWS.push(review);
}

pub(crate) fn reconfigured() {
    let _errno = os::KeepErrno::save();
    REVIEWS.iter().for_each(|(_, review)| _ = contain(review));
}

/// Has each forked child call `restart` at its first record.
pub fn on_fork_child(restart: fn()) {
    Service::get();
    RESTARTS.push(restart);
}

/// Has this process call `finish` at its exit, once contexts are stopped and buffers flushed.
pub fn at_exit(finish: Box<dyn FnOnce() + Send>) {
    crate::pin_library();
    Service::get().at_exit.lock().unwrap_or_else(PoisonError::into_inner).push(finish);
}

/// Starts one of our own threads: named, deaf to signals, and with its calls untraced.
pub fn spawn_untraced(name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    os::spawn(name, || {
        sanitizers::ignore_this_thread();
        thread::current().inspect(|thread| thread.untraced.set(true));
        contain(run);
    })
}

pub(crate) fn spawn_flusher() -> Result<Flusher, Error> {
    // Otherwise a short program's exit would wait for the flusher to finish this.
    os::enable_asymmetric_fences_if_alone();
    Flusher::spawn("ringtrace-flush", || {
        sanitizers::ignore_this_thread();
        thread::current().inspect(|thread| thread.become_flusher());
        os::enable_asymmetric_fences();
    })
    .map_err(|_| Error::OutOfResources("no thread could be started; raise the process limit"))
}

pub(crate) fn service_created() {
    // Both handlers, like this flag, are inherited by a forked child.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if REGISTERED.swap(true, Relaxed) {
        RESTARTS.iter().for_each(|(_, restart)| restart());
        return;
    }
    // SAFETY: the handlers are plain functions, and glibc forgets them if we are unloaded.
    unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_forked_child));
        libc::atexit(at_process_exit);
    }
}

/// A child inherits the catalog, in which a half-made entry would hide all later ones.
extern "C" fn before_fork() {
    let _errno = os::KeepErrno::save();
    let held = Service::existing().and_then(|service| service.hold_catalog(FORK_PATIENCE));
    HELD_FOR_FORK.set(held.map(ManuallyDrop::new));
}

extern "C" fn after_fork() {
    drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_forked_child() {
    HELD_FOR_FORK.set(None);
    Service::abandon();
    thread::abandon();
}

extern "C" fn at_process_exit() {
    let _errno = os::KeepErrno::save();
    contain(|| Service::existing().map(wind_down));
}

/// Ends all callbacks before the tracers' own static data is destroyed.
fn wind_down(service: &Service) {
    let deadline = Instant::now().checked_add(EXIT_PATIENCE);
    manners::keep_memory_warning();
    if !in_callback() {
        gather_finished_work(deadline);
    }
    let config = service.config();
    let ending = config.contexts.iter().filter(|(_, context)| !context.outlives_exit);
    let ending: Vec<u64> = ending.map(|(&id, _)| id).collect();
    let sinks: Vec<_> = config.sinks.values().map(Arc::clone).collect();
    drop(config);
    for context in ending {
        let _ = stop_without_waiting(context);
    }
    let mut config = service.config();
    config.forget_lasting_routes();
    service.retract(config);
    if flush(&sinks, deadline) == Err(Error::TimedOut) {
        warn("a callback was still busy 5 s into the program's exit, which goes on without it");
    }
    let finishers =
        std::mem::take(&mut *service.at_exit.lock().unwrap_or_else(PoisonError::into_inner));
    for finish in finishers.into_iter().rev() {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(finish)).is_err() {
            warn("a tracer's exit handler panicked");
        }
    }
}
