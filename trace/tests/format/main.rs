//! The writer and the reader together, on made-up records.

mod damage;
mod recovery;
mod rolling;
mod round_trip;
mod version_1;
mod version_2;

use ringtrace_buffers::Slot;
use ringtrace_records::catalog::{
    self, Catalog, Definition, Kernel, KindInfo, OperationInfo, Queue,
};
use ringtrace_records::clock::ClockSample;
use ringtrace_records::wire::{self, Head};
use ringtrace_trace::{Kind, Process, ProcessInfo, RingRange, Trace, Writer};
use std::path::{Path, PathBuf};

fn kernel_named(name: &str) -> Definition {
    let mut kernel = Kernel::default();
    kernel.name = name.into();
    Definition::Kernel(kernel)
}

fn small_catalog() -> Catalog {
    let mut kind = KindInfo::default();
    (kind.kind, kind.name) = (Kind::HSA_API, "HSA_API".into());
    kind.operations = vec![OperationInfo::named("hsa_first"), OperationInfo::named("hsa_second")];
    let catalog = catalog::empty();
    for entry in [Definition::Kind(kind), Definition::Queue(Queue::default()), kernel_named("one")]
    {
        catalog::add(&catalog, entry);
    }
    catalog
}

fn record(mut head: Head, payload: &[u8]) -> Vec<Slot> {
    let mut slots = vec![Slot::default(); (size_of::<Head>() + payload.len()).div_ceil(64)];
    (head.length, head.header.slots) = (payload.len() as u32, slots.len() as u16);
    let bytes = [bytemuck::bytes_of(&head), payload].concat();
    bytemuck::cast_slice_mut(&mut slots)[..bytes.len()].copy_from_slice(&bytes);
    slots
}

/// Calls whose correlation ids are `ids`. Call `n` takes 30 ticks from tick `100 n`.
fn calls(ids: std::ops::Range<u64>) -> Vec<Slot> {
    let call = |id: u64| {
        let head = Head::new(Kind::HSA_API, id as u16 % 2, 0);
        let head = Head { thread: 7, correlation: id, start: 100 * id, end: 100 * id + 30, ..head };
        record(head, bytemuck::bytes_of(&wire::ApiCall::default()))
    };
    ids.flat_map(call).collect()
}

fn kernel_record(kind: Kind, kernel: u32, index: u64) -> Vec<Slot> {
    let fields = wire::Dispatch { kernel, index, queue: 1, ..wire::Dispatch::default() };
    record(Head::new(kind, 0, 0), bytemuck::bytes_of(&fields))
}

/// A writer whose ticks are half nanoseconds, with tick 0 at 1,000 ns.
fn writer_for<'a>(folder: &Path, info: ProcessInfo, catalog: &'a Catalog) -> Writer<'a> {
    let mut writer = Writer::create(folder, info, catalog).unwrap();
    for (tick, boottime_ns) in [(2, 1001), (2000, 2000)] {
        writer.add_clock_sample(ClockSample { tick, boottime_ns, realtime_ns: 0 });
    }
    writer
}

/// A writer for a process of another boot, which is therefore never taken to be running.
fn writer<'a>(folder: &Path, catalog: &'a Catalog) -> Writer<'a> {
    let mut info = ProcessInfo::current();
    info.boot_id = "another".into();
    writer_for(folder, info, catalog)
}

fn range(position: u64, slots: &[Slot]) -> RingRange<'_> {
    RingRange { ring: 1, position, bytes: bytemuck::cast_slice(slots), dropped: 0 }
}

fn only_process(folder: &Path) -> Process {
    let trace = Trace::open(folder).unwrap();
    assert_eq!(trace.files().len(), 1);
    trace.files()[0].load().unwrap()
}

fn ids(process: &Process) -> Vec<u64> {
    let mut ids = Vec::new();
    process.for_each(|record| ids.push(record.correlation())).unwrap();
    ids
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    files.sort();
    files
}
