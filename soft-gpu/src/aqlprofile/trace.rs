//! The calls that are about thread trace.

use super::*;
use crate::memory::PAGE_BYTES;
use crate::topology::SHADER_ENGINES;

/// The names of a profile's parameters.
const TARGET_CU: u32 = 0;
const ENGINE_MASK: u32 = 5;
const SIMD_MASK: u32 = 8;
const BUFFER_BYTES: u32 = 10;

#[derive(Clone)]
pub(super) struct Results {
    /// For each engine that is traced, its number and its part of the buffer.
    engines: Vec<(u32, usize)>,
    /// Where the stop puts each engine's status and write pointer.
    control: usize,
    target_cu: u32,
    copy: CopyBytes,
    user: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_att_create_packets(
    handle: *mut u64,
    packets: *mut Packet,
    profile: Profile<[u32; 2]>,
    allocate: Allocate,
    free: Free,
    copy: CopyBytes,
    user: Ptr,
) -> Status {
    let mut target_cu = 0;
    let mut simd = 0xf;
    let mut mask = 1;
    let mut bytes = 192 << 20;
    // SAFETY: the profile lists its count of parameters.
    for &[name, value] in unsafe { profile.items() } {
        match name {
            TARGET_CU if value < 16 => target_cu = value,
            ENGINE_MASK => mask = value,
            SIMD_MASK => simd = value & 0xf,
            BUFFER_BYTES => bytes = value as usize,
            _ => return INVALID_ARGUMENT,
        }
    }
    let traced: Vec<_> = (0..SHADER_ENGINES).filter(|engine| mask >> engine & 1 != 0).collect();
    let pages = bytes / traced.len().max(1) / PAGE_BYTES as usize;
    let build = |buffers: &mut ClientBuffers| {
        let control = buffers.allocate(8 * SHADER_ENGINES as usize, SHARED)? as usize;
        let buffer = buffers.allocate(bytes, DEVICE_ONLY)? as usize;
        let parts = (0..).map(|part| buffer + part * pages * PAGE_BYTES as usize);
        let engines: Vec<_> = traced.into_iter().zip(parts).collect();

        let [mut start, mut stop] = <[Commands; 2]>::default();
        start.set(INDEX, EVERYWHERE).set(TRACE_TARGET, simd << 8 | target_cu).set(TRACE_MODE, 0);
        stop.set(INDEX, EVERYWHERE).set(TRACE_MODE, 0);
        for &(engine, part) in &engines {
            let page = part as u64 / PAGE_BYTES;
            let results = control as u64 + 8 * u64::from(engine);
            start.select(None, Some(engine)).set(TRACE_SIZE, pages as u32);
            start.set(TRACE_BASE, page as u32).set(TRACE_BASE_HIGH, (page >> 32) as u32);
            start.set(TRACE_MODE, TRACE_ON);
            stop.select(None, Some(engine));
            stop.copy(TRACE_STATUS, results).copy(TRACE_WRITE_POINTER, results + 4);
        }
        // SAFETY: `packets` has space for two, and `copy` takes `user`.
        unsafe { buffers.store(&[start, stop], copy, packets) }?;
        let user = user as usize;
        Ok(super::Results::Trace(Results { engines, control, target_cu, copy, user }))
    };
    // SAFETY: `handle` is writable, and the callbacks take `user` until the packets are deleted.
    unsafe { keep(handle, ClientBuffers::new(allocate, free, user), build) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_att_iterate_data(
    handle: u64,
    callback: unsafe extern "C" fn(u32, *const u8, u64, Ptr) -> Status,
    user: Ptr,
) -> Status {
    let super::Results::Trace(trace) = results(handle) else { return INVALID_ARGUMENT };
    let mut any_full = false;
    for (engine, part) in trace.engines {
        // SAFETY: the control buffer has two words for each engine.
        let [status, tokens] = unsafe { *(trace.control as *const [u32; 2]).add(engine as usize) };
        any_full |= status & TRACE_FULL != 0;
        let bytes = tokens as usize * TOKEN_BYTES as usize;
        // On gfx9 the data begins with its version, the SIMDs, the compute unit and the engine.
        let header = 0x8011 | 0xf << 16 | trace.target_cu << 20 | engine << 26;
        let mut data = u64::from(header).to_le_bytes().to_vec();
        data.resize(8 + bytes, 0);
        // SAFETY: the GPU has written that many bytes, and each callback gets its own user data.
        unsafe {
            (trace.copy)(data[8..].as_mut_ptr().cast(), part as Ptr, bytes, trace.user as Ptr);
            callback(engine, data.as_ptr(), data.len() as u64, user);
        }
    }
    if any_full { OUT_OF_RESOURCES } else { SUCCESS }
}

#[repr(C)]
struct CodeObject {
    id: u64,
    address: u64,
    bytes: u64,
    _agent: u64,
    /// Bit 0: it is being unloaded. Bit 1: it was loaded before the trace began.
    flags: u32,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_att_codeobj_marker(
    packet: *mut Packet,
    handle: *mut u64,
    object: CodeObject,
    allocate: Allocate,
    free: Free,
    user: Ptr,
) -> Status {
    unsafe extern "C" fn copy(to: Ptr, from: *const c_void, bytes: usize, _: Ptr) -> Status {
        // SAFETY: `store` copies its own list to a buffer that the host can reach.
        unsafe { to.copy_from_nonoverlapping(from, bytes) };
        SUCCESS
    }
    let CodeObject { id, address, bytes, flags, .. } = object;
    // Each value follows the number of its channel.
    let mut values = vec![(2, address), (3, address >> 32), (1, bytes), (4, bytes >> 32)];
    let short_id = if id < 1 << 30 { id } else { 0 };
    if short_id != id {
        values.extend([(5, id), (6, id >> 32)]);
    }
    values.push((0, short_id << 2 | u64::from(flags & 3)));
    let mut commands = Commands::default();
    commands.set(INDEX, EVERYWHERE);
    for (channel, value) in values {
        commands.set(TRACE_USER_DATA, channel << 8 | 4).set(TRACE_USER_DATA, value as u32);
    }
    // SAFETY: `handle` and `packet` are writable, and the callbacks take `user` until the packet is
    // deleted.
    unsafe {
        keep(handle, ClientBuffers::new(allocate, free, user), |buffers| {
            buffers.store(&[commands], copy, packet).map(|()| super::Results::None)
        })
    }
}
