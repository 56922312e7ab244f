//! Views of what the hardware measured while one kernel ran.

use super::Dispatch;
use crate::catalog::Counter;
use crate::{Record, wire};

/// One counter's value for one kernel. The record's times are the kernel's.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CounterValue<'a> {
    /// The kernel. On a [simulated](crate::catalog::Agent::simulated) agent, so is the value.
    pub dispatch: Dispatch<'a>,
    /// The counter's name, or `<unknown counter>` if the catalog has lost it.
    pub name: &'a str,
    /// Its description, and what its instances are called.
    pub counter: Option<&'a Counter>,
    /// The sum of its instances.
    pub value: f64,
    values: &'a [u8],
}

impl<'a> CounterValue<'a> {
    /// Why the value may be wrong, as when the GPU could not be locked for profiling.
    pub fn doubt(&self) -> Option<&'a str> {
        self.counter.map(|counter| counter.doubt.as_str()).filter(|doubt| !doubt.is_empty())
    }

    /// The name and value of each of the counter's instances.
    pub fn instances(&self) -> impl Iterator<Item = (&'a str, f64)> + use<'a> {
        let names = self.counter.map_or(&[][..], |counter| &counter.instances);
        let values = self.values.chunks_exact(8).map(bytemuck::pod_read_unaligned);
        names.iter().map(String::as_str).chain(std::iter::repeat("")).zip(values)
    }

    /// Those values alone, where they lie in the record.
    pub fn values(&self) -> &'a [f64] {
        bytemuck::try_cast_slice(self.values).unwrap_or_default()
    }
}

/// A piece of one shader engine's thread trace of one kernel. The pieces come in order.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ThreadTrace<'a> {
    /// The kernel.
    pub dispatch: Dispatch<'a>,
    /// The shader engine, from 0.
    pub shader_engine: u32,
    /// The buffer of one of this kernel's engines filled up, so the end of its trace is missing.
    pub buffer_full: bool,
    /// Where this piece lies in the engine's trace.
    pub offset: u64,
    /// The length of the engine's whole trace.
    pub total_bytes: u64,
    /// The piece, as AMD's decoder takes it.
    pub data: &'a [u8],
}

impl<'a> Record<'a> {
    pub(super) fn counter_value(&self) -> CounterValue<'a> {
        let fields: wire::CounterValue = self.fields();
        let counter = self.catalog.counter(fields.counter);
        CounterValue {
            dispatch: self.dispatch(),
            name: counter.map_or("<unknown counter>", |counter| &counter.name),
            counter,
            value: fields.value,
            values: self.tail::<wire::CounterValue>(),
        }
    }

    pub(super) fn thread_trace(&self) -> ThreadTrace<'a> {
        let fields: wire::ThreadTrace = self.fields();
        ThreadTrace {
            dispatch: self.dispatch(),
            shader_engine: fields.shader_engine,
            buffer_full: fields.buffer_full != 0,
            offset: fields.offset,
            total_bytes: fields.total_bytes,
            data: self.tail::<wire::ThreadTrace>(),
        }
    }
}
