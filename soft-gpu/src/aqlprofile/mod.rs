//! A replacement for AMD's `libhsa-amd-aqlprofile64.so`: the part of its ABI that ringtrace uses,
//! for the software GPU's models. Like AMD's, it writes commands into buffers that its
//! client allocates.

mod counters;
mod trace;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use crate::lock;
use crate::monitor::registers::*;

type Ptr = *mut c_void;
type Packet = [u32; 16];

/// Values of `hsa_status_t`.
type Status = u32;
const SUCCESS: Status = 0;
const ERROR: Status = 0x1000;
const INVALID_ARGUMENT: Status = 0x1001;
const OUT_OF_RESOURCES: Status = 0x1008;

/// Who may reach a buffer, and a hint.
const DEVICE_ONLY: u32 = 1 | 4 << 2;
const SHARED: u32 = 3 | 4 << 2;
const SHARED_UNCACHED: u32 = 3 | 2 << 2;

type Allocate = unsafe extern "C" fn(*mut Ptr, u64, u32, Ptr) -> Status;
type Free = unsafe extern "C" fn(Ptr, Ptr);
type CopyBytes = unsafe extern "C" fn(Ptr, *const c_void, usize, Ptr) -> Status;

/// An agent and a list, of events or of parameters.
#[repr(C)]
struct Profile<T> {
    agent: u64,
    items: *const T,
    count: u32,
}

impl<T> Profile<T> {
    /// # Safety
    /// The list is as long as the profile says.
    unsafe fn items(&self) -> &[T] {
        match self.count as usize {
            0 => &[],
            // SAFETY: `items` points to `count` items, which the client keeps during its call.
            count => unsafe { std::slice::from_raw_parts(self.items, count) },
        }
    }
}

/// PM4 commands.
#[derive(Default)]
pub(crate) struct Commands(pub(crate) Vec<u32>);

impl Commands {
    fn push(&mut self, opcode: u32, body: &[u32]) -> &mut Self {
        self.0.push(3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8);
        self.0.extend(body);
        self
    }

    pub(crate) fn set(&mut self, register: u32, value: u32) -> &mut Self {
        self.push(SET_UCONFIG_REG, &[register - UCONFIG_BASE, value])
    }

    pub(crate) fn enable(&mut self) -> &mut Self {
        self.push(SET_SH_REG, &[COUNT_ENABLE - SH_BASE, 1])
    }

    pub(crate) fn copy(&mut self, register: u32, to: u64) -> &mut Self {
        self.push(COPY_DATA, &[MEMORY << 8, register, 0, to as u32, (to >> 32) as u32])
    }

    fn select(&mut self, instance: Option<u32>, engine: Option<u32>) -> &mut Self {
        let engine = engine.map_or(EVERY_ENGINE, |engine| engine << 16);
        self.set(INDEX, instance.unwrap_or(EVERY_INSTANCE) | engine)
    }

    fn bytes(&self) -> usize {
        4 * self.0.len()
    }

    /// The packet that runs these from `address`. Its header is left to the caller.
    pub(crate) fn packet(&self, address: u64) -> Packet {
        let low = address as u32;
        let high = (address >> 32) as u32;
        let words = self.0.len() as u32;
        let mut packet = [0; 16];
        packet[..6].copy_from_slice(&[1 << 16, 0xc002_3f00, low, high, 1 << 23 | words, 10]);
        packet
    }
}

/// Buffers from the client's allocator, which are freed when this is dropped.
struct ClientBuffers {
    allocate: Allocate,
    free: Free,
    user: Ptr,
    buffers: Vec<Ptr>,
}

// SAFETY: the ABI lets any thread delete packets, and so call these callbacks.
unsafe impl Send for ClientBuffers {}

impl ClientBuffers {
    /// # Safety
    /// The callbacks take `user` until the result is dropped.
    unsafe fn new(allocate: Allocate, free: Free, user: Ptr) -> Self {
        Self { allocate, free, user, buffers: Vec::new() }
    }

    fn allocate(&mut self, bytes: usize, flags: u32) -> Result<Ptr, Status> {
        let mut buffer = std::ptr::null_mut();
        // SAFETY: `allocate` takes `user` for as long as `self` lives, and `buffer` is writable.
        match unsafe { (self.allocate)(&mut buffer, bytes as u64, flags, self.user) } {
            SUCCESS => self.buffers.push(buffer),
            status => return Err(status),
        }
        Ok(buffer)
    }

    /// Puts `lists` in one buffer, and their packets in `packets`. As AMD's does, it takes no
    /// notice of a copy that fails.
    ///
    /// # Safety
    /// `copy` takes our user data, and there is room for a packet for each list.
    unsafe fn store(
        &mut self,
        lists: &[Commands],
        copy: CopyBytes,
        packets: *mut Packet,
    ) -> Result<(), Status> {
        let mut at = self.allocate(lists.iter().map(Commands::bytes).sum(), SHARED)?;
        for (position, list) in lists.iter().enumerate() {
            // SAFETY: `copy` takes `user`, `packets` has a slot for each list, and the buffer was
            // sized for all the lists.
            unsafe {
                copy(at, list.0.as_ptr().cast(), list.bytes(), self.user);
                packets.add(position).write_unaligned(list.packet(at as u64));
            }
            at = at.wrapping_byte_add(list.bytes());
        }
        Ok(())
    }
}

impl Drop for ClientBuffers {
    fn drop(&mut self) {
        for &buffer in &self.buffers {
            // SAFETY: `allocate` gave the buffer for this `user`, and it is freed only here.
            unsafe { (self.free)(buffer, self.user) };
        }
    }
}

#[derive(Clone)]
enum Results {
    None,
    Counters(counters::Results),
    Trace(trace::Results),
}

/// By handle.
static BUILT: Mutex<BTreeMap<u64, (Results, ClientBuffers)>> = Mutex::new(BTreeMap::new());

/// Keeps what `build` has made under a new handle, or gives its buffers back if it fails.
///
/// # Safety
/// `handle` can be written to.
unsafe fn keep(
    handle: *mut u64,
    mut buffers: ClientBuffers,
    build: impl FnOnce(&mut ClientBuffers) -> Result<Results, Status>,
) -> Status {
    let results = match build(&mut buffers) {
        Ok(results) => results,
        Err(status) => return status,
    };
    let mut built = lock(&BUILT);
    let new = built.last_key_value().map_or(1, |(last, _)| last + 1);
    built.insert(new, (results, buffers));
    // SAFETY: `handle` points to a writable `u64` of the client's.
    unsafe { handle.write(new) };
    SUCCESS
}

fn results(handle: u64) -> Results {
    lock(&BUILT).get(&handle).map_or(Results::None, |(results, _)| results.clone())
}

fn delete(handle: u64) {
    let removed = lock(&BUILT).remove(&handle);
    // This calls the client's `free`, so the lock must be gone.
    drop(removed);
}

#[unsafe(no_mangle)]
extern "C" fn aqlprofile_pmc_delete_packets(handle: u64) {
    delete(handle);
}

#[unsafe(no_mangle)]
extern "C" fn aqlprofile_att_delete_packets(handle: u64) {
    delete(handle);
}
