//! The one table of the built-in kinds and of their payloads. `macros.rs` explains its syntax.
//!
//! Traces keep these numbers and layouts. So a kind's number never changes, and operations and
//! stored fields are only added at the end of their lists. A payload that is followed by text or
//! values cannot grow, since they would move: only its `reserved` field can be given a meaning.

use crate::catalog::{Agent, CodeObject, Counter, Kernel, Queue};
use crate::macros::{kinds, payloads};
use crate::record::Times;
use crate::view::migration_trigger;
use crate::wire::{self, flag};

kinds! {
    /// A kernel, once it has finished.
    KERNEL_DISPATCH = 5 {
        class: Kernel,
        category: ByDefault("kernel"),
        view: Dispatch(Dispatch),
        operations: dispatch {
            /// The only operation.
            COMPLETE = "COMPLETE",
        },
    }

    /// A kernel, as it is submitted. One with no [`Kind::KERNEL_DISPATCH`] record never finished.
    KERNEL_SUBMIT = 11 {
        class: Submit,
        category: ByDefault("kernel"),
        view: Submit(Dispatch),
        operations: submit {
            /// The only operation.
            SUBMIT = "SUBMIT",
        },
    }

    /// A code object was loaded or unloaded.
    CODE_OBJECT = 10 {
        class: CodeObject,
        category: ByDefault("kernel"),
        view: CodeObject(CodeObjectLoad),
        operations: code_object {
            /// Its executable was frozen.
            LOAD = "LOAD",
            /// Its executable is about to be destroyed.
            UNLOAD = "UNLOAD",
        },
    }

    /// An asynchronous copy, once it has finished.
    MEMORY_COPY = 4 {
        class: Copy,
        category: ByDefault("copy"),
        view: Copy(MemoryCopy),
        operations: copy {
            /// Between two host addresses.
            HOST_TO_HOST = "HOST_TO_HOST",
            /// From the host to a GPU.
            HOST_TO_DEVICE = "HOST_TO_DEVICE",
            /// From a GPU to the host.
            DEVICE_TO_HOST = "DEVICE_TO_HOST",
            /// Within a GPU, or between two.
            DEVICE_TO_DEVICE = "DEVICE_TO_DEVICE",
            /// By a kernel, from or to memory whose owner the runtime does not know.
            UNKNOWN = "UNKNOWN",
        },
    }

    /// An allocation or a free.
    MEMORY_ALLOCATION = 9 {
        class: Allocation,
        category: ByDefault("alloc"),
        view: Allocation(Allocation),
        operations: allocation {
            /// Memory from a pool or region.
            ALLOCATE = "ALLOCATE",
            /// The free of such memory.
            FREE = "FREE",
            /// A virtual-memory handle.
            VMEM_ALLOCATE = "VMEM_ALLOCATE",
            /// The release of such a handle.
            VMEM_FREE = "VMEM_FREE",
        },
    }

    /// The runtime gave a queue scratch memory, or took it back.
    SCRATCH_MEMORY = 7 {
        class: Scratch,
        category: ByDefault("scratch"),
        view: Scratch(Scratch),
        operations: scratch {
            /// A queue got scratch memory.
            ALLOCATE = "ALLOCATE",
            /// A queue gave it up.
            FREE = "FREE",
            /// The runtime took it from an idle queue.
            ASYNC_RECLAIM = "ASYNC_RECLAIM",
        },
    }

    /// The driver moved pages, served a fault or evicted queues.
    PAGE_MIGRATION = 6 {
        class: Migration,
        category: ByDefault("migration"),
        view: Migration(Migration),
        operations: migration {
            /// Pages moved from one agent to another.
            MIGRATE = "MIGRATE",
            /// A GPU page fault was served.
            PAGE_FAULT = "PAGE_FAULT",
            /// A GPU's queues were stopped for a while.
            QUEUE_EVICTION = "QUEUE_EVICTION",
            /// Pages were unmapped from a GPU.
            UNMAP = "UNMAP",
            /// The driver lost events.
            DROPPED = "DROPPED",
        },
    }

    /// A call of the HSA runtime.
    HSA_API = 1 {
        class: Call,
        category: OnRequest("hsa"),
    }

    /// A call of the HIP runtime.
    HIP_API = 2 {
        class: Call,
        category: ByDefault("hip"),
    }

    /// A ROCTx call.
    MARKER_API = 3 {
        class: Marker,
        category: ByDefault("marker"),
        view: Marker(Marker),
        operations: marker {
            /// A point in time, with a message.
            MARK = "roctxMarkA",
            /// Opens a range on this thread.
            RANGE_PUSH = "roctxRangePushA",
            /// Closes this thread's innermost range.
            RANGE_POP = "roctxRangePop",
            /// Opens a range that any thread may close.
            RANGE_START = "roctxRangeStartA",
            /// Closes such a range.
            RANGE_STOP = "roctxRangeStop",
            /// Asks tracers to pause.
            PAUSE = "roctxProfilerPause",
            /// Asks tracers to resume.
            RESUME = "roctxProfilerResume",
            /// Names the calling thread.
            NAME_THREAD = "roctxNameOsThread",
            /// Names an HSA agent.
            NAME_AGENT = "roctxNameHsaAgent",
            /// Names a HIP device.
            NAME_DEVICE = "roctxNameHipDevice",
            /// Names a HIP stream.
            NAME_STREAM = "roctxNameHipStream",
        },
    }

    /// A collective, send or receive of RCCL's, as it is launched.
    COLLECTIVE = 30 {
        class: Event,
        category: ByDefault("rccl"),
        view: Collective(Collective),
        operations: collective {
            /// Every rank gets the reduction of all ranks' data.
            ALL_REDUCE = "AllReduce",
            /// Every rank gets all ranks' data.
            ALL_GATHER = "AllGather",
            /// Every rank gets its part of the reduction.
            REDUCE_SCATTER = "ReduceScatter",
            /// Every rank sends a part to each.
            ALL_TO_ALL = "AllToAll",
            /// The same, with parts of different sizes.
            ALL_TO_ALL_V = "AllToAllv",
            /// Every rank gets the root's data.
            BROADCAST = "Broadcast",
            /// The root gets the reduction.
            REDUCE = "Reduce",
            /// The root gets all ranks' data.
            GATHER = "Gather",
            /// Every rank gets its part of the root's data.
            SCATTER = "Scatter",
            /// To one peer.
            SEND = "Send",
            /// From one peer.
            RECV = "Recv",
        },
    }

    /// A rank joins a communicator of RCCL's.
    COMMUNICATOR = 31 {
        class: Event,
        category: ByDefault("rccl"),
        view: Communicator(Communicator),
        operations: communicator {
            /// The only operation.
            JOIN = "JOIN",
        },
    }

    /// A call of RCCL.
    RCCL_API = 32 {
        class: Call,
        category: ByDefault("rccl"),
    }

    /// The runtime reports a GPU's fault, for which it usually aborts the program.
    FAULT = 33 {
        class: Event,
        category: ByDefault("fault"),
        view: Fault(Fault),
        operations: fault {
            /// A GPU used an address that it may not.
            MEMORY_FAULT = "MEMORY_FAULT",
            /// A queue was stopped, as for a bad packet or an illegal instruction.
            QUEUE_ERROR = "QUEUE_ERROR",
            /// A GPU was reset.
            HARDWARE_EXCEPTION = "HARDWARE_EXCEPTION",
            /// The runtime could not free some memory.
            MEMORY_ERROR = "MEMORY_ERROR",
        },
    }

    /// A HIP stream's number, with the handle behind it.
    STREAM = 21 {
        class: Event,
        category: OnRequest("stream"),
        view: Stream(Stream),
        operations: stream {
            /// The program has created it.
            CREATE = "CREATE",
            /// The program is about to destroy it.
            DESTROY = "DESTROY",
            /// It exists: at its first use if its creation was not seen, and at each flush or stop.
            SEEN = "SEEN",
        },
    }

    /// The name that the record's thread has, as `pthread_setname_np` sets it.
    THREAD_NAME = 20 {
        class: Event,
        category: OnRequest("thread"),
        view: ThreadName(ThreadName),
        operations: thread_name {
            /// The thread was running at a flush or stop.
            SEEN = "SEEN",
            /// The thread is ending.
            END = "END",
        },
    }

    /// A push or pop of an external correlation id.
    EXTERNAL_CORRELATION = 8 {
        class: Other,
        category: Never,
        operations: external {
            /// An id was pushed.
            PUSH = "PUSH",
            /// An id was popped.
            POP = "POP",
        },
    }

    /// One hardware counter's value for one kernel.
    COUNTER = 12 {
        class: Counter,
        category: Never,
        view: Counter(CounterValue),
        operations: counter {
            /// The only operation.
            VALUE = "VALUE",
        },
    }

    /// A piece of a kernel's thread trace.
    THREAD_TRACE = 13 {
        class: ThreadTrace,
        category: Never,
        view: ThreadTrace(ThreadTrace),
        operations: thread_trace {
            /// The only operation.
            DATA = "DATA",
        },
    }
}

