//! Kinds of a tracer's own, written on the same path as the built-in ones.

use crate::sharing::{other_host, service};
use crate::{Definition, Error, FieldInfo, Kind, KindInfo, OperationInfo, Pod, Record, Zeroable};
use ringtrace_core::wire::{Head, MAX_PAYLOAD, flag};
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

    /// The same for a kind whose fields have names and types, which the report and the exports
    /// show. [`fields!`](crate::fields!) describes those of a struct.
    pub fn register_with_fields(
        name: &str,
        operations: &[&str],
        fields: &[FieldInfo],
    ) -> Result<Self, Error> {
        let raw = RawKind::register_with_fields(name, operations, size_of::<T>(), fields)?;
        Ok(Self { raw, payload: PhantomData })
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

    /// The same for a record with text, or with times of the caller's.
    pub fn write_with(
        &self,
        operation: u16,
        payload: &T,
        details: Details<'_>,
    ) -> Result<(), Error> {
        self.raw.write_with(operation, bytemuck::bytes_of(payload), details)
    }

    /// Begins a record that ends, and is written, when the result is dropped.
    #[inline]
    pub fn span(&self, operation: u16, payload: T) -> Result<Span<T>, Error> {
        Ok(Span { kind: self.raw, raw: self.raw.begin(operation)?, payload })
    }

    /// The payload of `record`, if it is of this kind.
    #[inline]
    pub fn read(&self, record: &Record<'_>) -> Option<T> {
        if record.kind() != self.kind() {
            return None;
        }
        record.payload().get(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }
}

/// A record that has begun. It keeps the ids of the thread that began it, wherever it is dropped.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span<T: Pod> {
    /// What the record will carry.
    pub payload: T,
    kind: RawKind,
    raw: RawSpan,
}

impl<T: Pod> Span<T> {
    /// Ends it now, with text or with times of the caller's. If those are refused, it is written
    /// without them.
    pub fn end_with(mut self, details: Details<'_>) -> Result<(), Error> {
        self.kind.end_with(self.raw, bytemuck::bytes_of(&self.payload), details)?;
        self.raw = RawSpan::default();
        Ok(())
    }
}

impl<T: Pod> Drop for Span<T> {
    #[inline]
    fn drop(&mut self) {
        self.raw.emit(Some(clock::now), bytemuck::bytes_of(&self.payload));
    }
}

/// What a record of a tracer's kind may have besides its payload.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Details<'a> {
    text: &'a [u8],
    times_ns: Option<(u64, u64)>,
}

impl<'a> Details<'a> {
    /// Text for the kind's [trailing text](FieldInfo::trailing_text). With the payload it may have
    /// up to 8,144 bytes.
    pub fn text(self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { text: text.as_ref(), ..self }
    }

    /// When it happened, in nanoseconds of [`CLOCK_BOOTTIME`](crate::clock::boottime_ns). It must be
    /// over by the time that it is written.
    pub fn times(self, start_ns: u64, end_ns: u64) -> Self {
        Self { times_ns: Some((start_ns, end_ns)), ..self }
    }
}

/// A kind whose payload's size is known only at run time. [`CustomKind`] is the typed form.
#[derive(Clone, Copy, Debug)]
pub struct RawKind {
    kind: Kind,
    operations: u16,
    payload_bytes: u32,
    has_text: bool,
}

impl RawKind {
    /// Registers a kind for the life of the process; its operations are numbered from 0.
    /// Registering the very same one again gives the same kind.
    ///
    /// A process has at most 192 such kinds, each with up to 1,024 operations, names of up to 255
    /// bytes and a payload of up to 8,144.
    pub fn register(name: &str, operations: &[&str], payload_bytes: usize) -> Result<Self, Error> {
        Self::register_with_fields(name, operations, payload_bytes, &[])
    }

