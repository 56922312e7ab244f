//! The kinds of record, and the operations of those whose operations are fixed.

use crate::catalog::{KindInfo, OperationInfo};

/// Kinds that tracers register take numbers from here.
pub const FIRST_CUSTOM: u16 = 64;
/// Every kind's number is below this.
pub const MAX_KINDS: usize = 256;
/// Every operation's number is below this.
pub const MAX_OPERATIONS: usize = 1024;

/// What a record is about. The numbers of built-in kinds never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(pub u16);

impl Kind {
    /// A call of the HSA runtime.
    pub const HSA_API: Self = Self(1);
    /// A call of the HIP runtime.
    pub const HIP_API: Self = Self(2);
    /// A ROCTx call.
    pub const MARKER_API: Self = Self(3);
    /// An asynchronous copy, once it has finished.
    pub const MEMORY_COPY: Self = Self(4);
    /// A kernel, once it has finished.
    pub const KERNEL_DISPATCH: Self = Self(5);
    /// The driver moved pages, served a fault or evicted queues.
    pub const PAGE_MIGRATION: Self = Self(6);
    /// The runtime gave a queue scratch memory, or took it back.
    pub const SCRATCH_MEMORY: Self = Self(7);
    /// A push or pop of an external correlation id.
    pub const EXTERNAL_CORRELATION: Self = Self(8);
    /// An allocation or a free.
    pub const MEMORY_ALLOCATION: Self = Self(9);
    /// A code object was loaded or unloaded.
    pub const CODE_OBJECT: Self = Self(10);
    /// A kernel, as it is submitted. One with no [`Kind::KERNEL_DISPATCH`] record never finished.
    pub const KERNEL_SUBMIT: Self = Self(11);
    /// One hardware counter's value for one kernel.
    pub const COUNTER: Self = Self(12);
    /// A piece of a kernel's thread trace.
    pub const THREAD_TRACE: Self = Self(13);

    /// Whether a tracer registered this kind.
    pub const fn is_custom(self) -> bool {
        self.0 >= FIRST_CUSTOM
    }

    /// Whether its records are calls, which can have enter and exit callbacks.
    pub const fn is_api(self) -> bool {
        matches!(self, Self::HSA_API | Self::HIP_API | Self::MARKER_API)
    }

    /// Whether a context that was running at a launch gets these records even if it has stopped.
    #[doc(hidden)]
    pub const fn outlasts_stop(self) -> bool {
        matches!(self, Self::COUNTER | Self::THREAD_TRACE)
    }
}

macro_rules! fixed_operations {
    ($($kind:ident $module:ident { $($(#[$doc:meta])* $name:ident = $text:literal,)* })*) => {
        /// The operation numbers of the kinds that have few. They never change.
        pub mod operations {
            $(
                #[doc = concat!("Operations of [`Kind::", stringify!($kind), "`](crate::Kind).")]
                pub mod $module {
                    #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
                    enum Position { $($name),* }
                    $($(#[$doc])* pub const $name: u16 = Position::$name as u16;)*
                }
            )*
        }

        /// The built-in kinds whose operations do not come from a runtime's function list.
        pub fn fixed_kinds() -> impl Iterator<Item = KindInfo> {
            [$((Kind::$kind, stringify!($kind), &[$($text),*][..])),*].into_iter().map(
                |(kind, name, operations)| KindInfo {
                    kind,
                    name: name.into(),
                    operations: operations.iter().map(|name| OperationInfo::named(name)).collect(),
                    payload_bytes: 0,
                },
            )
        }
    };
}

fixed_operations! {
    MARKER_API marker {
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
    }
    MEMORY_COPY copy {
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
    }
    KERNEL_DISPATCH dispatch {
        /// The only operation.
        COMPLETE = "COMPLETE",
    }
    PAGE_MIGRATION migration {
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
    }
    SCRATCH_MEMORY scratch {
        /// A queue got scratch memory.
        ALLOCATE = "ALLOCATE",
        /// A queue gave it up.
        FREE = "FREE",
        /// The runtime took it from an idle queue.
        ASYNC_RECLAIM = "ASYNC_RECLAIM",
    }
    EXTERNAL_CORRELATION external {
        /// An id was pushed.
        PUSH = "PUSH",
        /// An id was popped.
        POP = "POP",
    }
    MEMORY_ALLOCATION allocation {
        /// Memory from a pool or region.
        ALLOCATE = "ALLOCATE",
        /// The free of such memory.
        FREE = "FREE",
        /// A virtual-memory handle.
        VMEM_ALLOCATE = "VMEM_ALLOCATE",
        /// The release of such a handle.
        VMEM_FREE = "VMEM_FREE",
    }
    CODE_OBJECT code_object {
        /// Its executable was frozen.
        LOAD = "LOAD",
        /// Its executable is about to be destroyed.
        UNLOAD = "UNLOAD",
    }
    KERNEL_SUBMIT submit {
        /// The only operation.
        SUBMIT = "SUBMIT",
    }
    COUNTER counter {
        /// The only operation.
        VALUE = "VALUE",
    }
    THREAD_TRACE thread_trace {
        /// The only operation.
        DATA = "DATA",
    }
}
