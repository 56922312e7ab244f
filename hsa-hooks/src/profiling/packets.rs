//! The packets of each GPU and profile, built once.
//!
//! One set serves every kernel: they take turns, and each one's results are read before the next
//! begins.

use super::Profiling;
use super::driver::ProfilerLock;
use super::pools::{self, Pools};
use super::profile::{Profile, Request, library};
use crate::agents;
use crate::code_objects::{LoadedCodeObject, Registry};
use ringtrace_aql::abi::Agent;
use ringtrace_aql::aqlprofile::*;
use ringtrace_aql::counters::{Definitions, Output, Source};
use ringtrace_aql::{Error, Packet};
use ringtrace_core::catalog::{Counter, Definition};
use ringtrace_core::wire::{CounterValue, MAX_PAYLOAD};
use ringtrace_core::{define, run_untraced, warn};
use std::collections::hash_map::{Entry, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

const MAX_INSTANCES: usize = (MAX_PAYLOAD - size_of::<CounterValue>()) / size_of::<f64>();

pub(super) enum Measure {
    Counters {
        packets: CounterPackets,
        /// Each output's id in the catalog.
        ids: Vec<u32>,
        _lock: Option<Arc<ProfilerLock>>,
    },
    ThreadTrace(TracePackets),
}

impl Measure {
    pub(super) fn start(&self) -> Packet {
        match self {
            Self::Counters { packets, .. } => packets.start(),
            Self::ThreadTrace(packets) => packets.start(),
        }
    }

    pub(super) fn finish(&self, outgoing: &mut Vec<Packet>) {
        match self {
            Self::Counters { packets, .. } => outgoing.extend(packets.finish()),
            Self::ThreadTrace(packets) => outgoing.push(packets.stop()),
        }
    }
}

/// All that goes around one kernel. It keeps the buffers alive until the kernel's turn is over.
#[derive(Clone)]
pub(super) struct ProfilePackets {
    pub(super) enabler: Arc<Enabler>,
    pub(super) measure: Arc<Measure>,
    pub(super) markers: Option<Arc<[CodeObjectMarker]>>,
}

struct Device {
    gpu: Gpu,
    allocator: Arc<dyn Allocator>,
    enabler: Arc<Enabler>,
    driver_id: u32,
    /// Held for as long as any set of counters has packets here.
    lock: Weak<ProfilerLock>,
}

impl Device {
    fn lock(&mut self) -> Result<Arc<ProfilerLock>, &'static str> {
        if let Some(held) = self.lock.upgrade() {
            return Ok(held);
        }
        let lock = Arc::new(ProfilerLock::take(self.driver_id)?);
        self.lock = Arc::downgrade(&lock);
        Ok(lock)
    }
}

#[derive(Default)]
pub(super) struct Packets {
    devices: HashMap<Agent, Device>,
    /// A failure is kept too, so that it is not tried again for each kernel.
    measures: HashMap<(Agent, Profile), Result<Arc<Measure>, Error>>,
    /// By the id of a kernel's code object: those of all its executable's.
    markers: HashMap<u64, (Weak<LoadedCodeObject>, Arc<[CodeObjectMarker]>)>,
}

/// aqlprofile calls the runtime too, and those calls are not the program's.
fn untraced<T>(work: impl FnOnce() -> T) -> T {
    let mut result = None;
    if let Err(panic) = run_untraced(|| result = Some(work())) {
        std::panic::resume_unwind(panic);
    }
    result.expect("the work has returned")
}

impl Packets {
    pub(super) fn for_kernel(
        &mut self,
        profiling: &'static Profiling,
        agent: Agent,
        profile: Profile,
        kernel_object: u64,
    ) -> Result<ProfilePackets, Error> {
        let measure = self.measure(profiling, agent, profile)?;
        let mut markers = None;
        if let Measure::ThreadTrace(_) = *measure
            && let Some((home, _)) = Registry::get().find_kernel(kernel_object)
        {
            markers = Some(self.markers(agent, &home)?);
        }
        Ok(ProfilePackets { enabler: Arc::clone(&self.devices[&agent].enabler), measure, markers })
    }

    pub(super) fn measure(
        &mut self,
        profiling: &'static Profiling,
        agent: Agent,
        profile: Profile,
    ) -> Result<Arc<Measure>, Error> {
        if profiling.memory_is_gone.load(Relaxed) {
            return Err(Error::new(
                "aqlprofile cannot go on once the runtime has shut down or the process is exiting",
            ));
        }
        if let Some(known) = self.measures.get(&(agent, profile)) {
            return known.clone();
        }
        let built = untraced(|| self.build(profiling, agent, profile.request()?)).map(Arc::new);
        self.measures.insert((agent, profile), built.clone());
        built
    }

