//! The types of `aql_profile_v2.h`, and the one that we need of version 1.

use crate::Packet;
use crate::abi::{Agent, Handle, Ptr, Status};
use std::ffi::{c_char, c_int};

pub(super) const INFO_BLOCK_COUNTERS: u32 = 4;
pub(super) const INFO_BLOCK_ID: u32 = 5;
pub(super) const INFO_ENABLE_COMMAND: u32 = 6;

/// `aqlprofile_agent_version_t`.
pub(super) const AGENT_INFO_V1: u32 = 2;
pub(super) const AGENT_INFO_V2: u32 = 3;

/// Version 1 adds the PCI address at the end of version 0, and version 2 the bitmap.
#[repr(C)]
pub(super) struct AgentInfo {
    pub(super) architecture: *const c_char,
    pub(super) dies: u32,
    pub(super) shader_engines: u32,
    pub(super) compute_units: u32,
    pub(super) arrays_per_engine: u32,
    pub(super) pci_domain: u32,
    pub(super) pci_address: u32,
    pub(super) cu_bitmap: [u32; 16],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Event {
    pub(super) instance: u32,
    pub(super) id: u32,
    pub(super) flags: u32,
    pub(super) block: u32,
}

#[repr(C)]
pub(super) struct BlockQuery {
    pub(super) name: *const c_char,
    pub(super) id: u32,
    pub(super) instances: u32,
}

/// Both kinds of profile: an agent and a list, of events or of `[name, value]` parameters.
#[repr(C)]
pub(super) struct Profile<T> {
    pub(super) agent: u64,
    pub(super) items: *const T,
    pub(super) count: u32,
}

impl<T> Profile<T> {
    pub(super) fn new(agent: u64, items: &[T]) -> Self {
        Self { agent, items: items.as_ptr(), count: items.len() as u32 }
    }
}

#[repr(C)]
pub(super) struct OldProfile {
    pub(super) agent: Agent,
    pub(super) unused: [u64; 7],
    pub(super) commands: Ptr,
    pub(super) command_bytes: u32,
}

#[repr(C)]
pub(super) struct CodeObject {
    pub(super) id: u64,
    pub(super) address: u64,
    pub(super) bytes: u64,
    pub(super) agent: Agent,
    pub(super) flags: u32,
}

type Allocate = unsafe extern "C" fn(*mut Ptr, u64, u32, Ptr) -> Status;
type Free = unsafe extern "C" fn(Ptr, Ptr);
type Copy = unsafe extern "C" fn(Ptr, Ptr, usize, Ptr) -> Status;

pub(super) type RegisterVersion =
    unsafe extern "C" fn(*mut Handle, *const AgentInfo, u32) -> Status;
pub(super) type Create<T> =
    unsafe extern "C" fn(*mut Handle, *mut Packet, Profile<T>, Allocate, Free, Copy, Ptr) -> Status;
pub(super) type CreateMarker =
    unsafe extern "C" fn(*mut Packet, *mut Handle, CodeObject, Allocate, Free, Ptr) -> Status;
pub(super) type Delete = unsafe extern "C" fn(Handle);
pub(super) type Iterate<Callback> = unsafe extern "C" fn(Handle, Callback, Ptr) -> Status;
pub(super) type OnSample = unsafe extern "C" fn(Event, u64, u64, Ptr) -> Status;
pub(super) type OnTrace = unsafe extern "C" fn(u32, *const u8, u64, Ptr) -> Status;
pub(super) type OnCoordinate =
    unsafe extern "C" fn(c_int, c_int, c_int, c_int, *const c_char, Ptr) -> Status;
