//! Small, sound contents for traces and rings, and a way to read all of a record.

use ringtrace_records::catalog::{self, Catalog, Definition, Kernel, KindInfo, OperationInfo};
use ringtrace_records::view::View;
use ringtrace_records::wire::Head;
use ringtrace_records::{Kind, Record, Slot};
use std::hint::black_box;

/// A kernel's entry.
pub fn kernel(name: &str) -> Definition {
    let mut kernel = Kernel::default();
    kernel.name = name.into();
    Definition::Kernel(kernel)
}

/// A catalog with one entry of each type.
pub fn catalog() -> Catalog {
    let (mut kind, mut operation) = (KindInfo::default(), OperationInfo::named("hsa_call"));
    operation.recorded_arguments = vec!["signal".into()];
    (kind.kind, kind.name, kind.operations) = (Kind::HSA_API, "HSA_API".into(), vec![operation]);
    let entries = [
        Definition::Kind(kind),
        Definition::Agent(Default::default()),
        Definition::Queue(Default::default()),
        kernel("_Z5gammaPi"),
        Definition::Counter(Default::default()),
        Definition::CodeObject(Default::default()),
        Definition::Runtime(Default::default()),
        Definition::Warning("a warning".into()),
        Definition::Unavailable(Default::default()),
    ];
    let catalog = catalog::empty();
    for entry in entries {
        catalog::add(&catalog, entry);
    }
    catalog
}

/// A record's slots.
pub fn record(mut head: Head, payload: &[u8]) -> Vec<Slot> {
    let mut slots = vec![Slot::default(); (size_of::<Head>() + payload.len()).div_ceil(64)];
    (head.length, head.header.slots) = (payload.len() as u32, slots.len() as u16);
    let bytes = [bytemuck::bytes_of(&head), payload].concat();
    bytemuck::cast_slice_mut(&mut slots)[..bytes.len()].copy_from_slice(&bytes);
    slots
}

/// Reads every field of a record, and checks what its documentation promises.
pub fn examine(record: &Record<'_>) {
    let times = record.times();
    assert!(times.start_ns <= times.end_ns, "{record:?}");
    black_box(record.operation_name());
    match black_box(record.view()) {
        View::Call(call) => assert!(call.arguments().count() <= record.payload().len() / 8),
        View::Marker(marker) => assert_eq!(marker.text().is_empty(), marker.message.is_empty()),
        View::Counter(counter) => assert!(counter.values().len() <= counter.instances().count()),
        View::Dispatch(kernel) => assert!(kernel.times.is_none_or(|own| own == times)),
        _ => {}
    }
}
