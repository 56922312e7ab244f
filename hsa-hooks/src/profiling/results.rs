//! Turning what the hardware has measured into records.

use super::packets::Measure;
use super::serialized_queue::Job;
use crate::dispatch::Launch;
use ringtrace_aql::Error;
use ringtrace_aql::aqlprofile::{CounterPackets, TracePackets};
use ringtrace_core::operations::{counter, thread_trace};
use ringtrace_core::wire::{CounterValue, Head, MAX_PAYLOAD, ThreadTrace};
use ringtrace_core::{Interest, Kind, emit, warn};

const PIECE_BYTES: usize = MAX_PAYLOAD - size_of::<ThreadTrace>();

/// Room that is kept from one kernel to the next.
#[derive(Default)]
pub(super) struct Scratch {
    table: Vec<f64>,
    values: Vec<f64>,
}

/// The kind and operation of a measure's records.
pub(super) fn kind(measure: &Measure) -> (Kind, u16) {
    match measure {
        Measure::Counters { .. } => (Kind::COUNTER, counter::VALUE),
        Measure::ThreadTrace(_) => (Kind::THREAD_TRACE, thread_trace::DATA),
    }
}

pub(super) fn deliver(job: &Job, scratch: &mut Scratch) {
    let (Some((profile_packets, began)), Some(Launch { mut head, fields, .. })) =
        (&job.profile_packets, job.launch)
    else {
        return;
    };
    let (kind, operation) = kind(&profile_packets.measure);
    head.header = Head::new(kind, operation, head.header.flags).header;
    let delivered = match &*profile_packets.measure {
        Measure::Counters { packets, ids, .. } => {
            let fields = CounterValue { dispatch: fields, ..CounterValue::default() };
            counters(packets, ids, *began, head, fields, scratch)
        }
        Measure::ThreadTrace(packets) => {
            trace(packets, *began, head, ThreadTrace { dispatch: fields, ..ThreadTrace::default() })
        }
    };
    if let Err(error) = delivered {
        warn(&format!("a kernel's results are lost: {error}"));
    }
}

fn counters(
    packets: &CounterPackets,
    ids: &[u32],
    began: Interest,
    head: Head,
    fields: CounterValue,
    Scratch { table, values }: &mut Scratch,
) -> Result<(), Error> {
    packets.read(table)?;
    for (output, &counter) in packets.outputs().iter().zip(ids) {
        values.clear();
        values.extend(output.values(table));
        let fields = CounterValue { counter, value: values.iter().sum(), ..fields };
        emit(began, head, &fields, bytemuck::cast_slice(values));
    }
    Ok(())
}

fn trace(
    packets: &TracePackets,
    began: Interest,
    head: Head,
    mut fields: ThreadTrace,
) -> Result<(), Error> {
    let (engines, full) = packets.read()?;
    fields.buffer_full = full.into();
    if full {
        warn(
            "a thread trace's buffer filled up, so the end of that kernel is missing; \
             give it a larger one (--att-buffer-size)",
        );
    }
    for (engine, data) in engines {
        fields.shader_engine = engine;
        fields.total_bytes = data.len() as u64;
        // An engine that saw nothing still gets its record.
        for offset in (0..data.len().max(1)).step_by(PIECE_BYTES) {
            emit(began, head, &ThreadTrace { offset: offset as u64, ..fields }, &data[offset..]);
        }
    }
    Ok(())
}
