//! The calls that start asynchronous copies, and those with which the program times its own.

use super::{Request, Submission};
use crate::dispatch::Dispatches;
use crate::process::{PerProcess, lock};
use crate::real;
use ringtrace_aql::abi::*;
use ringtrace_core::operations::copy;
use ringtrace_core::wire::MemoryCopy;
use ringtrace_core::{Kind, any_interest, catalog};

pub(crate) fn direction_between(source: &catalog::Agent, destination: &catalog::Agent) -> u16 {
    match (source.gpu_index, destination.gpu_index) {
        (None, None) => copy::HOST_TO_HOST,
        (None, Some(_)) => copy::HOST_TO_DEVICE,
        (Some(_), None) => copy::DEVICE_TO_HOST,
        (Some(_), Some(_)) => copy::DEVICE_TO_DEVICE,
    }
}

pub(crate) fn linear(
    dispatches: &Dispatches,
    to: (Ptr, Agent),
    from: (Ptr, Agent),
    bytes: usize,
) -> Option<Request> {
    let (source, destination) = (dispatches.agents.find(from.1)?, dispatches.agents.find(to.1)?);
    let direction = direction_between(source, destination);
    let fields = MemoryCopy {
        bytes: bytes as u64,
        source_address: from.0 as u64,
        destination_address: to.0 as u64,
        source: source.id as u16,
        destination: destination.id as u16,
        ..MemoryCopy::default()
    };
    Some(Request { direction, fields })
}

/// Makes the program's `call` once, with the signal that is to complete the copy.
///
/// # Safety
/// `signal` is zero or live.
#[inline]
unsafe fn start(
    is_empty: bool,
    signal: Signal,
    describe: impl FnOnce(&Dispatches) -> Option<Request>,
    call: impl FnOnce(Signal) -> Status,
) -> Status {
    // An empty copy succeeds and never touches its signal.
    if is_empty || signal.0 == 0 {
        return call(signal);
    }
    let request =
        if any_interest([Kind::MEMORY_COPY]) { Dispatches::with(describe).flatten() } else { None };
    crate::dispatch::graph_nodes::as_copy(|| {
        // SAFETY: the signal is not zero, so it is live.
        let submission = unsafe { Submission::begin(request, signal) };
        let status = call(submission.signal());
        submission.end(status);
        status
    })
}

#[allow(clippy::too_many_arguments)]
pub(crate) unsafe fn hsa_amd_memory_async_copy(
    to: Ptr,
    receiver: Agent,
    from: Ptr,
    sender: Agent,
    bytes: usize,
    waits: u32,
    wait_for: Ptr,
    completion: Signal,
) -> Status {
    let describe =
        |dispatches: &Dispatches| linear(dispatches, (to, receiver), (from, sender), bytes);
    // SAFETY: the program's own call, with a signal that it may use or one of ours.
    unsafe {
        start(bytes == 0, completion, describe, |done| {
            real::hsa_amd_memory_async_copy(
                to, receiver, from, sender, bytes, waits, wait_for, done,
            )
        })
    }
}

#[allow(clippy::too_many_arguments)]
pub(crate) unsafe fn hsa_amd_memory_async_copy_on_engine(
    to: Ptr,
    receiver: Agent,
    from: Ptr,
    sender: Agent,
    bytes: usize,
    waits: u32,
    wait_for: Ptr,
    completion: Signal,
    engine: u32,
    force: bool,
) -> Status {
    let describe = |dispatches: &Dispatches| {
        let mut request = linear(dispatches, (to, receiver), (from, sender), bytes)?;
        request.fields.engine = engine;
        Some(request)
    };
    // SAFETY: the program's own call, with a signal that it may use or one of ours.
    unsafe {
        start(bytes == 0, completion, describe, |done| {
            real::hsa_amd_memory_async_copy_on_engine(
                to, receiver, from, sender, bytes, waits, wait_for, done, engine, force,
            )
        })
    }
}

/// The agent that the runtime says `address` belongs to.
pub(crate) fn owner_of(address: Ptr) -> Option<Agent> {
    /// `hsa_amd_pointer_info_t` as far as its owner. Its first field is its size.
    type Info = [u64; 6];
    let mut info: Info = [size_of::<Info>() as u64, 0, 0, 0, 0, 0];
    let none = std::ptr::null_mut();
    // SAFETY: the function takes any address, and writes no more than that size.
    let status =
        unsafe { real::hsa_amd_pointer_info(address, (&raw mut info).cast(), none, none, none) };
    // The type follows the size. Unknown memory and a mere reservation have no owner.
    let has_owner = !matches!(info[0] >> 32, 0 | 5);
    (status.is_ok() && has_owner).then_some(Agent(info[5]))
}

