//! Getting the HSA runtime's table when nobody has named us to the runtime.
//!
//! The runtime gives its table only to shared libraries, and only as it starts. From ROCm 5.3 it
//! finds the tools among the loaded ones by itself. So before its start we load a small library of
//! our own making, the [`shim`], whose entry points lead here. After its start, only
//! rocprofiler-register can bring the table, in builds that use it.

mod environment;
mod shim;

use crate::process::lock;
use crate::register::{self, OwnHooks};
use crate::{linker, on_load, on_unload};
use ringtrace_aql::abi::{Ptr, constant};
use ringtrace_core::catalog::Definition;
use ringtrace_core::{Error, KeepErrno, catch_panic, live_catalog, warn};
use shim::Symbol;
use std::ffi::{CStr, CString, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, OnceLock};

const TOOLS_VARIABLE: &str = "HSA_TOOLS_LIB";

/// The name by which the loader knows the shim that the runtime starts.
const SHIM: &str = "libringtrace-hooks.so";

const TOO_LATE: Error = Error::NotHooked(
    "it started before ringtrace did. Call hook_runtime, or start a context, before the first HIP \
     or HSA call; or run with HSA_TOOLS_LIB set to the path of libringtrace.so or of the Rust tool",
);

const NO_SHIM: Error = Error::NotHooked(
    "the system would not load a library from memory. Run with HSA_TOOLS_LIB set to the path of \
     libringtrace.so or of the Rust tool",
);

/// Starts this copy's tool, if it has one.
static START: OnceLock<fn()> = OnceLock::new();

/// While the variable names the shim: what it was before.
static SAVED_TOOLS: Mutex<Option<Option<OsString>>> = Mutex::new(None);

/// Sees to it that the HSA runtime is hooked, now or when it starts. `tools` are the paths of the
/// loaded libraries that would bring the table to these hooks.
pub fn hook_runtime(tools: &[CString], start: fn()) -> Result<(), Error> {
    let _errno = KeepErrno::save();
    // A tool that is named may be asking from its constructor, just before it gets the table.
    if is_hooked() || tools.iter().any(|path| is_named(path)) {
        return Ok(());
    }
    START.get_or_init(|| start);
    let runtime = linker::find(b"libhsa-runtime64", None).into_iter().next();
    let runtime = runtime.and_then(|(path, _)| linker::open(&path));
    if runtime.is_some_and(is_up) {
        return hook_late();
    }
    let needs_name = runtime.is_some_and(predates_discovery);
    if tools.is_empty() || needs_name {
        load_shim()?;
    }
    if needs_name {
        name_shim();
    }
    Ok(())
}

fn is_hooked() -> bool {
    let mut definitions = live_catalog().definitions(0);
    definitions.any(|it| matches!(it, Definition::Runtime(runtime) if runtime.name == "HSA"))
}

fn is_named(path: &CStr) -> bool {
    let named = std::env::var_os(TOOLS_VARIABLE).unwrap_or_default();
    let name = linker::file_name(path);
    !name.is_empty() && named.as_bytes().split(|byte| b" /\"".contains(byte)).any(|it| it == name)
}

fn is_up(runtime: Ptr) -> bool {
    type GetInfo = unsafe extern "C" fn(u32, *mut u64) -> u32;
    // SAFETY: the handle is never closed. The function has this type, the attribute is a `u64`, and
    // it fails with no other effect unless the runtime is up.
    unsafe {
        let Some(get_info) = linker::symbol(runtime, c"hsa_system_get_info") else { return false };
        let get_info = std::mem::transmute::<Ptr, GetInfo>(get_info);
        get_info(constant::SYSTEM_INFO_TIMESTAMP_FREQUENCY, &mut 0) == 0
    }
}

/// Whether it may be too old to find loaded tools. This function came a few releases after that.
fn predates_discovery(runtime: Ptr) -> bool {
    // SAFETY: the handle is never closed.
    unsafe { linker::symbol(runtime, c"hsa_amd_memory_async_copy_on_engine") }.is_none()
}

fn start() {
    if let Some(start) = START.get() {
        start();
    }
}

