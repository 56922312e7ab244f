//! The categories and arguments by which rocprofv3's readers pick slices.

use super::packets::{Packets, Pool};
use crate::export::columns::{self, Cell, Column};
use crate::export::event::{Event, EventKind};
use crate::export::rocprofv3::{Style, kinds};
use ringtrace_trace::catalog::Agent;

const KERNEL: [(&str, Column); 9] = [
    ("queue", columns::QUEUE),
    ("kernel_id", columns::KERNEL),
    ("Scratch_Size", columns::SCRATCH),
    ("LDS_Block_Size", columns::LDS),
    ("VGPR_Count", columns::VGPRS),
    ("Accum_VGPR_Count", columns::ACCUM_VGPRS),
    ("SGPR_Count", columns::SGPRS),
    ("workgroup_size", columns::GROUP),
    ("grid_size", columns::GRID),
];

/// `None` for a kind of which rocprofv3 has no slices.
pub(super) fn category(kind: EventKind) -> Option<&'static str> {
    match kind {
        EventKind::Kernel => Some("kernel_dispatch"),
        EventKind::Copy => Some("memory_copy"),
        // Such as `hip_api`.
        EventKind::Calls(_) | EventKind::Marker => kind.table().csv_file.strip_suffix("_trace"),
        _ => None,
    }
}

/// Adds the arguments of the next slice, which has a [`category`].
pub(super) fn annotate(out: &mut Packets, style: &Style, event: &Event<'_>, times_ns: (u64, u64)) {
    let mut add = |name, value: Cell<'_>| {
        let name = out.intern_static(Pool::Annotation, name);
        out.annotate(name, &value);
    };
    let (kind, operation) = kinds::numbers(event);
    let numbers = [
        ("begin_ns", times_ns.0),
        ("end_ns", times_ns.1),
        ("delta_ns", times_ns.1 - times_ns.0),
        ("tid", event.thread.into()),
        ("kind", kind as u64),
        ("operation", operation.into()),
        ("corr_id", event.correlation),
    ];
    for (name, number) in numbers {
        add(name, Cell::Unsigned(number));
    }
    let label = |agent: Option<&Agent>| {
        Cell::Text(agent.map_or("unknown".into(), |agent| style.agent_label(agent, '-').into()))
    };
    match event.kind {
        EventKind::Kernel => {
            add("agent", label(event.agent));
            add("agent_type", Cell::Text("GPU".into()));
            for (name, column) in KERNEL {
                add(name, column.get(event));
            }
        }
        EventKind::Copy => {
            add("src_agent", label(event.source));
            add("dst_agent", label(event.agent));
            add("copy_bytes", Cell::Unsigned(event.amount));
        }
        _ => return add("ancestor_id", Cell::Unsigned(event.parent)),
    }
    add("stream_ID", Cell::Unsigned(event.stream.into()));
}
