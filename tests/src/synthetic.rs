//! Traces of made-up records, whose every figure is known, written by the real writer.

mod jobs;
mod rare;

use std::collections::BTreeMap;
use std::path::Path;

use ringtrace_records::Slot;
use ringtrace_records::catalog::{
    self, Agent, Catalog, Counter, Definition, Kernel, KindInfo, OperationInfo, Queue,
};
use ringtrace_records::clock::ClockSample;
use ringtrace_records::operations::{allocation, marker};
use ringtrace_records::wire::{self, Head, flag};
use ringtrace_trace::{Kind, ProcessInfo, RingRange, Writer};

/// The slots that a ring gathers before they are written.
const BLOCK_SLOTS: usize = 4096;

/// As in a real trace, the program's thread and the one that sees work finish have a ring each.
const PROGRAM: usize = 0;
const POLLER: usize = 1;

/// Who a made-up process is.
#[derive(Clone, Copy)]
pub struct Identity {
    /// Processes of one host share a boot, and the GPUs.
    pub host: &'static str,
    /// `CLOCK_REALTIME` when that host booted.
    pub booted_ns: u64,
    /// Its PID, and the id of its one thread.
    pub pid: u32,
    /// Its rank.
    pub rank: Option<u32>,
}

impl Default for Identity {
    fn default() -> Self {
        Self { host: "node", booted_ns: 1 << 60, pid: 100, rank: None }
    }
}

/// Where a kernel runs, and what launched it.
#[derive(Clone, Copy, Default)]
pub struct Launch {
    /// From 0 to 7.
    pub gpu: u16,
    /// How long before its start it was launched.
    pub delay_ns: u64,
    /// The marker range, or 0.
    pub range: u64,
    /// The graph, or 0.
    pub graph: u32,
    /// The id of the call.
    pub correlation: u64,
    /// Its work-items, or 0 for those that its name always has.
    pub grid: u32,
}

/// Writes one process. Times are nanoseconds of its host's `CLOCK_BOOTTIME`.
pub struct Synthetic<'a> {
    writer: Writer<'a>,
    catalog: &'a Catalog,
    thread: u32,
    rings: [(u64, Vec<Slot>); 2],
    kernel_ids: BTreeMap<String, u32>,
    counter_ids: BTreeMap<String, u32>,
    kernels: u64,
    ids: u64,
    open_ranges: Vec<u64>,
    records: u64,
    external_id: u64,
    is_cut_short: bool,
}

const FUNCTIONS: [&str; 6] = [
    "hipLaunchKernel",
    "hipMalloc",
    "hipMemcpy",
    "hipStreamSynchronize",
    "hipMemcpyAsync",
    "hipStreamQuery",
];
const DIRECTIONS: [&str; 4] =
    ["HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE"];
const MARKERS: [&str; 3] = ["roctxMarkA", "roctxRangePushA", "roctxRangePop"];

/// A CPU and eight GPUs, each with a queue.
fn new_catalog() -> Catalog {
    let catalog = catalog::empty();
    for (kind, name, operations) in [
        (Kind::HIP_API, "HIP_API", &FUNCTIONS[..]),
        (Kind::MEMORY_COPY, "MEMORY_COPY", &DIRECTIONS),
        (Kind::MARKER_API, "MARKER_API", &MARKERS),
        (Kind::MEMORY_ALLOCATION, "MEMORY_ALLOCATION", &["ALLOCATE", "FREE"]),
    ] {
        let mut info = KindInfo::default();
        info.kind = kind;
        info.name = name.into();
        info.operations = operations.iter().map(|name| OperationInfo::named(name)).collect();
        for copy in info.operations.iter_mut().filter(|it| it.name.starts_with("hipMemcpy")) {
            copy.recorded_arguments = vec!["sizeBytes".into()];
        }
        catalog::add(&catalog, Definition::Kind(info));
    }
    for node in 0..=8u32 {
        let mut agent = Agent::default();
        agent.node = node;
        agent.gpu_index = node.checked_sub(1);
        let mut queue = Queue::default();
        queue.agent = catalog::add(&catalog, Definition::Agent(agent)).unwrap();
        catalog::add(&catalog, Definition::Queue(queue));
    }
    catalog
}

fn agent_of(gpu: u16) -> u16 {
    gpu + 2
}

