//! The records of one context on their way to one buffer, or to its callbacks about work.

use crate::abi::{CallRecord, buffer_kind, callback_kind, dispatch, status};
use crate::boundary::{Outcome, lock, status_of};
use crate::buffer::Buffer;
use crate::context::Context;
use crate::convert::{Converted, Source};
use crate::domain::{KINDS, Traced, select, translate};
use crate::external::{self, Key};
use crate::{migrations, ranges, threads, work_callbacks};
use ringtrace::operations::migration;
use ringtrace::{Batch, Kind, Record, Work};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

pub(crate) struct Channel {
    context: &'static Context,
    /// `None` if the records become callbacks.
    pub(crate) buffer: Option<&'static Buffer>,
    pub(crate) rings: OnceLock<ringtrace::Buffer>,
    pub(crate) external: external::Pending,
    /// By correlation id, the calls whose records are still to come, each with the records of its
    /// work that came first. Kept only if the context retires ids: such a client joins work to
    /// the call that it has already seen.
    awaited_calls: Mutex<HashMap<u64, Converted>>,
    /// The records that waited for a call which was then dropped.
    orphans: Mutex<Vec<(u64, Converted)>>,
    /// The finished [`ranges`], by the correlation id of the call that closed each.
    ranges: Mutex<HashMap<u64, CallRecord>>,
}

/// What a flusher keeps from one batch to the next.
#[derive(Default)]
pub(crate) struct Outbox {
    records: Converted,
    /// The correlation id of each, if the context retires ids.
    correlations: Vec<u64>,
    /// Made at the first batch.
    plain_calls: Option<PlainCalls>,
}

/// By ringtrace's kind and operation, the calls that become one record of their domain's plain
/// buffer kind, and need nothing else. Most records are these, so the flusher's pace depends on them.
struct PlainCalls([Vec<Option<Traced>>; 2]);

impl PlainCalls {
    const KINDS: [Kind; 2] = [Kind::HSA_API, Kind::HIP_API];

    fn of(channel: &Channel) -> Self {
        let is_plain = |traced: &Traced| {
            channel.context.retirement_buffer().is_none()
                && channel.kinds(*traced).eq([traced.domain.buffered])
        };
        Self(Self::KINDS.map(|kind| {
            let last = select(kind, |_| true).last().copied().unwrap_or(0);
            (0..=last).map(|operation| translate(kind, operation).filter(is_plain)).collect()
        }))
    }

    #[inline(always)]
    fn find(&self, record: &Record<'_>) -> Option<Traced> {
        let kind = Self::KINDS.iter().position(|&kind| kind == record.kind())?;
        *self.0[kind].get(usize::from(record.operation()))?
    }
}

impl Outbox {
    fn take_in(&mut self, correlation: u64, held: &Converted) {
        self.records.append(held);
        self.correlations.extend(std::iter::repeat_n(correlation, held.len()));
    }
}

impl Channel {
    pub(crate) fn new(context: &'static Context, buffer: Option<&'static Buffer>) -> Self {
        Self {
            context,
            buffer,
            rings: OnceLock::new(),
            external: external::Pending::default(),
            awaited_calls: Mutex::default(),
            orphans: Mutex::default(),
            ranges: Mutex::default(),
        }
    }

    /// The buffer kinds that an operation's record becomes here.
    #[inline]
    fn kinds(&self, traced: Traced) -> impl Iterator<Item = u32> {
        let id = self.buffer.map(|buffer| buffer.id);
        [traced.domain.buffered, traced.domain.extended].into_iter().filter(move |&kind| {
            self.context.buffer_for(kind, traced.operation).is_some_and(|it| Some(it.id) == id)
        })
    }

    pub(crate) fn wants(&self, traced: Traced) -> bool {
        if self.buffer.is_some() {
            return self.kinds(traced).next().is_some();
        }
        let kind = traced.domain.callback;
        let service = self.context.callback_for(kind).filter(|_| !traced.domain.is_calls());
        service.is_some_and(|service| {
            service.operations.has(traced.operation)
                || kind == callback_kind::KERNEL_DISPATCH
                    && service.operations.has(dispatch::ENQUEUE)
        })
    }

    /// Whether the context sends some operation of a buffer kind here.
    fn serves(&self, kind: u32) -> bool {
        let service = self.context.buffered[kind as usize].get();
        service.zip(self.buffer).is_some_and(|(service, own)| service.buffer.id == own.id)
    }

    /// Whether it sends this operation here.
    pub(crate) fn carries(&self, kind: u32, operation: u32) -> bool {
        self.serves(kind) && self.context.buffer_for(kind, operation).is_some()
    }

    /// The operations of each of ringtrace's kinds that must be recorded for this channel.
    pub(crate) fn routes(&self) -> BTreeMap<Kind, Vec<u16>> {
        let wanted = |kind| (kind, select(kind, |traced| self.wants(traced)));
        let mut routes: BTreeMap<_, _> = KINDS.into_iter().map(wanted).collect();
        if self.serves(ranges::BUFFERED) {
            routes.entry(Kind::MARKER_API).or_default().extend(ranges::CLOSING_CALLS);
        }
        if self.serves(buffer_kind::KFD_PAGE_MIGRATE) {
            routes.insert(Kind::PAGE_MIGRATION, vec![migration::MIGRATE]);
        }
        routes.retain(|_, operations| !operations.is_empty());
        routes
    }

