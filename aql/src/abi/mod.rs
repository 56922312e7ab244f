//! The types and constants of `hsa.h` and `hsa_ext_amd.h` that we need, the runtime's function
//! tables, and the layouts of packets, queues and signals.

pub(crate) mod descriptor;
mod functions;
pub(crate) mod packet;
pub(crate) mod queue;
pub(crate) mod signal;
pub mod table;

use bytemuck::{Pod, Zeroable};

/// Any pointer, to data or to a function.
pub type Ptr = *mut std::ffi::c_void;

/// `hsa_queue_t*`.
pub type QueuePtr = *mut QueueHeader;

/// `hsa_status_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    /// `HSA_STATUS_SUCCESS`.
    pub const SUCCESS: Self = Self(0);
    /// `HSA_STATUS_ERROR`.
    pub const ERROR: Self = Self(0x1000);
    /// `HSA_STATUS_ERROR_INVALID_ARGUMENT`.
    pub const INVALID_ARGUMENT: Self = Self(0x1001);
    /// `HSA_STATUS_ERROR_OUT_OF_RESOURCES`.
    pub const OUT_OF_RESOURCES: Self = Self(0x1008);
    /// `HSA_STATUS_ERROR_NOT_INITIALIZED`.
    pub const NOT_INITIALIZED: Self = Self(0x100b);

    /// Whether the call succeeded.
    #[inline]
    pub fn is_ok(self) -> bool {
        self == Self::SUCCESS
    }
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name(pub u64);
    )*};
}

handles! {
    /// `hsa_agent_t`.
    Agent
    /// `hsa_signal_t`. Zero is none.
    Signal
    /// `hsa_executable_t`.
    Executable
    /// Any other structure that is one 64-bit handle.
    Handle
}

/// `hsa_ext_control_directives_t`, which is passed by value.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ControlDirectives([u64; 18]);

/// `hsa_fabric_handle_t`, which is passed in two registers.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct FabricHandle([u64; 2]);

/// `hsa_queue_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct QueueHeader {
    kind: u32,
    /// Bit 0: it takes kernel dispatches.
    pub features: u32,
    /// The ring of packets.
    pub base_address: *mut crate::Packet,
    /// Stored to after writing packets.
    pub doorbell: Signal,
    /// Packets in the ring: a power of two.
    pub size: u32,
    reserved: u32,
    /// Unique in the process.
    pub id: u64,
}

/// What `hsa_amd_profiling_get_dispatch_time` fills in, and the raw ticks behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Interval {
    /// The beginning.
    pub start: u64,
    /// The end.
    pub end: u64,
}

/// Takes the packets that an intercept queue's handler lets through.
pub type PacketWriter = unsafe extern "C-unwind" fn(packets: *const crate::Packet, count: u64);

/// Told of a queue's asynchronous errors.
pub type QueueErrorCallback = unsafe extern "C-unwind" fn(Status, source: QueuePtr, data: Ptr);

/// Enumeration values, under their C names less the `HSA_`.
#[allow(missing_docs)]
pub mod constant {
    pub const SYSTEM_INFO_TIMESTAMP_FREQUENCY: u32 = 3;
    pub const AGENT_INFO_NAME: u32 = 0;
    pub const AGENT_INFO_WAVEFRONT_SIZE: u32 = 6;
    pub const AGENT_INFO_QUEUE_MAX_SIZE: u32 = 14;
    pub const AGENT_INFO_DEVICE: u32 = 17;
    pub const AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: u32 = 0xa002;
    pub const AMD_AGENT_INFO_DRIVER_NODE_ID: u32 = 0xa004;
    pub const AMD_AGENT_INFO_PRODUCT_NAME: u32 = 0xa009;
    pub const AMD_AGENT_INFO_DRIVER_UID: u32 = 0xa112;
    pub const SIGNAL_CONDITION_LT: u32 = 2;
    pub const DEVICE_TYPE_GPU: u32 = 1;
    pub const QUEUE_TYPE_MULTI: u32 = 0;
    pub const QUEUE_TYPE_COOPERATIVE: u32 = 2;
    pub const QUEUE_FEATURE_KERNEL_DISPATCH: u32 = 1;
    pub const AMD_SIGNAL_AMD_GPU_ONLY: u64 = 1;
    pub const EXECUTABLE_SYMBOL_INFO_TYPE: u32 = 0;
    pub const EXECUTABLE_SYMBOL_INFO_NAME_LENGTH: u32 = 1;
    pub const EXECUTABLE_SYMBOL_INFO_NAME: u32 = 2;
    pub const EXECUTABLE_SYMBOL_INFO_KERNARG_ALIGNMENT: u32 = 12;
    pub const EXECUTABLE_SYMBOL_INFO_GROUP_SEGMENT_SIZE: u32 = 13;
    pub const EXECUTABLE_SYMBOL_INFO_PRIVATE_SEGMENT_SIZE: u32 = 14;
    pub const EXECUTABLE_SYMBOL_INFO_AGENT: u32 = 20;
    pub const EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: u32 = 22;
    pub const SYMBOL_KIND_KERNEL: u32 = 1;
    pub const EXTENSION_AMD_LOADER: u16 = 0x201;
}
