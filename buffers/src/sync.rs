//! The one place that chooses between the real primitives and loom's, so that the models run the
//! code that ships. What is public is for the protocols of ringtrace's other crates.

#[cfg(not(loom))]
pub use real::*;

#[cfg(loom)]
pub use model::*;

#[cfg(not(loom))]
mod real {
    pub(crate) use crate::os::{futex_wait, futex_wake_all, spawn};
    pub use crate::os::{heavy_fence, light_fence};
    pub(crate) use crossbeam_queue::SegQueue as Queue;
    pub(crate) use std::sync::Mutex;
    pub(crate) use std::sync::atomic::AtomicU32 as Futex;
    pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};

    /// Tells loom of accesses to memory that it does not own. Nothing in a real build.
    #[derive(Debug)]
    pub struct Shadow;

    impl Shadow {
        pub fn new(_cells: usize) -> Self {
            Self
        }
        #[inline]
        pub fn read(&self, _cells: std::ops::Range<usize>) {}
        #[inline]
        pub fn write(&self, _cells: std::ops::Range<usize>) {}
    }

    /// Lets another thread get on; `round` counts the calls of one wait.
    pub fn back_off(round: u32) {
        if round < 16 {
            std::thread::yield_now();
        } else {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    }
}

#[cfg(loom)]
mod model {
    use loom::cell::UnsafeCell;
    use loom::sync::Condvar;
    pub(crate) use loom::sync::Mutex;
    pub use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};
    use std::collections::VecDeque;
    use std::ops::Range;
    use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
    use std::time::Duration;

    #[derive(Debug)]
    pub struct Shadow(Vec<UnsafeCell<()>>);

    // SAFETY: the cells hold nothing. Sharing them is what lets loom report a race.
    unsafe impl Sync for Shadow {}

    impl Shadow {
        pub fn new(cells: usize) -> Self {
            Self((0..cells).map(|_| UnsafeCell::new(())).collect())
        }
        pub fn read(&self, cells: Range<usize>) {
            self.0[cells].iter().for_each(|cell| cell.with(|_| ()));
        }
        pub fn write(&self, cells: Range<usize>) {
            self.0[cells].iter().for_each(|cell| cell.with_mut(|_| ()));
        }
    }

    /// Promises no more than a lock-free queue must: a pop acquires what a push released, and a
    /// push that does not happen before a pop may be missed. A loom mutex would order far more.
    #[derive(Debug)]
    pub(crate) struct Queue<T> {
        pushes: AtomicU64,
        /// Only there so that loom tries rival pops in both orders.
        claims: AtomicU64,
        /// How many have been popped, and the rest. Loom does not see this lock.
        items: std::sync::Mutex<(u64, VecDeque<T>)>,
    }

    impl<T> Queue<T> {
        pub(crate) fn new() -> Self {
            Self { pushes: AtomicU64::new(0), claims: AtomicU64::new(0), items: Default::default() }
        }
        pub(crate) fn push(&self, value: T) {
            self.pushes.fetch_add(1, Release);
            self.items.lock().unwrap().1.push_back(value);
        }
        pub(crate) fn pop(&self) -> Option<T> {
            let pushes = self.pushes.load(Acquire);
            if self.popped() < pushes {
                self.claims.fetch_add(1, Relaxed);
            }
            let (popped, items) = &mut *self.items.lock().unwrap();
            (*popped < pushes).then(|| {
                *popped += 1;
                items.pop_front().unwrap()
            })
        }
        pub(crate) fn is_empty(&self) -> bool {
            self.pushes.load(Relaxed) <= self.popped()
        }
        fn popped(&self) -> u64 {
            self.items.lock().unwrap().0
        }
    }

    /// A futex word with the kernel's wait queue beside it.
    #[derive(Debug)]
    pub(crate) struct Futex {
        word: AtomicU32,
        queue: Mutex<()>,
        woken: Condvar,
    }

    impl Futex {
        pub(crate) fn new(value: u32) -> Self {
            Self { word: AtomicU32::new(value), queue: Mutex::new(()), woken: Condvar::new() }
        }
    }

    impl std::ops::Deref for Futex {
        type Target = AtomicU32;
        fn deref(&self) -> &AtomicU32 {
            &self.word
        }
    }

    /// Never times out, so a lost wake shows as a deadlock. To be repeatable, a model uses only
    /// deadlines that have passed already or that never come.
    pub(crate) fn futex_wait(futex: &Futex, expected: u32, _timeout: Option<Duration>) {
        let queue = futex.queue.lock().unwrap();
        if futex.word.load(Relaxed) == expected {
            drop(futex.woken.wait(queue));
        }
    }

    pub(crate) fn futex_wake_all(futex: &Futex) {
        let _queue = futex.queue.lock().unwrap();
        futex.woken.notify_all();
    }

    pub fn light_fence() {
        fence(SeqCst);
    }

    pub fn heavy_fence() {
        fence(SeqCst);
    }

    pub fn back_off(_round: u32) {
        loom::thread::yield_now();
    }

    pub(crate) fn spawn(_name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        loom::thread::spawn(run);
        Ok(())
    }
}