fn load_shim() -> Result<(), Error> {
    /// The runtime was told of the shim by name, and must be again when it restarts.
    static WAS_NAMED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn load(root: Ptr, _: u64, _: u64, _: Ptr) -> bool {
        catch_panic(|| WAS_NAMED.store(unname_shim(), Relaxed));
        // SAFETY: the runtime passes its table, and is up.
        unsafe { on_load(root, start) };
        true
    }
    extern "C" fn unload() {
        on_unload();
        if WAS_NAMED.load(Relaxed) {
            catch_panic(name_shim);
        }
    }
    // Two threads may both load one, which is as harmless as two tools.
    static LOADED: AtomicBool = AtomicBool::new(false);
    if !LOADED.load(Relaxed) {
        let symbols = [
            ("OnLoad", Symbol::Function(load as Ptr)),
            ("OnUnload", Symbol::Function(unload as Ptr)),
            ("HSA_AMD_TOOL_PRIORITY", Symbol::Number(50)),
        ];
        shim::load(SHIM, &symbols, libc::RTLD_LOCAL).ok_or(NO_SHIM)?;
        LOADED.store(true, Relaxed);
    }
    Ok(())
}

fn name_shim() {
    let mut saved = lock(&SAVED_TOOLS);
    if saved.is_none() {
        let theirs = std::env::var_os(TOOLS_VARIABLE);
        let mut list = OsString::from(SHIM);
        if let Some(theirs) = &theirs {
            list.push(" ");
            list.push(theirs);
        }
        environment::replace(TOOLS_VARIABLE, Some(&list));
        *saved = Some(theirs);
    }
}

/// Gives the variable back, so that child processes do not inherit a name that they cannot load.
/// Returns whether it had been changed.
fn unname_shim() -> bool {
    let Some(theirs) = lock(&SAVED_TOOLS).take() else { return false };
    environment::replace(TOOLS_VARIABLE, theirs.as_deref());
    true
}

/// `name` as every library finds it. `RTLD_DEFAULT` would also search our own library.
fn global(name: &CStr) -> Option<Ptr> {
    // SAFETY: a null path gives the handle of the program, which is never closed.
    unsafe { linker::symbol(libc::dlopen(std::ptr::null(), libc::RTLD_LAZY), name) }
}

/// Has rocprofiler-register bring the tables that no profiler has taken.
fn hook_late() -> Result<(), Error> {
    const REPLAY: &CStr = c"rocprofiler_register_invoke_nonpropagated_registrations";
    const ENTRY: &CStr = c"rocprofiler_set_api_table";
    const LATE_SHIM: &str = "libringtrace-late.so";
    /// Null, or that shim's function.
    static LATE_ENTRY: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    const FORCE: &str = "ROCPROFILER_REGISTER_FORCE_LOAD";
    unsafe extern "C" fn entry(
        name: *const c_char,
        version: u64,
        instance: u64,
        tables: *mut Ptr,
        count: u64,
    ) -> c_int {
        // SAFETY: these are rocprofiler-register's arguments.
        unsafe { register::set_api_table(name, version, instance, tables, count, &OwnHooks(start)) }
    }
    let replay = linker::symbol_in(register::REGISTER, REPLAY).ok_or(TOO_LATE)?;
    // The register calls the first global function of that name, and aborts if there is none.
    if global(ENTRY).is_none() {
        let symbols = [("rocprofiler_set_api_table", Symbol::Function(entry as Ptr))];
        shim::load(LATE_SHIM, &symbols, libc::RTLD_GLOBAL).ok_or(NO_SHIM)?;
        LATE_ENTRY.store(global(ENTRY).ok_or(NO_SHIM)?, Relaxed);
    }
    let first = global(ENTRY).ok_or(NO_SHIM)?;
    let leads_here = first == LATE_ENTRY.load(Relaxed)
        || linker::holder_of(first.addr()) == linker::holder_of((entry as Ptr).addr());
    if !leads_here {
        return Err(TOO_LATE);
    }
    // The register looks for that function only if it believes that there is a profiler.
    let theirs = std::env::var_os(FORCE);
    environment::replace(FORCE, Some("1".as_ref()));
    register::IS_REPLAYING.store(true, Relaxed);
    // SAFETY: the function takes nothing, and returns a status.
    unsafe { std::mem::transmute::<Ptr, unsafe extern "C" fn() -> c_int>(replay)() };
    register::IS_REPLAYING.store(false, Relaxed);
    environment::replace(FORCE, theirs.as_deref());
    if !is_hooked() {
        return Err(TOO_LATE);
    }
    warn(
        "the runtime was hooked after its start, so kernels on queues that it had made by then are \
         not traced, and those that it had loaded have no names. To see them, call hook_runtime \
         before the first HIP or HSA call",
    );
    Ok(())
}
