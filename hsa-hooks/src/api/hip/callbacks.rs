//! The two routes on which HIP calls us, at each end of its functions. Neither shows a result.

use super::call::Entered;
use super::calls_matter;
use super::catalog::{FUNCTIONS, LAUNCHES, MAX_WORDS, Release, launch_index};
use crate::rocm5::hip_callbacks::CallFollower;
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

/// HIP's own ids are below this.
pub(super) const ID_LIMIT: usize = 1024;

/// A function of the loaded HIP.
struct Known {
    operation: u16,
    is_always_followed: bool,
    /// Where each argument lies, or empty if HIP shows none.
    offsets: &'static [u16],
    phases: Phases,
}

/// By HIP's id. It is set before a callback is registered.
static KNOWN: OnceLock<Vec<Option<Known>>> = OnceLock::new();

/// The layout of `hip_api_data_t`, which has a correlation id first.
const ARGUMENTS: usize = 16;
/// In HIP 6.0 to 7.2, where the pointers to the enter and exit functions follow it.
const PHASE_FUNCTIONS: usize = 1536;

const API_DOMAIN: u32 = 3;

/// Learns a release's ids from `names`, which has the name of each.
pub(super) fn map_ids(release: Release, names: &[&[u8]]) {
    let known = |name: &&[u8]| {
        let operation = FUNCTIONS.iter().position(|info| info.name.as_bytes() == *name)? as u16;
        let info = &FUNCTIONS[usize::from(operation)];
        let offsets = info.offsets(release);
        let phases = match launch_index(operation) {
            // HIP fills the arguments in only for an enter function, and leaks the strings among them.
            _ if offsets.is_empty() => Phases { enter: None, exit: exit_any },
            Some(index) => LAUNCH_PHASES[index],
            None => Phases { enter: Some(enter_any), exit: exit_any },
        };
        Some(Known { operation, is_always_followed: info.is_always_followed(), offsets, phases })
    };
    KNOWN.get_or_init(|| names.iter().map(known).collect());
}

/// The call that a thread is in. One is enough: the calls that HIP makes of its own functions are
/// not the program's, and are passed over.
struct Frame {
    function: Cell<Option<&'static Known>>,
    /// Whether `entered` holds a value.
    has_entered: Cell<bool>,
    /// Never dropped, so that the thread's destructors may still call HIP.
    entered: UnsafeCell<MaybeUninit<Entered>>,
    arguments: UnsafeCell<[u64; MAX_WORDS]>,
}

thread_local! {
    static FRAME: Frame = const {
        Frame {
            function: Cell::new(None),
            has_entered: Cell::new(false),
            entered: UnsafeCell::new(MaybeUninit::uninit()),
            arguments: UnsafeCell::new([0; MAX_WORDS]),
        }
    };
}

/// This thread's frame. `LocalKey::with` would keep a long closure from being inlined.
#[inline(always)]
fn frame() -> &'static Frame {
    // SAFETY: the frame has no destructor, so it lasts as long as its thread, and a `&Frame`
    // cannot be sent to another.
    unsafe { &*FRAME.with(std::ptr::from_ref) }
}

/// Takes the thread's frame for a call, if we are to follow it.
#[inline(always)]
fn claim(id: u32) -> Option<&'static Known> {
    let function = KNOWN.get()?.get(id as usize)?.as_ref()?;
    if !calls_matter() && !function.is_always_followed {
        return None;
    }
    let frame = frame();
    if frame.function.get().is_some() {
        return None;
    }
    frame.function.set(Some(function));
    Some(function)
}

impl Frame {
    /// # Safety
    /// The frame is claimed for a call of `operation`, and `data` has its arguments at `offsets`.
    #[inline(always)]
    unsafe fn enter(&self, operation: u16, offsets: &[u16], data: *const u8) {
        // SAFETY: only the call that has claimed the frame uses its cells.
        let (words, entered) = unsafe { (&mut *self.arguments.get(), &mut *self.entered.get()) };
        FUNCTIONS[usize::from(operation)].for_each_argument(
            #[inline(always)]
            |index, argument| {
                if let Some(&offset) = offsets.get(index) {
                    let at = ARGUMENTS + usize::from(offset);
                    // SAFETY: `data` has an argument of this width at that offset.
                    words[index] = unsafe { argument.width.read(data.add(at)) };
                }
            },
        );
        // SAFETY: these are the arguments of a call that is under way.
        entered.write(unsafe { Entered::begin(operation, &words[..offsets.len()]) });
        self.has_entered.set(true);
    }