    /// The same for a kind with up to 64 named fields.
    pub fn register_with_fields(
        name: &str,
        operations: &[&str],
        payload_bytes: usize,
        fields: &[FieldInfo],
    ) -> Result<Self, Error> {
        let operations = operations.iter().map(|name| OperationInfo::named(name)).collect();
        let mut info = KindInfo::new(Kind::default(), name, operations);
        info.payload_bytes = payload_bytes.try_into().unwrap_or(u32::MAX);
        info.fields = fields.into();
        control::check_kind(&info)?;
        let encoded = ringtrace_trace::encode_definitions([&Definition::Kind(info)].into_iter());
        Self::find(Kind(service().register_kind(encoded[..].into())?))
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
            has_text: info.fields.iter().any(FieldInfo::is_trailing_text),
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

    /// The same for a record with text, or with times of the caller's.
    pub fn write_with(
        &self,
        operation: u16,
        payload: &[u8],
        details: Details<'_>,
    ) -> Result<(), Error> {
        self.check_details(payload, details)?;
        self.begin(operation)?.emit_with(None, payload, details);
        Ok(())
    }

    /// Begins a record, which [`RawKind::end`] writes.
    #[inline]
    pub fn begin(&self, operation: u16) -> Result<RawSpan, Error> {
        if operation >= self.operations {
            return Err(Error::OperationNotFound);
        }
        match other_host() {
            Some(host) => host.begin_span(self.kind.0, operation),
            None => Ok(begin_here(self.kind, operation)),
        }
    }

    /// Ends a record that [`RawKind::begin`] began, and writes it.
    #[inline]
    pub fn end(&self, span: RawSpan, payload: &[u8]) -> Result<(), Error> {
        self.check_size(payload)?;
        self.check_span(span)?;
        span.emit(Some(clock::now), payload);
        Ok(())
    }

    /// The same with text, or with times of the caller's.
    pub fn end_with(
        &self,
        span: RawSpan,
        payload: &[u8],
        details: Details<'_>,
    ) -> Result<(), Error> {
        self.check_details(payload, details)?;
        self.check_span(span)?;
        span.emit_with(Some(clock::now), payload, details);
        Ok(())
    }

    #[inline]
    fn check_size(&self, payload: &[u8]) -> Result<(), Error> {
        if payload.len() != self.payload_bytes as usize {
            return Err(Error::InvalidArgument(
                "the payload must have the size that the kind registered",
            ));
        }
        Ok(())
    }

    #[inline]
    fn check_span(&self, span: RawSpan) -> Result<(), Error> {
        if span.kind() != self.kind || span.operation >= self.operations {
            return Err(Error::InvalidArgument("the span was not begun by this kind"));
        }
        Ok(())
    }

    fn check_details(&self, payload: &[u8], details: Details<'_>) -> Result<(), Error> {
        /// A time that was converted from another clock may be a little ahead of ours.
        const MAX_AHEAD_NS: u64 = 1_000_000_000;
        self.check_size(payload)?;
        let times = details.times_ns;
        let problem = if !details.text.is_empty() && !self.has_text {
            "the kind has no field for text: register it with one"
        } else if payload.len() + details.text.len() > MAX_PAYLOAD {
            "a record's payload and text may have at most 8144 bytes together"
        } else if times.is_some_and(|(start, end)| start == 0 || end < start) {
            "a record's start must not be 0, nor after its end"
        } else if times.is_some_and(|(_, end)| end > clock::boottime_ns() + MAX_AHEAD_NS) {
            "a record's end is in the future: its times must be nanoseconds of CLOCK_BOOTTIME"
        } else {
            return Ok(());
        };
        Err(Error::InvalidArgument(problem))
    }
}

/// Begins a record in this copy's own service.
#[inline]
pub(crate) fn begin_here(kind: Kind, operation: u16) -> RawSpan {
    let blank = RawSpan { kind: kind.0, operation, ..RawSpan::default() };
    if interest(kind, operation).is_none() {
        return blank;
    }
    let origin = own_origin();
    RawSpan {
        // Asked again: in a forked child, the first use restarts the tracers.
        interest: interest(kind, operation).map_or(0, Interest::to_bits),
        correlation: origin.correlation,
        external: origin.external,
        start: origin.tick,
        thread: origin.thread,
        ..blank
    }
}

/// A record that has begun, as plain data that can pass through C. It may grow, to 64 bytes.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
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
        if let Some(began) = Interest::from_bits(self.interest) {
            send(began, self.head(end), payload);
        }
    }

    fn emit_with(&self, end: Option<fn() -> u64>, payload: &[u8], details: Details<'_>) {
        /// Most records are short, and need not zero an array that fits the longest.
        const SHORT: usize = 256;
        let Some(began) = Interest::from_bits(self.interest) else { return };
        let mut head = self.head(end);
        if let Some((start_ns, end_ns)) = details.times_ns {
            head.header.flags = flag::NANOSECONDS;
            head.start = start_ns;
            head.end = end_ns;
        }
        if payload.len() + details.text.len() <= SHORT {
            send_joined::<SHORT>(began, head, payload, details.text);
        } else {
            send_joined::<MAX_PAYLOAD>(began, head, payload, details.text);
        }
    }

    #[inline]
    fn head(&self, end: Option<fn() -> u64>) -> Head {
        let Self { thread, correlation, external, start, .. } = *self;
        let end = end.map_or(start, |now| now());
        Head {
            thread,
            correlation,
            external,
            start,
            end,
            ..Head::new(self.kind(), self.operation, 0)
        }
    }
}

#[inline(never)]
fn send_joined<const CAPACITY: usize>(began: Interest, head: Head, payload: &[u8], text: &[u8]) {
    let mut joined = [0; CAPACITY];
    let length = payload.len() + text.len();
    joined[..payload.len()].copy_from_slice(payload);
    joined[payload.len()..length].copy_from_slice(text);
    send(began, head, &joined[..length]);
}

#[inline]
fn send(began: Interest, head: Head, payload: &[u8]) {
    match other_host() {
        Some(host) => _ = host.emit(began.to_bits(), &{ head }, payload.into()),
        None => emit(began, head, &(), payload),
    }
}
