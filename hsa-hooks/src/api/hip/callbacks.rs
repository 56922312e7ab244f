//! The two routes on which HIP calls us, at each end of its functions. Neither shows a result.

use super::call::Entered;
use super::calls_matter;
use super::catalog::{FUNCTIONS, MAX_WORDS, Release, Role};
use crate::rocm5::hip_callbacks::CallFollower;
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

/// HIP's own ids are below this.
pub(super) const ID_LIMIT: usize = 1024;

/// A function of the loaded HIP.
struct Known {
    operation: u16,
    offsets: &'static [u16],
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
        let operation = FUNCTIONS.iter().position(|info| info.name.as_bytes() == *name)?;
        Some(Known { operation: operation as u16, offsets: FUNCTIONS[operation].offsets(release) })
    };
    KNOWN.get_or_init(|| names.iter().map(known).collect());
}

/// The call that a thread is in. One is enough: the calls that HIP makes of its own functions are
/// not the program's, and are passed over.
struct Frame {
    function: Cell<Option<&'static Known>>,
    /// Never dropped, so that the thread's destructors may still call HIP.
    entered: Cell<Option<ManuallyDrop<Entered>>>,
    arguments: UnsafeCell<[u64; MAX_WORDS]>,
    count: Cell<usize>,
}

thread_local! {
    static FRAME: Frame = const {
        Frame {
            function: Cell::new(None),
            entered: Cell::new(None),
            arguments: UnsafeCell::new([0; MAX_WORDS]),
            count: Cell::new(0),
        }
    };
}

/// Takes the thread's frame for a call, if we are to follow it.
#[inline]
fn claim(id: u32) -> Option<&'static Known> {
    let function = KNOWN.get()?.get(id as usize)?.as_ref()?;
    if !calls_matter() && FUNCTIONS[usize::from(function.operation)].role != Role::Destroy {
        return None;
    }
    FRAME.with(|frame| {
        if frame.function.get().is_some() {
            return None;
        }
        frame.function.set(Some(function));
        Some(function)
    })
}

impl Frame {
    /// # Safety
    /// HIP has put the arguments of the call that has the frame in `data`.
    unsafe fn enter(&self, data: *const u8) {
        let Some(&Known { operation, offsets }) = self.function.get() else { return };
        let info = &FUNCTIONS[usize::from(operation)];
        self.count.set(offsets.len());
        // SAFETY: `data` has each argument at its offset, and only the call that has the frame uses `arguments`.
        unsafe {
            let words = &mut *self.arguments.get();
            for ((word, argument), &offset) in words.iter_mut().zip(info.arguments).zip(offsets) {
                *word = argument.width.read(data.add(ARGUMENTS + usize::from(offset)));
            }
            let entered = Entered::begin(operation, &words[..offsets.len()]);
            self.entered.set(Some(ManuallyDrop::new(entered)));
        }
    }

    fn exit(&self) {
        if let Some(entered) = self.entered.take() {
            // SAFETY: these are the arguments that `enter` read, and HIP has not yet returned.
            unsafe {
                let words = &*self.arguments.get();
                ManuallyDrop::into_inner(entered).end(&words[..self.count.get()], None);
            }
        }
    }
}

type PhaseFunction = unsafe extern "C" fn(u32, *mut u8);

/// What HIP 6 or 7 asks before each call, and before each command. Zero means yes, which for a command
/// would have HIP time it.
///
/// # Safety
/// Only HIP 6.0 to 7.2 calls it.
pub(super) unsafe extern "C" fn tracer(domain: u32, id: u32, data: *mut u8) -> c_int {
    unsafe extern "C" fn enter(_id: u32, data: *mut u8) {
        // SAFETY: HIP has just filled the arguments in.
        FRAME.with(|frame| unsafe { frame.enter(data) });
    }
    unsafe extern "C" fn exit(_id: u32, _data: *mut u8) {
        FRAME.with(|frame| {
            frame.exit();
            frame.function.set(None);
        });
    }
    let Some(function) = (domain == API_DOMAIN).then(|| claim(id)).flatten() else { return 1 };
    let has_arguments = !function.offsets.is_empty();
    // HIP fills the arguments in only for an enter function, and leaks the strings among them.
    let functions: [Option<PhaseFunction>; 2] = [has_arguments.then_some(enter), Some(exit)];
    // SAFETY: `data` is HIP's structure, uninitialised. With no offsets, `enter` reads none of it.
    unsafe {
        data.cast::<u64>().write(0);
        data.add(PHASE_FUNCTIONS).cast::<[Option<PhaseFunction>; 2]>().write(functions);
        if !has_arguments {
            enter(id, data);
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
        // SAFETY: HIP has put the arguments of the claimed call in `data`.
        FRAME.with(|frame| unsafe { frame.enter(data) });
    }

    fn exit() {
        FRAME.with(|frame| {
            frame.exit();
            frame.function.set(None);
        });
    }
}
