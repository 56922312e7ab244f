//! The registry of loaded executables.

use super::dispatch::agent_id;
use super::names;
use super::pointers::{UserData, output, required, write_sized};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::Error;
use ringtrace::code_objects::{self, Change, Executable, KernelSymbol, LoadedCodeObject};
use ringtrace::internal::{remove_keyed, watch_keyed};
use std::ffi::{CString, c_char, c_void};
use std::io::ErrorKind;
use std::ptr;
use std::sync::Arc;

/// A kernel, as one load has it.
#[repr(C)]
pub struct ringtrace_kernel_symbol_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Its mangled name, without `.kd`.
    pub name: *const c_char,
    /// Its hsa_executable_symbol_t.
    pub handle: u64,
    /// The address by which packets name it.
    pub kernel_object: u64,
    /// The hsa_loaded_code_object_t that holds it.
    pub loaded_code_object: u64,
    /// That one's hsa_executable_t.
    pub executable: u64,
    /// The number that its dispatches show.
    pub kernel: u32,
    /// The GPU: see ringtrace_agent_info.
    pub agent: u32,
    /// Bytes of arguments.
    pub kernarg_bytes: u32,
    /// Their alignment.
    pub kernarg_alignment: u32,
    /// Static local memory of a workgroup.
    pub lds_bytes: u32,
    /// Static scratch memory of a work-item.
    pub scratch_bytes: u32,
}

/// One load of a code object.
#[repr(C)]
pub struct ringtrace_loaded_code_object_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The load's number in this process, from 1. Never reused.
    pub load: u64,
    /// Its hsa_loaded_code_object_t.
    pub handle: u64,
    /// The hsa_agent_t that it was loaded for, or 0 for a program code object.
    pub agent_handle: u64,
    /// The GPU address at which it begins.
    pub base: u64,
    /// The bytes that it takes there.
    pub loaded_bytes: u64,
    /// What was added to each address in the ELF.
    pub delta: i64,
    /// Where the runtime says that it came from. It is lent, like this struct.
    pub uri: *const c_char,
    /// The length of `kernels`.
    pub kernel_count: usize,
    /// Its kernels, by address.
    pub kernels: *const *const ringtrace_kernel_symbol_t,
    /// The ELF's number in this process, from 1, which loads of the same one share.
    pub code_object: u32,
    /// That agent's number: see ringtrace_agent_info.
    pub agent: u32,
    /// The file that `uri` names held it. Otherwise the library has a copy.
    pub is_file_backed: bool,
}

/// A frozen executable. It and all that it points to, but for names, are lent for one callback.
#[repr(C)]
pub struct ringtrace_executable_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Its hsa_executable_t, which the runtime may use again once it is destroyed.
    pub handle: u64,
    /// The length of `code_objects`.
    pub code_object_count: usize,
    /// Its code objects, in the order of their loading.
    pub code_objects: *const *const ringtrace_loaded_code_object_t,
}

/// What has happened to an executable. Later versions may add changes.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum ringtrace_executable_change_t {
    /// It has been frozen: just now, or before the callback was added.
    RINGTRACE_EXECUTABLE_CREATED = 0,
    /// It is about to be destroyed, or its runtime has shut down.
    RINGTRACE_EXECUTABLE_DESTROYED = 1,
}

/// Runs on the threads that freeze and destroy, on several at once. No lock is held in it, and its
/// runtime calls are not traced.
pub type ringtrace_executable_callback_t = Option<
    unsafe extern "C" fn(
        change: ringtrace_executable_change_t,
        executable: *const ringtrace_executable_t,
        data: *mut c_void,
    ),
>;

/// Returns 0 to go on.
pub type ringtrace_executable_visitor_t = Option<
    unsafe extern "C" fn(
        executable: *const ringtrace_executable_t,
        data: *mut c_void,
    ) -> std::ffi::c_int,
>;

