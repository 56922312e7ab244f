//! Typed views of records, with their names looked up and their times converted.

mod code_object;
mod marker;
mod memory;
mod profile;

use crate::catalog::{Agent, Kernel, Queue};
pub use crate::record::Times;
use crate::wire::{self, flag};
use crate::{Kind, Record};
pub use code_object::CodeObjectLoad;
pub use marker::Marker;
pub use memory::{Allocation, MemoryCopy, Migration, Scratch};
pub use profile::{CounterValue, ThreadTrace};

/// The fields that are particular to a record's kind.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum View<'a> {
    /// [`Kind::HSA_API`] or [`Kind::HIP_API`].
    Call(ApiCall<'a>),
    /// [`Kind::KERNEL_DISPATCH`]: a kernel that has finished.
    Dispatch(Dispatch<'a>),
    /// [`Kind::KERNEL_SUBMIT`]: a kernel on its way to the GPU, so far without times.
    Submit(Dispatch<'a>),
    /// [`Kind::MARKER_API`].
    Marker(Marker<'a>),
    /// [`Kind::MEMORY_COPY`].
    Copy(MemoryCopy<'a>),
    /// [`Kind::MEMORY_ALLOCATION`].
    Allocation(Allocation<'a>),
    /// [`Kind::SCRATCH_MEMORY`].
    Scratch(Scratch<'a>),
    /// [`Kind::PAGE_MIGRATION`].
    Migration(Migration<'a>),
    /// [`Kind::COUNTER`].
    Counter(CounterValue<'a>),
    /// [`Kind::THREAD_TRACE`].
    ThreadTrace(ThreadTrace<'a>),
    /// [`Kind::CODE_OBJECT`]: a load or an unload, as the operation says.
    CodeObject(CodeObjectLoad<'a>),
    /// A kind with nothing beyond [`Record`]'s own methods, such as a tracer's.
    Other,
}

/// A call of a runtime.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ApiCall<'a> {
    /// The function's name.
    pub name: &'a str,
    /// What it returned, if anything, widened to 64 bits.
    pub result: Option<i64>,
    /// The correlation id of the traced call that it was made in, or 0.
    pub parent: u64,
    names: &'a [String],
    values: &'a [u8],
}

impl<'a> ApiCall<'a> {
    /// The names and values of the arguments that the record keeps.
    pub fn arguments(&self) -> impl Iterator<Item = (&'a str, u64)> + use<'a> {
        let values = self.values.chunks_exact(8).map(bytemuck::pod_read_unaligned);
        self.names.iter().map(String::as_str).zip(values)
    }

    /// Those values alone, where they lie in the record.
    pub fn values(&self) -> &'a [u64] {
        bytemuck::try_cast_slice(self.values).unwrap_or_default()
    }
}

/// A kernel.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Dispatch<'a> {
    /// Its mangled name, or `<unknown kernel>` if its load was not seen.
    pub name: &'a str,
    /// Its registers, if its load was seen.
    pub kernel: Option<&'a Kernel>,
    /// The GPU.
    pub agent: Option<&'a Agent>,
    /// The queue.
    pub queue: Option<&'a Queue>,
    /// Its place among the traced kernels of that queue, from 0. The queue and this join a
    /// submission to its dispatch.
    pub index: u64,
    /// When it was launched.
    pub submitted_ns: u64,
    /// When it ran. `None` for a submission, and for a kernel that could not be timed.
    pub times: Option<Times>,
    /// Work-items in each dimension.
    pub grid: [u32; 3],
    /// Work-items of one workgroup in each dimension.
    pub workgroup: [u16; 3],
    /// Local memory of a workgroup, static and dynamic.
    pub lds_bytes: u32,
    /// Scratch memory of a work-item.
    pub scratch_bytes: u32,
    /// The id of the innermost marker range that it was launched in, or 0.
    pub range: u64,
    /// The HIP stream, numbered from 1 in this process, or 0 if it is unknown.
    pub stream: u32,
    /// The executable HIP graph that launched it, numbered from 1 in this process, or 0.
    pub graph: u32,
    /// Its place in that graph, the same in every replay.
    pub graph_node: u32,
    /// The program's signal could not time this kernel, so a barrier behind it carried the signal.
    pub signal_moved: bool,
}

impl<'a> Record<'a> {
    /// The fields that are particular to this record's kind.
    #[inline]
    pub fn view(&self) -> View<'a> {
        match self.kind() {
            Kind::HSA_API | Kind::HIP_API => View::Call(self.api_call()),
            Kind::KERNEL_DISPATCH => View::Dispatch(self.dispatch()),
            Kind::KERNEL_SUBMIT => View::Submit(self.dispatch()),
            Kind::MARKER_API => View::Marker(self.marker()),
            Kind::MEMORY_COPY => View::Copy(self.memory_copy()),
            Kind::MEMORY_ALLOCATION => View::Allocation(self.allocation()),
            Kind::SCRATCH_MEMORY => View::Scratch(self.scratch()),
            Kind::PAGE_MIGRATION => View::Migration(self.migration()),
            Kind::COUNTER => View::Counter(self.counter_value()),
            Kind::THREAD_TRACE => View::ThreadTrace(self.thread_trace()),
            Kind::CODE_OBJECT => View::CodeObject(self.code_object_load()),
            _ => View::Other,
        }
    }

    #[inline]
    fn api_call(&self) -> ApiCall<'a> {
        let wire::ApiCall { result, parent } = self.fields();
        let info = self.operation_info();
        ApiCall {
            name: info.map_or("", |info| &info.name),
            result: (!self.has(flag::NO_RESULT)).then_some(result),
            parent,
            names: info.map_or(&[], |info| &info.recorded_arguments),
            values: self.tail::<wire::ApiCall>(),
        }
    }

    #[inline]
    pub(crate) fn dispatch(&self) -> Dispatch<'a> {
        let fields: wire::Dispatch = self.fields();
        let kernel = self.catalog.kernel(fields.kernel);
        Dispatch {
            name: kernel.map_or("<unknown kernel>", |kernel| &kernel.name),
            kernel,
            agent: self.catalog.agent(fields.agent.into()),
            queue: self.catalog.queue(fields.queue),
            index: fields.index,
            submitted_ns: self.timeline.to_ns(fields.bounds.submitted),
            times: self.has(flag::DEVICE_TIMED).then(|| self.times()),
            grid: fields.grid,
            workgroup: fields.workgroup,
            lds_bytes: fields.lds_bytes,
            scratch_bytes: fields.scratch_bytes,
            range: fields.range,
            stream: fields.stream,
            graph: fields.graph,
            graph_node: fields.graph_node,
            signal_moved: self.has(flag::SIGNAL_MOVED),
        }
    }
}
