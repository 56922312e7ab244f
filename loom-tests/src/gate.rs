//! The gate hands the real write index back and forth. Loom reports an access that is not ordered.

use crate::protocols::gate::Gate;
use crate::support::explore_all;
use loom::cell::Cell;
use loom::thread;
use std::rc::Rc;

/// Runs `hook` on another thread, beside `switch`. The cell stands for the real index.
fn race(is_closed: bool, hook: fn(&Gate, &Cell<u32>), switch: fn(&Gate, &Cell<u32>)) {
    let shared = Rc::new((Gate::default(), Cell::new(0)));
    if is_closed {
        shared.0.close();
    }
    let theirs = Rc::clone(&shared);
    let thread = thread::spawn(move || hook(&theirs.0, &theirs.1));
    switch(&shared.0, &shared.1);
    thread.join().unwrap();
}

fn add_if_open(gate: &Gate, index: &Cell<u32>) {
    if let Some(_pass) = gate.pass(0) {
        index.set(index.get() + 1);
    }
}

fn store_and_open(gate: &Gate, index: &Cell<u32>) {
    index.set(5);
    gate.open();
}

#[test]
fn a_drained_gate_has_no_call_under_way() {
    explore_all(|| {
        race(false, add_if_open, |gate, index| {
            gate.close();
            if gate.is_drained() {
                index.set(5);
            }
        });
    });
}

#[test]
fn a_pass_sees_the_index_that_was_given_back() {
    explore_all(|| race(true, add_if_open, store_and_open));
}

#[test]
fn so_does_a_hook_that_only_reads() {
    explore_all(|| {
        race(true, |gate, index| assert!(gate.is_closed() || index.get() == 5), store_and_open);
    });
}
