//! The runtime's memory pools and a GPU's shape, as packets need them.

use super::Profiling;
use crate::agents::{number, pools_of};
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::Error;
use ringtrace_aql::abi::{Agent, Handle, Ptr, Status};
use ringtrace_aql::aqlprofile::{Allocator, Pool};
use ringtrace_aql::counters::Shape;
use ringtrace_core::catalog;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

const POOL_SEGMENT: u32 = 0;
const POOL_FLAGS: u32 = 1;
const SEGMENT_GLOBAL: u32 = 0;
const FLAG_KERNARG: u32 = 1;
const ALLOCATE_EXECUTABLE: u32 = 4;

const AGENT_PCI_ADDRESS: u32 = 0xa006;
const AGENT_WAVES_PER_UNIT: u32 = 0xa00a;
const AGENT_SIMDS_PER_UNIT: u32 = 0xa00b;
const AGENT_SHADER_ENGINES: u32 = 0xa00c;
const AGENT_ARRAYS_PER_ENGINE: u32 = 0xa00d;
const AGENT_PCI_DOMAIN: u32 = 0xa00f;
const AGENT_DIES: u32 = 0xa111;

pub(super) fn shape(agent: Agent, info: &catalog::Agent) -> Shape {
    let mut shape = Shape {
        architecture: info.name.clone(),
        // Runtimes from before there were several cannot be asked.
        dies: number(agent, AGENT_DIES).max(1),
        shader_engines: number(agent, AGENT_SHADER_ENGINES),
        arrays_per_engine: number(agent, AGENT_ARRAYS_PER_ENGINE),
        compute_units: info.compute_units,
        simds_per_unit: number(agent, AGENT_SIMDS_PER_UNIT),
        waves_per_unit: number(agent, AGENT_WAVES_PER_UNIT),
        wavefront_size: info.wavefront_size,
        pci_domain: number(agent, AGENT_PCI_DOMAIN),
        pci_address: number(agent, AGENT_PCI_ADDRESS),
        cu_bitmap: None,
    };
    // aqlprofile has no use for it before.
    if shape.generation() >= 11 {
        shape.cu_bitmap = super::driver::cu_bitmap(shape.pci_domain, shape.pci_address);
    }
    shape
}

/// Has the runtime load aqlprofile by its own search.
pub(super) fn load_aqlprofile() -> Result<(), Error> {
    const EXTENSION: u16 = 0x202;
    // SAFETY: the runtime fills no more than the length that it is given.
    let first_function = real::read::<usize>(|table| unsafe {
        real::hsa_system_get_major_extension_table(EXTENSION, 1, size_of::<usize>(), table)
    });
    first_function.map(drop).ok_or_else(|| {
        Error::new(
            "the program's HSA runtime cannot find libhsa-amd-aqlprofile64.so: put a link to it \
             beside that runtime, or in a folder of LD_LIBRARY_PATH",
        )
    })
}

/// The pools that serve one GPU.
pub(super) struct Pools {
    profiling: &'static Profiling,
    agent: Agent,
    cpu: Handle,
    kernarg: Handle,
    gpu: Handle,
}

impl Pools {
    pub(super) fn new(profiling: &'static Profiling, agent: Agent) -> Result<Self, Error> {
        let mut cpus = profiling.agents.all();
        cpus.retain(|(_, agent)| agent.gpu_index.is_none());
        let of_host = |kernarg| cpus.iter().find_map(|&(cpu, _)| global_pool(cpu, kernarg));
        match (of_host(false), of_host(true), global_pool(agent, false)) {
            (Some(cpu), Some(kernarg), Some(gpu)) => {
                Ok(Self { profiling, agent, cpu, kernarg, gpu })
            }
            _ => Err(Error::new("the runtime lacks one of the CPU, kernarg and GPU memory pools")),
        }
    }

    /// Buffers can outlive their runtime, and be inherited by a forked child.
    fn runtime_is_ours(&self) -> bool {
        Profiling::get().is_some_and(|profiling| ptr::eq(profiling, self.profiling))
            && !self.profiling.memory_is_gone.load(Relaxed)
    }
}

fn global_pool(agent: Agent, kernarg: bool) -> Option<Handle> {
    pools_of(agent).into_iter().find(|&pool| {
        let info = |attribute| {
            // SAFETY: both attributes are of this size.
            real::read::<u32>(|to| unsafe {
                real::hsa_amd_memory_pool_get_info(pool, attribute, to)
            })
        };
        info(POOL_SEGMENT) == Some(SEGMENT_GLOBAL)
            && info(POOL_FLAGS).is_some_and(|flags| (flags & FLAG_KERNARG != 0) == kernarg)
    })
}

// SAFETY: the runtime's pools give whole pages, and the host can write to those of a CPU's.
unsafe impl Allocator for Pools {
    fn allocate(&self, pool: Pool, bytes: usize) -> Result<Ptr, Status> {
        let pool = match pool {
            Pool::Cpu => self.cpu,
            Pool::Kernarg => self.kernarg,
            Pool::Gpu => self.gpu,
        };
        let mut buffer: Ptr = ptr::null_mut();
        // SAFETY: the pool is the runtime's, and the result is a pointer.
        let mut allocate = |flags| unsafe {
            real::hsa_amd_memory_pool_allocate(pool, bytes, flags, (&raw mut buffer).cast())
        };
        // Runtimes that refuse the flag make all memory executable.
        let status = match allocate(ALLOCATE_EXECUTABLE) {
            Status::INVALID_ARGUMENT => allocate(0),
            status => status,
        };
        if status.is_ok() { Ok(buffer) } else { Err(status) }
    }

    unsafe fn allow_access(&self, buffer: Ptr) -> Status {
        let agent = (&raw const self.agent).cast_mut().cast();
        // SAFETY: the buffer came from `allocate`, and the list has one agent.
        unsafe { real::hsa_amd_agents_allow_access(1, agent, ptr::null_mut(), buffer) }
    }

    unsafe fn copy(&self, to: Ptr, from: Ptr, bytes: usize) -> Status {
        // SAFETY: both ranges are valid for `bytes`.
        unsafe { real::hsa_memory_copy(to, from, bytes) }
    }

    unsafe fn free(&self, buffer: Ptr) {
        if self.runtime_is_ours() {
            // SAFETY: the buffer came from `allocate`, and is not used again.
            unsafe { real::hsa_amd_memory_pool_free(buffer) };
        }
    }
}
