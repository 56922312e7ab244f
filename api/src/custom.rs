//! Kinds of a tracer's own, written on the same path as the built-in ones.

use crate::{Error, Kind, Pod, Record, Zeroable};
use ringtrace_core::wire::Head;
use ringtrace_core::{Interest, clock, control, emit, interest, own_origin};
use std::marker::PhantomData;

/// A kind whose records carry a `T`. Up to 16 bytes of it fit in one 64-byte slot.
///
/// A `#[repr(C)]` struct can derive [`Pod`] and [`Zeroable`] with no other dependency, given
/// `#[bytemuck(crate = "ringtrace")]`.
///
/// ```
/// use ringtrace::{Buffer, BufferOptions, Context, CustomKind};
/// use std::{sync::mpsc, time::Duration};
///
/// let loads = CustomKind::<u64>::register("LOAD", &["read", "decode"])?;
/// let (sender, sizes) = mpsc::channel();
/// let buffer = Buffer::new(BufferOptions::default(), move |batch| {
///     batch.records().filter_map(|record| loads.read(&record)).for_each(|size| {
///         let _ = sender.send(size);
///     });
/// })?;
/// let context = Context::new();
/// context.route(loads.kind(), buffer)?;
/// context.start()?;
///
/// loads.write(0, &4096)?;
/// let mut decoding = loads.span(1, 0)?;
/// decoding.payload = 65536;
/// drop(decoding);
///
/// context.flush(Duration::from_secs(5))?;
/// assert_eq!(sizes.try_iter().collect::<Vec<_>>(), [4096, 65536]);
/// # Ok::<(), ringtrace::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CustomKind<T> {
    raw: RawKind,
    payload: PhantomData<fn(T) -> T>,
}

impl<T: Pod> CustomKind<T> {
    /// Registers a kind, as [`RawKind::register`] does.
    pub fn register(name: &str, operations: &[&str]) -> Result<Self, Error> {
        Ok(Self { raw: RawKind::register(name, operations, size_of::<T>())?, payload: PhantomData })
    }

    /// The kind, for routing it.
    pub fn kind(&self) -> Kind {
        self.raw.kind
    }

    /// Writes a record of this instant, if any running context wants it.
    #[inline]
    pub fn write(&self, operation: u16, payload: &T) -> Result<(), Error> {
        self.raw.begin(operation)?.emit(None, bytemuck::bytes_of(payload));
        Ok(())
    }

    /// Begins a record that ends, and is written, when the result is dropped.
    #[inline]
    pub fn span(&self, operation: u16, payload: T) -> Result<Span<T>, Error> {
        Ok(Span { raw: self.raw.begin(operation)?, payload })
    }

    /// The payload of `record`, if it is of this kind.
    #[inline]
    pub fn read(&self, record: &Record<'_>) -> Option<T> {
        let ours = record.kind() == self.kind();
        ours.then(|| bytemuck::try_pod_read_unaligned(record.payload()).ok())?
    }
}

/// A record that has begun. It keeps the ids of the thread that began it, wherever it is dropped.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span<T: Pod> {
    /// What the record will carry.
    pub payload: T,
    raw: RawSpan,
}

impl<T: Pod> Drop for Span<T> {
    #[inline]
    fn drop(&mut self) {
        self.raw.emit(Some(clock::now), bytemuck::bytes_of(&self.payload));
    }
}

/// A kind whose payload's size is known only at run time. [`CustomKind`] is the typed form.
#[derive(Clone, Copy, Debug)]
pub struct RawKind {
    kind: Kind,
    operations: u16,
    payload_bytes: u32,
}

impl RawKind {
    /// Registers a kind for the life of the process; its operations are numbered from 0.
    /// Registering the very same one again gives the same kind.
    ///
    /// A process has at most 192 such kinds, each with up to 1,024 operations, names of up to 255
    /// bytes and a payload of up to 8,144.
    pub fn register(name: &str, operations: &[&str], payload_bytes: usize) -> Result<Self, Error> {
        crate::catalog();
        Self::find(control::register_kind(name, operations, payload_bytes)?)
    }

    /// A kind that has been registered.
    #[inline]
    pub fn find(kind: Kind) -> Result<Self, Error> {
        let info = crate::catalog().kind(kind).ok_or(Error::KindNotFound)?;
        if !kind.is_custom() {
            return Err(Error::InvalidArgument(
                "only a kind that a tracer registered can be written",
            ));
        }
        Ok(Self {
            kind,
            operations: info.operations.len() as u16,
            payload_bytes: info.payload_bytes,
        })
    }

    /// The kind, for routing it.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Writes a record of this instant, if any running context wants it.
    #[inline]
    pub fn write(&self, operation: u16, payload: &[u8]) -> Result<(), Error> {
        self.check_size(payload)?;
        self.begin(operation)?.emit(None, payload);
        Ok(())
    }

    /// Begins a record, which [`RawKind::end`] writes.
    #[inline]
    pub fn begin(&self, operation: u16) -> Result<RawSpan, Error> {
        if operation >= self.operations {
            return Err(Error::OperationNotFound);
        }
        let mut span = RawSpan { kind: self.kind.0, operation, ..RawSpan::zeroed() };
        // Asked again afterwards: in a forked child, the first use restarts the tracers.
        if interest(self.kind, operation).is_some() {
            let origin = own_origin();
            span.interest = interest(self.kind, operation).map_or(0, Interest::to_bits);
            (span.thread, span.correlation) = (origin.thread, origin.correlation);
            (span.external, span.start) = (origin.external, origin.tick);
        }
        Ok(span)
    }

    /// Ends a record that [`RawKind::begin`] began, and writes it.
    #[inline]
    pub fn end(&self, span: RawSpan, payload: &[u8]) -> Result<(), Error> {
        self.check_size(payload)?;
        if span.kind() != self.kind || span.operation >= self.operations {
            return Err(Error::InvalidArgument("the span was not begun by this kind"));
        }
        span.emit(Some(clock::now), payload);
        Ok(())
    }

    fn check_size(&self, payload: &[u8]) -> Result<(), Error> {
        let problem =
            Error::InvalidArgument("the payload must have the size that the kind registered");
        (payload.len() == self.payload_bytes as usize).then_some(()).ok_or(problem)
    }
}

/// A record that has begun, as plain data that can pass through C. It may grow, to 64 bytes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
#[must_use = "a span is written only when it is ended"]
pub struct RawSpan {
    /// Zero if nobody wanted it.
    interest: u64,
    correlation: u64,
    external: u64,
    start: u64,
    thread: u32,
    kind: u16,
    operation: u16,
}

impl RawSpan {
    /// The kind that began it.
    pub fn kind(&self) -> Kind {
        Kind(self.kind)
    }

    /// Ends at the tick that `end` reads, or else where it began.
    #[inline]
    fn emit(&self, end: Option<fn() -> u64>, payload: &[u8]) {
        let Some(began) = Interest::from_bits(self.interest) else { return };
        let Self { thread, correlation, external, start, .. } = *self;
        let end = end.map_or(start, |now| now());
        let head = Head {
            thread,
            correlation,
            external,
            start,
            end,
            ..Head::new(self.kind(), self.operation, 0)
        };
        emit(began, head, &(), payload);
    }
}
