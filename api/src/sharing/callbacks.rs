//! A guest's callbacks on their way through C. For each type there is a function that wraps it in
//! the guest, and one that unwraps it in the host.

use super::abi::{Argument, Closure, Maybe, Slice};
use crate::{Batch, Call, Dispatch, Kind, Phase, Record, Work};
use ringtrace_core::clock::{ClockSample, Timeline};
use ringtrace_core::wire::{self, Head};
use ringtrace_core::{live_catalog, parts_of, submission};
use ringtrace_hsa_hooks::code_objects::{Change, Executable, mirror};
use std::sync::{Mutex, PoisonError};

macro_rules! arguments {
    ($($name:ident),*) => {$(
        impl Argument for $name<'static> {
            type Borrowed<'a> = $name<'a>;
        }
    )*};
}

arguments!(BatchData, CallData, ChoiceData, ExecutableData);

/// A [`ClockSample`].
type Sample = [u64; 3];

fn encode_sample(sample: ClockSample) -> Sample {
    [sample.tick, sample.boottime_ns, sample.realtime_ns]
}

/// The same samples give the same timeline, so a guest's times are the host's.
fn timeline_of(samples: &[Sample]) -> Timeline {
    let mut timeline = Timeline::default();
    for &[tick, boottime_ns, realtime_ns] in samples {
        timeline.push(ClockSample { tick, boottime_ns, realtime_ns });
    }
    timeline
}

#[repr(C)]
pub(crate) struct BatchData<'a> {
    ring: u64,
    position: u64,
    dropped: u64,
    bytes: Slice<'a, u8>,
    samples: Slice<'a, Sample>,
}

pub(crate) fn wrap_consumer(
    consume: impl FnMut(&Batch<'_>) + Send + 'static,
) -> Closure<BatchData<'static>> {
    // Only the buffer's flusher takes the lock.
    let state = Mutex::new((consume, Timeline::default()));
    Closure::new(move |data: &mut BatchData<'_>| {
        let (consume, timeline) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
        let samples = data.samples.get();
        if timeline.samples().next_back().map(encode_sample).as_ref() != samples.last() {
            *timeline = timeline_of(samples);
        }
        let slots = bytemuck::cast_slice(data.bytes.get());
        consume(&Batch::new(data.ring, data.position, slots, data.dropped, timeline));
    })
}

pub(super) fn unwrap_consumer(closure: Closure<BatchData<'static>>) -> impl FnMut(&Batch<'_>) {
    let mut samples = Vec::new();
    move |batch| {
        samples.clear();
        samples.extend(batch.clock_samples().map(encode_sample));
        closure.call(&mut BatchData {
            ring: batch.ring(),
            position: batch.position(),
            dropped: batch.dropped(),
            bytes: batch.bytes().into(),
            samples: samples[..].into(),
        });
    }
}

#[repr(C)]
pub(crate) struct CallData<'a> {
    kind: u16,
    operation: u16,
    thread: u32,
    correlation: u64,
    parent: u64,
    external: u64,
    user_data: u64,
    arguments: Slice<'a, u64>,
    result: Maybe<i64>,
    is_exit: bool,
}

pub(crate) fn wrap_call(
    callback: impl Fn(&mut Call<'_>) + Send + Sync + 'static,
) -> Closure<CallData<'static>> {
    Closure::new(move |data: &mut CallData<'_>| {
        let mut call = Call::blank(Kind(data.kind), data.operation);
        call.phase = if data.is_exit { Phase::Exit } else { Phase::Enter };
        call.thread = data.thread;
        call.correlation = data.correlation;
        call.parent = data.parent;
        call.external_correlation = data.external;
        call.arguments = data.arguments.get();
        call.result = data.result.get().copied();
        call.user_data = data.user_data;
        callback(&mut call);
        data.user_data = call.user_data;
    })
}

pub(super) fn unwrap_call(closure: Closure<CallData<'static>>) -> impl Fn(&mut Call<'_>) {
    move |call| {
        let mut data = CallData {
            kind: call.kind.0,
            operation: call.operation,
            thread: call.thread,
            correlation: call.correlation,
            parent: call.parent,
            external: call.external_correlation,
            user_data: call.user_data,
            arguments: call.arguments.into(),
            result: call.result.into(),
            is_exit: call.phase == Phase::Exit,
        };
        closure.call(&mut data);
        call.user_data = data.user_data;
    }
}

