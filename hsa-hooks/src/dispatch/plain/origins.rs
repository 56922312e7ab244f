//! Who reserved each held slot. The thread that rings the doorbell may be another.

use ringtrace_core::{KeepErrno, Origin, clock};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;

struct Reservation {
    first: u64,
    end: u64,
    origin: Origin,
}

/// Most launches are published before the next is reserved, and so use only the first three fields.
#[derive(Default)]
pub(super) struct Origins {
    /// The latest reservation. An `end` of 0 is none.
    first: Cell<u64>,
    end: Cell<u64>,
    origin: Cell<Origin>,
    /// Those before it, oldest first.
    earlier: RefCell<VecDeque<Reservation>>,
    any_earlier: Cell<bool>,
    /// What was last found among those.
    found: Cell<Origin>,
}

impl Origins {
    #[inline(always)]
    pub(super) fn push(&self, slots: Range<u64>, origin: impl FnOnce() -> Origin) {
        if self.end.get() != 0 {
            self.keep_latest(slots.start);
        }
        self.first.set(slots.start);
        self.end.set(slots.end);
        self.origin.set(origin());
    }

    /// `next` is where the next reservation begins, which is lower if the index was moved back.
    #[cold]
    fn keep_latest(&self, next: u64) {
        let _errno = KeepErrno::save();
        let mut earlier = self.earlier.borrow_mut();
        earlier.push_back(Reservation {
            first: self.first.get(),
            end: self.end.get(),
            origin: self.origin.get(),
        });
        while earlier.back().is_some_and(|reservation| reservation.first >= next) {
            earlier.pop_back();
        }
        if let Some(last) = earlier.back_mut() {
            last.end = last.end.min(next);
        }
        self.any_earlier.set(true);
    }

    /// Slots are asked for in order. One that nobody is known to have reserved has thread 0.
    #[inline(always)]
    pub(super) fn of(&self, index: u64) -> &Cell<Origin> {
        if self.first.get() <= index && index < self.end.get() {
            &self.origin
        } else {
            self.earlier_of(index)
        }
    }

    #[cold]
    fn earlier_of(&self, index: u64) -> &Cell<Origin> {
        self.forget_earlier(index);
        self.found.set(match self.earlier.borrow().front() {
            Some(oldest) if oldest.first <= index => oldest.origin,
            _ => Origin { tick: clock::now(), ..Origin::default() },
        });
        &self.found
    }

    #[inline(always)]
    pub(super) fn forget_before(&self, index: u64) {
        if self.end.get() <= index {
            self.end.set(0);
        }
        if self.any_earlier.get() {
            self.forget_earlier(index);
        }
    }

    #[cold]
    fn forget_earlier(&self, index: u64) {
        let mut earlier = self.earlier.borrow_mut();
        while earlier.front().is_some_and(|oldest| oldest.end <= index) {
            earlier.pop_front();
        }
        self.any_earlier.set(!earlier.is_empty());
    }

    pub(super) fn clear(&self) {
        self.forget_before(u64::MAX);
    }
}
