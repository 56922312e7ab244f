//! Grace periods: waiting until no thread can still be using something that was taken away.
//!
//! A reader's sequence number is odd while it is in a section. A waiter first publishes its
//! change, then waits for each reader whose number is odd. The fences are asymmetric, so a section
//! costs two plain stores.

use crate::sync::{AtomicBool, AtomicU64, Mutex, Shadow, back_off, heavy_fence, light_fence};
use crossbeam_utils::CachePadded;
use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};
use std::time::Instant;

/// Written only by its reader.
type Sequence = Arc<CachePadded<AtomicU64>>;

/// All the threads that may be in a section.
#[derive(Clone, Debug)]
pub struct Readers(Arc<Mutex<Vec<Sequence>>>);

impl Default for Readers {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Vec::new())))
    }
}

impl Readers {
    /// Adds a reader, for one thread.
    pub fn join(&self) -> Reader {
        let sequence = Arc::new(CachePadded::new(AtomicU64::new(0)));
        self.with_list(|list| list.push(Arc::clone(&sequence)));
        Reader { readers: self.clone(), sequence, one_thread: PhantomData }
    }

    /// Waits for the end of every section that may have missed what the caller wrote before.
    /// Returns false if `deadline` came first. Inside a section it would wait for itself.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        // Pairs with the fence in `Reader::enter`: we see the section, or it sees our change.
        heavy_fence();
        for sequence in self.with_list(|list| list.clone()) {
            let mut first_seen = None;
            for round in 0.. {
                // Pairs with the releases in `Reader::enter` and `Section::drop`.
                let now = sequence.load(Acquire);
                if now % 2 == 0 || *first_seen.get_or_insert(now) != now {
                    break;
                }
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return false;
                }
                back_off(round);
            }
        }
        true
    }

    fn with_list<R>(&self, work: impl FnOnce(&mut Vec<Sequence>) -> R) -> R {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// One thread's membership of [`Readers`].
#[derive(Debug)]
pub struct Reader {
    readers: Readers,
    sequence: Sequence,
    one_thread: PhantomData<Cell<()>>,
}

impl Reader {
    /// Runs `work` in a section. Sections nest.
    #[inline(always)]
    pub fn enter<R>(&self, work: impl FnOnce(&Section<'_>) -> R) -> R {
        let before = self.sequence.load(Relaxed);
        let section = Section { reader: self, after: before + 2 * (!before & 1) };
        // Pairs with the acquire in `Readers::wait`, which may see this store in place of the one
        // that ended our previous section.
        self.sequence.store(before | 1, Release);
        // Pairs with the fence in `Readers::wait`.
        light_fence();
        work(&section)
    }

    /// Ends the section that this thread is in, if any, so that waiters need not wait for it.
    ///
    /// # Safety
    /// The thread never returns to that section's work.
    pub unsafe fn abandon_section(&self) {
        drop(Section { reader: self, after: self.sequence.load(Relaxed).next_multiple_of(2) });
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.readers.with_list(|list| list.retain(|other| !Arc::ptr_eq(other, &self.sequence)));
    }
}

/// Proof that the thread is in a section.
#[derive(Debug)]
pub struct Section<'a> {
    reader: &'a Reader,
    /// Unchanged, and so still odd, for a nested section.
    after: u64,
}

impl Drop for Section<'_> {
    #[inline]
    fn drop(&mut self) {
        // Pairs with the acquire in `Readers::wait`: what we did in the section is over.
        self.reader.sequence.store(self.after, Release);
    }
}

/// A value, such as a callback, that can be taken back while readers still hold its container.
#[derive(Debug)]
pub struct Revocable<T> {
    readers: Readers,
    live: AtomicBool,
    taken: AtomicBool,
    value: UnsafeCell<Option<T>>,
    shadow: Shadow,
}

// SAFETY: readers share `&T`, and `take` moves the `T` out only after all of them have left.
unsafe impl<T: Send + Sync> Sync for Revocable<T> {}

impl<T> Revocable<T> {
    /// Wraps `value` for the sections of `readers`.
    pub fn new(readers: &Readers, value: T) -> Self {
        Self {
            readers: readers.clone(),
            live: AtomicBool::new(true),
            taken: AtomicBool::new(false),
            value: UnsafeCell::new(Some(value)),
            shadow: Shadow::new(1),
        }
    }

    /// The value, unless it has been revoked.
    #[inline]
    pub fn get<'s>(&'s self, section: &'s Section<'_>) -> Option<&'s T> {
        assert!(Arc::ptr_eq(&self.readers.0, &section.reader.readers.0));
        if !self.live.load(Relaxed) {
            return None;
        }
        self.shadow.read(0..1);
        // SAFETY: the section saw `live`, so `take` waits for its end.
        unsafe { (*self.value.get()).as_ref() }
    }

    /// Turns away later sections, without waiting for those under way.
    pub fn revoke(&self) {
        self.live.store(false, Relaxed);
    }

    /// Revokes the value, waits until nobody uses it, and returns it to the first caller.
    pub fn take(&self) -> Option<T> {
        self.revoke();
        self.readers.wait(None);
        if self.taken.swap(true, Relaxed) {
            return None;
        }
        self.shadow.write(0..1);
        // SAFETY: sections that saw `live` have ended, and `taken` admits one caller.
        unsafe { (*self.value.get()).take() }
    }
}
