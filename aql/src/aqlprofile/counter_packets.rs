//! The packets that count a set of events around one kernel, and the one that readies a queue.

use super::abi::{self, BlockQuery, OldProfile, Profile};
use super::library::{Built, Library};
use super::memory::{self, Allocator, Buffers, DEVICE_ACCESS, HOST_ACCESS, HostAllocator};
use super::registration::{self, Registration};
use crate::abi::{Agent, Handle, Ptr, Status};
use crate::counters::{
    Counter, Definitions, Event, Formulas, Instance, Output, Shape, plan_passes,
};
use crate::{Error, Packet};
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::Arc;

/// A GPU as aqlprofile knows it.
#[derive(Clone)]
pub struct Gpu {
    library: Library,
    handle: Handle,
    shape: Shape,
    registration: Registration,
}

impl Gpu {
    /// Tells the library of a GPU. It needs no runtime.
    pub fn register(library: &Library, shape: Shape) -> Result<Self, Error> {
        let unsupported = Error(format!(
            "this aqlprofile does not support {}: use the one of a ROCm that does",
            shape.architecture
        ));
        let Some((handle, registration)) = registration::register(library, &shape)? else {
            return Err(unsupported);
        };
        let gpu = Self { library: library.clone(), handle, shape, registration };
        // Every GPU has this block, and the library checks the architecture only when it is used.
        if gpu.block("SQ").is_ok() { Ok(gpu) } else { Err(unsupported) }
    }

    /// Why the library may read a counter of these events wrongly on this GPU.
    pub fn doubt(&self, events: &BTreeSet<Event>) -> Option<&'static str> {
        events.iter().find_map(|event| self.registration.doubt(&self.shape, &event.block))
    }

    /// What it was registered as.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// How many events each instance of a block can count at once.
    pub fn registers(&self, block: &str) -> Result<u32, Error> {
        let event = abi::Event { block: self.block(block)?.0, ..abi::Event::default() };
        let mut count = 0u32;
        // SAFETY: this attribute is a `u32`.
        unsafe { self.ask(block, &[event], abi::INFO_BLOCK_COUNTERS, (&raw mut count).cast()) }?;
        Ok(count)
    }

    /// A block's id, and how many instances it has.
    fn block(&self, block: &str) -> Result<(u32, u32), Error> {
        let name = CString::new(block).unwrap_or_default();
        let mut query = BlockQuery { name: name.as_ptr(), id: 0, instances: 0 };
        // SAFETY: this attribute is such a query.
        unsafe { self.ask(block, &[], abi::INFO_BLOCK_ID, (&raw mut query).cast()) }?;
        Ok((query.id, query.instances))
    }

    /// # Safety
    /// `value` points to the type of that attribute.
    unsafe fn ask(
        &self,
        block: &str,
        events: &[abi::Event],
        attribute: u32,
        value: Ptr,
    ) -> Result<(), Error> {
        let (profile, library) = (Profile::new(self.handle.0, events), self.library.lock()?);
        // SAFETY: `value` has room for the attribute, and the profile points into `events`.
        let status = unsafe { (library.aqlprofile_get_pmc_info)(&profile, attribute, value) };
        if !status.is_ok() {
            return Err(Error(format!("{} has no block {block}", self.shape.architecture)));
        }
        Ok(())
    }

    fn instance(&self, event: abi::Event, sample: u64) -> Result<Instance, Error> {
        unsafe extern "C" fn note(
            _position: c_int,
            _id: c_int,
            extent: c_int,
            coordinate: c_int,
            name: *const c_char,
            instance: Ptr,
        ) -> Status {
            // SAFETY: the name is a C string, and `instance` is the one below.
            let (name, instance) =
                unsafe { (CStr::from_ptr(name), &mut *instance.cast::<Instance>()) };
            if extent > 1 {
                *instance = instance.at(&name.to_string_lossy(), coordinate as u16);
            }
            Status::SUCCESS
        }
        let mut instance = Instance::default();
        let library = self.library.lock()?;
        let data = (&raw mut instance).cast();
        // SAFETY: the callback gets the instance that it expects.
        let status = unsafe {
            (library.aqlprofile_iterate_event_coord)(self.handle, event, sample, note, data)
        };
        if !status.is_ok() {
            return Err(Error::new("aqlprofile cannot say where a sample is from"));
        }
        Ok(instance)
    }
}

