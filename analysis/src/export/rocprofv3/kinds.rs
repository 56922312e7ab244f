//! rocprofiler-sdk's names and numbers for kinds of record and their operations.

use crate::export::event::{Event, EventKind};
use ringtrace_trace::catalog::Catalog;
use ringtrace_trace::operations::{allocation, copy, marker, scratch};

/// In the order of their numbers.
#[rustfmt::skip]
pub(in crate::export) const NAMES: [&str; 33] = [
    "NONE", "HSA_CORE_API", "HSA_AMD_EXT_API", "HSA_IMAGE_EXT_API", "HSA_FINALIZE_EXT_API",
    "HIP_RUNTIME_API", "HIP_COMPILER_API", "MARKER_CORE_API", "MARKER_CONTROL_API",
    "MARKER_NAME_API", "MEMORY_COPY", "KERNEL_DISPATCH", "SCRATCH_MEMORY",
    "CORRELATION_ID_RETIREMENT", "RCCL_API", "OMPT", "MEMORY_ALLOCATION", "RUNTIME_INITIALIZATION",
    "ROCDECODE_API", "ROCJPEG_API", "HIP_STREAM", "HIP_RUNTIME_API_EXT", "HIP_COMPILER_API_EXT",
    "ROCDECODE_API_EXT", "KFD_EVENT_PAGE_MIGRATE", "KFD_EVENT_PAGE_FAULT", "KFD_EVENT_QUEUE",
    "KFD_EVENT_UNMAP_FROM_GPU", "KFD_EVENT_DROPPED_EVENTS", "KFD_PAGE_MIGRATE", "KFD_PAGE_FAULT",
    "KFD_QUEUE", "MARKER_CORE_RANGE_API",
];

/// The name of an event's kind, and the number of its operation among [`operations`].
pub(in crate::export) fn of(event: &Event<'_>) -> (&'static str, u16) {
    let own = event.operation_id;
    let among = |order: &[u16]| (1..).zip(order).find(|(_, it)| **it == own).map_or(0, |it| it.0);
    match (event.kind, event.domain()) {
        (EventKind::Kernel | EventKind::Counter, _) => ("KERNEL_DISPATCH", 2),
        (EventKind::Copy, domain) => {
            use copy::*;
            (domain, among(&[HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE]))
        }
        (EventKind::Alloc, domain) => {
            use allocation::*;
            (domain, among(&[ALLOCATE, VMEM_ALLOCATE, FREE, VMEM_FREE]))
        }
        (EventKind::Scratch, domain) => {
            (domain, among(&[scratch::ALLOCATE, scratch::FREE, scratch::ASYNC_RECLAIM]))
        }
        (EventKind::Marker, _) => match own {
            marker::MARK => ("MARKER_CORE_RANGE_API", 0),
            marker::RANGE_PUSH | marker::RANGE_POP => ("MARKER_CORE_RANGE_API", 1),
            marker::RANGE_START | marker::RANGE_STOP => ("MARKER_CORE_RANGE_API", 2),
            marker::PAUSE | marker::RESUME => ("MARKER_CONTROL_API", own - marker::PAUSE),
            _ => ("MARKER_NAME_API", own - marker::NAME_THREAD),
        },
        (_, "HIP_RUNTIME_API") => ("HIP_RUNTIME_API_EXT", own),
        (_, "HIP_COMPILER_API") => ("HIP_COMPILER_API_EXT", own),
        (_, domain) => (domain, own),
    }
}

/// The same, with the kind as a number, which is 0 if the SDK lacks it.
pub(in crate::export) fn numbers(event: &Event<'_>) -> (usize, u16) {
    let (name, operation) = of(event);
    (NAMES.iter().position(|known| *known == name).unwrap_or(0), operation)
}

/// The names of a kind's operations. An API's functions are numbered as the trace numbers them.
pub(in crate::export) fn operations(kind: &str, catalog: &Catalog) -> Vec<String> {
    let prefixed = |names: &str| names.split(' ').map(|name| format!("{kind}_{name}")).collect();
    let plain = |names: &str| names.split(' ').map(String::from).collect();
    match kind {
        "KERNEL_DISPATCH" => prefixed("NONE ENQUEUE COMPLETE"),
        "MEMORY_COPY" => {
            prefixed("NONE HOST_TO_HOST HOST_TO_DEVICE DEVICE_TO_HOST DEVICE_TO_DEVICE")
        }
        "MEMORY_ALLOCATION" => prefixed("NONE ALLOCATE VMEM_ALLOCATE FREE VMEM_FREE"),
        "SCRATCH_MEMORY" => prefixed("NONE ALLOC FREE ASYNC_RECLAIM"),
        "MARKER_CORE_RANGE_API" => plain("roctxMarkA roctxThreadRangeA roctxProcessRangeA"),
        "MARKER_CONTROL_API" => plain("roctxProfilerPause roctxProfilerResume"),
        "MARKER_NAME_API" => {
            plain("roctxNameOsThread roctxNameHsaAgent roctxNameHipDevice roctxNameHipStream")
        }
        _ if kind.contains("_API") => {
            let api = format!("{}_API", kind.split('_').next().unwrap_or_default());
            let entry = ringtrace_trace::kind::KINDS.iter().find(|entry| entry.name == api);
            let known = entry.and_then(|entry| catalog.kind(entry.kind));
            known.iter().flat_map(|it| &it.operations).map(|it| it.name.to_string()).collect()
        }
        _ => Vec::new(),
    }
}
