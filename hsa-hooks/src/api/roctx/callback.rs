//! `libroctx64`, which reports each call to one registered function.

use super::exports::{look_again, recorded_elsewhere};
use super::libraries::{self, OLDER};
use super::{Numbering, record};
use crate::linker;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::operations::marker::{MARK, RANGE_POP, RANGE_PUSH, RANGE_START, RANGE_STOP};
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const ROCTX_DOMAIN: u32 = 6;

/// Starts the tool. It is set before the callback is registered.
static START: OnceLock<fn()> = OnceLock::new();

/// Relaxed, since it is set while we are loaded, before any other thread can call us.
static HEARS_OF_LIBRARIES: AtomicBool = AtomicBool::new(false);

/// The library's operation numbers are ours. Its data is a message, then a started range's id;
/// for a stop, the id is in either place, by the library's version.
unsafe extern "C-unwind" fn report(domain: u32, operation: u32, data: *const [u64; 2]) -> c_int {
    // SAFETY: the library lends the data for the call, and has cleared what it does not use.
    let (ROCTX_DOMAIN, Some(&[first, second])) = (domain, unsafe { data.as_ref() }) else {
        return 0;
    };
    let Ok(operation) = u16::try_from(operation) else { return 0 };
    let (arguments, result) = match operation {
        MARK | RANGE_PUSH => (&[first][..], None),
        RANGE_POP => (&[][..], None),
        RANGE_START => (&[first][..], Some(second as i64)),
        RANGE_STOP => (&[if second == 0 { first } else { second }][..], None),
        _ => return 0,
    };
    if let Some(start) = START.get() {
        start();
    }
    // SAFETY: these are the program's arguments.
    unsafe { record(operation, arguments, result, Numbering::Library) };
    recorded_elsewhere();
    0
}

/// Registers with each loaded `libroctx64`, or only with one that holds `address`.
fn register(address: Option<usize>, start: fn()) {
    for (path, _) in linker::find(OLDER, address) {
        let Some(register) = libraries::symbol(&path, c"roctxRegisterTracerCallback") else {
            continue;
        };
        ringtrace_core::pin_library();
        START.get_or_init(|| start);
        // SAFETY: a function of this name takes one of `report`'s signature.
        unsafe { std::mem::transmute::<Ptr, extern "C" fn(Ptr)>(register)(report as Ptr) };
    }
}

/// Registers with the library that holds `address`, if it is a `libroctx64`.
pub(crate) fn library_loaded(address: usize, start: fn(), forward: fn(usize) -> bool) {
    HEARS_OF_LIBRARIES.store(true, Relaxed);
    if libraries::is_roctx(address) {
        if !forward(address) {
            register(Some(address), start);
        }
        look_again();
    }
}

/// False where another definition of `__gmon_start__` comes before ours.
pub(super) fn hears_of_libraries() -> bool {
    HEARS_OF_LIBRARIES.load(Relaxed)
}

/// For a tool that was not preloaded, and so has heard of no library.
pub fn adopt_loaded(start: fn()) {
    if START.get().is_none() {
        register(None, start);
    }
}
