//! The driver's ioctl numbers and arguments (`linux/kfd_ioctl.h`). Arguments grow between
//! releases, so requests are told apart by number alone and each structure is only a prefix.

pub(crate) const FAMILY: u8 = b'K';

pub(crate) const GET_VERSION: u8 = 0x01;
pub(crate) const CREATE_QUEUE: u8 = 0x02;
pub(crate) const DESTROY_QUEUE: u8 = 0x03;
pub(crate) const SET_MEMORY_POLICY: u8 = 0x04;
pub(crate) const GET_CLOCK_COUNTERS: u8 = 0x05;
pub(crate) const UPDATE_QUEUE: u8 = 0x07;
pub(crate) const CREATE_EVENT: u8 = 0x08;
pub(crate) const DESTROY_EVENT: u8 = 0x09;
pub(crate) const SET_EVENT: u8 = 0x0a;
pub(crate) const RESET_EVENT: u8 = 0x0b;
pub(crate) const WAIT_EVENTS: u8 = 0x0c;
pub(crate) const SET_SCRATCH_BACKING_VA: u8 = 0x11;
pub(crate) const GET_TILE_CONFIG: u8 = 0x12;
pub(crate) const SET_TRAP_HANDLER: u8 = 0x13;
pub(crate) const GET_PROCESS_APERTURES: u8 = 0x14;
pub(crate) const ACQUIRE_VM: u8 = 0x15;
pub(crate) const ALLOC_MEMORY: u8 = 0x16;
pub(crate) const FREE_MEMORY: u8 = 0x17;
pub(crate) const MAP_MEMORY: u8 = 0x18;
pub(crate) const UNMAP_MEMORY: u8 = 0x19;
pub(crate) const SET_CU_MASK: u8 = 0x1a;
pub(crate) const ALLOC_QUEUE_GWS: u8 = 0x1e;
pub(crate) const SMI_EVENTS: u8 = 0x1f;
pub(crate) const SET_XNACK_MODE: u8 = 0x21;
pub(crate) const AVAILABLE_MEMORY: u8 = 0x23;
pub(crate) const EXPORT_DMABUF: u8 = 0x24;
pub(crate) const RUNTIME_ENABLE: u8 = 0x25;

#[repr(C)]
pub(crate) struct CreateQueue {
    pub(crate) ring: u64,
    pub(crate) write_index: u64,
    pub(crate) read_index: u64,
    pub(crate) doorbell_offset: u64,
    pub(crate) ring_bytes: u32,
    pub(crate) gpu_id: u32,
    pub(crate) queue_type: u32,
    _percentage_and_priority: [u32; 2],
    pub(crate) queue_id: u32,
    _eop_buffer: [u64; 2],
    pub(crate) save_area: u64,
}

#[repr(C)]
pub(crate) struct UpdateQueue {
    pub(crate) ring: u64,
    pub(crate) queue_id: u32,
    _ring_bytes: u32,
    pub(crate) percentage: u32,
}

#[repr(C)]
pub(crate) struct AllocQueueGws {
    pub(crate) queue_id: u32,
    /// With 0, the queue gives its own back.
    pub(crate) count: u32,
    pub(crate) first: u32,
}

#[repr(C)]
pub(crate) struct ClockCounters {
    pub(crate) gpu: u64,
    pub(crate) cpu: u64,
    pub(crate) system: u64,
    pub(crate) system_hz: u64,
    pub(crate) gpu_id: u32,
}

#[repr(C)]
pub(crate) struct GetApertures {
    pub(crate) apertures: *mut Apertures,
    pub(crate) count: u32,
}

/// Each range is a first and a last address.
#[repr(C)]
pub(crate) struct Apertures {
    pub(crate) lds: [u64; 2],
    pub(crate) scratch: [u64; 2],
    pub(crate) gpuvm: [u64; 2],
    pub(crate) gpu_id: u32,
}

#[repr(C)]
pub(crate) struct AllocMemory {
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    pub(crate) handle: u64,
    /// For user memory this is an input: the host address, which may differ from `address`.
    pub(crate) mmap_offset: u64,
    pub(crate) gpu_id: u32,
    pub(crate) flags: u32,
}

#[repr(C)]
pub(crate) struct MapMemory {
    pub(crate) handle: u64,
    pub(crate) gpu_ids: *const u32,
    pub(crate) count: u32,
    pub(crate) done: u32,
}

#[repr(C)]
pub(crate) struct AvailableMemory {
    pub(crate) bytes: u64,
    pub(crate) gpu_id: u32,
}

#[repr(C)]
pub(crate) struct ExportDmabuf {
    pub(crate) handle: u64,
    _flags: u32,
    pub(crate) descriptor: i32,
}

#[repr(C)]
pub(crate) struct CreateEvent {
    pub(crate) page_offset: u64,
    pub(crate) trigger_data: u32,
    pub(crate) event_type: u32,
    pub(crate) auto_reset: u32,
    _node_id: u32,
    pub(crate) event_id: u32,
    pub(crate) slot: u32,
}

#[repr(C)]
pub(crate) struct WaitEvents {
    pub(crate) events: *mut EventData,
    pub(crate) count: u32,
    pub(crate) wait_for_all: u32,
    pub(crate) timeout_ms: u32,
    pub(crate) result: u32,
}

#[repr(C)]
pub(crate) struct EventData {
    /// A signal event: the age last seen, then nothing. A memory event: four 32-bit reasons (the
    /// first is "not present"), the address, and the GPU's id.
    pub(crate) payload: [u64; 4],
    _extension: u64,
    pub(crate) event_id: u32,
}

#[repr(C)]
pub(crate) struct SmiEvents {
    pub(crate) gpu_id: u32,
    pub(crate) descriptor: i32,
}
