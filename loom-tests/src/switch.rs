//! Switching on and off while threads launch. Whatever the schedule, each thread gets a slot of its
//! own, every packet reaches the GPU, and none is changed once the GPU may have read it.

use crate::protocols::gate::Gate;
use crate::protocols::held_index::{HeldIndex, Mode, RealQueue};
use crate::protocols::switch::{Queues, Switch};
use crate::support::explore;
use loom::sync::Mutex;
use loom::sync::atomic::{AtomicBool, AtomicU64};
use loom::thread;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A queue with its hooks. The cells are notes for the assertions, and order nothing.
#[derive(Default)]
struct Machine {
    gate: Gate,
    switch: Switch,
    held: Mutex<HeldIndex>,
    write_index: AtomicU64,
    headers: [AtomicBool; 2],
    /// One past the highest doorbell.
    rung: Cell<u64>,
    timed: RefCell<Vec<u64>>,
    in_flight: Cell<bool>,
}

impl RealQueue for Machine {
    fn size(&self) -> u64 {
        64
    }

    fn read_index(&self) -> u64 {
        0
    }

    fn write_index(&self) -> u64 {
        self.write_index.load(Relaxed)
    }

    fn add_to_write_index(&self, count: u64) -> u64 {
        self.write_index.fetch_add(count, Relaxed)
    }

    fn store_write_index(&self, _index: u64) {
        unreachable!("no thread moves the index back");
    }

    fn ring(&self, index: u64) {
        assert!(index < self.write_index(), "a doorbell is past the real index");
        self.rung.set(self.rung.get().max(index + 1));
    }

    fn is_written(&self, index: u64) -> bool {
        self.headers[index as usize].load(Acquire)
    }

    fn reserved(&self, _slots: Range<u64>) {}

    fn inspect(&self, packets: Range<u64>, mode: Mode) {
        assert!(packets.start >= self.write_index().max(self.rung.get()), "the GPU may have it");
        if mode == Mode::Timing {
            self.timed.borrow_mut().extend(packets);
            self.in_flight.set(true);
        }
    }

    fn missed(&self, _count: u64) {
        panic!("a thread of the program was taken for a producer that bypasses us");
    }
}

impl Queues for Machine {
    fn set_mode(&self, mode: Mode) -> bool {
        let held = self.held.lock().unwrap();
        assert!(mode != Mode::Dormant || !self.in_flight.get(), "a signal's next use goes unseen");
        held.set_mode(self, mode);
        true
    }

    fn are_idle(&self) -> bool {
        !self.in_flight.get()
    }

    fn is_out_of_time(&self) -> bool {
        false
    }
}

impl Machine {
    /// As the hooks do it. Returns the packet's index.
    fn launch(&self) -> u64 {
        let index = match self.gate.pass(0) {
            Some(_pass) => self.add_to_write_index(1),
            None => {
                let held = self.held.lock().unwrap();
                held.update(self, |old| old + 1).unwrap_or_else(|| self.add_to_write_index(1))
            }
        };
        self.headers[index as usize].store(true, Release);
        if self.gate.is_closed() {
            let held = self.held.lock().unwrap();
            if !held.ring(self, index) {
                self.ring(index);
            }
        } else {
            self.ring(index);
        }
        index
    }

    fn set(&self, mode: Mode) -> bool {
        self.switch.set(mode, &self.gate, self)
    }

    /// Stops, and harvests for as long as that keeps it from finishing.
    fn stop(&self) {
        while !self.set(Mode::Dormant) {
            self.in_flight.set(false);
        }
    }
}

/// Runs `switch` beside `launchers` threads, from `mode`. It returns the index of its own launch,
/// if it makes one, so that there are two in all.
fn race(mode: Mode, launchers: usize, switch: fn(&Machine) -> Option<u64>) -> Rc<Machine> {
    let machine = Rc::new(Machine::default());
    assert!(machine.set(mode));
    let spawn = |_| {
        let machine = Rc::clone(&machine);
        thread::spawn(move || machine.launch())
    };
    let threads: Vec<_> = (0..launchers).map(spawn).collect();
    let mut indices = Vec::from_iter(switch(&machine));
    indices.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
    indices.sort_unstable();
    assert_eq!((indices, machine.write_index(), machine.rung.get()), (vec![0, 1], 2, 2));
    machine
}

#[test]
fn two_threads_that_share_a_queue_are_both_timed() {
    explore(3, || {
        let machine = race(Mode::Timing, 1, |machine| Some(machine.launch()));
        assert_eq!(*machine.timed.borrow(), [0, 1]);
    });
}

#[test]
fn a_launch_after_a_start_is_timed() {
    explore(4, || {
        race(Mode::Dormant, 1, |machine| {
            assert!(machine.set(Mode::Timing));
            let index = machine.launch();
            // It may be waiting behind the other thread's packet.
            let is_held = machine.held.lock().unwrap().has_held_slots();
            assert!(is_held || machine.timed.borrow().contains(&index));
            Some(index)
        });
    });
}

#[test]
fn a_launch_after_a_stop_gets_a_slot_of_its_own() {
    explore(4, || {
        race(Mode::Timing, 1, |machine| {
            machine.stop();
            Some(machine.launch())
        });
    });
}

#[test]
fn a_stop_rings_what_it_owes_to_two_threads() {
    explore(2, || {
        race(Mode::Timing, 2, |machine| {
            machine.stop();
            None
        });
    });
}

#[test]
fn a_launch_may_span_a_stop_and_the_next_start() {
    explore(3, || {
        race(Mode::Timing, 1, |machine| {
            machine.stop();
            assert!(machine.set(Mode::Timing));
            Some(machine.launch())
        });
    });
}

#[test]
fn two_launches_may_span_a_start_and_its_stop() {
    explore(2, || {
        race(Mode::Dormant, 2, |machine| {
            assert!(machine.set(Mode::Timing));
            machine.stop();
            None
        });
    });
}
