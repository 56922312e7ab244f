//! The eventcount. A lost wake leaves a thread asleep, which loom reports as a deadlock.

use crate::support::{explore, explore_all};
use loom::sync::atomic::AtomicU32;
use loom::thread::{self, JoinHandle};
use ringtrace_buffers::Event;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
struct Counter {
    value: AtomicU32,
    changed: Event,
}

impl Counter {
    fn add(&self) {
        self.value.fetch_add(1, Relaxed);
        self.changed.notify();
    }

    fn wait_for(&self, value: u32) {
        assert!(self.changed.wait_until(None, || self.value.load(Relaxed) >= value));
    }

    fn spawn(self: &Arc<Self>, work: fn(&Self)) -> JoinHandle<()> {
        let counter = Arc::clone(self);
        thread::spawn(move || work(&counter))
    }
}

#[test]
fn a_sleeper_never_misses_its_wake() {
    explore_all(|| {
        let counter = Arc::new(Counter::default());
        let waker = counter.spawn(Counter::add);
        counter.wait_for(1);
        waker.join().unwrap();
    });
}

#[test]
fn a_sleeper_woken_too_early_is_woken_again() {
    explore(3, || {
        let counter = Arc::new(Counter::default());
        let wakers = [counter.spawn(Counter::add), counter.spawn(Counter::add)];
        counter.wait_for(2);
        wakers.into_iter().for_each(|waker| waker.join().unwrap());
    });
}

#[test]
fn one_wake_reaches_every_sleeper() {
    explore(3, || {
        let counter = Arc::new(Counter::default());
        let sleepers = [(); 2].map(|()| counter.spawn(|counter| counter.wait_for(1)));
        counter.add();
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}
