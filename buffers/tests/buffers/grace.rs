//! Grace periods on real threads, with both kinds of fence.

use crate::support::*;
use ringtrace_buffers::{Readers, Revocable, os};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

#[test]
fn a_wait_ends_only_with_the_outermost_section() {
    let readers = Readers::default();
    let (reader, _idle) = (readers.join(), readers.join());
    reader.enter(|_| {
        reader.enter(|_| assert!(!readers.wait(after(Duration::ZERO))));
        assert!(!readers.wait(after(MOMENT)));
    });
    assert!(readers.wait(after(Duration::ZERO)));
}

#[test]
fn a_panic_ends_its_section() {
    let readers = Readers::default();
    let reader = readers.join();
    let section = std::panic::AssertUnwindSafe(|| reader.enter(|_| panic!("on purpose")));
    assert!(std::panic::catch_unwind(section).is_err());
    assert!(readers.wait(after(Duration::ZERO)));
}

#[test]
fn a_reader_that_is_nearly_always_in_a_section_does_not_starve_a_wait() {
    let readers = Readers::default();
    let (done, entered) = (AtomicBool::new(false), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            let reader = readers.join();
            reader.enter(|_| entered.wait());
            while !done.load(Relaxed) {
                reader.enter(|_| thread::sleep(MOMENT));
            }
        });
        entered.wait();
        let ended = (0..3).all(|_| readers.wait(after(AGES)));
        done.store(true, Relaxed);
        assert!(ended);
    });
}

#[test]
fn revoking_inside_a_section_does_not_wait_and_keeps_the_value_alive() {
    let readers = Readers::default();
    let callback = Revocable::new(&readers, String::from("data"));
    readers.join().enter(|section| {
        let data = callback.get(section).unwrap();
        callback.revoke();
        assert_eq!((data.as_str(), callback.get(section)), ("data", None));
    });
    assert_eq!(callback.take().as_deref(), Some("data"));
    assert_eq!(callback.take(), None);
}

#[test]
fn taking_waits_for_a_running_callback() {
    let readers = Readers::default();
    let callback = Revocable::new(&readers, 7);
    thread::scope(|scope| {
        let taker = readers.join().enter(|section| {
            let value = callback.get(section).unwrap();
            let taker = scope.spawn(|| callback.take());
            eventually("it is revoked", || callback.get(section).is_none());
            thread::sleep(MOMENT);
            assert!(!taker.is_finished() && *value == 7);
            taker
        });
        assert_eq!(taker.join().unwrap(), Some(7));
    });
}

#[test]
#[should_panic = "ptr_eq"]
fn a_section_of_other_readers_opens_nothing() {
    let callback = Revocable::new(&Readers::default(), 7);
    Readers::default().join().enter(|section| callback.get(section).copied());
}

/// Takes callbacks from under a thread that calls them as fast as it can.
fn remove_under_fire() {
    let readers = Readers::default();
    let fresh = || {
        let freed = Arc::new(AtomicBool::new(false));
        Arc::new((Revocable::new(&readers, Arc::clone(&freed)), AtomicBool::new(false)))
    };
    let current = Mutex::new(Some(fresh()));
    let latest = || current.lock().unwrap().clone();
    thread::scope(|scope| {
        let hooks = scope.spawn(|| {
            let reader = readers.join();
            while let Some(entry) = latest() {
                let (callback, called) = &*entry;
                while reader.enter(|section| {
                    let Some(freed) = callback.get(section) else { return false };
                    called.store(true, Relaxed);
                    assert!((0..100).all(|_| !freed.load(Relaxed)), "called after its removal");
                    true
                }) {}
            }
        });
        for next in (0..stress_count(100)).map(|_| Some(fresh())).chain([None]) {
            let entry = latest().unwrap();
            eventually("it is called", || entry.1.load(Relaxed) || hooks.is_finished());
            *current.lock().unwrap() = next;
            entry.0.take().unwrap().store(true, Relaxed);
        }
    });
}

#[test]
fn no_callback_runs_after_its_removal() {
    remove_under_fire();
}

#[test]
fn no_callback_runs_after_its_removal_with_membarrier() {
    isolated(|| {
        os::enable_asymmetric_fences();
        remove_under_fire();
    });
}
