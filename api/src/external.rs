//! A tracer's own ids, attached to the work that a thread does.

use crate::Error;
use crate::sharing::service;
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
    key: u64,
    this_thread: PhantomData<*const ()>,
}

impl ExternalCorrelation {
    /// Pushes `id`, and takes it off the stack when the result is dropped. Results may be dropped
    /// in any order: the innermost id that is left is the one that records get.
    pub fn scope(id: u64) -> Result<Self, Error> {
        service().push_external(id).map(|key| Self { key, this_thread: PhantomData })
    }

    /// Pushes `id` on this thread's stack, which all contexts share. It is at most 65,536 deep.
    pub fn push(id: u64) -> Result<(), Error> {
        service().push_external(id).map(drop)
    }

    /// Pops and returns this thread's innermost id.
    pub fn pop() -> Result<u64, Error> {
        service().pop_external()
    }
}

impl Drop for ExternalCorrelation {
    fn drop(&mut self) {
        let _ = service().remove_external(self.key);
    }
}
