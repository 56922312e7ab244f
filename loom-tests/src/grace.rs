//! Removing a callback while hooks run. Loom reports a use that is not ordered before the take.

use crate::support::explore_all;
use loom::cell::Cell;
use loom::sync::atomic::AtomicBool;
use loom::thread;
use ringtrace_buffers::{Reader, Readers, Revocable};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// Stands for a tool's callback and its data: the count of its calls.
type Callback = Revocable<Cell<u32>>;

fn callback() -> (Readers, Rc<Callback>) {
    let readers = Readers::default();
    let callback = Rc::new(Revocable::new(&readers, Cell::new(0)));
    (readers, callback)
}

/// Returns whether the callback was entered.
fn hook(reader: &Reader, callback: &Callback) -> bool {
    reader.enter(|section| callback.get(section).map(|calls| calls.set(calls.get() + 1)).is_some())
}

/// Takes the callback while `hooks` runs, and expects the count of calls that it returns.
fn remove_during(hooks: fn(&Reader, &Callback) -> u32) {
    let (readers, callback) = callback();
    let (reader, theirs) = (readers.join(), Rc::clone(&callback));
    // The reader outlives the take, so that its leaving orders nothing.
    let thread = thread::spawn(move || (hooks(&reader, &theirs), reader));
    let calls = callback.take().unwrap().get();
    assert_eq!(thread.join().unwrap().0, calls);
}

#[test]
fn removal_waits_for_a_running_hook() {
    explore_all(|| remove_during(|reader, callback| hook(reader, callback).into()));
}

#[test]
fn removal_may_take_the_next_section_for_the_end_of_the_last() {
    explore_all(|| {
        remove_during(|reader, callback| (0..2).map(|_| u32::from(hook(reader, callback))).sum());
    });
}

#[test]
fn a_nested_section_does_not_end_the_outer_one() {
    explore_all(|| {
        remove_during(|reader, callback| {
            reader.enter(|section| {
                let Some(calls) = callback.get(section) else { return 0 };
                reader.enter(|_| ());
                calls.set(1);
                1
            })
        });
    });
}

#[test]
fn a_thread_may_join_and_leave_during_removal() {
    explore_all(|| {
        let (readers, callback) = callback();
        let theirs = Rc::clone(&callback);
        let thread = thread::spawn(move || hook(&readers.join(), &theirs));
        let calls = callback.take().unwrap().get();
        assert_eq!(u32::from(thread.join().unwrap()), calls);
    });
}

#[test]
fn one_of_two_removers_gets_the_callback() {
    explore_all(|| {
        let (_, callback) = callback();
        let theirs = Rc::clone(&callback);
        let rival = thread::spawn(move || theirs.take().is_some());
        assert_ne!(callback.take().is_some(), rival.join().unwrap());
    });
}

#[test]
fn a_section_sees_the_change_or_is_waited_for() {
    explore_all(|| {
        let readers = Readers::default();
        let reader = readers.join();
        let shared = Rc::new((AtomicBool::new(true), Cell::new("data")));
        let theirs = Rc::clone(&shared);
        let thread = thread::spawn(move || {
            let (running, data) = &*theirs;
            reader.enter(|_| assert!(!running.load(Relaxed) || data.get() == "data"));
            reader
        });
        let (running, data) = &*shared;
        running.store(false, Relaxed);
        assert!(readers.wait(None));
        data.set("freed");
        thread.join().unwrap();
    });
}
