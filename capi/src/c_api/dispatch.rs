//! The view of a kernel, and the agents that views refer to.

use super::names::{self, Name};
use super::pointers::write_sized;
use super::record::{fill_view, ringtrace_record_t};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{Agent, Error, Record, View};
use std::ffi::c_char;

/// The view of a record's kernel.
#[repr(C)]
pub struct ringtrace_dispatch_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Its mangled name, or `<unknown kernel>` if its load was not seen.
    pub name: *const c_char,
    /// Its place among the traced kernels of its queue, from 0. The queue and this join a
    /// submission to its dispatch.
    pub index: u64,
    /// When it was launched.
    pub submitted_ns: u64,
    /// The id of the innermost marker range that it was launched in, or 0.
    pub range: u64,
    /// The `id` field of its hsa_queue_t.
    pub hsa_queue_id: u64,
    /// The kernel's number in this process, from 1, or 0 if its load was not seen.
    pub kernel: u32,
    /// Its ELF, as in ringtrace_code_object_load_t, or 0 if that is unknown.
    pub code_object: u32,
    /// The GPU: see ringtrace_agent_info.
    pub agent: u32,
    /// The queue's number in this process, from 1. Never reused.
    pub queue: u32,
    /// The HIP stream, from 1, or 0 if it is unknown.
    pub stream: u32,
    /// The executable HIP graph that launched it, from 1, or 0.
    pub graph: u32,
    /// Its place in that graph, the same in every replay.
    pub graph_node: u32,
    /// Work-items in each dimension.
    pub grid: [u32; 3],
    /// Work-items of one workgroup in each dimension.
    pub workgroup: [u32; 3],
    /// Local memory of a workgroup, static and dynamic.
    pub lds_bytes: u32,
    /// Scratch memory of a work-item.
    pub scratch_bytes: u32,
    /// Bytes of arguments.
    pub kernarg_bytes: u32,
    /// Vector registers that a work-item asks for, without the accumulators.
    pub vgprs: u32,
    /// Accumulation registers that a work-item asks for.
    pub accum_vgprs: u32,
    /// Scalar registers that a wave asks for.
    pub sgprs: u32,
    /// The record's times are the GPU's. False for a submission, and for a kernel that could not
    /// be timed.
    pub timed: bool,
    /// The program's signal could not time this kernel, so ringtrace completed that signal itself.
    pub signal_moved: bool,
}

/// A CPU or a GPU.
#[repr(C)]
pub struct ringtrace_agent_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Such as `gfx90a`.
    pub name: *const c_char,
    /// The name that it is sold under.
    pub product: *const c_char,
    /// The driver's node number, which is the same in every process on a host.
    pub node: u32,
    /// Its place among the GPUs that this process sees, from 0, or -1 for a CPU.
    pub gpu_index: i32,
    /// Compute units, or cores.
    pub compute_units: u32,
    /// Work-items in a wave.
    pub wavefront_size: u32,
    /// It is ringtrace's software GPU, so its times are simulated.
    pub simulated: bool,
}

/// An agent as a view shows it.
pub(super) fn agent_id(agent: Option<&Agent>) -> u32 {
    agent.map_or(0, |agent| agent.id)
}

fn view(record: &Record<'_>) -> Option<ringtrace_dispatch_t> {
    let it = match record.view() {
        View::Dispatch(it) | View::Submit(it) => it,
        View::Counter(counter) => counter.dispatch,
        View::ThreadTrace(piece) => piece.dispatch,
        _ => return None,
    };
    let of_kernel = |field: fn(&ringtrace::Kernel) -> u32| it.kernel.map_or(0, field);
    Some(ringtrace_dispatch_t {
        size: 0,
        name: names::current().kernel(it.kernel, it.name),
        index: it.index,
        submitted_ns: it.submitted_ns,
        range: it.range,
        hsa_queue_id: it.queue.map_or(0, |queue| queue.hsa_id),
        kernel: of_kernel(|kernel| kernel.id),
        code_object: of_kernel(|kernel| kernel.code_object),
        agent: agent_id(it.agent),
        queue: it.queue.map_or(0, |queue| queue.id),
        stream: it.stream,
        graph: it.graph,
        graph_node: it.graph_node,
        grid: it.grid,
        workgroup: it.workgroup.map(u32::from),
        lds_bytes: it.lds_bytes,
        scratch_bytes: it.scratch_bytes,
        kernarg_bytes: of_kernel(|kernel| kernel.kernarg_bytes),
        vgprs: of_kernel(|kernel| kernel.vgprs),
        accum_vgprs: of_kernel(|kernel| kernel.accum_vgprs),
        sgprs: of_kernel(|kernel| kernel.sgprs),
        timed: it.times.is_some(),
        signal_moved: it.signal_moved,
    })
}

/// Fills `dispatch` from a KERNEL_DISPATCH, KERNEL_SUBMIT, COUNTER or THREAD_TRACE record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_dispatch(
    record: *const ringtrace_record_t,
    dispatch: *mut ringtrace_dispatch_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `dispatch` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, dispatch, view) }
}

/// Describes the agent that views call `id`. Agents are numbered from 1, without gaps, once the
/// runtime is up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_agent_info(
    id: u32,
    agent: *mut ringtrace_agent_t,
) -> ringtrace_status_t {
    boundary(|| {
        let it = names::current().catalog().agent(id);
        let it = it.ok_or(Error::InvalidArgument("no agent has this id"))?;
        let [name, product] =
            names::current().agents.get(id, || [Name::new(&it.name), Name::new(&it.product)]);
        let info = ringtrace_agent_t {
            size: 0,
            name: name.0,
            product: product.0,
            node: it.node,
            gpu_index: it.gpu_index.map_or(-1, |index| index as i32),
            compute_units: it.compute_units,
            wavefront_size: it.wavefront_size,
            simulated: it.simulated,
        };
        // SAFETY: `agent` is null or has the bytes that its size says.
        unsafe { write_sized(agent, info) }
    })
}
