//! The orders and races that a real runtime cannot be made to show on demand.

use super::{Change, Change::*, Executable, Registry};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

type Log = Arc<Mutex<Vec<(&'static str, Change, u64)>>>;

fn new() -> (&'static Registry, Log) {
    (Box::leak(Box::default()), Log::default())
}

fn freeze(registry: &Registry, handle: u64) {
    registry.announce(Arc::new(Executable { handle, code_objects: Vec::new() }));
}

fn destroy(registry: &Registry, handle: u64) {
    registry.unlist(|it| it.handle == handle).iter().for_each(|it| registry.retire(it));
}

/// Adds a callback that logs, and then does `also`.
fn watch(
    registry: &Registry,
    log: &Log,
    name: &'static str,
    also: impl Fn(Change, u64) + Send + Sync + 'static,
) -> u64 {
    let log = Arc::clone(log);
    let callback = move |change, executable: &Executable| {
        log.lock().unwrap().push((name, change, executable.handle));
        also(change, executable.handle);
    };
    registry.add(Arc::new(callback), None).unwrap()
}

#[test]
fn a_callback_added_during_a_freeze_is_told_once_and_in_its_turn() {
    let (registry, log) = new();
    let inner = Arc::clone(&log);
    watch(registry, &log, "first", move |change, _| {
        if change == Created {
            watch(registry, &inner, "third", |_, _| {});
        }
    });
    watch(registry, &log, "second", |_, _| {});
    freeze(registry, 1);
    destroy(registry, 1);
    let names: Vec<_> = log.lock().unwrap().iter().map(|event| event.0).collect();
    assert_eq!(names, ["first", "second", "third", "third", "second", "first"]);
}

#[test]
fn a_callback_may_destroy_what_it_is_told_of_and_what_it_is_yet_to_be() {
    let (registry, log) = new();
    (1..=3).for_each(|handle| freeze(registry, handle));
    watch(registry, &log, "", move |change, handle| {
        if (change, handle) == (Created, 1) {
            destroy(registry, 2);
            destroy(registry, 1);
        }
    });
    assert_eq!(*log.lock().unwrap(), [("", Created, 1), ("", Destroyed, 1), ("", Created, 3)]);
}

#[test]
fn a_removal_waits_for_the_call_under_way_and_drops_the_callback() {
    let (registry, log) = new();
    let ((entered, has_entered), finished) = (channel(), Arc::new(Mutex::new(false)));
    let flag = Arc::clone(&finished);
    let id = watch(registry, &log, "", move |_, _| {
        entered.send(()).unwrap();
        thread::sleep(Duration::from_millis(50));
        *flag.lock().unwrap() = true;
    });
    let freezer = thread::spawn(move || freeze(registry, 1));
    has_entered.recv().unwrap();
    registry.remove(id);
    assert!(*finished.lock().unwrap() && Arc::strong_count(&finished) == 1);
    freezer.join().unwrap();
    destroy(registry, 1);
    assert_eq!(*log.lock().unwrap(), [("", Created, 1)]);
}

#[test]
fn a_callback_that_panics_is_dropped_and_pins_nothing() {
    let (registry, log) = new();
    watch(registry, &log, "bad", |_, _| panic!("on purpose"));
    watch(registry, &log, "good", |_, _| {});
    freeze(registry, 1);
    let iteration = thread::spawn(move || registry.for_each(|_| panic!("on purpose")));
    assert!(iteration.join().is_err());
    destroy(registry, 1);
    let expected = [("bad", Created, 1), ("good", Created, 1), ("good", Destroyed, 1)];
    assert_eq!(*log.lock().unwrap(), expected);
}
