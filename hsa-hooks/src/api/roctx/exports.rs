//! What a tool's own `roctx*` exports do. Each takes the function that starts the tool.

#![allow(non_snake_case, clippy::unused_unit)]

use super::callback::hears_of_libraries;
use super::{FUNCTIONS, Numbering, libraries, record};
use crate::api::hsa::wrappers::Word;
use crate::process::lock;
use ringtrace_core::KeepErrno;
use ringtrace_core::operations::marker;
use std::cell::Cell;
use std::ffi::CString;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

thread_local! {
    /// The call under way has been recorded by another route.
    static RECORDED: Cell<bool> = const { Cell::new(false) };
    static DEPTH: Cell<i32> = const { Cell::new(0) };
}

/// Tells the export that may have passed this call on that it need not record it.
#[inline]
pub(super) fn recorded_elsewhere() {
    RECORDED.set(true);
}

fn nothing() {}

fn succeed() -> i32 {
    0
}

/// Returns the depth before.
fn push_depth() -> i32 {
    DEPTH.replace(DEPTH.get().saturating_add(1))
}

/// Returns the depth after, or -1 if there is no range.
fn pop_depth() -> i32 {
    DEPTH.replace((DEPTH.get() - 1).max(0)) - 1
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// By operation, the address of the function that the program would have called without us, or 0.
type Functions = [usize; FUNCTIONS];

/// All are fixed at the first call, so that a range's two ends go to the same library.
static NEXT: OnceLock<Functions> = OnceLock::new();

/// What they would be if that call came now.
static PREFETCHED: Mutex<Option<Functions>> = Mutex::new(None);

fn look_up() -> Functions {
    NAMES.map(|name| CString::new(name).map_or(0, |name| libraries::next(&name)))
}

/// Spares the first call the loader's lock, which a library's constructor may hold while it waits
/// for that call. It is for when a runtime starts, and is of use only if we hear of later loads.
pub fn look_ahead() {
    if NEXT.get().is_none() && hears_of_libraries() {
        // With no lock held, for which a thread that holds the loader's could be waiting.
        let found = look_up();
        let mut prefetched = lock(&PREFETCHED);
        // A library that was loaded since that look must not be forgotten.
        let earlier = prefetched.unwrap_or_default();
        *prefetched =
            Some(std::array::from_fn(|at| if found[at] == 0 { earlier[at] } else { found[at] }));
    }
}

#[inline]
fn next(operation: u16) -> usize {
    #[cold]
    fn fix() -> &'static Functions {
        let _errno = KeepErrno::save();
        let prefetched = *lock(&PREFETCHED);
        let found = prefetched.unwrap_or_else(look_up);
        NEXT.get_or_init(|| found)
    }
    NEXT.get().unwrap_or_else(fix)[usize::from(operation)]
}

/// A ROCTx library is being loaded, by this thread.
pub(super) fn look_again() {
    let has_looked = lock(&PREFETCHED).is_some();
    if has_looked {
        look_ahead();
    }
}

macro_rules! exports {
    ($([$operation:ident $table:tt $slot:tt $alone:ident] fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        const NAMES: [&str; FUNCTIONS] = [$(stringify!($name)),*];
        $(
            #[doc = concat!("What `", stringify!($name), "` does.")]
            ///
            /// # Safety
            /// The arguments are fit for that function.
            #[inline]
            pub unsafe fn $name(start: impl Fn(), $($argument: $type),*) -> $result {
                type Signature = unsafe extern "C-unwind" fn($($type),*) -> $result;
                start();
                // SAFETY: any function of this name has this signature, and the arguments are
                // the program's own.
                unsafe {
                    let library = next(marker::$operation);
                    let (result, numbering) = match std::mem::transmute::<usize, Option<Signature>>(library) {
                        None => ($alone(), Numbering::Ours),
                        Some(library) => {
                            RECORDED.set(false);
                            let result = library($($argument),*);
                            if RECORDED.get() {
                                return result;
                            }
                            (result, Numbering::Library)
                        }
                    };
                    record(marker::$operation, &[$($argument.word()),*], result.as_result(), numbering);
                    result
                }
            }
        )*
    };
}

crate::roctx_functions!(exports);

/// What `roctxGetThreadId` does.
///
/// # Safety
/// `id` is null or may be written.
pub unsafe fn roctxGetThreadId(id: *mut u64) -> i32 {
    // SAFETY: `id` is null or may be written.
    let Some(id) = (unsafe { id.as_mut() }) else { return -1 };
    // SAFETY: the system call takes no arguments and cannot fail.
    *id = unsafe { libc::syscall(libc::SYS_gettid) } as u64;
    0
}
