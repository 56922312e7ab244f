//! Finding `libhsa-amd-aqlprofile64.so`, and keeping to one call of it at a time.

use super::abi::*;
use super::memory::Buffers;
use crate::abi::{Handle, Ptr, Status};
use crate::{Error, Packet};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Names the library to use, in place of any search.
pub const LIBRARY_VARIABLE: &str = "RINGTRACE_AQLPROFILE";

/// The name by which the runtime loads the library.
pub const LIBRARY_LINK_NAME: &str = "libhsa-amd-aqlprofile64.so";

const FILE_NAMES: [&str; 2] = ["libhsa-amd-aqlprofile64.so.1", LIBRARY_LINK_NAME];
const REMEDY: &str = "install hsa-amd-aqlprofile from ROCm 6.2 or newer, or set \
                      RINGTRACE_AQLPROFILE to the path of its libhsa-amd-aqlprofile64.so";

macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        pub(super) struct Functions {
            is_amds: bool,
            /// Older releases lack it.
            pub(super) register_agent_info: Option<RegisterVersion>,
            $(pub(super) $name: $type),*
        }

        impl Functions {
            /// Gives the name of the first that is missing.
            fn of(library: Ptr) -> Result<Self, &'static str> {
                // SAFETY: the name is a C string.
                let version = unsafe { libc::dlsym(library, c"hsa_ven_amd_aqlprofile_version_major".as_ptr()) };
                // SAFETY: the name is a C string, and a function of that name has this type.
                let register_agent_info = unsafe {
                    let found = libc::dlsym(library, c"aqlprofile_register_agent_info".as_ptr());
                    std::mem::transmute::<Ptr, Option<RegisterVersion>>(found)
                };
                Ok(Self { is_amds: !version.is_null(), register_agent_info, $($name: {
                    let name = concat!(stringify!($name), "\0");
                    // SAFETY: the name ends in NUL, and a function of that name has this type.
                    let found = unsafe {
                        std::mem::transmute::<Ptr, Option<$type>>(libc::dlsym(library, name.as_ptr().cast()))
                    };
                    found.ok_or(stringify!($name))?
                }),* })
            }
        }
    };
}

functions! {
    aqlprofile_register_agent: unsafe extern "C" fn(*mut Handle, *const AgentInfo) -> Status,
    aqlprofile_get_pmc_info: unsafe extern "C" fn(*const Profile<Event>, u32, Ptr) -> Status,
    aqlprofile_pmc_create_packets: Create<Event>,
    aqlprofile_pmc_iterate_data: Iterate<OnSample>,
    aqlprofile_pmc_delete_packets: Delete,
    aqlprofile_iterate_event_coord: unsafe extern "C" fn(Handle, Event, u64, OnCoordinate, Ptr) -> Status,
    aqlprofile_att_create_packets: Create<[u32; 2]>,
    aqlprofile_att_iterate_data: Iterate<OnTrace>,
    aqlprofile_att_codeobj_marker: CreateMarker,
    aqlprofile_att_delete_packets: Delete,
    hsa_ven_amd_aqlprofile_get_info: unsafe extern "C" fn(*mut OldProfile, u32, *mut Packet) -> Status,
}

/// AMD's aqlprofile, or the software GPU's replacement for it. It is never unloaded.
#[derive(Clone)]
pub struct Library(Arc<Mutex<Option<Functions>>>);

/// The right to call the library, whose caches have no locks of their own.
pub(super) struct LibraryGuard<'a>(MutexGuard<'a, Option<Functions>>);

impl std::ops::Deref for LibraryGuard<'_> {
    type Target = Functions;

    fn deref(&self) -> &Functions {
        self.0.as_ref().expect("a retired library gives no guard")
    }
}

impl Library {
    /// As [`find_in`](Self::find_in), for a process that has loaded its runtime.
    pub fn find() -> Result<Self, Error> {
        let prefixes = std::env::var_os("ROCM_PATH").into_iter().chain(["/opt/rocm".into()]);
        let installed = prefixes.map(|prefix| Path::new(&prefix).join("lib"));
        Self::find_in(runtime_folder().into_iter().chain([PathBuf::new()]).chain(installed))
    }

