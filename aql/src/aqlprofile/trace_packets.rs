//! The packets that trace the instructions of one kernel, and that say where code is loaded.

use super::abi::{self, Profile};
use super::library::{Built, Library};
use super::memory::{self, Allocator, Buffers};
use crate::abi::{Agent, Ptr, Status};
use crate::{Error, Packet};
use std::sync::Arc;

/// aqlprofile sets this much aside, and wants at least half as much for each engine.
const BYTES_PER_ENGINE: u64 = 256 << 10;

/// What a thread trace follows. Take the default, and set the fields that are to differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadTraceOptions {
    /// The compute unit whose instructions are traced in each shader engine, 0 to 15. Default: 1.
    pub target_cu: u32,
    /// On gfx9 a mask of that unit's four SIMDs, and on later GPUs the number of one. Default: 15.
    pub simd: u32,
    /// The shader engines, a bit each. Default: 1.
    pub shader_engine_mask: u32,
    /// GPU memory for all engines together: at least 256 KiB for each and 256 KiB more, and below
    /// 4 GiB. Default: 96 MiB.
    pub buffer_bytes: u64,
}

impl Default for ThreadTraceOptions {
    fn default() -> Self {
        Self { target_cu: 1, simd: 0xf, shader_engine_mask: 1, buffer_bytes: 96 << 20 }
    }
}

/// Says which option is out of range, if one is. It is no method, since those are tracers' to call.
pub fn check_trace_options(options: ThreadTraceOptions) -> Result<(), Error> {
    let ThreadTraceOptions { target_cu, simd, shader_engine_mask, buffer_bytes } = options;
    let least = BYTES_PER_ENGINE * u64::from(shader_engine_mask.count_ones() + 1);
    Err(if target_cu > 15 {
        Error::new("the target compute unit must be from 0 to 15")
    } else if simd > 15 {
        Error::new("the SIMD selection must be from 0 to 15")
    } else if shader_engine_mask == 0 {
        Error::new("the shader engine mask must have at least one bit")
    } else if !(least..1 << 32).contains(&buffer_bytes) {
        let least = least >> 10;
        Error(format!("the trace buffer must have at least {least} KiB, and less than 4 GiB"))
    } else {
        return Ok(());
    })
}

/// The packets of one kind of thread trace on one GPU. They have one buffer, which must be read
/// before they run again.
pub struct TracePackets {
    built: Built,
    packets: [Packet; 2],
}

impl TracePackets {
    /// # Safety
    /// `agent` is a GPU of the first runtime that the library has met, which is still up.
    pub unsafe fn new(
        library: &Library,
        allocator: &Arc<dyn Allocator>,
        agent: Agent,
        options: ThreadTraceOptions,
    ) -> Result<Self, Error> {
        check_trace_options(options)?;
        let ThreadTraceOptions { target_cu, simd, shader_engine_mask, buffer_bytes } = options;
        let parameters =
            [[0, target_cu], [5, shader_engine_mask], [8, simd], [10, buffer_bytes as u32]];
        let (buffers, mut packets) = (Buffers::new(allocator), [Packet::default(); 2]);
        let built = Built::new(library, "the thread trace", buffers, |library, handle, key| {
            let (packets, profile) = (packets.as_mut_ptr(), Profile::new(agent.0, &parameters));
            let create = library.aqlprofile_att_create_packets;
            // SAFETY: the agent is of the library's first runtime. There is room for two packets.
            let status = unsafe {
                create(handle, packets, profile, memory::allocate, memory::free, memory::copy, key)
            };
            (status, library.aqlprofile_att_delete_packets)
        })?;
        Ok(Self { built, packets: packets.map(Packet::into_commands) })
    }

    /// What goes before the markers and the kernel.
    pub fn start(&self) -> Packet {
        self.packets[0]
    }

    /// What goes after the kernel.
    pub fn stop(&self) -> Packet {
        self.packets[1]
    }

    /// Each shader engine's number and data from the last run, and whether a buffer filled up.
    /// The library says that only at the end, so the data is kept until then.
    #[allow(clippy::type_complexity)]
    pub fn read(&self) -> Result<(Vec<(u32, Vec<u8>)>, bool), Error> {
        type Found<'a> = (&'a Buffers, Vec<(u32, Vec<u8>)>);
        unsafe extern "C" fn keep(engine: u32, data: *const u8, bytes: u64, found: Ptr) -> Status {
            // SAFETY: `found` is the pair below, and the library lends that many bytes.
            unsafe {
                let (buffers, engines) = &mut *found.cast::<Found<'_>>();
                if !buffers.has_failed() && !data.is_null() {
                    let data = std::slice::from_raw_parts(data, bytes as usize);
                    engines.push((engine, data.into()));
                }
            }
            Status::SUCCESS
        }
        let Built { library, handle, buffers, .. } = &self.built;
        let mut found: Found<'_> = (buffers, Vec::new());
        let library = library.lock()?;
        // SAFETY: the handle is live, and the callback gets the pair that it expects.
        let status = unsafe {
            (library.aqlprofile_att_iterate_data)(*handle, keep, (&raw mut found).cast())
        };
        buffers.check()?;
        match status {
            Status::SUCCESS | Status::OUT_OF_RESOURCES => Ok((found.1, !status.is_ok())),
            Status(code) => Err(Error(format!("aqlprofile could not read a trace ({code:#x})"))),
        }
    }
}

/// The packet that writes into a running trace where a code object lies.
pub struct CodeObjectMarker {
    _built: Built,
    packet: Packet,
}

impl CodeObjectMarker {
    /// # Safety
    /// As for [`TracePackets::new`].
    pub unsafe fn new(
        library: &Library,
        allocator: &Arc<dyn Allocator>,
        agent: Agent,
        id: u64,
        loaded: std::ops::Range<u64>,
    ) -> Result<Self, Error> {
        const LOADED_BEFORE_THE_START: u32 = 2;
        let (address, bytes) = (loaded.start, loaded.end - loaded.start);
        let object = abi::CodeObject { id, address, bytes, agent, flags: LOADED_BEFORE_THE_START };
        let (buffers, mut packet) = (Buffers::new(allocator), Packet::default());
        let built = Built::new(library, "a code object", buffers, |library, handle, key| {
            let create = library.aqlprofile_att_codeobj_marker;
            // SAFETY: the agent is of the library's first runtime, and there is room for one packet.
            let status =
                unsafe { create(&mut packet, handle, object, memory::allocate, memory::free, key) };
            (status, library.aqlprofile_att_delete_packets)
        })?;
        Ok(Self { _built: built, packet: packet.into_commands() })
    }

    /// It is valid for as long as `self`.
    pub fn packet(&self) -> Packet {
        self.packet
    }
}