/// A code object's ELF file.
#[repr(C)]
pub struct ringtrace_elf_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Its first byte.
    pub bytes: *const u8,
    /// How many there are.
    pub length: usize,
}

pub(super) fn symbol(loaded: &LoadedCodeObject, it: &KernelSymbol) -> ringtrace_kernel_symbol_t {
    ringtrace_kernel_symbol_t {
        size: size_of::<ringtrace_kernel_symbol_t>(),
        name: names::LIVE.kernel(Some(it.kernel), &it.kernel.name),
        handle: it.handle,
        kernel_object: it.kernel_object,
        loaded_code_object: loaded.handle,
        executable: loaded.executable,
        kernel: it.kernel.id,
        agent: agent_id(loaded.agent),
        kernarg_bytes: it.kernel.kernarg_bytes,
        kernarg_alignment: it.kernarg_alignment,
        lds_bytes: it.lds_bytes,
        scratch_bytes: it.scratch_bytes,
    }
}

/// Structs and an array of pointers to them, which lets the structs grow.
struct Listed<T> {
    _items: Vec<T>,
    pointers: Vec<*const T>,
}

impl<T> FromIterator<T> for Listed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items: Vec<T> = items.into_iter().collect();
        Self { pointers: items.iter().map(ptr::from_ref).collect(), _items: items }
    }
}

fn lend<R>(executable: &Executable, call: impl FnOnce(&ringtrace_executable_t) -> R) -> R {
    lend_loads(executable.handle, &executable.code_objects, call)
}

fn lend_loads<R>(
    handle: u64,
    code_objects: &[Arc<LoadedCodeObject>],
    call: impl FnOnce(&ringtrace_executable_t) -> R,
) -> R {
    let parts = |loaded: &Arc<LoadedCodeObject>| -> (CString, Listed<_>) {
        let kernels = loaded.kernels.iter().map(|it| symbol(loaded, it)).collect();
        (CString::new(loaded.uri.as_str()).unwrap_or_default(), kernels)
    };
    let parts: Vec<_> = code_objects.iter().map(parts).collect();
    let loads = code_objects.iter().zip(&parts);
    let loads: Listed<_> = loads
        .map(|(loaded, (uri, kernels))| ringtrace_loaded_code_object_t {
            size: size_of::<ringtrace_loaded_code_object_t>(),
            load: loaded.id,
            handle: loaded.handle,
            agent_handle: loaded.agent_handle,
            base: loaded.base,
            loaded_bytes: loaded.size,
            delta: loaded.delta,
            uri: uri.as_ptr(),
            kernel_count: kernels.pointers.len(),
            kernels: kernels.pointers.as_ptr(),
            code_object: loaded.code_object.id,
            agent: agent_id(loaded.agent),
            is_file_backed: loaded.code_object.file.is_some(),
        })
        .collect();
    call(&ringtrace_executable_t {
        size: size_of::<ringtrace_executable_t>(),
        handle,
        code_object_count: loads.pointers.len(),
        code_objects: loads.pointers.as_ptr(),
    })
}

/// Calls `visit` with each live executable, oldest first. One is not destroyed while it is being
/// visited. No lock is held in `visit`, and its runtime calls are not traced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_executables_iterate(
    visit: ringtrace_executable_visitor_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let visit = required(visit)?;
        let mut goes_on = true;
        code_objects::for_each(|executable| {
            if goes_on {
                // SAFETY: the tracer gave this function with this data, for the length of this call.
                goes_on = lend(executable, |it| unsafe { visit(it, data) }) == 0;
            }
        });
        Ok(())
    })
}

