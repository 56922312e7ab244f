//! What all records have in common, read in place.

use crate::Kind;
use crate::catalog::{Catalog, OperationInfo, Stack};
use crate::clock::Timeline;
use crate::wire::{self, Bounds, Head, flag};
use bytemuck::Pod;
use ringtrace_buffers::Slot;

/// One record. [`Record::view`] gives the fields that are particular to its kind.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(crate) head: &'a Head,
    pub(crate) catalog: &'a Catalog,
    pub(crate) timeline: &'a Timeline,
    /// The payload or, if the record has a stack, all of its slots after the head.
    body: &'a [u8],
}

/// When something happened, in nanoseconds of `CLOCK_BOOTTIME`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// The beginning.
    pub start_ns: u64,
    /// The end, never before the beginning.
    pub end_ns: u64,
    /// The device's clock put the work before its submission or after it was seen to be over,
    /// so it was moved to fit. Its length is kept if that fits too.
    pub repaired: bool,
}

impl Times {
    /// The time between the two.
    #[inline]
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    /// A device's times, moved if need be to lie between the last two.
    #[doc(hidden)]
    #[inline]
    pub fn within(start_ns: u64, end_ns: u64, earliest: u64, latest: u64) -> Self {
        let latest = latest.max(earliest);
        let length = start_ns.abs_diff(end_ns).min(latest - earliest);
        let start = start_ns.min(end_ns).clamp(earliest, latest - length);
        let repaired = (start, start + length) != (start_ns, end_ns);
        Self { start_ns: start, end_ns: start + length, repaired }
    }
}

impl<'a> Record<'a> {
    /// What the record is about.
    #[inline]
    pub fn kind(&self) -> Kind {
        Kind(self.head.header.kind)
    }

    /// Its operation's number within that kind.
    #[inline]
    pub fn operation(&self) -> u16 {
        self.head.header.operation
    }

    /// Its operation's name; for a call, the function's.
    #[inline]
    pub fn operation_name(&self) -> &'a str {
        self.operation_info().map_or("", |info| &info.name)
    }

    /// The id of the thread that made the call or launched the work, or 0 if that is unknown.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.head.thread
    }

    /// The call's id, which the work that it launched shares. Unique in the process, not
    /// ordered, and 0 if unknown.
    #[inline]
    pub fn correlation(&self) -> u64 {
        self.head.correlation
    }

    /// The external correlation id that it was made under, or 0.
    #[inline]
    pub fn external_correlation(&self) -> u64 {
        self.head.external
    }

    /// The stack of the thread that made the call or launched the work, if a context was capturing
    /// stacks. [`Catalog::frame`] gives its frames.
    #[inline]
    pub fn stack(&self) -> Option<&'a Stack> {
        self.catalog.stack(self.stack_id())
    }

    /// The id of that stack, or 0.
    #[inline]
    pub fn stack_id(&self) -> u32 {
        let word = self.body.last_chunk().filter(|_| self.has(flag::STACK));
        word.map_or(0, |&word| u64::from_le_bytes(word) as u32)
    }

    /// When it happened.
    #[inline]
    pub fn times(&self) -> Times {
        if !self.has(flag::DEVICE_TIMED) {
            let (start_ns, end_ns) = self.unrepaired_ns();
            return Times { start_ns, end_ns: end_ns.max(start_ns), repaired: false };
        }
        let Bounds { submitted, seen } = self.stored();
        let (earliest, latest) = (self.timeline.to_ns(submitted), self.timeline.to_ns(seen));
        Times::within(self.head.start, self.head.end, earliest, latest)
    }

    /// Its start and end as the clock gave them, before any repair.
    #[inline]
    fn unrepaired_ns(&self) -> (u64, u64) {
        let (start, end) = (self.head.start, self.head.end);
        if self.has(flag::DEVICE_TIMED | flag::NANOSECONDS) {
            (start, end)
        } else {
            (self.timeline.to_ns(start), self.timeline.to_ns(end))
        }
    }

    /// The `parent` of a call's view, for the SDK layer, which needs no more of it.
    #[doc(hidden)]
    #[inline]
    pub fn parent_call(&self) -> u64 {
        self.stored::<wire::ApiCall>().parent
    }

    /// The bytes after the common fields. For a tracer's own kind, those that it wrote.
    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        if self.has(flag::STACK) {
            return &self.body[..self.body.len().min(self.head.length as usize)];
        }
        self.body
    }

    /// Its times, if a device timed it.
    #[inline]
    pub(crate) fn device_times(&self) -> Option<Times> {
        self.has(flag::DEVICE_TIMED).then(|| self.times())
    }

    pub(crate) fn operation_info(&self) -> Option<&'a OperationInfo> {
        self.catalog.kind(self.kind())?.operations.get(usize::from(self.operation()))
    }

    #[inline]
    pub(crate) fn has(&self, flags: u16) -> bool {
        self.head.header.flags & flags != 0
    }

    /// The payload's leading fields. Those that it is too short for are zero.
    #[inline]
    pub(crate) fn stored<T: Pod>(&self) -> T {
        if let Some(whole) = self.payload().get(..size_of::<T>()) {
            return bytemuck::pod_read_unaligned(whole);
        }
        let mut fields = T::zeroed();
        bytemuck::bytes_of_mut(&mut fields)[..self.payload().len()].copy_from_slice(self.payload());
        fields
    }

    /// The payload after its leading fields.
    #[inline]
    pub(crate) fn tail<T>(&self) -> &'a [u8] {
        self.payload().get(size_of::<T>()..).unwrap_or_default()
    }
}