/// The packets of one set of counters on one GPU. They have one output buffer, which must be read
/// before they run again.
pub struct CounterPackets {
    built: Built,
    /// Start, stop and read, as the library orders them.
    packets: [Packet; 3],
    formulas: Formulas,
}

impl CounterPackets {
    /// Builds the packets for counters that fit in one pass.
    pub fn new(
        gpu: &Gpu,
        allocator: &Arc<dyn Allocator>,
        definitions: &Definitions,
        counters: &[&Counter],
    ) -> Result<Self, Error> {
        let events = events_of_one_pass(gpu, definitions, counters)?;
        let (built, packets, blocks) = build(gpu, allocator, events)?;

        // The samples always come in the same order, so the empty buffer shows it.
        let mut order = Vec::new();
        each_sample(&built, &mut |event, sample, _| order.push((event, sample)))?;
        let mut samples = Vec::new();
        for (event, sample) in order {
            let block = blocks.iter().find(|(id, _)| *id == event.block);
            let block = block.map(|(_, name)| name.clone()).unwrap_or_default();
            let named = Event { block, id: event.id, accumulate: event.flags };
            samples.push((named, gpu.instance(event, sample)?));
        }
        let formulas = Formulas::new(definitions, counters, &gpu.shape, &samples)?;
        Ok(Self { built, packets: packets.map(Packet::into_commands), formulas })
    }

    /// Sees whether the library can build them, in the host's memory and with no runtime.
    pub fn try_out(
        gpu: &Gpu,
        definitions: &Definitions,
        counters: &[&Counter],
    ) -> Result<(), Error> {
        let allocator: Arc<dyn Allocator> = Arc::new(HostAllocator);
        build(gpu, &allocator, events_of_one_pass(gpu, definitions, counters)?).map(drop)
    }

    /// What goes before the kernel.
    pub fn start(&self) -> Packet {
        self.packets[0]
    }

    /// What goes after it: the read, and then the stop.
    pub fn finish(&self) -> [Packet; 2] {
        [self.packets[2], self.packets[1]]
    }

    /// The counters, in the order in which they were asked for.
    pub fn outputs(&self) -> &[Output] {
        self.formulas.outputs()
    }

    /// Fills `table` from the last run, for [`Output::values`].
    pub fn read(&self, table: &mut Vec<f64>) -> Result<(), Error> {
        table.clear();
        each_sample(&self.built, &mut |_, _, value| table.push(value as f64))?;
        self.formulas.evaluate(table);
        Ok(())
    }
}

/// Also gives the blocks' names by their ids.
#[allow(clippy::type_complexity)]
fn build(
    gpu: &Gpu,
    allocator: &Arc<dyn Allocator>,
    wanted: BTreeSet<Event>,
) -> Result<(Built, [Packet; 3], Vec<(u32, String)>), Error> {
    let (mut events, mut blocks) = (Vec::new(), Vec::new());
    for event in wanted {
        let (block, instances) = gpu.block(&event.block)?;
        let (id, flags) = (event.id, event.accumulate);
        events.extend((0..instances).map(|instance| abi::Event { instance, id, flags, block }));
        blocks.push((block, event.block));
    }
    let mut packets = [Packet::default(); 3];
    let buffers = Buffers::new(allocator);
    let built = Built::new(&gpu.library, "the counters", buffers, |library, handle, key| {
        let (packets, profile) = (packets.as_mut_ptr(), Profile::new(gpu.handle.0, &events));
        let create = library.aqlprofile_pmc_create_packets;
        // SAFETY: there is room for three packets, and the callbacks take any key.
        let status = unsafe {
            create(handle, packets, profile, memory::allocate, memory::free, memory::copy, key)
        };
        (status, library.aqlprofile_pmc_delete_packets)
    })?;
    Ok((built, packets, blocks))
}

