//! The types that pass between copies of this crate. Each has C's layout, and none makes one copy
//! free what another allocated.
//!
//! Any change here, in `callbacks.rs` or in `service.rs` needs a new
//! `VERSION` in `election.rs` once it has been released.

use crate::Error;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// A `&[T]`.
#[repr(C)]
pub(crate) struct Slice<'a, T> {
    first: *const T,
    length: usize,
    lifetime: PhantomData<&'a [T]>,
}

impl<'a, T> Slice<'a, T> {
    pub(crate) fn get(&self) -> &'a [T] {
        // SAFETY: the only way to make one is from a slice with this lifetime.
        unsafe { std::slice::from_raw_parts(self.first, self.length) }
    }
}

impl<'a> Slice<'a, u8> {
    pub(crate) fn text(&self) -> &'a str {
        std::str::from_utf8(self.get()).unwrap_or_default()
    }
}

impl<'a, T> From<&'a [T]> for Slice<'a, T> {
    fn from(slice: &'a [T]) -> Self {
        Self { first: slice.as_ptr(), length: slice.len(), lifetime: PhantomData }
    }
}

impl<'a> From<&'a str> for Slice<'a, u8> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl<T> Default for Slice<'_, T> {
    fn default() -> Self {
        Self::from(&[][..])
    }
}

/// An `Option<T>`.
#[repr(C)]
pub(crate) struct Maybe<T> {
    is_some: bool,
    value: T,
}

impl<T> Maybe<T> {
    pub(crate) fn get(&self) -> Option<&T> {
        self.is_some.then_some(&self.value)
    }
}

impl<T: Default> From<Option<T>> for Maybe<T> {
    fn from(option: Option<T>) -> Self {
        Self { is_some: option.is_some(), value: option.unwrap_or_default() }
    }
}

/// A `Duration`. One of five centuries or more is the longest that there is.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct Nanoseconds(u64);

impl Nanoseconds {
    pub(crate) fn get(&self) -> Duration {
        if self.0 == u64::MAX { Duration::MAX } else { Duration::from_nanos(self.0) }
    }
}

impl From<Duration> for Nanoseconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

/// A `Result<T, Error>`, or a panic. The text is the host's, which stays loaded.
#[repr(C)]
pub(crate) struct Outcome<T> {
    code: u32,
    text: Slice<'static, u8>,
    value: T,
}

const PANICKED: u32 = u32::MAX;

impl<T: Default> Outcome<T> {
    #[inline]
    pub(crate) fn of(work: impl FnOnce() -> Result<T, Error>) -> Self {
        let (code, text) = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => return Self { code: 0, text: Slice::default(), value },
            Ok(Err(Error::ContextNotFound)) => (1, ""),
            Ok(Err(Error::BufferNotFound)) => (2, ""),
            Ok(Err(Error::KindNotFound)) => (3, ""),
            Ok(Err(Error::OperationNotFound)) => (4, ""),
            Ok(Err(Error::AlreadyConfigured)) => (5, ""),
            Ok(Err(Error::ConfigurationLocked)) => (6, ""),
            Ok(Err(Error::InvalidArgument(text))) => (7, text),
            Ok(Err(Error::InCallback)) => (8, ""),
            Ok(Err(Error::TimedOut)) => (9, ""),
            Ok(Err(Error::OutOfResources(text))) => (10, text),
            Ok(Err(Error::NotHooked(text))) => (11, text),
            Ok(Err(_)) | Err(_) => (PANICKED, ""),
        };
        Self { code, text: text.into(), value: T::default() }
    }

    #[inline]
    pub(crate) fn get(self) -> Result<T, Error> {
        Err(match self.code {
            0 => return Ok(self.value),
            1 => Error::ContextNotFound,
            2 => Error::BufferNotFound,
            3 => Error::KindNotFound,
            4 => Error::OperationNotFound,
            5 => Error::AlreadyConfigured,
            6 => Error::ConfigurationLocked,
            7 => Error::InvalidArgument(self.text.text()),
            8 => Error::InCallback,
            9 => Error::TimedOut,
            10 => Error::OutOfResources(self.text.text()),
            11 => Error::NotHooked(self.text.text()),
            _ => continue_panic(),
        })
    }
}