    pub(crate) fn expect_range(&self, closing_call: u64, range: CallRecord) {
        lock(&self.ranges).insert(closing_call, range);
    }

    pub(crate) fn await_call(&self, correlation: u64) {
        lock(&self.awaited_calls).entry(correlation).or_default();
    }

    /// Lets go of all that was kept for a record which will never come.
    pub(crate) fn forget(&self, lost: &Work, traced: Traced) {
        if lost.kind == Kind::MARKER_API
            && let Some(range) = lock(&self.ranges).remove(&lost.correlation)
            && self.context.retirement_buffer().is_some()
        {
            self.context.holds.release_unseen(range.correlation_id.internal);
        }
        if !self.wants(traced) {
            return;
        }
        let correlation = lost.correlation;
        let is_call = lost.kind.is_api();
        let ticket = lost.ticket.into();
        self.external.take(if is_call { Key::Call { correlation } } else { Key::Work { ticket } });
        if self.context.retirement_buffer().is_none() {
            return;
        }
        if is_call
            && let Some(held) = lock(&self.awaited_calls).remove(&correlation)
            && held.len() != 0
        {
            lock(&self.orphans).push((correlation, held));
        }
        self.context.holds.release_unseen(correlation);
    }

    pub(crate) fn receive(&self, batch: &Batch<'_>, outbox: &mut Outbox) {
        let plain_calls = outbox.plain_calls.take().unwrap_or_else(|| PlainCalls::of(self));
        for record in batch.records() {
            let Some(traced) = plain_calls.find(&record) else {
                self.receive_other(record, outbox);
                continue;
            };
            let external = self.external.of(self.context, &record, traced);
            let source = Source { record: &record, traced, external };
            source.convert_plain_call(traced.domain.buffered, &mut outbox.records);
        }
        outbox.plain_calls = Some(plain_calls);
        if let Some(buffer) = self.buffer {
            buffer.count_dropped(batch.dropped());
        }
        self.deliver(outbox);
    }

    #[inline(never)]
    fn receive_other(&self, record: Record<'_>, outbox: &mut Outbox) {
        let Some(source) = self.source(&record) else { return self.add_migration(&record, outbox) };
        if record.kind() == Kind::MARKER_API && self.serves(ranges::BUFFERED) {
            self.add_range(record.correlation(), outbox);
            if !self.wants(source.traced) {
                return;
            }
        }
        if self.buffer.is_none() {
            self.call_back(source, outbox);
        } else if self.context.retirement_buffer().is_some() {
            self.convert_in_order(source, outbox);
        } else {
            self.convert(source, &mut outbox.records);
        }
    }

    fn add_migration(&self, record: &Record<'_>, outbox: &mut Outbox) {
        if let Some(migration) = migrations::convert(record)
            && self.carries(migration.kind, migration.operation)
        {
            outbox.records.push(migration.kind, migration);
        }
    }

    fn add_range(&self, closing_call: u64, outbox: &mut Outbox) {
        if let Some(range) = lock(&self.ranges).remove(&closing_call) {
            outbox.records.push(range.kind, range);
            outbox.correlations.push(range.correlation_id.internal);
        }
    }

    #[inline]
    fn source<'a>(&self, record: &'a Record<'a>) -> Option<Source<'a>> {
        let traced = translate(record.kind(), record.operation())?;
        Some(Source { record, traced, external: self.external.of(self.context, record, traced) })
    }

    #[inline]
    fn convert(&self, source: Source<'_>, out: &mut Converted) {
        for kind in self.kinds(source.traced) {
            source.convert(kind, out);
        }
    }

    fn convert_in_order(&self, source: Source<'_>, outbox: &mut Outbox) {
        let correlation = source.record.correlation();
        let is_call = source.traced.domain.is_calls();
        let mut awaited = lock(&self.awaited_calls);
        if let Some(held) = awaited.get_mut(&correlation).filter(|_| !is_call) {
            return self.convert(source, held);
        }
        self.convert(source, &mut outbox.records);
        outbox.correlations.push(correlation);
        if let Some(held) = awaited.remove(&correlation) {
            outbox.take_in(correlation, &held);
        }
    }

    fn call_back(&self, source: Source<'_>, outbox: &mut Outbox) {
        let service = self.context.callback_for(source.traced.domain.callback);
        if let Some(service) = service.filter(|_| !self.context.is_closed()) {
            work_callbacks::call(service, source);
            outbox.correlations.push(source.record.correlation());
        }
    }

    fn deliver(&self, outbox: &mut Outbox) {
        for (correlation, held) in lock(&self.orphans).drain(..) {
            outbox.take_in(correlation, &held);
        }
        if let Some(buffer) = self.buffer {
            buffer.deliver(&mut outbox.records);
        }
        self.context.mark_delivered(&outbox.correlations);
        outbox.correlations.clear();
    }

    /// Delivers every record so far, even those whose call has not returned.
    pub(crate) fn flush(&self) -> Outcome {
        let Some(rings) = self.rings.get() else { return Ok(()) };
        if threads::is_delivering() {
            return Err(status::ERROR_BUFFER_BUSY);
        }
        rings.flush(Duration::MAX).map_err(status_of)?;
        if self.context.retirement_buffer().is_some() {
            let mut outbox = Outbox::default();
            for (&correlation, held) in lock(&self.awaited_calls).iter_mut() {
                outbox.take_in(correlation, held);
                held.clear();
            }
            self.deliver(&mut outbox);
        }
        Ok(())
    }
}
