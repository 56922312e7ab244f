//! State of which a process has one copy. It is made when a runtime first starts and is never
//! freed. A forked child abandons its parent's, locks and all.

use ringtrace_core::{KeepErrno, catch_panic};
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// The static behind one [`PerProcess`] type.
pub(crate) struct Storage<T> {
    /// Null, or a leaked box.
    state: AtomicPtr<T>,
    at_fork: Once,
}

impl<T> Storage<T> {
    pub(crate) const fn new() -> Self {
        Self { state: AtomicPtr::new(ptr::null_mut()), at_fork: Once::new() }
    }
}

/// Implemented by [`per_process`].
pub(crate) trait PerProcess: Default + Sync + 'static {
    fn storage() -> &'static Storage<Self>;

    /// `None` until a runtime has started in this process.
    #[inline]
    fn get() -> Option<&'static Self> {
        // SAFETY: a state is never freed. The acquire pairs with the release in `get_or_create`.
        unsafe { Self::storage().state.load(Acquire).as_ref() }
    }

    /// Only for installing, which the runtime does on one thread at a time.
    fn get_or_create() -> &'static Self {
        extern "C" fn abandon<T: PerProcess>() {
            T::storage().state.store(ptr::null_mut(), Relaxed);
        }
        if let Some(state) = Self::get() {
            return state;
        }
        Self::storage().at_fork.call_once(|| {
            // SAFETY: the handler is a plain function of a library that is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(abandon::<Self>)) };
        });
        let state = Box::leak(Box::<Self>::default());
        // Pairs with the acquire in `get`.
        Self::storage().state.store(state, Release);
        state
    }

    /// Runs our part of a hook, keeping its panics and its `errno` from the program.
    #[inline]
    fn with<R>(work: impl FnOnce(&'static Self) -> R) -> Option<R> {
        let state = Self::get()?;
        let _errno = KeepErrno::save();
        catch_panic(|| work(state))
    }
}

macro_rules! per_process {
    ($type:ty) => {
        impl $crate::process::PerProcess for $type {
            #[inline(always)]
            fn storage() -> &'static $crate::process::Storage<Self> {
                static STORAGE: $crate::process::Storage<$type> = $crate::process::Storage::new();
                &STORAGE
            }
        }
    };
}

pub(crate) use per_process;

/// A field through which one state uses that of a lower layer, which it makes if need be.
pub(crate) struct Uses<T: 'static>(&'static T);

impl<T: PerProcess> Default for Uses<T> {
    fn default() -> Self {
        Self(T::get_or_create())
    }
}

impl<T> Deref for Uses<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0
    }
}

/// A panic switches tracing off, so a poisoned lock has nothing more to protect.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
