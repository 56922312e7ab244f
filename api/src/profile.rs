//! The handle of a profile.

use crate::sharing::abi::{Borrowed, Slice};
use crate::sharing::service;
use crate::{Agent, Error, ProfileError, ThreadTraceOptions};

/// A set of counters, or a kind of thread trace, for any GPU. It lasts as long as the process.
///
/// Its packets are built for a GPU when a kernel there first needs them, and then serve every
/// kernel. If that fails, a warning says why and the kernels run unmeasured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Profile(u64);

impl Profile {
    /// Counters that fit in one pass. `definitions` adds to the built-in ones, and may be empty;
    /// `ringtrace counters --as-definitions` prints ROCm's in that form.
    ///
    /// Fails if AMD's aqlprofile is not installed, `definitions` is malformed, or there are not 1
    /// to 1,024 names. The names themselves are checked by [`Profile::prepare`].
    pub fn counters(names: &[&str], definitions: &str) -> Result<Self, ProfileError> {
        let names: Vec<_> = names.iter().map(|&name| Slice::from(name)).collect();
        ask(|problem| service().profile_counters(names[..].into(), definitions.into(), problem))
    }

    /// A trace of the instructions that a kernel's waves run.
    ///
    /// Fails if AMD's aqlprofile is not installed, or an option is out of range.
    pub fn thread_trace(options: ThreadTraceOptions) -> Result<Self, ProfileError> {
        let numbers = [options.target_cu, options.simd, options.shader_engine_mask];
        ask(|problem| service().profile_thread_trace(&numbers, options.buffer_bytes, problem))
    }

    /// Builds the packets for a GPU now, to learn whether that can be done.
    pub fn prepare(self, gpu: &Agent) -> Result<(), ProfileError> {
        ask(|problem| service().prepare_profile(self.0, gpu.id, problem)).map(drop)
    }

    /// Frees its buffers on every GPU, once the kernels that use them have finished, and with the
    /// last set of counters the driver's profiler lock. It may still be chosen, and then builds them
    /// again.
    pub fn release(self) {
        let _ = service().release_profile(self.0);
    }

    /// The handle as a number, never 0, for passing through C.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The reverse of [`Profile::to_raw`]. Any other number names no profile.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }
}

fn ask(call: impl FnOnce(Borrowed<'_>) -> Result<u64, Error>) -> Result<Profile, ProfileError> {
    let mut problem = String::new();
    let mut note = |text: &[u8]| problem = String::from_utf8_lossy(text).into();
    match call(Borrowed::new(&mut note)) {
        Ok(0) | Err(_) => Err(ProfileError::new(problem)),
        Ok(number) => Ok(Profile(number)),
    }
}
