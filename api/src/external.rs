//! A tracer's own ids, attached to the work that a thread does.

use crate::Error;
use std::marker::PhantomData;

/// Gives an id of the tracer's to every record that this thread makes, and to the kernels and
/// copies that it launches, until it is dropped. Ids nest, and 0 means none.
///
/// ```
/// let step = ringtrace::ExternalCorrelation::scope(42)?;
/// // Launch the kernels of step 42.
/// drop(step);
/// # Ok::<(), ringtrace::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the id is popped when this is dropped"]
pub struct ExternalCorrelation {
    this_thread: PhantomData<*const ()>,
}

impl ExternalCorrelation {
    /// Pushes `id`, and pops it when the result is dropped.
    pub fn scope(id: u64) -> Result<Self, Error> {
        Self::push(id).map(|()| Self { this_thread: PhantomData })
    }

    /// Pushes `id` on this thread's stack, which all contexts share. It is at most 65,536 deep.
    pub fn push(id: u64) -> Result<(), Error> {
        ringtrace_core::push_external(id)
    }

    /// Pops and returns this thread's innermost id.
    pub fn pop() -> Result<u64, Error> {
        ringtrace_core::pop_external()
    }
}

impl Drop for ExternalCorrelation {
    fn drop(&mut self) {
        // Fails only if the id was popped by hand, or pushed before a fork.
        let _ = Self::pop();
    }
}
