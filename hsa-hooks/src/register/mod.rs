//! The tables that AMD's libraries hand to rocprofiler-register, which has room for one profiler.
//!
//! A preloaded tool defines the register's entry point, and so sees every table on its way there.
//! The register then decides by itself, as it would without us, whether a profiler gets it. If so
//! it calls the first `rocprofiler_set_api_table`, which is ours too, and we [pass it on](next).

mod next;
mod profiler_below;

use crate::api::{hip, rccl, roctx};
use crate::{install, linker};
use ringtrace_aql::abi::Ptr;
use ringtrace_core::{KeepErrno, catch_panic};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// `ROCP_REG_NO_TOOLS`.
const NO_TOOLS: c_int = 1;

/// How the register's file name begins.
pub(crate) const REGISTER: &[u8] = b"librocprofiler-register";

/// The register is bringing tables because we asked it to, and not for any profiler.
pub(crate) static IS_REPLAYING: AtomicBool = AtomicBool::new(false);

/// The hooks that a tool's entry points give the tables to.
pub trait TableReceiver {
    /// Hooks a library's tables, if they are known, and then starts the tool. Each comes again when
    /// a profiler gets it, which changes nothing.
    ///
    /// # Safety
    /// `tables` are those of the library called `name`, and there is at least one.
    unsafe fn take(&self, name: &CStr, version: u64, tables: &[Ptr]);

    /// Calls `pass_on`, in which another profiler may put its own functions in the HSA table.
    ///
    /// # Safety
    /// `root` is the runtime's `HsaApiTable`.
    unsafe fn wrap_around(&self, root: Ptr, pass_on: &mut dyn FnMut());
}

/// This copy's hooks, with the function that starts the tool.
pub struct OwnHooks<F>(pub F);

/// What a tool's `rocprofiler_register_library_api_table` does.
///
/// # Safety
/// The arguments are those that a ROCm library passes.
pub unsafe fn register_api_table(
    name: *const c_char,
    import: Ptr,
    version: u32,
    tables: *mut Ptr,
    count: u64,
    id: Ptr,
    receiver: &dyn TableReceiver,
) -> c_int {
    type Register = unsafe extern "C" fn(*const c_char, Ptr, u32, *mut Ptr, u64, Ptr) -> c_int;
    const ENTRY: &CStr = c"rocprofiler_register_library_api_table";
    let errno = KeepErrno::save();
    // SAFETY: the library lends its name and its array of tables for the call.
    if let Some((name, tables)) = unsafe { borrow(name, tables, count) } {
        // SAFETY: they are that library's own tables.
        catch_panic(|| unsafe { receiver.take(name, version.into(), tables) });
    }
    // Python loads the register into a scope of its own, where only its name finds it.
    let next = catch_panic(|| linker::next(ENTRY).or_else(|| linker::symbol_in(REGISTER, ENTRY)));
    drop(errno);
    let Some(next) = next.flatten() else { return NO_TOOLS };
    // SAFETY: any function of this name has this signature, and these are the library's arguments.
    unsafe { std::mem::transmute::<Ptr, Register>(next)(name, import, version, tables, count, id) }
}

/// What a tool's `rocprofiler_set_api_table` does.
///
/// # Safety
/// The arguments are those that rocprofiler-register passes.
pub unsafe fn set_api_table(
    name: *const c_char,
    version: u64,
    instance: u64,
    tables: *mut Ptr,
    count: u64,
    receiver: &dyn TableReceiver,
) -> c_int {
    type SetApiTable = unsafe extern "C" fn(*const c_char, u64, u64, *mut Ptr, u64) -> c_int;
    let _errno = KeepErrno::save();
    // SAFETY: the register lends the name and the array of tables for the call.
    let Some((library, all)) = (unsafe { borrow(name, tables, count) }) else { return -1 };
    // SAFETY: they are that library's own tables.
    catch_panic(|| unsafe { receiver.take(library, version, all) });
    if IS_REPLAYING.load(Relaxed) {
        return 0;
    }
    let Some(next) = catch_panic(next::profiler).flatten() else { return 0 };
    // SAFETY: any function of this name has this signature, and these are the register's arguments.
    let mut pass_on = || unsafe {
        std::mem::transmute::<Ptr, SetApiTable>(next)(name, version, instance, tables, count);
    };
    if library == c"hsa" {
        // SAFETY: the one table of that name is the runtime's `HsaApiTable`.
        unsafe { receiver.wrap_around(all[0], &mut pass_on) };
    } else {
        pass_on();
    }
    0
}

/// `None` unless there is a name and a table.
///
/// # Safety
/// `name` is null or a C string, and `tables` is null or `count` pointers. Both outlive the result.
unsafe fn borrow<'a>(
    name: *const c_char,
    tables: *const Ptr,
    count: u64,
) -> Option<(&'a CStr, &'a [Ptr])> {
    if name.is_null() || tables.is_null() || count == 0 {
        return None;
    }
    // SAFETY: neither is null.
    Some(unsafe { (CStr::from_ptr(name), std::slice::from_raw_parts(tables, count as usize)) })
}

impl<F: Fn()> TableReceiver for OwnHooks<F> {
    unsafe fn take(&self, name: &CStr, version: u64, tables: &[Ptr]) {
        let start = &self.0;
        // SAFETY: the name decides what the tables are.
        unsafe {
            if hip::take_table(name, version, tables[0]) {
                start();
            } else if name == c"hsa" {
                install::install(tables[0], "rocprofiler-register");
                roctx::exports::look_ahead();
                start();
            } else if name == c"rccl" {
                rccl::take_table(tables[0]);
                start();
            } else if name == c"roctx" {
                roctx::install(tables);
                start();
            }
        }
    }

    unsafe fn wrap_around(&self, root: Ptr, pass_on: &mut dyn FnMut()) {
        thread_local!(static IS_WRAPPING: Cell<bool> = const { Cell::new(false) });
        // Tools that share these hooks pass the table along to one another. The first covers all.
        if IS_WRAPPING.replace(true) {
            return pass_on();
        }
        // SAFETY: `root` is the runtime's `HsaApiTable`, which lasts as long as its library.
        unsafe { profiler_below::pass_table(root, pass_on) };
        IS_WRAPPING.set(false);
    }
}
