//! The handle of a buffer.

use crate::sharing::abi::Nanoseconds;
use crate::sharing::service::{Options, Stats};
use crate::sharing::{callbacks, other_host, service};
use crate::{Batch, BufferOptions, BufferStats, Error};
use ringtrace_core::control;
use std::time::Duration;

/// A callback that records are delivered to, and a ring for each thread that writes them.
///
/// The handle is a number: dropping it does nothing, and after [`Buffer::destroy`] every copy
/// gives [`Error::BufferNotFound`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer(pub(crate) u64);

impl Buffer {
    /// Makes a buffer. `callback` runs on a flusher thread, one batch at a time, and the runtime
    /// calls that it makes are not traced. If it panics it is not called again. Kernels that it
    /// launches are traced like any others.
    ///
    /// ```
    /// use ringtrace::{Buffer, BufferOptions, OnFull};
    ///
    /// let options = BufferOptions::default().size(4 << 20).on_full(OnFull::Discard);
    /// let buffer = Buffer::new(options, |batch| eprintln!("{} lost", batch.dropped()))?;
    /// assert_eq!(buffer.stats()?.dropped, 0);
    /// buffer.destroy()?;
    /// # Ok::<(), ringtrace::Error>(())
    /// ```
    pub fn new(
        options: BufferOptions,
        callback: impl FnMut(&Batch<'_>) + Send + 'static,
    ) -> Result<Self, Error> {
        let made = match other_host() {
            Some(host) => {
                host.create_buffer(&Options::of(&options), callbacks::wrap_consumer(callback))
            }
            None => control::create_buffer(options, callback),
        };
        made.map(Self)
    }

    /// Returns once every record written before the call has been delivered, with those of the
    /// kernels that had finished by then.
    ///
    /// Fails with [`Error::TimedOut`] if that takes longer than `timeout`, and with
    /// [`Error::InCallback`] inside any callback.
    pub fn flush(self, timeout: Duration) -> Result<(), Error> {
        service().flush_buffer(self.0, timeout.into())
    }

    /// Changes the [interval](BufferOptions::interval), such as to let the flusher sleep while the
    /// buffer's contexts are stopped. It does not wait, so it may be called inside a callback.
    pub fn set_interval(self, interval: Option<Duration>) -> Result<(), Error> {
        service().set_buffer_interval(self.0, interval.map(Nanoseconds::from).into())
    }

    /// What the buffer has lost so far.
    pub fn stats(self) -> Result<BufferStats, Error> {
        service().buffer_stats(self.0).map(Stats::get)
    }

    /// Delivers what is left, drops the callback, and removes the routes of stopped contexts
    /// that lead here. It waits for as long as the callback takes.
    ///
    /// Fails with [`Error::ConfigurationLocked`] while a running context routes here, and with
    /// [`Error::InCallback`] inside any callback.
    pub fn destroy(self) -> Result<(), Error> {
        service().destroy_buffer(self.0)
    }

    /// The handle as a number, never 0, for passing through C.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The reverse of [`Buffer::to_raw`]. Any other number names no buffer.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }
}