    /// Ends the call, and frees the frame.
    ///
    /// # Safety
    /// The frame is claimed for a call of `operation` that shows `count` arguments, and HIP has
    /// not yet returned from it.
    #[inline(always)]
    unsafe fn exit(&self, operation: u16, count: usize) {
        if self.has_entered.replace(false) {
            // SAFETY: `enter` wrote both cells for this call, and the flag lets them be read once.
            unsafe {
                let words = &*self.arguments.get();
                (*self.entered.get()).assume_init_read().end(operation, &words[..count], None);
            }
        }
        self.function.set(None);
    }
}

type PhaseFunction = unsafe extern "C" fn(u32, *mut u8);

/// What HIP calls at the two ends of a call that we have claimed, as it lays them out.
#[derive(Clone, Copy)]
#[repr(C)]
struct Phases {
    enter: Option<PhaseFunction>,
    exit: PhaseFunction,
}

unsafe extern "C" fn enter_any(_id: u32, data: *mut u8) {
    let frame = frame();
    if let Some(function) = frame.function.get() {
        // SAFETY: HIP has just filled in the arguments of the claimed call, if it shows any.
        unsafe { frame.enter(function.operation, function.offsets, data) };
    }
}

unsafe extern "C" fn exit_any(_id: u32, _data: *mut u8) {
    let frame = frame();
    if let Some(function) = frame.function.get() {
        // SAFETY: HIP is about to return from the claimed call.
        unsafe { frame.exit(function.operation, function.offsets.len()) };
    }
}

/// The same for each of the [`LAUNCHES`], where HIP shows its arguments.
const LAUNCH_PHASES: [Phases; LAUNCHES.len()] = [
    launch_phases::<{ LAUNCHES[0] }>(),
    launch_phases::<{ LAUNCHES[1] }>(),
    launch_phases::<{ LAUNCHES[2] }>(),
    launch_phases::<{ LAUNCHES[3] }>(),
    launch_phases::<{ LAUNCHES[4] }>(),
    launch_phases::<{ LAUNCHES[5] }>(),
];

const fn launch_phases<const OPERATION: u16>() -> Phases {
    unsafe extern "C" fn enter<const OPERATION: u16>(_id: u32, data: *mut u8) {
        let (frame, count) = (frame(), FUNCTIONS[usize::from(OPERATION)].arguments.len());
        if let Some(offsets) = frame.function.get().and_then(|it| it.offsets.get(..count)) {
            // SAFETY: HIP was given this function for the claimed call, and has filled it in.
            unsafe { frame.enter(OPERATION, offsets, data) };
        }
    }
    unsafe extern "C" fn exit<const OPERATION: u16>(_id: u32, _data: *mut u8) {
        // SAFETY: HIP was given this function for the claimed call, and is about to return from it.
        unsafe { frame().exit(OPERATION, FUNCTIONS[usize::from(OPERATION)].arguments.len()) };
    }
    Phases { enter: Some(enter::<OPERATION>), exit: exit::<OPERATION> }
}

/// What HIP 6 or 7 asks before each call, and before each command. Zero means yes, which for a command
/// would have HIP time it.
///
/// # Safety
/// Only HIP 6.0 to 7.2 calls it.
pub(super) unsafe extern "C" fn tracer(domain: u32, id: u32, data: *mut u8) -> c_int {
    if domain != API_DOMAIN {
        return 1;
    }
    let Some(function) = claim(id) else { return 1 };
    // SAFETY: `data` is HIP's structure, uninitialised. With no offsets, `enter_any` reads none of it.
    unsafe {
        data.cast::<u64>().write(0);
        data.add(PHASE_FUNCTIONS).cast::<Phases>().write(function.phases);
        if function.phases.enter.is_none() {
            enter_any(id, data);
        }
    }
    0
}

/// Follows the calls that HIP 5 shows through its pairs of callbacks.
pub(super) struct Follower;

impl CallFollower for Follower {
    fn claim(id: u32) -> bool {
        claim(id).is_some()
    }

    unsafe fn enter(data: *const u8) {
        // SAFETY: HIP has put the arguments of the claimed call in `data`, which is only read.
        unsafe { enter_any(0, data.cast_mut()) };
    }

    fn exit() {
        // SAFETY: HIP is about to return from the claimed call, and no data is read.
        unsafe { exit_any(0, std::ptr::null_mut()) };
    }
}
