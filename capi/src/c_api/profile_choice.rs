//! Choosing what the hardware measures for each kernel.

use super::context::ringtrace_context_t;
use super::names::LIVE;
use super::pointers::{UserData, array, output, read_sized, required, text};
use super::record::{describe, ringtrace_record_t};
use super::status::{boundary, mixed_boundary, ringtrace_status_t};
use ringtrace::{Error, Pod, Profile, ThreadTraceOptions, Zeroable};
use std::ffi::{c_char, c_void};

/// A set of counters, or a kind of thread trace, for any GPU. It lasts as long as the process.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ringtrace_profile_t {
    /// 0 is none.
    pub handle: u64,
}

/// What a thread trace follows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ringtrace_thread_trace_options_t {
    /// The sizeof this struct.
    pub size: usize,
    /// GPU memory for all engines together, below 4 GiB. 0 is 96 MiB.
    pub buffer_bytes: u64,
    /// The shader engines, a bit each. 0 is the first.
    pub shader_engine_mask: u64,
    /// The compute unit whose instructions are traced in each engine, 0 to 15.
    pub target_cu: u32,
    /// On gfx9 a mask of that unit's four SIMDs, so 15 for all. On later GPUs the number of one.
    pub simd: u32,
}

/// Gets a kernel's KERNEL_SUBMIT record, which is good until it returns. It gives the profile to
/// measure that kernel with, or one whose handle is 0. It must launch nothing.
pub type ringtrace_dispatch_callback_t = Option<
    unsafe extern "C" fn(
        record: *const ringtrace_record_t,
        data: *mut c_void,
    ) -> ringtrace_profile_t,
>;

/// Makes a set of counters that fit in one pass. `definitions` adds to the built-in ones, and may
/// be null; `ringtrace counters --as-definitions` prints ROCm's in that form. It fails if AMD's
/// aqlprofile is not installed. The names are checked by ringtrace_profile_prepare.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_profile_counters(
    names: *const *const c_char,
    name_count: usize,
    definitions: *const c_char,
    profile: *mut ringtrace_profile_t,
) -> ringtrace_status_t {
    // SAFETY: `names` is null or has its count, each name and `definitions` is null or a C string,
    // and `profile` is null or may be written.
    mixed_boundary(|| unsafe {
        let names: Result<Vec<_>, _> =
            array(names, name_count)?.iter().map(|&it| text(it)).collect();
        let definitions = if definitions.is_null() { "" } else { text(definitions)? };
        let place = output(profile)?;
        let made = Profile::counters(&names?, definitions)?;
        place.write(ringtrace_profile_t { handle: made.to_raw() });
        Ok(())
    })
}

/// Makes a kind of thread trace. Null options are compute unit 1 of the first engine, with all its
/// SIMDs. It fails if AMD's aqlprofile is not installed, or an option is out of range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_profile_thread_trace(
    options: *const ringtrace_thread_trace_options_t,
    profile: *mut ringtrace_profile_t,
) -> ringtrace_status_t {
    mixed_boundary(|| {
        let mut ours = ThreadTraceOptions::default();
        if !options.is_null() {
            // SAFETY: `options` is null or has the bytes that its size says.
            let theirs = unsafe { read_sized(options) }?;
            ours.target_cu = theirs.target_cu;
            ours.simd = theirs.simd;
            if theirs.buffer_bytes != 0 {
                ours.buffer_bytes = theirs.buffer_bytes;
            }
            let too_wide = Error::InvalidArgument("only the first 32 shader engines can be traced");
            let mask = u32::try_from(theirs.shader_engine_mask).or(Err(too_wide))?;
            ours.shader_engine_mask = mask.max(1);
        }
        // SAFETY: `profile` is null or may be written.
        let place = unsafe { output(profile) }?;
        let made = Profile::thread_trace(ours)?;
        place.write(ringtrace_profile_t { handle: made.to_raw() });
        Ok(())
    })
}

/// Builds a profile's packets for the GPU that views call `agent`, to learn whether that can be
/// done. Otherwise the first kernel does it, and a failure is only a warning.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_profile_prepare(
    profile: ringtrace_profile_t,
    agent: u32,
) -> ringtrace_status_t {
    mixed_boundary(|| {
        let agent = ringtrace::catalog().agent(agent);
        let agent = agent.ok_or(Error::InvalidArgument("no agent has this id"))?;
        Ok(Profile::from_raw(profile.handle).prepare(agent)?)
    })
}

/// Frees a profile's buffers on every GPU, once the kernels that use them have finished. It may
/// still be chosen, and then builds them again.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_profile_release(profile: ringtrace_profile_t) -> ringtrace_status_t {
    boundary(|| {
        Profile::from_raw(profile.handle).release();
        Ok(())
    })
}

/// Calls `callback` as each kernel is launched, on that thread or one of the runtime's. The first
/// context to give a profile decides. This is the context's callback for KERNEL_DISPATCH.
///
/// The results go to the buffers that running contexts route COUNTER or THREAD_TRACE to at the
/// launch, even if those contexts stop before the kernel ends. While this context runs, kernels
/// take turns, and a measured one has its GPU to itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_context_on_dispatch(
    context: ringtrace_context_t,
    callback: ringtrace_dispatch_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let callback = required(callback)?;
        let data = UserData(data);
        context.get().on_dispatch(move |record, _| {
            // SAFETY: the tracer gave this function with this data, and keeps both good for as long
            // as we may call it.
            let chosen = unsafe { callback(&describe(*record, &LIVE), data.get()) };
            (chosen.handle != 0).then(|| Profile::from_raw(chosen.handle))
        })
    })
}