payloads! {
    record;

    /// A call of a runtime.
    struct ApiCall {
        /// What it returned.
        result: i64,
        /// The correlation id of the traced call that it was made in, or 0.
        parent: u64 => u64,
    }
    derived {
        /// The function's name.
        pub name: &'a str = record.operation_name(),
        /// What it returned, if anything, widened to 64 bits.
        pub result: Option<i64> = (!record.has(flag::NO_RESULT)).then_some(result),
        pub(crate) names: &'a [String] =
            record.operation_info().map_or(&[], |info| &info.recorded_arguments),
        /// The operation's recorded arguments follow the stored fields, a `u64` each.
        pub(crate) values: &'a [u8] = record.tail::<wire::ApiCall>(),
    }

    /// A kernel.
    struct Dispatch {
        /// When it was launched, and when it was seen to have finished.
        bounds: wire::Bounds,
        /// The id of the innermost marker range that it was launched in, or 0.
        range: u64 => u64,
        /// Its index among its queue's traced kernels, which joins a submission to its dispatch.
        index: u64 => u64,
        /// The HIP stream, numbered from 1 in this process, or 0 if it is unknown.
        stream: u32 => u32,
        /// The executable HIP graph that launched it, numbered from 1 in this process, or 0.
        graph: u32 => u32,
        /// Its index in that graph, the same in every replay.
        graph_node: u32 => u32,
        /// The queue.
        queue: u32 => Option<&'a Queue>,
        /// Its registers, if its load was seen.
        kernel: u32 => Option<&'a Kernel>,
        /// Local memory of a workgroup, static and dynamic.
        lds_bytes: u32 => u32,
        /// Scratch memory of a work-item.
        scratch_bytes: u32 => u32,
        /// In work-items.
        grid: [u32; 3],
        /// In work-items.
        workgroup: [u16; 3],
        /// The GPU.
        agent: u16 => Option<&'a Agent>,
    }
    derived {
        /// Its mangled name, or `<unknown kernel>` if its load was not seen.
        pub name: &'a str = kernel.map_or("<unknown kernel>", |kernel| &kernel.name),
        /// When it was launched.
        pub submitted_ns: u64 = record.timeline.to_ns(bounds.submitted),
        /// When it ran. `None` for a submission, and for a kernel that could not be timed.
        pub times: Option<Times> = record.device_times(),
        /// Work-items in each dimension.
        pub grid: [u32; 3] = grid,
        /// Work-items of one workgroup in each dimension.
        pub workgroup: [u16; 3] = workgroup,
        /// The program's signal could not time this kernel, so ringtrace completed that signal
        /// itself.
        pub signal_moved: bool = record.has(flag::SIGNAL_MOVED),
    }

    /// One load of a code object onto an agent.
    struct CodeObjectLoad {
        /// The load's number in its process, from 1, which joins it to its unload.
        load: u64 => u64,
        /// Its executable's `hsa_executable_t`.
        executable: u64 => u64,
        /// The GPU address at which it begins.
        base: u64 => u64 as Address,
        /// The bytes that it takes there.
        size: u64 => u64,
        /// What was added to each address in the ELF.
        delta: i64 => i64,
        /// What was loaded.
        code_object: u32 => Option<&'a CodeObject>,
        /// The agent, unless it is a program code object.
        agent: u32 => Option<&'a Agent>,
    }

    /// An asynchronous copy that has finished. The record's operation is its direction.
    struct MemoryCopy {
        /// When it was asked for, and when it was seen to have finished.
        bounds: wire::Bounds,
        /// The id of the innermost marker range that it was made in, or 0.
        range: u64 => u64,
        /// How much it moved, or 0 if a kernel made it and that is unknown.
        bytes: u64 => u64,
        /// Where it began to read; for a rectangle, the base of the source.
        source_address: u64 => u64 as Address,
        /// Likewise, to write.
        destination_address: u64 => u64 as Address,
        /// The HIP stream, as for a kernel.
        stream: u32 => u32,
        /// The executable HIP graph, likewise.
        graph: u32 => u32,
        /// Its index in that graph.
        graph_node: u32 => u32,
        /// The bit of the copy engine that the program chose, or 0 if the runtime did.
        engine: u32 => u32,
        /// All zero unless it is rectangular.
        extent: [u32; 3],
        /// The CPU or GPU that it read from.
        source: u16 => Option<&'a Agent>,
        /// The one that it wrote to.
        destination: u16 => Option<&'a Agent>,
    }
    derived {
        /// For a rectangular copy: the bytes of a row, the rows of a slice, and the slices.
        pub extent: Option<[u32; 3]> = (extent != [0; 3]).then_some(extent),
        /// When it was asked for.
        pub submitted_ns: u64 = record.timeline.to_ns(bounds.submitted),
        /// When it ran. `None` if it could not be timed.
        pub times: Option<Times> = record.device_times(),
        /// A kernel of HIP's made it. That kernel has these times too, so count them for only one.
        pub by_kernel: bool = record.has(flag::BY_KERNEL),
        /// It is a further piece of a copy that HIP has split: add its bytes, but count no more
        /// copies.
        pub continued: bool = record.has(flag::CONTINUED),
    }

    /// An allocation or a free that succeeded. The record's times are those of the call.
    struct Allocation {
        /// The address, or the virtual-memory handle.
        address: u64 => u64 as Address,
        /// The size asked for, on a free too. 0 if the memory is older than the hooks.
        bytes: u64 => u64,
        /// The id of the innermost marker range that it was made in, or 0.
        range: u64 => u64,
        /// The CPU or GPU whose memory it is.
        agent: u32 => Option<&'a Agent>,
        /// The HIP stream, as for a kernel.
        stream: u32 => u32,
    }
    derived {
        /// Whether the memory is given back.
        pub is_free: bool = matches!(
            record.operation(),
            operations::allocation::FREE | operations::allocation::VMEM_FREE
        ),
    }

    /// The runtime gave a queue scratch memory or took it back. The record's times are of that work.
    struct Scratch {
        /// The size given or taken back.
        bytes: u64 => u64,
        /// The queue.
        queue: u32 => Option<&'a Queue>,
        /// The GPU.
        agent: u16 => Option<&'a Agent>,
        /// `USE_ONCE` and `ALTERNATE`.
        flags: u16,
    }
    derived {
        /// It is too large to keep, so it is taken back after one kernel.
        pub use_once: bool = flags & wire::Scratch::USE_ONCE != 0,
        /// It is the queue's second area, for small grids.
        pub alternate: bool = flags & wire::Scratch::ALTERNATE != 0,
    }

    /// A migration, page fault, queue eviction or unmapping, or the driver's loss of such events.
    struct Migration {
        /// The address of the first page, if it concerns pages.
        address: u64 => u64 as Address,
        /// The size of what was migrated or unmapped.
        bytes: u64 => u64,
        /// How many events the driver lost.
        dropped: u32 => u32,
        /// The driver's error number for a migration, or 0.
        error: i32 => i32,
        /// The GPU that it happened to; for a migration, the CPU or GPU that the pages went to.
        agent: u16 => Option<&'a Agent>,
        /// For a migration, where they came from.
        source: u16 => Option<&'a Agent>,
        /// The driver's number for the cause, plus one.
        trigger: u16,
        /// `WRITE`, `MIGRATED`, `NO_START` and `NO_END`.
        flags: u16,
    }
    derived {
        /// Why, such as `PREFETCH`. Empty if the driver gives no cause, or one that we do not know.
        pub trigger: &'static str = migration_trigger(record.operation(), trigger),
        /// The fault was a write.
        pub write: bool = flags & wire::Migration::WRITE != 0,
        /// The fault was served by moving pages, rather than by mapping them.
        pub migrated: bool = flags & wire::Migration::MIGRATED != 0,
        /// The driver reported only its start or only its end, so it has no length.
        pub incomplete: bool = flags & (wire::Migration::NO_START | wire::Migration::NO_END) != 0,
    }

    /// One ROCTx call; the record's operation says which. It is an instant, so a range is two
    /// records that share a `range`, and one that was never closed still has its first.
    struct Marker {
        /// The range that it opens or closes. For other operations, the view's `subject`.
        id: u64,
        /// The thread's innermost pushed range around it.
        outer: u64,
    }
    text {
        /// The program's bytes, which need not be UTF-8. Empty for a null message, and for a call
        /// that takes none, such as the end of a range.
        message
    }
    derived {
        /// The message had more than 4096 bytes, and was cut there or at the start of that
        /// character.
        pub truncated: bool = record.has(flag::TRUNCATED),
        /// The range that it opens or closes, unique in the process. 0 for other calls, and for a
        /// pop with nothing to close.
        pub range: u64 = if record.opens_or_closes_range() { id } else { 0 },
        /// The innermost pushed range of this thread that it lies in, or 0.
        pub outer_range: u64 = outer,
        /// What it names: a thread's id, an [`Agent::id`], a HIP device's number or a stream's
        /// address. For a pause or resume, the thread's id, or 0 for all.
        pub subject: u64 = if record.opens_or_closes_range() { 0 } else { id },
    }

    /// A collective, send or receive. The record is an instant, with the start and the correlation
    /// id of the call that launches it: its own, the `ncclGroupEnd` of its group, or the
    /// `hipGraphLaunch` that replays it.
    struct Collective {
        /// The communicator's id.
        communicator: u64 => u64,
        /// Its number, from 1, among the communicator's collectives, or its like with this peer.
        sequence: u64 => u64,
        /// The call's count of elements. For `AllToAllv`, all that this rank sends.
        count: u64 => u64,
        /// The size of those elements, or 0 if their type is unknown.
        bytes: u64 => u64,
        /// The id of the innermost marker range that it was launched in, or 0.
        range: u64 => u64,
        /// This rank, in the communicator.
        comm_rank: u32 => u32,
        /// The communicator's count of ranks.
        comm_size: u32 => u32,
        /// The root or the peer, or -1 if the operation has none.
        peer: i32 => i32,
        /// The elements' `ncclDataType_t`.
        data_type: u32 => u32,
        /// The HIP stream, as for a kernel.
        stream: u32 => u32,
        /// The executable HIP graph that replays it, or 0.
        graph: u32 => u32,
        /// Which of RCCL's kernels in that graph is its own, from 1, or 0 if that is unknown.
        graph_kernel: u32 => u32,
        /// Zero.
        reserved: u32,
    }
    derived {
        /// Such as `float32`. Empty for a type that we do not know.
        pub type_name: &'static str = wire::Collective::element(data_type).0,
    }

    /// A rank of a communicator. The record is an instant.
    struct Communicator {
        /// Its id: the same on all its ranks, unless it is below 2^62.
        communicator: u64 => u64,
        /// This rank, in the communicator.
        comm_rank: u32 => u32,
        /// Its count of ranks.
        comm_size: u32 => u32,
    }

    /// A GPU's fault. The record is an instant, on the runtime's thread that reports it.
    struct Fault {
        /// The address, or 0 if the fault has none.
        address: u64 => u64 as Address,
        /// The runtime's mask of reasons or, for a queue's error, its `hsa_status_t`.
        code: u32 => u32,
        /// The queue, for a queue's error.
        queue: u32 => Option<&'a Queue>,
        /// The GPU.
        agent: u32 => Option<&'a Agent>,
        /// Zero.
        reserved: u32,
    }
    text {
        /// That code in words.
        reason
    }

    /// A HIP stream.
    struct Stream {
        /// Its `hipStream_t`. Each thread's `hipStreamPerThread` has the same, 2.
        handle: u64 => u64 as Address,
        /// The number that its kernels, copies and allocations have.
        stream: u32 => u32,
        /// Zero.
        reserved: u32,
    }

    /// A thread's name.
    struct ThreadName {
        /// Zero.
        reserved: u64,
    }
    text {
        /// At most 15 bytes, which need not be UTF-8.
        thread_name
    }

    /// One counter's value for one kernel. The record's times are the kernel's.
    struct CounterValue {
        /// The kernel.
        dispatch: wire::Dispatch,
        /// The sum of its instances.
        value: f64 => f64,
        /// Its description, and what its instances are called.
        counter: u32 => Option<&'a Counter>,
        /// Zero.
        reserved: u32,
    }
    derived {
        /// The kernel. On a [simulated](Agent::simulated) agent, so is the value.
        pub dispatch: Dispatch<'a> = Dispatch::read(record),
        /// The counter's name, or `<unknown counter>` if the catalog has lost it.
        pub name: &'a str = counter.map_or("<unknown counter>", |counter| &counter.name),
        /// The values of its instances follow the stored fields, an `f64` each.
        pub(crate) values: &'a [u8] = record.tail::<wire::CounterValue>(),
    }

    /// A piece of one shader engine's thread trace of one kernel. The pieces come in order.
    struct ThreadTrace {
        /// The kernel.
        dispatch: wire::Dispatch,
        /// Where this piece lies in the engine's trace.
        offset: u64 => u64,
        /// The length of the engine's whole trace.
        total_bytes: u64 => u64,
        /// The shader engine, from 0.
        shader_engine: u32 => u32,
        /// The buffer of one of this kernel's engines filled up, so the end of its trace is missing.
        buffer_full: u32 => bool,
    }
    derived {
        /// The kernel.
        pub dispatch: Dispatch<'a> = Dispatch::read(record),
        /// The piece, as AMD's decoder takes it.
        pub data: &'a [u8] = record.tail::<wire::ThreadTrace>(),
    }
}