/// A panic cannot pass between copies. The one that caught it has shown its message already.
fn continue_panic() -> ! {
    resume_unwind(Box::new(()))
}

/// Names the argument of a [`Closure`], which may borrow.
pub(crate) trait Argument: 'static {
    type Borrowed<'a>;
}

impl Argument for () {
    type Borrowed<'a> = ();
}

/// A `Box<dyn Fn(&mut A) + Send + Sync>`, which its own copy calls and drops.
#[repr(C)]
pub(crate) struct Closure<A: Argument> {
    data: *mut (),
    /// Returns false if it panicked.
    call: unsafe extern "C" fn(*mut (), &mut A::Borrowed<'_>) -> bool,
    drop: unsafe extern "C" fn(*mut ()),
}

// SAFETY: `data` is a box of a function that is `Send`.
unsafe impl<A: Argument> Send for Closure<A> {}
// SAFETY: `data` is a box of a function that is `Sync`, and is only shared until the drop.
unsafe impl<A: Argument> Sync for Closure<A> {}

impl<A: Argument> Closure<A> {
    pub(crate) fn new<F: Fn(&mut A::Borrowed<'_>) + Send + Sync + 'static>(function: F) -> Self {
        unsafe extern "C" fn call<A: Argument, F: Fn(&mut A::Borrowed<'_>)>(
            data: *mut (),
            argument: &mut A::Borrowed<'_>,
        ) -> bool {
            // SAFETY: `data` is the box of an `F`, which lives until `drop_box`.
            let function = unsafe { &*data.cast::<F>() };
            // The panic is leaked because its destructor could panic too.
            catch_unwind(AssertUnwindSafe(|| function(argument))).map_err(std::mem::forget).is_ok()
        }
        unsafe extern "C" fn drop_box<F>(data: *mut ()) {
            // SAFETY: `data` is the box of an `F`, and this is its last use.
            let function = unsafe { Box::from_raw(data.cast::<F>()) };
            let _ = catch_unwind(AssertUnwindSafe(|| drop(function))).map_err(std::mem::forget);
        }
        Self {
            data: Box::into_raw(Box::new(function)).cast(),
            call: call::<A, F>,
            drop: drop_box::<F>,
        }
    }

    /// Panics if the function does.
    #[inline]
    pub(crate) fn call(&self, argument: &mut A::Borrowed<'_>) {
        // SAFETY: `new` made `call` for this `data`, and the library of both stays loaded.
        if !unsafe { (self.call)(self.data, argument) } {
            continue_panic();
        }
    }
}

impl Closure<()> {
    /// One whose first call runs `function`.
    pub(crate) fn once(function: impl FnOnce() + Send + 'static) -> Self {
        let function = Mutex::new(Some(function));
        Self::new(move |_: &mut ()| {
            let taken = function.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(function) = taken {
                function();
            }
        })
    }
}

impl<A: Argument> Drop for Closure<A> {
    fn drop(&mut self) {
        // SAFETY: `new` made `drop` for this `data`, which is not used again.
        unsafe { (self.drop)(self.data) };
    }
}

/// A `&mut impl FnMut(&[u8])`, which must not panic. It is how the host gives bytes of any length.
#[repr(C)]
pub(crate) struct Borrowed<'a> {
    data: *mut (),
    call: unsafe extern "C" fn(*mut (), Slice<'_, u8>),
    lifetime: PhantomData<&'a mut ()>,
}

impl<'a> Borrowed<'a> {
    pub(crate) fn new<F: FnMut(&[u8])>(function: &'a mut F) -> Self {
        unsafe extern "C" fn call<F: FnMut(&[u8])>(data: *mut (), bytes: Slice<'_, u8>) {
            // SAFETY: `data` is the `F` that is borrowed for as long as the `Borrowed` lives.
            unsafe { (*data.cast::<F>())(bytes.get()) }
        }
        Self { data: std::ptr::from_mut(function).cast(), call: call::<F>, lifetime: PhantomData }
    }

    pub(crate) fn call(&mut self, bytes: &[u8]) {
        // SAFETY: `new` made `call` for this `data`, and `&mut self` makes the use exclusive.
        unsafe { (self.call)(self.data, bytes.into()) }
    }
}
