//! Switching tracing off against a publisher. One word stands for the table of interests.

use crate::support::{explore, explore_all};
use loom::cell::Cell;
use loom::thread;
use ringtrace_buffers::{InterestWord, OffSwitch, Readers};
use std::rc::Rc;

#[derive(Default)]
struct Table {
    switch: OffSwitch,
    word: InterestWord,
}

impl Table {
    fn publish(&self, value: u64) {
        self.switch.publish(|| self.word.set(value), || self.word.set(0));
    }

    fn switch_off_meanwhile(self: &Rc<Self>) -> thread::JoinHandle<bool> {
        let table = Rc::clone(self);
        thread::spawn(move || table.switch.switch_off(|| table.word.set(0)))
    }
}

#[test]
fn a_publisher_does_not_switch_tracing_on_again() {
    explore_all(|| {
        let table = Rc::<Table>::default();
        let switcher = table.switch_off_meanwhile();
        table.publish(1);
        assert!(switcher.join().unwrap());
        assert_eq!(table.word.get(), 0);
    });
}

/// Loom reports a write to the buffer that is not ordered before its destruction.
#[test]
fn no_hook_writes_to_a_buffer_that_is_destroyed_while_tracing_goes_off() {
    explore(3, || {
        let (table, readers) = (Rc::<Table>::default(), Readers::default());
        let is_destroyed = Rc::new(Cell::new(false));
        table.publish(1);
        let switcher = table.switch_off_meanwhile();
        let (reader, theirs, seen) = (readers.join(), Rc::clone(&table), Rc::clone(&is_destroyed));
        let hook = thread::spawn(move || {
            reader.enter(|_| assert!(theirs.word.get() == 0 || !seen.get()));
            reader
        });
        table.publish(0);
        readers.wait(None);
        is_destroyed.set(true);
        hook.join().unwrap();
        switcher.join().unwrap();
    });
}