/// Adds a callback, which gets CREATED exactly once for each executable: now for those that exist,
/// and from then on inside each freeze. It gets DESTROYED for those alone, before the runtime
/// destroys them. CREATED goes to callbacks in the order of their adding, and DESTROYED in reverse.
///
/// The handles are valid in both, except for an executable that was left at hsa_shut_down. It is
/// not called once the process is exiting, or in a forked child. A callback is known by its
/// function and its data together, and is added once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_executables_add_callback(
    callback: ringtrace_executable_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let callback = required(callback)?;
        let data = UserData(data);
        watch_keyed([callback as usize, data.get().addr()], move |change, it| {
            let change = match change {
                Change::Created => ringtrace_executable_change_t::RINGTRACE_EXECUTABLE_CREATED,
                Change::Destroyed => ringtrace_executable_change_t::RINGTRACE_EXECUTABLE_DESTROYED,
                _ => return,
            };
            // SAFETY: the tracer keeps its callback good until it has been removed.
            lend(it, |it| unsafe { callback(change, it, data.get()) });
        })
    })
}

/// Removes that callback, if it is there. Afterwards no thread is in it, and its data may be freed.
/// Inside a callback it does not wait, so other threads may still be in the removed one.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_executables_remove_callback(
    callback: ringtrace_executable_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        remove_keyed([required(callback)? as usize, data.addr()]);
        Ok(())
    })
}

/// Fills `kernel` with the one that packets now name by `kernel_object`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_kernel_find(
    kernel_object: u64,
    kernel: *mut ringtrace_kernel_symbol_t,
) -> ringtrace_status_t {
    boundary(|| {
        let found = code_objects::find_kernel(kernel_object);
        let (loaded, it) = found.ok_or(Error::InvalidArgument("no kernel is at this address"))?;
        // SAFETY: `kernel` is null or has the bytes that its size says.
        unsafe { write_sized(kernel, symbol(&loaded, &it)) }
    })
}

/// Calls `visit` once, with an executable that lists only the load of this hsa_loaded_code_object_t.
/// That is found from its executable's freeze until the last DESTROYED has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_code_object_find(
    loaded_code_object: u64,
    visit: ringtrace_executable_visitor_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let visit = required(visit)?;
        let unknown = Error::InvalidArgument("no frozen executable has this loaded code object");
        let loaded = code_objects::find(loaded_code_object).ok_or(unknown)?;
        // SAFETY: the tracer gave this function with this data, for the length of this call.
        lend_loads(loaded.executable, &[loaded], |it| unsafe { visit(it, data) });
        Ok(())
    })
}

/// Gives the ELF of an hsa_loaded_code_object_t, from its executable's freeze until the last
/// DESTROYED has returned. It stays valid, whatever is destroyed, until ringtrace_elf_release.
/// A file-backed one is read now, which fails if its file has changed or gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_elf_acquire(
    loaded_code_object: u64,
    elf: *mut *const ringtrace_elf_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `elf` is null or may be written.
        let place = unsafe { output(elf) }?;
        let unknown = Error::InvalidArgument("no frozen executable has this loaded code object");
        let loaded = code_objects::find(loaded_code_object).ok_or(unknown)?;
        place.write(hold(elf_of(&loaded)?));
        Ok(())
    })
}

pub(super) fn elf_of(loaded: &LoadedCodeObject) -> Result<Arc<[u8]>, Error> {
    loaded.elf().map_err(|error| match error.kind() {
        ErrorKind::OutOfMemory => Error::OutOfResources("there was no memory for the code object"),
        _ => Error::InvalidArgument("the code object's file has changed or gone"),
    })
}

/// What [`ringtrace_elf_release`] takes.
pub(super) fn hold(bytes: Arc<[u8]>) -> *const ringtrace_elf_t {
    let length = bytes.len();
    let bytes = Arc::into_raw(bytes).cast();
    Box::into_raw(Box::new(ringtrace_elf_t { size: size_of::<ringtrace_elf_t>(), bytes, length }))
}

/// Gives back what ringtrace_elf_acquire gave. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_elf_release(elf: *const ringtrace_elf_t) {
    if !elf.is_null() {
        // SAFETY: `hold` made both pointers, and they are given back once.
        unsafe {
            let held = Box::from_raw(elf.cast_mut());
            drop(Arc::from_raw(ptr::slice_from_raw_parts(held.bytes, held.length)));
        }
    }
}