impl Synthetic<'_> {
    /// Adds a process to the trace in `folder`, and returns its count of records.
    pub fn write(folder: &Path, who: Identity, script: impl FnOnce(&mut Synthetic<'_>)) -> u64 {
        let catalog = &new_catalog();
        let mut info = ProcessInfo::current();
        info.host = who.host.into();
        info.boot_id = format!("the boot of {}", who.host);
        info.pid = who.pid;
        info.rank = who.rank;
        info.command = vec!["made-up".into()];
        let mut writer = Writer::create(folder, info, catalog).unwrap();
        // A sample every 100 ms for a minute, so that finding a time takes a search, as it does
        // in a real trace.
        for tick in (0..600).map(|number| 1 + number * 100_000_000) {
            let realtime_ns = who.booted_ns + tick;
            writer.add_clock_sample(ClockSample { tick, boottime_ns: tick, realtime_ns });
            writer.write_definitions().unwrap();
        }
        let (rings, kernel_ids, counter_ids, open_ranges) = Default::default();
        let mut process = Synthetic {
            writer,
            catalog,
            thread: who.pid,
            rings,
            kernel_ids,
            counter_ids,
            kernels: 0,
            ids: 0,
            open_ranges,
            records: 0,
            external_id: 0,
            is_cut_short: false,
        };
        script(&mut process);
        process.flush();
        match process.is_cut_short {
            true => process.writer.write_definitions().unwrap(),
            false => process.writer.finish().unwrap(),
        }
        process.records
    }

    /// Ends the current blocks, the kernels' first.
    pub fn flush(&mut self) {
        for ring in [POLLER, PROGRAM] {
            self.flush_ring(ring);
        }
    }

    /// A launch on GPU 0, in the innermost open range.
    pub fn launch(&self) -> Launch {
        Launch { range: self.open_ranges.last().copied().unwrap_or(0), ..Launch::default() }
    }

    /// A kernel with such a launch.
    pub fn kernel(&mut self, name: &str, start_ns: u64, end_ns: u64) {
        self.kernel_as(self.launch(), name, start_ns, end_ns);
    }

    /// A kernel's submission, and its dispatch.
    pub fn kernel_as(&mut self, launch: Launch, name: &str, start_ns: u64, end_ns: u64) {
        let fields = self.submit(launch, name, start_ns);
        let head = Head {
            correlation: launch.correlation,
            ..device_head(Kind::KERNEL_DISPATCH, 0, start_ns, end_ns)
        };
        let bounds = wire::Bounds { seen: end_ns + 1000, ..fields.bounds };
        self.add(POLLER, head, &[bytemuck::bytes_of(&wire::Dispatch { bounds, ..fields })]);
    }

    /// A kernel that never finishes.
    pub fn unfinished_kernel(&mut self, name: &str, at_ns: u64) {
        self.submit(self.launch(), name, at_ns);
    }

    /// A counter's value for a call of a kernel.
    pub fn counter(&mut self, launch: Launch, kernel: &str, at_ns: u64, name: &str, value: f64) {
        let counter = *self.counter_ids.entry(name.into()).or_insert_with(|| {
            let mut counter = Counter::default();
            counter.name = name.into();
            catalog::add(self.catalog, Definition::Counter(counter)).unwrap()
        });
        let dispatch = self.fields(launch, kernel, at_ns);
        let fields = wire::CounterValue { dispatch, value, counter, reserved: 0 };
        let head =
            Head { correlation: launch.correlation, ..host_head(Kind::COUNTER, 0, at_ns, at_ns) };
        self.add(POLLER, head, &[bytemuck::bytes_of(&fields)]);
    }

    /// A call of `hipLaunchKernel`, `hipMalloc`, `hipMemcpy` or `hipStreamSynchronize`. Returns its id.
    pub fn call(&mut self, name: &str, start_ns: u64, end_ns: u64) -> u64 {
        self.failed_call(name, 0, start_ns, end_ns)
    }

    /// The same, with this result.
    pub fn failed_call(&mut self, name: &str, result: i64, start_ns: u64, end_ns: u64) -> u64 {
        let operation = FUNCTIONS.iter().position(|known| *known == name).unwrap() as u16;
        self.ids += 1;
        let head =
            Head { correlation: self.ids, ..host_head(Kind::HIP_API, operation, start_ns, end_ns) };
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&wire::ApiCall { result, parent: 0 })]);
        self.ids
    }

    /// Opens a range.
    pub fn push(&mut self, name: &str, at_ns: u64) {
        self.ids += 1;
        let fields = wire::Marker { id: self.ids, outer: self.launch().range };
        self.open_ranges.push(fields.id);
        let head = host_head(Kind::MARKER_API, marker::RANGE_PUSH, at_ns, at_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields), name.as_bytes()]);
    }

    /// Closes the innermost one.
    pub fn pop(&mut self, at_ns: u64) {
        let fields =
            wire::Marker { id: self.open_ranges.pop().unwrap(), outer: self.launch().range };
        let head = host_head(Kind::MARKER_API, marker::RANGE_POP, at_ns, at_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields)]);
    }

    /// A copy from the host to GPU 0.
    pub fn copy_in(&mut self, bytes: u64, start_ns: u64, end_ns: u64) {
        let bounds = wire::Bounds { submitted: start_ns, seen: end_ns };
        let fields = wire::MemoryCopy {
            bounds,
            bytes,
            source: 1,
            destination: agent_of(0),
            ..Default::default()
        };
        self.add(
            POLLER,
            device_head(Kind::MEMORY_COPY, 1, start_ns, end_ns),
            &[bytemuck::bytes_of(&fields)],
        );
    }

    /// An allocation on GPU 0, or with negative bytes a free.
    pub fn allocate(&mut self, bytes: i64, at_ns: u64) {
        self.allocate_at(1 << 40, bytes, at_ns);
    }

    /// The same at an address, in the innermost open range.
    pub fn allocate_at(&mut self, address: u64, bytes: i64, at_ns: u64) {
        let range = self.launch().range;
        let operation = if bytes < 0 { allocation::FREE } else { allocation::ALLOCATE };
        let bytes = bytes.unsigned_abs();
        let agent = agent_of(0).into();
        let fields = wire::Allocation { address, bytes, range, agent, ..Default::default() };
        let head = host_head(Kind::MEMORY_ALLOCATION, operation, at_ns, at_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields)]);
    }

    fn submit(&mut self, launch: Launch, name: &str, start_ns: u64) -> wire::Dispatch {
        let fields = self.fields(launch, name, start_ns);
        self.kernels += 1;
        let at_ns = fields.bounds.submitted;
        let head = Head {
            correlation: launch.correlation,
            ..host_head(Kind::KERNEL_SUBMIT, 0, at_ns, at_ns)
        };
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields)]);
        fields
    }

    fn fields(&mut self, launch: Launch, name: &str, start_ns: u64) -> wire::Dispatch {
        let kernel = self.kernel_ids.get(name).copied().unwrap_or_else(|| {
            let mut kernel = Kernel::default();
            kernel.name = name.into();
            let id = catalog::add(self.catalog, Definition::Kernel(kernel)).unwrap();
            self.kernel_ids.insert(name.into(), id);
            id
        });
        wire::Dispatch {
            bounds: wire::Bounds { submitted: start_ns - launch.delay_ns, seen: 0 },
            range: launch.range,
            index: self.kernels,
            stream: 1,
            graph: launch.graph,
            queue: agent_of(launch.gpu).into(),
            kernel,
            grid: [if launch.grid == 0 { 4096 * kernel } else { launch.grid }, 1, 1],
            workgroup: [256, 1, 1],
            agent: agent_of(launch.gpu),
            ..Default::default()
        }
    }

    fn add(&mut self, ring: usize, mut head: Head, payload: &[&[u8]]) {
        let length: usize = payload.iter().map(|part| part.len()).sum();
        let slots = (size_of::<Head>() + length).div_ceil(size_of::<Slot>());
        head.thread = self.thread;
        head.length = length as u32;
        head.header.slots = slots as u16;
        head.external = self.external_id;
        let waiting = &mut self.rings[ring].1;
        let first = waiting.len();
        waiting.resize(first + slots, Slot::default());
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut waiting[first..]);
        for part in [bytemuck::bytes_of(&head)].iter().chain(payload) {
            std::io::Write::write_all(&mut rest, part).unwrap();
        }
        self.records += 1;
        if waiting.len() >= BLOCK_SLOTS {
            self.flush_ring(ring);
        }
    }

    fn flush_ring(&mut self, ring: usize) {
        let (position, slots) = &mut self.rings[ring];
        if !slots.is_empty() {
            let bytes = bytemuck::cast_slice(slots);
            let range = RingRange { ring: ring as u64 + 1, position: *position, bytes, dropped: 0 };
            self.writer.write(range).unwrap();
            *position += slots.len() as u64;
            slots.clear();
        }
    }
}

fn host_head(kind: Kind, operation: u16, start: u64, end: u64) -> Head {
    Head { start, end, ..Head::new(kind, operation, 0) }
}

fn device_head(kind: Kind, operation: u16, start: u64, end: u64) -> Head {
    Head { start, end, ..Head::new(kind, operation, flag::DEVICE_TIMED) }
}
