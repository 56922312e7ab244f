//! The names behind the numbers in records. Entries are added and never changed or removed, so
//! looking one up takes no lock.

use crate::Kind;
pub use crate::code_object::CodeObject;
use crate::field::FieldInfo;
use crate::kind::{MAX_KINDS, MAX_OPERATIONS};
pub use crate::stack::*;
use std::sync::OnceLock;

/// A kind of record and its operations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct KindInfo {
    /// The kind.
    pub kind: Kind,
    /// Such as `HSA_API`.
    pub name: String,
    /// By operation number.
    pub operations: Vec<OperationInfo>,
    /// For a tracer's own kind, the size of its payload.
    pub payload_bytes: u32,
    /// The named fields of its payload. Empty for a kind that needs more than its fields to be
    /// understood, such as a kernel, and for a tracer's kind that names none.
    pub fields: Vec<FieldInfo>,
}

impl KindInfo {
    /// A kind with no payload of a tracer's.
    #[doc(hidden)]
    pub fn new(kind: Kind, name: &str, operations: Vec<OperationInfo>) -> Self {
        Self { kind, name: name.into(), operations, payload_bytes: 0, fields: Vec::new() }
    }

    /// The number of the operation called `name`.
    pub fn operation(&self, name: &str) -> Option<u16> {
        self.operations.iter().position(|operation| operation.name == name).map(|at| at as u16)
    }
}

/// One operation of a kind; for an API, one function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct OperationInfo {
    /// Such as `hsa_queue_create`.
    pub name: String,
    /// The names of the arguments that callbacks get, in order.
    pub arguments: Vec<&'static str>,
    /// Their C types, in the same order. A trace does not keep them.
    pub argument_types: Vec<ArgumentType>,
    /// The names of the arguments that records keep, in order.
    pub recorded_arguments: Vec<String>,
}

/// The C type of an argument, as far as it decides how the value is laid out and read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArgumentType {
    /// An unsigned integer or a handle, of this many bytes.
    Unsigned(u8),
    /// A signed integer, of this many bytes.
    Signed(u8),
    /// A `float`, which callbacks get as its bits.
    Float,
    /// A pointer.
    Pointer,
    /// A marker's message: null, or a C string.
    Text,
    /// A structure that is passed by value, which callbacks get as its address.
    Structure {
        /// Its size.
        bytes: u8,
        /// Its alignment.
        alignment: u8,
    },
}

impl ArgumentType {
    /// The type of a structure that is laid out as `T` is.
    #[doc(hidden)]
    pub const fn structure<T>() -> Self {
        Self::Structure { bytes: size_of::<T>() as u8, alignment: align_of::<T>() as u8 }
    }
}

impl OperationInfo {
    /// An operation with no arguments.
    #[doc(hidden)]
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// A CPU or a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Agent {
    /// Its number in records, from 1.
    pub id: u32,
    /// The driver's node number, which is the same in every process on a host.
    pub node: u32,
    /// For a GPU, its place among the GPUs that this process sees, from 0.
    pub gpu_index: Option<u32>,
    /// Such as `gfx90a`.
    pub name: String,
    /// The name that it is sold under.
    pub product: String,
    /// Compute units, or cores.
    pub compute_units: u32,
    /// Work-items in a wave.
    pub wavefront_size: u32,
    /// It is ringtrace's software GPU, so its times are simulated.
    pub simulated: bool,
    /// What the driver's topology says of it, as lines such as `simd_count 416`. It may be empty.
    pub topology: String,
}

/// An HSA queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Queue {
    /// Its number in records, from 1. Never reused.
    pub id: u32,
    /// The [`Agent::id`] that it feeds.
    pub agent: u32,
    /// The `id` field of its `hsa_queue_t`.
    pub hsa_id: u64,
    /// How many packets it holds.
    pub size: u32,
}