#[allow(clippy::too_many_arguments)]
pub(crate) unsafe fn hsa_amd_memory_async_copy_rect(
    to: Ptr,
    to_offset: Ptr,
    from: Ptr,
    from_offset: Ptr,
    range: Ptr,
    copier: Agent,
    direction: u32,
    waits: u32,
    wait_for: Ptr,
    completion: Signal,
) -> Status {
    // SAFETY: each is null or what the function takes: an `hsa_dim3_t`, and two
    // `hsa_pitched_ptr_t`, which begin with their base.
    let (extent, bases) = unsafe {
        let bases = to.cast::<Ptr>().as_ref().copied().zip(from.cast::<Ptr>().as_ref().copied());
        (range.cast::<[u32; 3]>().as_ref().copied().unwrap_or_default(), bases)
    };
    let describe = |dispatches: &Dispatches| {
        let ((to, from), host) = (bases?, dispatches.agents.host()?);
        // The call names only the GPU that does the work, which need not own either end.
        let is_gpu =
            |agent: &Agent| dispatches.agents.find(*agent).is_some_and(|it| it.gpu_index.is_some());
        let gpu = |address| owner_of(address).filter(is_gpu).unwrap_or(copier);
        // `hsa_amd_copy_direction_t` has our numbers.
        let (sender, receiver) = match u16::try_from(direction).ok()? {
            copy::HOST_TO_DEVICE => (host, gpu(to)),
            copy::DEVICE_TO_HOST => (gpu(from), host),
            _ => (gpu(from), gpu(to)),
        };
        let bytes =
            extent.iter().fold(1, |bytes: usize, &side| bytes.saturating_mul(side as usize));
        let mut request = linear(dispatches, (to, receiver), (from, sender), bytes)?;
        request.fields.extent = extent;
        Some(request)
    };
    // SAFETY: the program's own call, with a signal that it may use or one of ours.
    unsafe {
        start(extent.contains(&0), completion, describe, |done| {
            real::hsa_amd_memory_async_copy_rect(
                to,
                to_offset,
                from,
                from_offset,
                range,
                copier,
                direction,
                waits,
                wait_for,
                done,
            )
        })
    }
}

// These are not recorded, but their signals may be a kernel's too.
macro_rules! signalling {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub(crate) unsafe fn $name(
            $($argument: $type,)* waits: u32, wait_for: Ptr, completion: Signal,
        ) -> Status {
            // SAFETY: the program's own call, with a signal that it may use.
            unsafe {
                start(false, completion, |_| None, |done| real::$name($($argument,)* waits, wait_for, done))
            }
        }
    )*};
}

signalling! {
    hsa_amd_svm_prefetch_async(memory: Ptr, bytes: usize, agent: Agent);
    hsa_amd_svm_discard_batch_async(ranges: Ptr, sizes: Ptr, count: u32);
    hsa_amd_svm_discard_and_prefetch_batch_async(
        ranges: Ptr, sizes: Ptr, count: u32, agents: Ptr, agent_count: u32
    );
}

/// Once we time copies the switch stays on, whatever the program says.
pub(crate) unsafe fn hsa_amd_profiling_async_copy_enable(enable: bool) -> Status {
    let ours = Dispatches::get().map(|dispatches| lock(&dispatches.copies.profiling));
    // SAFETY: the program's own call.
    unsafe { real::hsa_amd_profiling_async_copy_enable(enable || ours.as_deref() == Some(&true)) }
}

/// Where a signal of ours took a copy's times, the program still gets them from its own.
pub(crate) unsafe fn hsa_amd_profiling_get_async_copy_time(signal: Signal, time: Ptr) -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_amd_profiling_get_async_copy_time(signal, time) };
    let moved = Dispatches::with(|dispatches| dispatches.signals.known(signal)?.last_moved_copy());
    let Some(Some(moved)) = moved else { return status };
    let time = time.cast::<Interval>();
    if time.is_null() {
        return status;
    }
    // SAFETY: the program gave room for this type, which a success has filled.
    unsafe {
        if !status.is_ok() || (*time).end < moved.end {
            time.write(moved);
        }
    }
    Status::SUCCESS
}