    /// The one that [`LIBRARY_VARIABLE`] names, else one that is loaded already, else the first in
    /// these folders. An empty one stands for the dynamic loader's search.
    pub fn find_in(folders: impl Iterator<Item = PathBuf>) -> Result<Self, Error> {
        if let Some(path) = std::env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty()) {
            return Self::open(Path::new(&path));
        }
        if let Ok(functions) = Functions::of(libc::RTLD_DEFAULT) {
            return Ok(Self::new(functions));
        }
        let mut paths = folders.flat_map(|folder| FILE_NAMES.map(|name| folder.join(name)));
        // One that is there and cannot be loaded must not give way to another ROCm's.
        match paths.find(|path| (path.is_absolute() && path.exists()) || load(path).is_ok()) {
            Some(path) => Self::open(&path),
            None => Err(Error(format!(
                "counters and thread trace need AMD's aqlprofile, which was not found: {REMEDY}"
            ))),
        }
    }

    /// The one at this path.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let library = load(path)
            .map_err(|why| Error(format!("AMD's aqlprofile cannot be loaded ({why}): {REMEDY}")))?;
        let too_old = |name| Error(format!("{} has no {name}: {REMEDY}", path.display()));
        Functions::of(library).map(Self::new).map_err(too_old)
    }

    fn new(functions: Functions) -> Self {
        Self(Arc::new(Mutex::new(Some(functions))))
    }

    /// Whether it will ask the runtime to load it again by its bare name, as AMD's does when it
    /// first meets a runtime. It aborts the process if that fails.
    pub fn needs_runtimes_copy(&self) -> bool {
        self.lock().is_ok_and(|functions| functions.is_amds)
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> Option<PathBuf> {
        file_of(self.lock().ok()?.aqlprofile_register_agent as Ptr)
    }

    /// Ends all calls, as must happen before the library's static data is destroyed.
    pub fn retire(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub(super) fn lock(&self) -> Result<LibraryGuard<'_>, Error> {
        let functions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if functions.is_none() {
            return Err(Error::new("the process is exiting, and aqlprofile with it"));
        }
        Ok(LibraryGuard(functions))
    }
}

fn load(path: &Path) -> Result<Ptr, String> {
    let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the path is a C string, and so is what `dlerror` gives, if anything.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NODELETE);
        if !library.is_null() {
            return Ok(library);
        }
        let why = libc::dlerror().as_ref().map(|why| CStr::from_ptr(why).to_string_lossy());
        Err(why.unwrap_or_default().into())
    }
}

/// Where the HSA runtime that this process has loaded lies, since its own aqlprofile is beside it.
fn runtime_folder() -> Option<PathBuf> {
    // SAFETY: the names are C strings. `RTLD_NOLOAD` loads nothing, and its null is `RTLD_DEFAULT`.
    let function = unsafe {
        // By its name too, since what Python loads is not in the global scope.
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        libc::dlsym(libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), flags), c"hsa_init".as_ptr())
    };
    Some(file_of(function)?.parent()?.into())
}

fn file_of(function: Ptr) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is plain data, and holds a C string after `dladdr` has succeeded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = !function.is_null() && libc::dladdr(function, &mut info) != 0;
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// Something that the library has built, with the buffers that it asked for.
pub(super) struct Built {
    pub(super) library: Library,
    pub(super) handle: Handle,
    pub(super) buffers: Buffers,
    delete: Delete,
}

impl Built {
    /// `create` gets the address for the handle, and the value to pass to the memory callbacks.
    pub(super) fn new(
        library: &Library,
        what: &str,
        buffers: Buffers,
        create: impl FnOnce(&Functions, *mut Handle, Ptr) -> (Status, Delete),
    ) -> Result<Self, Error> {
        let mut handle = Handle::default();
        let (status, delete) = create(&*library.lock()?, &raw mut handle, buffers.key());
        if !status.is_ok() {
            buffers.check()?;
            return Err(Error(format!("aqlprofile refused {what} (status {:#x})", status.0)));
        }
        let built = Self { library: library.clone(), handle, buffers, delete };
        // The library does not look at what a copy returns.
        built.buffers.check().map(|()| built)
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        if let Ok(_guard) = self.library.lock() {
            // SAFETY: the handle is ours, and this is its last use.
            unsafe { (self.delete)(self.handle) };
        }
    }
}
