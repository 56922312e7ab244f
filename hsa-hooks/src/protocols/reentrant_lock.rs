//! A lock that its holder may take again, and that a thread can give up waiting for.
//!
//! Tracers' callbacks run under a queue's lock, and may use that queue or start a context.

use ringtrace_buffers::os::KeepErrno;
use ringtrace_buffers::sync::{AtomicU64, back_off};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

/// How often a waiter looks before it gives up its core. A launch holds the lock for less time.
const SPINS: u32 = if cfg!(loom) { 0 } else { 100 };

#[derive(Default)]
pub(crate) struct ReentrantLock<T> {
    /// The holder's [`thread_id`], or 0.
    holder: AtomicU64,
    value: T,
}

// SAFETY: only the thread that holds the lock reaches the value, and a guard stays on its thread.
unsafe impl<T: Send> Sync for ReentrantLock<T> {}

pub(crate) struct Guard<'a, T> {
    lock: &'a ReentrantLock<T>,
    /// This thread held the lock already.
    pub(crate) is_nested: bool,
    one_thread: PhantomData<*const ()>,
}

impl<T> ReentrantLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { holder: AtomicU64::new(0), value }
    }

    /// The error is the holder.
    #[inline(always)]
    fn take(&self) -> Result<u64, u64> {
        // Pairs with the release when a guard is dropped.
        self.holder.compare_exchange(0, thread_id(), Acquire, Relaxed)
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        let is_nested = match self.take() {
            Ok(_) => false,
            Err(holder) if holder == thread_id() => true,
            Err(_) => return None,
        };
        Some(Guard { lock: self, is_nested, one_thread: PhantomData })
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        let is_nested = self.take().is_err() && self.lock_busy();
        Guard { lock: self, is_nested, one_thread: PhantomData }
    }

    /// Returns whether this thread held it already.
    #[cold]
    fn lock_busy(&self) -> bool {
        loop {
            match self.take() {
                Ok(_) => return false,
                Err(holder) if holder == thread_id() => return true,
                Err(_) => _ = self.wait_until_free(None),
            }
        }
    }

    /// `None` if another thread still has it at the deadline.
    pub(crate) fn lock_until(&self, deadline: Instant) -> Option<Guard<'_, T>> {
        loop {
            if let Some(guard) = self.try_lock() {
                return Some(guard);
            }
            if !self.wait_until_free(Some(deadline)) {
                return None;
            }
        }
    }

    #[cold]
    fn wait_until_free(&self, deadline: Option<Instant>) -> bool {
        let _errno = KeepErrno::save();
        let mut round = 0u32;
        while self.holder.load(Relaxed) != 0 {
            match round.checked_sub(SPINS) {
                None => std::hint::spin_loop(),
                Some(_) if deadline.is_some_and(|at| Instant::now() >= at) => return false,
                Some(pauses) => back_off(pauses),
            }
            round = round.saturating_add(1);
        }
        true
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.lock.value
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_nested {
            // Pairs with the acquire in `take`.
            self.lock.holder.store(0, Release);
        }
    }
}

/// Never 0, and different for each living thread.
#[cfg(not(loom))]
#[inline(always)]
fn thread_id() -> u64 {
    let control_block: u64;
    // SAFETY: by the x86-64 ABI, the first word of a thread's control block is its own address.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) control_block, options(pure, nomem, nostack, preserves_flags));
    }
    control_block
}

#[cfg(loom)]
fn thread_id() -> u64 {
    loom::thread_local!(static BYTE: Box<u8> = Box::new(0));
    BYTE.with(|byte| std::ptr::from_ref(&**byte).addr() as u64)
}
