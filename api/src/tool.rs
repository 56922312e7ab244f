//! What [`tool!`](crate::tool!) expands to. Not for direct use.

pub use ringtrace_core::spawn_untraced;
pub use ringtrace_hsa_hooks::{on_load, on_unload, set_api_table};
use std::fmt::Display;
use std::panic::catch_unwind;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Calls `start` the first time, and has every forked child call it too.
pub fn start_once(start: fn()) {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.swap(true, Relaxed) {
        crate::on_fork_child(start);
        start();
    }
}

/// Runs a tool's start-up, whose failure the program must survive.
pub fn report<E: Display>(name: &str, start: fn() -> Result<(), E>) {
    match catch_unwind(|| start().map_err(|error| error.to_string())) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => ringtrace_core::warn(&format!("{name} could not start: {error}")),
        Err(_) => ringtrace_core::warn(&format!("{name} panicked while starting")),
    }
}

/// Makes this `cdylib` a tool that the ROCm runtime loads.
///
/// `start` is a `fn() -> Result<(), impl Display>`. It runs once, as soon as a runtime has been
/// hooked, and again in each forked child that traces something. It must not call `hsa_init` or
/// HIP, since it runs inside them. If it fails, the program runs on.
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
/// Run a program with `HSA_TOOLS_LIB=/path/to/libtool.so`.
#[macro_export]
macro_rules! tool {
    ($start:expr) => {
        const _: () = {
            use ::core::ffi::{c_char, c_int, c_void};

            // Items have no hygiene, so a plainer name could hide the tool's own function.
            fn __ringtrace_start() {
                $crate::tool::start_once(|| $crate::tool::report(::core::module_path!(), $start));
            }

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
                        __ringtrace_start,
                    )
                }
            }
        };
    };
}