/// A kernel's name and resources. Loads of the same code object share one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Kernel {
    /// Its number in records, from 1.
    pub id: u32,
    /// The symbol, still mangled, without `.kd`.
    pub name: String,
    /// Bytes of arguments.
    pub kernarg_bytes: u32,
    /// Vector registers that a work-item asks for, without the accumulators.
    pub vgprs: u32,
    /// Accumulation registers that a work-item asks for.
    pub accum_vgprs: u32,
    /// Scalar registers that a wave asks for.
    pub sgprs: u32,
    /// Local memory of a workgroup, without what a launch adds.
    pub static_lds_bytes: u32,
    /// Scratch memory of a work-item, without what a launch adds.
    pub static_scratch_bytes: u32,
    /// The [`CodeObject::id`] of the ELF file that it is in, or 0 if that is unknown.
    pub code_object: u32,
}

/// A hardware counter, or one that is derived from others, as one model of GPU has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Counter {
    /// Its number in records, from 1.
    pub id: u32,
    /// Such as `SQ_WAVES`.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// How it is derived. Empty if the hardware counts it.
    pub expression: String,
    /// Where each of its values comes from, such as `SE=1 INSTANCE=0`. Empty text is the whole GPU.
    pub instances: Vec<String>,
    /// Why its values may be wrong, and the remedy. Empty if no reason is known.
    pub doubt: String,
}

/// A runtime that was hooked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Runtime {
    /// Such as `HSA`.
    pub name: String,
    /// How it was reached, and what it said of its version.
    pub detail: String,
}

/// A kind of record that the runtime or the driver cannot give.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Unavailable {
    /// The kind.
    pub kind: Kind,
    /// Why not, for people.
    pub reason: String,
}

impl Unavailable {
    #[doc(hidden)]
    pub fn new(kind: Kind, reason: &str) -> Self {
        Self { kind, reason: reason.into() }
    }
}

/// An entry of a [`Catalog`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Definition {
    /// A kind of record.
    Kind(KindInfo),
    /// A CPU or a GPU.
    Agent(Agent),
    /// A queue.
    Queue(Queue),
    /// A kernel.
    Kernel(Kernel),
    /// A counter.
    Counter(Counter),
    /// An ELF file of GPU code.
    CodeObject(CodeObject),
    /// A runtime that was hooked.
    Runtime(Runtime),
    /// Something that the reader of the records should know, such as work that goes unseen.
    Warning(String),
    /// A kind that will have no records.
    Unavailable(Unavailable),
    /// A call stack.
    Stack(Stack),
    /// A frame of call stacks.
    Frame(Frame),
    /// A program or library that native frames lie in.
    Module(Module),
}

/// Everything that records refer to by number.
#[derive(Debug)]
pub struct Catalog {
    entries: boxcar::Vec<Definition>,
    /// These hold indexes into `entries`.
    kinds: [OnceLock<usize>; MAX_KINDS],
    agents: boxcar::Vec<usize>,
    queues: boxcar::Vec<usize>,
    kernels: boxcar::Vec<usize>,
    counters: boxcar::Vec<usize>,
    code_objects: boxcar::Vec<usize>,
    stacks: boxcar::Vec<usize>,
    frames: boxcar::Vec<usize>,
    modules: boxcar::Vec<usize>,
}

macro_rules! look_up {
    ($catalog:expr, $index:expr, $variant:ident) => {
        match $catalog.entries.get(*$index?)? {
            Definition::$variant(found) => Some(found),
            _ => None,
        }
    };
}

impl Catalog {
    /// The kinds, by number.
    pub fn kinds(&self) -> impl Iterator<Item = &KindInfo> {
        (0..MAX_KINDS as u16).filter_map(|kind| self.kind(Kind(kind)))
    }

    /// A kind's name and operations.
    #[inline]
    pub fn kind(&self, kind: Kind) -> Option<&KindInfo> {
        look_up!(self, self.kinds.get(usize::from(kind.0))?.get(), Kind)
    }

