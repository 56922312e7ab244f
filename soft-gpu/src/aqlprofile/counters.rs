//! The calls that are about counters.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};

use super::*;
use crate::model::MODELS;

#[derive(Clone, Copy)]
#[repr(C)]
struct Event {
    instance: u32,
    id: u32,
    flags: u32,
    block: u32,
}

impl Event {
    fn block(&self) -> Result<&'static Block, Status> {
        let block = BLOCKS.iter().find(|block| block.id == self.block);
        block.filter(|block| self.instance < block.instances).ok_or(INVALID_ARGUMENT)
    }
}

/// The output buffer, which has a 64-bit value for each event and sample id.
#[derive(Clone)]
pub(super) struct Results {
    address: usize,
    samples: Vec<(Event, u64)>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_register_agent(
    handle: *mut u64,
    architecture: *const *const c_char,
) -> Status {
    // SAFETY: an agent's description begins with its architecture, and `handle` is for the result.
    unsafe {
        handle.write(0);
        let name = CStr::from_ptr(*architecture).to_bytes();
        let is_ours = MODELS.iter().any(|model| model.architecture.as_bytes() == name);
        if is_ours { SUCCESS } else { ERROR }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_get_pmc_info(
    profile: *const Profile<Event>,
    attribute: u32,
    value: Ptr,
) -> Status {
    const BLOCK_COUNTERS: u32 = 4;
    const BLOCK_ID: u32 = 5;
    #[repr(C)]
    struct Query(*const c_char, [u32; 2]);
    // SAFETY: the ABI gives each attribute's type.
    let answered = unsafe {
        match attribute {
            BLOCK_COUNTERS => {
                let block = (*profile).items().first().and_then(|event| event.block().ok());
                block.map(|block| value.cast::<u32>().write(block.counters.len() as u32))
            }
            BLOCK_ID => {
                let Query(name, answer) = &mut *value.cast();
                let name = CStr::from_ptr(*name).to_bytes();
                let block = BLOCKS.iter().find(|block| block.name.as_bytes() == name);
                block.map(|block| *answer = [block.id, block.instances])
            }
            _ => None,
        }
    };
    answered.map_or(INVALID_ARGUMENT, |()| SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_pmc_create_packets(
    handle: *mut u64,
    packets: *mut Packet,
    profile: Profile<Event>,
    allocate: Allocate,
    free: Free,
    copy: CopyBytes,
    user: Ptr,
) -> Status {
    // SAFETY: the profile lists its count of events, `handle` is writable, `packets` has space for
    // three, and the callbacks take `user` until the packets are deleted.
    unsafe {
        keep(handle, ClientBuffers::new(allocate, free, user), |buffers| {
            let max_samples = profile.items().len() * crate::topology::SHADER_ENGINES as usize;
            let address = buffers.allocate(8 * max_samples, SHARED_UNCACHED)? as usize;
            let mut results = Results { address, samples: Vec::new() };
            buffers.store(&commands(profile.items(), &mut results)?, copy, packets)?;
            Ok(super::Results::Counters(results))
        })
    }
}

/// Start, stop and read.
fn commands(events: &[Event], results: &mut Results) -> Result<[Commands; 3], Status> {
    let [mut start, mut stop, mut read] = <[Commands; 3]>::default();
    start.set(INDEX, EVERYWHERE).set(MONITOR_CONTROL, RESET);
    read.set(MONITOR_CONTROL, SAMPLE);
    let mut unused = BTreeMap::new();
    for &event in events {
        let block = event.block()?;
        let unused = unused.entry((block.id, event.instance)).or_insert(block.counters.iter());
        let &(select, low) = unused.next().ok_or(ERROR)?;
        let instance = (block.instances > 1).then_some(event.instance);
        // The flags ask for the events that add up the counter before, slowly or at each cycle.
        let id = *[event.id, 1, 185].get(event.flags as usize).ok_or(INVALID_ARGUMENT)?;
        start.select(instance, None).set(select, id);
        for engine in 0..block.engines() {
            let to = (results.address + 8 * results.samples.len()) as u64;
            read.select(instance, block.per_engine.then_some(engine));
            read.copy(low, to).copy(block.high(low), to + 4);
            results.samples.push((event, (event.instance * block.engines() + engine).into()));
        }
    }
    start.set(INDEX, EVERYWHERE).enable().set(MONITOR_CONTROL, START);
    read.set(INDEX, EVERYWHERE);
    stop.set(MONITOR_CONTROL, STOP);
    Ok([start, stop, read])
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_pmc_iterate_data(
    handle: u64,
    callback: unsafe extern "C" fn(Event, u64, u64, Ptr) -> Status,
    user: Ptr,
) -> Status {
    let super::Results::Counters(results) = results(handle) else { return INVALID_ARGUMENT };
    let values = results.address as *const u64;
    // SAFETY: the buffer has a value for each sample, and `callback` takes `user` during this call.
    let deliver = |(at, (event, id))| unsafe { callback(event, id, *values.add(at), user) };
    let mut statuses = results.samples.into_iter().enumerate().map(deliver);
    statuses.find(|&status| status != SUCCESS).unwrap_or(SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aqlprofile_iterate_event_coord(
    _agent: u64,
    event: Event,
    sample: u64,
    callback: unsafe extern "C" fn(c_int, c_int, c_int, c_int, *const c_char, Ptr) -> Status,
    user: Ptr,
) -> Status {
    let Ok(block) = event.block() else { return INVALID_ARGUMENT };
    let sample = sample as c_int;
    let engines = block.engines() as c_int;
    // SAFETY: `callback` takes `user` during this call, and the names are C strings.
    unsafe {
        callback(0, 5, block.instances as c_int, sample / engines, c"INSTANCE".as_ptr(), user);
        if block.per_engine {
            callback(1, 2, engines, sample % engines, c"SE".as_ptr(), user);
        }
    }
    SUCCESS
}

/// A profile of the ABI's first version.
#[repr(C)]
struct OldProfile {
    _before: [u64; 8],
    commands: *mut u32,
    command_bytes: u32,
}

/// Answers only the question for the command that enables counting on a queue.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_ven_amd_aqlprofile_get_info(
    profile: *mut OldProfile,
    attribute: u32,
    packet: *mut Packet,
) -> Status {
    const ENABLE_COMMAND: u32 = 6;
    let mut commands = Commands::default();
    let bytes = commands.enable().bytes() as u32;
    // SAFETY: the profile is valid, and so is its buffer, of the size that it says, if it has one.
    unsafe {
        let profile = &mut *profile;
        if attribute == ENABLE_COMMAND && profile.commands.is_null() {
            profile.command_bytes = bytes;
        } else if attribute == ENABLE_COMMAND && profile.command_bytes == bytes {
            profile.commands.copy_from_nonoverlapping(commands.0.as_ptr(), commands.0.len());
            packet.write_unaligned(commands.packet(profile.commands as u64));
        } else {
            return INVALID_ARGUMENT;
        }
    }
    SUCCESS
}
