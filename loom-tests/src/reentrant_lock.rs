//! The lock of a queue. Loom reports an access to the cell that it does not order.

use crate::protocols::reentrant_lock::ReentrantLock;
use crate::support::explore_all;
use loom::cell::Cell;
use loom::thread;
use std::rc::Rc;

#[test]
fn a_nested_guard_does_not_end_the_outer_one() {
    explore_all(|| {
        let lock = Rc::new(ReentrantLock::new(Cell::new(0)));
        let theirs = Rc::clone(&lock);
        let thread = thread::spawn(move || {
            let outer = theirs.lock();
            assert!(!outer.is_nested && theirs.lock().is_nested);
            outer.set(outer.get() + 1);
        });
        let count = lock.lock();
        count.set(count.get() + 1);
        drop(count);
        thread.join().unwrap();
        assert_eq!(lock.lock().get(), 2);
    });
}