impl std::fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Record")
            .field("operation", &self.operation_name())
            .field("thread", &self.thread())
            .field("correlation", &self.correlation())
            .field("times", &self.times())
            .field("view", &self.view())
            .finish()
    }
}

/// An iterator over records.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    slots: ringtrace_buffers::Records<'a>,
    catalog: &'a Catalog,
    timeline: &'a Timeline,
}

/// The records in `slots`, with the names and times that they stand for.
pub fn records<'a>(slots: &'a [Slot], catalog: &'a Catalog, timeline: &'a Timeline) -> Records<'a> {
    Records { slots: ringtrace_buffers::Records::new(slots), catalog, timeline }
}

/// A kernel that is being submitted, as the record that it will get.
pub fn submission<'a>(
    head: &'a Head,
    fields: &'a wire::Dispatch,
    catalog: &'a Catalog,
    timeline: &'a Timeline,
) -> (Record<'a>, crate::view::Dispatch<'a>) {
    let record = Record { head, catalog, timeline, body: bytemuck::bytes_of(fields) };
    (record, crate::view::Dispatch::read(&record))
}

/// What a record is made of, besides its payload and its catalog.
pub fn parts_of<'a>(record: &Record<'a>) -> (&'a Head, &'a Timeline) {
    (record.head, record.timeline)
}

/// A kernel's fields as they lie, and when it was launched. It spares the view's look-ups.
#[inline]
pub fn launch_of(record: &Record<'_>) -> (wire::Dispatch, u64) {
    let fields: wire::Dispatch = record.stored();
    (fields, record.timeline.to_ns(fields.bounds.submitted))
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let bytes: &[u8] = bytemuck::cast_slice(self.slots.next()?);
        let (head, mut body) = bytes.split_at(size_of::<Head>());
        let head: &Head = bytemuck::from_bytes(head);
        if head.header.flags & flag::STACK == 0 {
            body = &body[..body.len().min(head.length as usize)];
        }
        Some(Record { head, body, catalog: self.catalog, timeline: self.timeline })
    }
}

#[cfg(test)]
mod tests {
    use super::Times;

    #[test]
    fn device_times_are_moved_inside_their_bounds_and_flagged() {
        let fit = |start, end| {
            let times = Times::within(start, end, 100, 200);
            (times.start_ns, times.end_ns, times.repaired)
        };
        assert_eq!(fit(100, 200), (100, 200, false));
        assert_eq!(fit(90, 120), (100, 130, true), "early: the length is kept");
        assert_eq!(fit(180, 230), (150, 200, true), "late: the length is kept");
        assert_eq!(fit(150, 120), (120, 150, true), "inverted");
        assert_eq!(fit(0, u64::MAX), (100, 200, true), "too long to fit");
    }
}
