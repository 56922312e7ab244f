//! Reading the software GPU's ledger, which is the tests' ground truth.

#[path = "../../soft-gpu/src/ledger/record.rs"]
mod record;

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use record::Entry;

/// Everything that the software GPU launched.
pub struct Ledger {
    /// Process by process, in launch order. The runtime's own packets are among them.
    pub packets: Vec<Packet>,
}

/// The type of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// A kernel dispatch.
    Kernel,
    /// A barrier that waits for all of its signals.
    BarrierAnd,
    /// A barrier that waits for any of its signals.
    BarrierOr,
    /// AMD's barrier that waits for a signal's value.
    BarrierValue,
    /// A buffer of PM4 commands.
    Pm4,
    /// A copy on a copy engine.
    Sdma,
}

/// A moment on both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    /// The true `CLOCK_BOOTTIME`.
    pub ns: u64,
    /// That GPU's counter.
    pub tick: u64,
}

/// One packet. A field that does not apply to its kind is 0 or empty.
#[derive(Clone, Debug)]
pub struct Packet {
    /// The process that ran it.
    pub pid: u32,
    /// The GPU, counted from 0.
    pub gpu: usize,
    /// The hardware queue, numbered in the order in which the process made them.
    pub queue: u32,
    /// The `id` in that queue's `hsa_queue_t`.
    pub hsa_queue_id: u64,
    /// Its index in the hardware queue. A copy engine counts bytes.
    pub index: u64,
    /// Its type.
    pub kind: PacketKind,
    /// The kernel's symbol without `.kd`. ROCr's own copy and fill kernels have none.
    pub name: Arc<str>,
    /// The address of the kernel's descriptor.
    pub kernel_object: u64,
    /// The address of the kernel's arguments, which tests use as a tag.
    pub kernarg: u64,
    /// In work-items.
    pub grid: [u32; 3],
    /// In work-items.
    pub workgroup: [u16; 3],
    /// Whether it waited for all packets before it.
    pub barrier_bit: bool,
    /// Whether it ran, late, although no ring of the doorbell was seen to cover it. With one
    /// producer, that is a fault on which hardware would hang.
    pub unrung: bool,
    /// The handle of its completion signal.
    pub signal: u64,
    /// When it launched.
    pub start: Time,
    /// When it completed, if it did.
    pub end: Option<Time>,
    /// Where a copy read from, be it a kernel's or a copy engine's.
    pub source: u64,
    /// Where a copy or fill wrote to.
    pub destination: u64,
    /// How much a copy or fill wrote.
    pub bytes: u64,
}

impl Ledger {
    /// Reads the folder that `RINGTRACE_SOFT_GPU_LEDGER` named.
    pub(crate) fn read(folder: &Path) -> Self {
        let mut files: Vec<_> =
            fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|end| end == "ledger"));
        files.sort();
        Self { packets: files.iter().flat_map(|file| read_process(file)).collect() }
    }

    /// The kernels that have a name: those of the program and of HIP, but not ROCr's own.
    pub fn kernels(&self) -> impl Iterator<Item = &Packet> {
        self.packets.iter().filter(|packet| !packet.name.is_empty())
    }

    /// The launches of one kernel.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Packet> {
        self.kernels().filter(move |kernel| *kernel.name == *name)
    }

    /// The copies and fills, whether by a kernel or by a copy engine.
    pub fn copies(&self) -> impl Iterator<Item = &Packet> {
        self.packets.iter().filter(|packet| packet.bytes > 0)
    }
}

fn read_process(file: &Path) -> Vec<Packet> {
    let stem = file.file_stem().unwrap().to_string_lossy();
    let pid = stem.split('-').next().unwrap().parse().unwrap();
    // Entries first, because a live process writes a name before any entry that refers to it.
    let entries = fs::read(file).unwrap();
    let mut names = HashMap::<u32, Arc<str>>::new();
    let mut offset = 0;
    for name in fs::read(file.with_extension("names")).unwrap_or_default().split(|&byte| byte == 0)
    {
        names.insert(offset, String::from_utf8_lossy(name).into());
        offset += name.len() as u32 + 1;
    }
    let entries =
        entries.chunks_exact(size_of::<Entry>()).map(bytemuck::pod_read_unaligned::<Entry>);
    let written =
        entries.take_while(|entry| matches!(entry.state, record::LAUNCHED | record::FINISHED));
    written.map(|entry| packet(pid, &entry, names[&entry.name].clone())).collect()
}

fn packet(pid: u32, entry: &Entry, name: Arc<str>) -> Packet {
    Packet {
        pid,
        gpu: entry.gpu.into(),
        queue: entry.queue,
        hsa_queue_id: entry.hsa_queue_id.into(),
        index: entry.index,
        kind: match entry.kind {
            record::KERNEL => PacketKind::Kernel,
            record::BARRIER_AND => PacketKind::BarrierAnd,
            record::BARRIER_OR => PacketKind::BarrierOr,
            record::BARRIER_VALUE => PacketKind::BarrierValue,
            record::PM4 => PacketKind::Pm4,
            record::SDMA => PacketKind::Sdma,
            kind => panic!("a ledger entry of the unknown kind {kind}"),
        },
        name,
        kernel_object: entry.kernel_object,
        kernarg: entry.kernarg,
        grid: entry.grid,
        workgroup: entry.workgroup,
        barrier_bit: entry.barrier_bit != 0,
        unrung: entry.unrung != 0,
        signal: entry.signal,
        start: Time { ns: entry.start_ns, tick: entry.start_tick },
        end: (entry.state == record::FINISHED)
            .then_some(Time { ns: entry.end_ns, tick: entry.end_tick }),
        source: entry.source,
        destination: entry.destination,
        bytes: entry.bytes,
    }
}