    /// The agents, by id.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        (1..).map_while(|id| self.agent(id))
    }

    /// The agent with this id.
    #[inline]
    pub fn agent(&self, id: u32) -> Option<&Agent> {
        look_up!(self, self.agents.get(id.checked_sub(1)? as usize), Agent)
    }

    /// The queue with this id.
    #[inline]
    pub fn queue(&self, id: u32) -> Option<&Queue> {
        look_up!(self, self.queues.get(id.checked_sub(1)? as usize), Queue)
    }

    /// The kernel with this id.
    #[inline]
    pub fn kernel(&self, id: u32) -> Option<&Kernel> {
        look_up!(self, self.kernels.get(id.checked_sub(1)? as usize), Kernel)
    }

    /// The counter with this id.
    #[inline]
    pub fn counter(&self, id: u32) -> Option<&Counter> {
        look_up!(self, self.counters.get(id.checked_sub(1)? as usize), Counter)
    }

    /// The code objects, by id.
    pub fn code_objects(&self) -> impl Iterator<Item = &CodeObject> {
        (1..).map_while(|id| self.code_object(id))
    }

    /// The code object with this id.
    pub fn code_object(&self, id: u32) -> Option<&CodeObject> {
        look_up!(self, self.code_objects.get(id.checked_sub(1)? as usize), CodeObject)
    }

    /// The stack with this id.
    pub fn stack(&self, id: u32) -> Option<&Stack> {
        look_up!(self, self.stacks.get(id.checked_sub(1)? as usize), Stack)
    }

    /// The frame with this id.
    pub fn frame(&self, id: u32) -> Option<&Frame> {
        look_up!(self, self.frames.get(id.checked_sub(1)? as usize), Frame)
    }

    /// The module with this id.
    pub fn module(&self, id: u32) -> Option<&Module> {
        look_up!(self, self.modules.get(id.checked_sub(1)? as usize), Module)
    }

    /// The entries in the order of their making, less the first `skip`.
    pub fn definitions(&self, skip: usize) -> impl Iterator<Item = &Definition> {
        (skip..).map_while(|index| self.entries.get(index))
    }
}

/// A catalog with nothing in it. Like [`add`], it is no method because tracers only read.
pub fn empty() -> Catalog {
    Catalog {
        entries: boxcar::Vec::new(),
        kinds: [const { OnceLock::new() }; MAX_KINDS],
        agents: boxcar::Vec::new(),
        queues: boxcar::Vec::new(),
        kernels: boxcar::Vec::new(),
        counters: boxcar::Vec::new(),
        code_objects: boxcar::Vec::new(),
        stacks: boxcar::Vec::new(),
        frames: boxcar::Vec::new(),
        modules: boxcar::Vec::new(),
    }
}

/// How many entries it has.
pub fn count(catalog: &Catalog) -> usize {
    catalog.entries.count()
}

/// Adds an entry, giving it the next id of its type, and returns that id (a kind keeps its own
/// number). Returns `None` for a kind that is taken or out of range, and for a stack or frame too
/// many. One thread adds at a time.
pub fn add(catalog: &Catalog, mut definition: Definition) -> Option<u32> {
    let (table, id) = match &mut definition {
        Definition::Kind(info) => {
            let (number, operations) = (info.kind.0, info.operations.len());
            let slot = catalog.kinds.get(usize::from(number))?;
            if number == 0 || slot.get().is_some() || operations > MAX_OPERATIONS {
                return None;
            }
            return slot.set(catalog.entries.push(definition)).ok().map(|()| number.into());
        }
        Definition::Agent(agent) => (&catalog.agents, &mut agent.id),
        Definition::Queue(queue) => (&catalog.queues, &mut queue.id),
        Definition::Kernel(kernel) => (&catalog.kernels, &mut kernel.id),
        Definition::Counter(counter) => (&catalog.counters, &mut counter.id),
        Definition::CodeObject(object) => (&catalog.code_objects, &mut object.id),
        Definition::Stack(_) if catalog.stacks.count() == MAX_STACKS => return None,
        Definition::Stack(stack) => (&catalog.stacks, &mut stack.id),
        Definition::Frame(_) if catalog.frames.count() == MAX_FRAMES => return None,
        Definition::Frame(frame) => (&catalog.frames, &mut frame.id),
        Definition::Module(module) => (&catalog.modules, &mut module.id),
        Definition::Runtime(_) | Definition::Warning(_) | Definition::Unavailable(_) => {
            catalog.entries.push(definition);
            return Some(0);
        }
    };
    let next = table.count() as u32 + 1;
    *id = next;
    table.push(catalog.entries.push(definition));
    Some(next)
}