    fn build(
        &mut self,
        profiling: &'static Profiling,
        agent: Agent,
        request: &Request,
    ) -> Result<Measure, Error> {
        let device = self.device(profiling, agent)?;
        let (gpu, allocator) = (&device.gpu.clone(), &Arc::clone(&device.allocator));
        match request {
            Request::Counters { names, definitions: text } => {
                let mut definitions = Definitions::built_in(&gpu.shape().architecture);
                definitions.read(text)?;
                let mut counters = Vec::new();
                for name in names {
                    let counter = definitions.find(name)?;
                    if !counters.contains(&counter) {
                        counters.push(counter);
                    }
                }
                let packets = CounterPackets::new(gpu, allocator, &definitions, &counters)?;
                let lock = device.lock();
                let mut entries = Vec::new();
                for output in packets.outputs() {
                    let misread = gpu.doubt(&definitions.events(&output.counter)?);
                    let doubt = misread.or(lock.as_ref().err().copied());
                    if let Some(doubt) = doubt {
                        warn(&format!("counters may be wrong: {doubt}"));
                    }
                    entries.push(describe(output, doubt.unwrap_or_default())?);
                }
                Ok(Measure::Counters { packets, ids: define(entries), _lock: lock.ok() })
            }
            &Request::ThreadTrace(options) => {
                let engines = gpu.shape().shader_engines;
                if options.shader_engine_mask.trailing_zeros() >= engines {
                    let why = "the shader engine mask selects none of the GPU's";
                    return Err(Error::new(format!("{why} {engines} engines")));
                }
                // SAFETY: `measure` has seen that this is still the library's first runtime.
                unsafe { TracePackets::new(library()?, allocator, agent, options) }
                    .map(Measure::ThreadTrace)
            }
        }
    }

    fn device(
        &mut self,
        profiling: &'static Profiling,
        agent: Agent,
    ) -> Result<&mut Device, Error> {
        let entry = match self.devices.entry(agent) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let info = profiling.agents.find(agent).ok_or_else(|| Error::new("the GPU is unknown"))?;
        let gpu = Gpu::register(library()?, pools::shape(agent, info))?;
        // Before the library looks for the same pools, and aborts if one is missing.
        let allocator: Arc<dyn Allocator> = Arc::new(Pools::new(profiling, agent)?);
        if library()?.needs_runtimes_copy() {
            pools::load_aqlprofile()?;
        }
        profiling.library_knows_runtime.store(true, Relaxed);
        // SAFETY: `measure` has seen that this is still the library's first runtime.
        let enabler = Arc::new(unsafe { Enabler::new(library()?, &allocator, agent) }?);
        let driver_id = agents::driver_id(agent).unwrap_or(0);
        Ok(entry.insert(Device { gpu, allocator, enabler, driver_id, lock: Weak::new() }))
    }

    /// A kernel can reach no code outside its executable.
    fn markers(
        &mut self,
        agent: Agent,
        home: &Arc<LoadedCodeObject>,
    ) -> Result<Arc<[CodeObjectMarker]>, Error> {
        if let Some((_, markers)) = self.markers.get(&home.id) {
            return Ok(Arc::clone(markers));
        }
        self.markers.retain(|_, (loaded, _)| loaded.strong_count() != 0);
        let mut loads = Vec::new();
        Registry::get().for_each(|executable| {
            if executable.handle == home.executable {
                let all = executable.code_objects.iter();
                loads.extend(all.filter(|loaded| loaded.agent_handle == agent.0).cloned());
            }
        });
        let allocator = &self.devices[&agent].allocator;
        let marker = |loaded: &Arc<LoadedCodeObject>| {
            // The decoder takes this for the place of the ELF's address 0.
            let range = loaded.delta as u64..(loaded.delta as u64).wrapping_add(loaded.size);
            // SAFETY: `measure` has seen that this is still the library's first runtime.
            unsafe { CodeObjectMarker::new(library()?, allocator, agent, loaded.id, range) }
        };
        let markers: Arc<[_]> = untraced(|| loads.iter().map(marker).collect::<Result<_, _>>())?;
        self.markers.insert(home.id, (Arc::downgrade(home), Arc::clone(&markers)));
        Ok(markers)
    }

    pub(super) fn forget_failures(&mut self) {
        self.measures.retain(|_, built| built.is_ok());
    }

    pub(super) fn release(&mut self, profile: Profile) {
        self.measures.retain(|&(_, other), _| other != profile);
    }
}

fn describe(output: &Output, doubt: &str) -> Result<Definition, Error> {
    let mut counter = Counter::default();
    counter.name.clone_from(&output.counter.name);
    counter.doubt = doubt.into();
    counter.description.clone_from(&output.counter.description);
    if let Source::Derived(expression) = &output.counter.source {
        counter.expression = expression.text().into();
    }
    counter.instances = output.instances().map(|instance| instance.to_string()).collect();
    if counter.instances.len() > MAX_INSTANCES {
        let name = &counter.name;
        return Err(Error::new(format!(
            "{name} has over {MAX_INSTANCES} instances: define one as reduce({name}, sum)"
        )));
    }
    Ok(Definition::Counter(counter))
}