fn events_of_one_pass(
    gpu: &Gpu,
    definitions: &Definitions,
    counters: &[&Counter],
) -> Result<BTreeSet<Event>, Error> {
    let needs = counters.iter().map(|&one| Ok((one.name.as_str(), definitions.events(one)?)));
    let needs = needs.collect::<Result<Vec<_>, Error>>()?;
    let passes = plan_passes(&needs, |block| gpu.registers(block))?.passes;
    if passes.len() > 1 {
        let names = |pass: &Vec<usize>| pass.iter().map(|&at| needs[at].0).collect::<Vec<_>>();
        let sets: Vec<_> = passes.iter().map(|pass| names(pass).join(",")).collect();
        return Err(Error(format!(
            "the GPU has too few registers to count these at once; use these sets: {}",
            sets.join(" and ")
        )));
    }
    let mut events: BTreeSet<_> = needs.into_iter().flat_map(|(_, events)| events).collect();
    if events.is_empty() {
        // Constants need no register, but the library builds nothing without one.
        events.insert(Event { block: "GRBM".into(), id: 0, accumulate: 0 });
    }
    Ok(events)
}

type OnSample<'a> = &'a mut dyn FnMut(abi::Event, u64, u64);

fn each_sample(built: &Built, mut visit: OnSample<'_>) -> Result<(), Error> {
    unsafe extern "C" fn forward(event: abi::Event, sample: u64, value: u64, visit: Ptr) -> Status {
        // SAFETY: `visit` points to the closure below.
        unsafe { (*visit.cast::<OnSample<'_>>())(event, sample, value) };
        Status::SUCCESS
    }
    let library = built.library.lock()?;
    let visit = (&raw mut visit).cast();
    // SAFETY: the handle is live, and the callback gets the closure that it expects.
    let status = unsafe { (library.aqlprofile_pmc_iterate_data)(built.handle, forward, visit) };
    if !status.is_ok() {
        return Err(Error(format!("aqlprofile could not read counters (status {:#x})", status.0)));
    }
    Ok(())
}

/// The packet that lets a queue's kernels be counted. Each queue needs it once.
pub struct Enabler {
    packet: Packet,
    _buffers: Buffers,
}

impl Enabler {
    /// # Safety
    /// `agent` is a GPU of the first runtime that the library has met, which is still up.
    pub unsafe fn new(
        library: &Library,
        allocator: &Arc<dyn Allocator>,
        agent: Agent,
    ) -> Result<Self, Error> {
        let ask = |profile: &mut OldProfile, packet: *mut Packet| {
            let get_info = library.lock()?;
            // SAFETY: the agent is of the library's first runtime. Without a buffer it only fills in the size.
            let status = unsafe {
                (get_info.hsa_ven_amd_aqlprofile_get_info)(
                    profile,
                    abi::INFO_ENABLE_COMMAND,
                    packet,
                )
            };
            if !status.is_ok() {
                return Err(Error::new("aqlprofile has no command to enable counting on this GPU"));
            }
            Ok(())
        };
        let commands = std::ptr::null_mut();
        let mut profile = OldProfile { agent, unused: [0; 7], commands, command_bytes: 0 };
        ask(&mut profile, std::ptr::null_mut())?;
        let (buffers, mut packet) = (Buffers::new(allocator), Packet::default());
        profile.commands =
            buffers.allocate(profile.command_bytes as usize, HOST_ACCESS | DEVICE_ACCESS)?;
        ask(&mut profile, &raw mut packet)?;
        Ok(Self { packet: packet.into_commands(), _buffers: buffers })
    }

    /// It is valid for as long as `self`.
    pub fn packet(&self) -> Packet {
        self.packet
    }
}
