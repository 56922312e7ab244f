//! What [`tool!`](crate::tool!) and [`fields!`](crate::fields!) expand to. Not for direct use.

pub use crate::fields::describe_field;
use crate::sharing::abi::Borrowed;
pub use crate::sharing::election::{RECORDER_RANK, TOOL_NOTE, TOOL_RANK};
use crate::sharing::service::{HsaTable, LibraryTables};
use crate::sharing::{other_host, service};
pub use ringtrace_core::at_thread_exit;
use ringtrace_hsa_hooks::{OwnHooks, TableReceiver};
pub use ringtrace_hsa_hooks::{register_api_table, roctx, roctx_functions, set_api_table};
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::fmt::Display;
use std::panic::catch_unwind;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// The longest that a thread waits for another to start the tool. That one may need the dynamic
/// loader's lock, which this one may hold.
const START_TIMEOUT: Duration = Duration::from_secs(5);

static STARTED: AtomicBool = AtomicBool::new(false);

/// Calls `start` the first time, and has every forked child call it too.
#[inline]
pub fn start_once(start: fn()) {
    // Pairs with the release in `start_or_wait`: the tool's contexts are running.
    if !STARTED.load(Acquire) {
        start_or_wait(start);
    }
}

/// Threads whose first markers come together all wait, so that none is missed.
#[cold]
fn start_or_wait(start: fn()) {
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    thread_local!(static IS_STARTING: Cell<bool> = const { Cell::new(false) });
    let _errno = ringtrace_core::KeepErrno::save();
    if IS_STARTING.replace(true) {
        return;
    }
    if !CLAIMED.swap(true, Relaxed) {
        ringtrace_core::catch_panic(|| {
            // The recorder must run in the host, and not in a second `libringtrace.so`.
            if let Some(host) = other_host() {
                let _ = host.start_recorder();
            }
            crate::on_fork_child(start);
            start();
        });
    } else {
        let since = Instant::now();
        // Pairs with the release below.
        while !STARTED.load(Acquire) && since.elapsed() < START_TIMEOUT {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
    // Pairs with the acquires above.
    STARTED.store(true, Release);
}

/// Runs a tool's start-up, whose failure the program must survive.
pub fn report<E: Display>(name: &str, start: fn() -> Result<(), E>) {
    match catch_unwind(|| start().map_err(|error| error.to_string())) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => crate::warn(&format!("{name} could not start: {error}")),
        Err(_) => crate::warn(&format!("{name} panicked while starting")),
    }
}

/// What a tool's `OnLoad` does.
///
/// # Safety
/// `root` is null or the runtime's `HsaApiTable`, and the runtime is up.
pub unsafe fn on_load(root: *mut c_void, start: fn()) {
    let _errno = ringtrace_core::KeepErrno::save();
    ringtrace_core::catch_panic(|| {
        // SAFETY: `root` is null or the table of a runtime that is up.
        let _ = service().on_load(unsafe { HsaTable::new(root) });
        // The host has done this for its own exports.
        if other_host().is_some() {
            roctx::exports::look_ahead();
        }
        start();
    });
}

/// What a tool's `OnUnload` does.
pub fn on_unload() {
    ringtrace_core::catch_panic(|| service().on_unload());
}

/// The host's hooks, with the function that starts this copy's tool.
pub struct HostHooks(pub fn());

impl TableReceiver for HostHooks {
    unsafe fn take(&self, name: &CStr, version: u64, tables: &[*mut c_void]) {
        // SAFETY: `tables` are those of the library called `name`, and there is at least one.
        let library = unsafe { LibraryTables::new(name, version, tables) };
        if service().take_tables(library) == Ok(true) {
            self.0();
        }
    }

    unsafe fn wrap_around(&self, root: *mut c_void, pass_on: &mut dyn FnMut()) {
        if let Some(host) = other_host() {
            // SAFETY: `root` is the table of a runtime that is up.
            let table = unsafe { HsaTable::new(root) };
            let _ = host.wrap_around(table, Borrowed::new(&mut |_: &[u8]| pass_on()));
        } else {
            // SAFETY: `root` is the table of a runtime that is up.
            unsafe { OwnHooks(self.0).wrap_around(root, pass_on) };
        }
    }
}

/// What a tool's `__gmon_start__` does, which each library calls from `caller` as it is loaded.
pub fn library_loaded(caller: usize, start: fn()) {
    ringtrace_hsa_hooks::library_loaded(caller, start, |address| {
        other_host().is_some_and(|host| host.library_loaded(address).is_ok())
    });
}

/// Makes this `cdylib` a tool that the ROCm runtime loads.
///
/// `start` is a `fn() -> Result<(), impl Display>`. It runs once, as soon as a runtime has been
/// hooked or a marker is made, and again in each forked child that traces something. It must not
/// call `hsa_init` or HIP, since it runs inside them. If it fails, the program runs on.
///
/// ```
/// use ringtrace::{Buffer, BufferOptions, Context, Error, Kind};
///
/// fn on_load() -> Result<(), Error> {
///     let buffer = Buffer::new(BufferOptions::default(), |batch| {
///         eprintln!("{} more kernels", batch.records().count());
///     })?;
///     let context = Context::new();
///     context.route(Kind::KERNEL_DISPATCH, buffer)?;
///     context.start()
/// }
///
/// ringtrace::tool!(on_load);
/// # fn main() {}
/// ```
///
/// Run a program with `HSA_TOOLS_LIB=/path/to/libtool.so`. To see every marker, put the library in
/// `LD_PRELOAD` too: it also defines the `roctx*` functions, and the entry point by which AMD's
/// builds hand over HIP's table.
#[macro_export]
macro_rules! tool {
    (@rank $rank:expr, $start:expr) => {
        const _: () = {
            use ::core::ffi::{c_char, c_int, c_void};

            // Hidden, so that only this library's own thread-locals get it. Weak, as the standard
            // library declares it: LLVM warns where the two differ.
            mod __ringtrace_thread_exit {
                ::core::arch::global_asm!(
                    ".weak __cxa_thread_atexit_impl",
                    ".hidden __cxa_thread_atexit_impl",
                    ".type __cxa_thread_atexit_impl, @function",
                    "__cxa_thread_atexit_impl: jmp {}",
                    sym $crate::tool::at_thread_exit,
                );
            }

            // Items have no hygiene, so a plainer name could hide the tool's own function.
            fn __ringtrace_start() {
                $crate::tool::start_once(|| $crate::tool::report(::core::module_path!(), $start));
            }

            extern "C" fn __ringtrace_start_for_others() {
                __ringtrace_start();
            }

            $crate::tool::roctx_functions!($crate::export_markers, __ringtrace_start);

            /// From ROCm 5.3, this makes the runtime use a library that is merely loaded.
            #[unsafe(no_mangle)]
            static HSA_AMD_TOOL_PRIORITY: u32 = 50;

            #[unsafe(export_name = "OnLoad")]
            unsafe extern "C" fn __ringtrace_on_load(
                table: *mut c_void,
                _: u64,
                _: u64,
                _: *const c_void,
            ) -> bool {
                $crate::leave_note!($crate::tool::TOOL_NOTE, __ringtrace_start_for_others, $rank);
                // SAFETY: the runtime passes its table.
                unsafe { $crate::tool::on_load(table, __ringtrace_start) };
                // After a refusal, ROCr 5.2 would use our handle although it had closed it.
                true
            }

            #[unsafe(export_name = "OnUnload")]
            extern "C" fn __ringtrace_on_unload() {
                $crate::tool::on_unload();
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn rocprofiler_register_library_api_table(
                name: *const c_char,
                import: *mut c_void,
                version: u32,
                tables: *mut *mut c_void,
                count: u64,
                id: *mut c_void,
            ) -> c_int {
                let hooks = &$crate::tool::HostHooks(__ringtrace_start);
                // SAFETY: these are a ROCm library's arguments to rocprofiler-register.
                unsafe {
                    $crate::tool::register_api_table(
                        name, import, version, tables, count, id, hooks,
                    )
                }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn rocprofiler_set_api_table(
                name: *const c_char,
                version: u64,
                instance: u64,
                tables: *mut *mut c_void,
                count: u64,
            ) -> c_int {
                // SAFETY: these are rocprofiler-register's arguments.
                unsafe {
                    $crate::tool::set_api_table(
                        name,
                        version,
                        instance,
                        tables,
                        count,
                        &$crate::tool::HostHooks(__ringtrace_start),
                    )
                }
            }
        };
    };
    ($start:expr) => {
        $crate::tool!(@rank $crate::tool::TOOL_RANK, $start);
    };
}

/// The part of [`tool!`] that defines the `roctx*` functions, and hears of libraries that do.
#[doc(hidden)]
#[macro_export]
macro_rules! export_markers {
    ($start:ident; $($place:tt fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(
            #[unsafe(no_mangle)]
            #[allow(clippy::unused_unit)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                // SAFETY: these are the program's own arguments to this function.
                unsafe { $crate::tool::roctx::exports::$name($start, $($argument),*) }
            }
        )*

        #[unsafe(no_mangle)]
        unsafe extern "C" fn roctxGetThreadId(id: *mut u64) -> i32 {
            // SAFETY: `id` is the program's own argument to this function.
            unsafe { $crate::tool::roctx::exports::roctxGetThreadId(id) }
        }

        extern "C" fn __ringtrace_library_loaded(caller: usize) {
            $crate::tool::library_loaded(caller, $start);
        }

        /// Each library calls this as it is loaded. Our return address tells which.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn __gmon_start__() {
            ::core::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym __ringtrace_library_loaded)
        }
    };
}
