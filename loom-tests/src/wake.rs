//! The poller parks while a thread launches. A launch that it sleeps through is a deadlock.

use crate::protocols::wake::Wake;
use crate::support::explore;
use loom::sync::atomic::AtomicU32;
use loom::thread;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn the_poller_never_sleeps_through_a_launch() {
    explore(3, || {
        let shared = Rc::new((Wake::default(), AtomicU32::new(0)));
        let (wake, launched) = &*shared;
        wake.note_work();
        let theirs = Rc::clone(&shared);
        let launcher = thread::spawn(move || {
            let (wake, launched) = &*theirs;
            launched.store(1, Relaxed);
            wake.note_work();
        });
        while wake.park(|| launched.load(Relaxed) != 0) {
            wake.event.wait_until(None, || wake.is_awake());
        }
        launcher.join().unwrap();
    });
}