#[repr(C)]
pub(crate) struct WorkData {
    kind: u16,
    operation: u16,
    thread: u32,
    correlation: u64,
    external: u64,
    ticket: u32,
    by_kernel: bool,
    /// For a record that is lost, the buffer that lacks it, or none if all do.
    buffer: Maybe<u64>,
}

impl Argument for WorkData {
    type Borrowed<'a> = Self;
}

/// `callback` also gets the buffer, if it is told of a lost record.
pub(crate) fn wrap_work(
    callback: impl Fn(Option<u64>, &mut Work) + Send + Sync + 'static,
) -> Closure<WorkData> {
    Closure::new(move |data: &mut WorkData| {
        let mut work = Work::blank(Kind(data.kind), data.operation);
        work.thread = data.thread;
        work.correlation = data.correlation;
        work.external_correlation = data.external;
        work.ticket = data.ticket;
        work.by_kernel = data.by_kernel;
        callback(data.buffer.get().copied(), &mut work);
        data.external = work.external_correlation;
        data.ticket = work.ticket;
    })
}

/// Returns the external id and the ticket that the callback leaves.
pub(super) fn show_work(
    closure: &Closure<WorkData>,
    buffer: Option<u64>,
    work: &Work,
) -> (u64, u32) {
    let mut data = WorkData {
        kind: work.kind.0,
        operation: work.operation,
        thread: work.thread,
        correlation: work.correlation,
        external: work.external_correlation,
        ticket: work.ticket,
        by_kernel: work.by_kernel,
        buffer: buffer.into(),
    };
    closure.call(&mut data);
    (data.external, data.ticket)
}

#[repr(C)]
pub(crate) struct ChoiceData<'a> {
    head: &'a Head,
    payload: Slice<'a, u8>,
    samples: Slice<'a, Sample>,
    profile: Maybe<u64>,
}

pub(crate) fn wrap_chooser(
    choose: impl Fn(&Record<'_>, &Dispatch<'_>) -> Option<u64> + Send + Sync + 'static,
) -> Closure<ChoiceData<'static>> {
    Closure::new(move |data: &mut ChoiceData<'_>| {
        // The host's release may know more fields than ours, or fewer.
        let mut fields = wire::Dispatch::default();
        for (ours, theirs) in bytemuck::bytes_of_mut(&mut fields).iter_mut().zip(data.payload.get())
        {
            *ours = *theirs;
        }
        let timeline = timeline_of(data.samples.get());
        let (record, kernel) = submission(data.head, &fields, live_catalog(), &timeline);
        data.profile = choose(&record, &kernel).into();
    })
}

pub(super) fn choose(closure: &Closure<ChoiceData<'static>>, record: &Record<'_>) -> Option<u64> {
    let (head, timeline) = parts_of(record);
    let samples: Vec<_> = timeline.samples().map(encode_sample).collect();
    let payload = record.payload().into();
    let mut data = ChoiceData { head, payload, samples: samples[..].into(), profile: None.into() };
    closure.call(&mut data);
    data.profile.get().copied()
}

#[repr(C)]
pub(crate) struct ExecutableData<'a> {
    handle: u64,
    /// As [`mirror`] has them. None if it is being destroyed.
    pieces: Slice<'a, Slice<'a, u8>>,
}

/// Keeps this copy's registry the same as the host's.
pub(crate) fn registry_mirror() -> Closure<ExecutableData<'static>> {
    Closure::new(|data: &mut ExecutableData<'_>| match data.pieces.get() {
        [] => mirror::destroyed(data.handle),
        pieces => mirror::created(&pieces.iter().map(Slice::get).collect::<Vec<_>>()),
    })
}

pub(super) fn show_executable(
    closure: &Closure<ExecutableData<'static>>,
    change: Change,
    executable: &Executable,
) {
    let encoded = if change == Change::Created { mirror::encode(executable) } else { Vec::new() };
    let pieces: Vec<Slice<'_, u8>> = encoded.iter().map(|piece| piece[..].into()).collect();
    closure.call(&mut ExecutableData { handle: executable.handle, pieces: pieces[..].into() });
}
