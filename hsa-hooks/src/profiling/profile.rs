//! What a tracer can ask the hardware to measure.

use super::Profiling;
use crate::process::{PerProcess, lock};
use ringtrace_aql::Error;
use ringtrace_aql::aqlprofile::{Library, ThreadTraceOptions, check_trace_options};
use ringtrace_aql::counters::Definitions;
use ringtrace_core::catalog::Agent;
use std::sync::OnceLock;

const MAX_COUNTERS: usize = 1024;

/// Never freed, so a profile's number stays good, even in a forked child.
static REQUESTS: boxcar::Vec<Request> = boxcar::Vec::new();
static LIBRARY: OnceLock<Library> = OnceLock::new();

#[derive(PartialEq)]
pub(super) enum Request {
    Counters { names: Vec<String>, definitions: String },
    ThreadTrace(ThreadTraceOptions),
}

/// A set of counters, or a kind of thread trace. The crate `ringtrace` documents its methods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Profile(u64);

impl Profile {
    /// Counters that fit in one pass.
    pub fn counters(names: &[&str], definitions: &str) -> Result<Self, Error> {
        if !(1..=MAX_COUNTERS).contains(&names.len()) {
            return Err(Error::new(format!("a set must have 1 to {MAX_COUNTERS} counters")));
        }
        Definitions::built_in("").read(definitions)?;
        let names = names.iter().map(|&name| name.into()).collect();
        Self::of(Request::Counters { names, definitions: definitions.into() })
    }

    /// A trace of the instructions that a kernel's waves run.
    pub fn thread_trace(options: ThreadTraceOptions) -> Result<Self, Error> {
        check_trace_options(options)?;
        Self::of(Request::ThreadTrace(options))
    }

    fn of(request: Request) -> Result<Self, Error> {
        library()?;
        let known = REQUESTS.iter().find(|(_, other)| **other == request).map(|(at, _)| at);
        Ok(Self(known.unwrap_or_else(|| REQUESTS.push(request)) as u64 + 1))
    }

    /// Builds the packets for a GPU now, to learn whether that can be done.
    pub fn prepare(self, gpu: &Agent) -> Result<(), Error> {
        let prepare = |profiling: &'static Profiling| {
            let mut agents = profiling.agents.all().into_iter();
            let (handle, _) = agents.find(|&(_, agent)| agent == gpu && gpu.gpu_index.is_some())?;
            let mut packets = lock(&profiling.packets);
            packets.forget_failures();
            Some(packets.measure(profiling, handle, self).map(drop))
        };
        let no_gpu = || Err(Error::new("this agent is no GPU of a runtime that is up"));
        Profiling::with(prepare).flatten().unwrap_or_else(no_gpu)
    }

    /// Frees its buffers on every GPU.
    pub fn release(self) {
        Profiling::with(|profiling| lock(&profiling.packets).release(self));
    }

    /// The handle as a number, never 0, for passing through C.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The reverse of [`Profile::to_raw`]. Any other number names no profile.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }

    pub(super) fn request(self) -> Result<&'static Request, Error> {
        let found = self.0.checked_sub(1).and_then(|at| REQUESTS.get(at as usize));
        found.ok_or_else(|| Error::new(format!("there is no profile {}: create one", self.0)))
    }
}

pub(super) fn library() -> Result<&'static Library, Error> {
    /// Registered after the library was loaded, so it runs before the library's destructors.
    extern "C" fn before_the_library_ends() {
        Profiling::with(|profiling| {
            super::collect_finished(profiling);
            profiling.abandon_memory();
            if let Some(library) = LIBRARY.get() {
                library.retire();
            }
        });
    }
    if let Some(library) = LIBRARY.get() {
        return Ok(library);
    }
    let found = Library::find()?;
    ringtrace_core::pin_library();
    Ok(LIBRARY.get_or_init(|| {
        // SAFETY: the handler is a plain function of a library that is never unloaded.
        unsafe { libc::atexit(before_the_library_ends) };
        found
    }))
}

pub(super) fn any_exists() -> bool {
    !REQUESTS.is_empty()
}
