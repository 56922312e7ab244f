//! Each thread's stack of external correlation ids. Its top is the id that records get.

use super::emit::{emit, origin};
use super::interest::interest;
use super::thread::{self, Thread};
use crate::operations::external::{POP, PUSH};
use crate::{Error, Kind};

/// The deepest that they may nest.
const MAX_DEPTH: usize = 1 << 16;

const INTERRUPTED: Error =
    Error::InvalidArgument("this call has interrupted another on its thread");

#[derive(Default)]
pub(crate) struct Externals {
    /// Each id, with the key of its push.
    stack: Vec<(u64, u64)>,
    pushes: u32,
}

/// Makes `id` the external correlation id of all that this thread does until the pop. Returns a key
/// for [`remove_external`].
pub fn push_external(id: u64) -> Result<u64, Error> {
    let thread = thread::current().ok_or(INTERRUPTED)?;
    let mut externals = thread.externals.try_borrow_mut().map_err(|_| INTERRUPTED)?;
    if externals.stack.len() >= MAX_DEPTH {
        return Err(Error::OutOfResources("external ids nest at most 65536 deep; pop each push"));
    }
    externals.pushes = externals.pushes.wrapping_add(1);
    // With the thread's id, so that a key from before a fork matches nothing in the child.
    let key = u64::from(thread.id) << 32 | u64::from(externals.pushes);
    externals.stack.push((id, key));
    thread.external.set(id);
    record(PUSH, id);
    Ok(key)
}

/// Ends this thread's innermost external correlation id, and returns it.
pub fn pop_external() -> Result<u64, Error> {
    let thread = thread::current().ok_or(INTERRUPTED)?;
    let mut externals = thread.externals.try_borrow_mut().map_err(|_| INTERRUPTED)?;
    let innermost = externals.stack.len().checked_sub(1);
    let index = innermost.ok_or(Error::InvalidArgument("this thread has pushed no external id"))?;
    Ok(remove_at(thread, &mut externals, index))
}

/// Ends the id whose push gave `key`, wherever it is in the stack, unless it has been popped.
pub fn remove_external(key: u64) {
    if let Some(thread) = thread::current()
        && let Ok(mut externals) = thread.externals.try_borrow_mut()
        && let Some(index) = externals.stack.iter().rposition(|&(_, other)| other == key)
    {
        remove_at(thread, &mut externals, index);
    }
}

fn remove_at(thread: &Thread, externals: &mut Externals, index: usize) -> u64 {
    let (id, _) = externals.stack.remove(index);
    thread.external.set(externals.stack.last().map_or(0, |&(id, _)| id));
    record(POP, id);
    id
}

fn record(operation: u16, id: u64) {
    if let Some(wanted) = interest(Kind::EXTERNAL_CORRELATION, operation) {
        let mut head = origin().head(Kind::EXTERNAL_CORRELATION, operation, 0);
        head.external = id;
        emit(wanted, head, &(), &[]);
    }
}
