//! What the recorder, the C API and the SDK layer need beyond the public API. Any release may change it.

use crate::code_objects::{Change, Executable, Watcher, registry};
use crate::sharing::abi::Closure;
use crate::sharing::{callbacks, service, untraced_by_host};
use crate::{Context, Error, Work};
pub use ringtrace_core::kind::Class;
pub use ringtrace_core::{allocator, bypass_thread_sanitizer, open_calls};
pub use ringtrace_hsa_hooks::memory_in_use;
use std::io;
use std::sync::Arc;

/// [`Context::start`] without its warnings and its hooking, for libraries that the runtime loads
/// itself, and whose markers are of use without a runtime.
pub fn start_unchecked(context: Context) -> Result<(), Error> {
    service().start(context.to_raw())
}

/// [`watch`](crate::code_objects::watch) for C, which knows a callback by a key: its function and
/// its data.
pub fn watch_keyed(
    key: [usize; 2],
    callback: impl Fn(Change, &Executable) + Send + Sync + 'static,
) -> Result<(), Error> {
    let added = untraced_by_host(|| registry().add(Arc::new(callback), Some(key)));
    added.map(drop).ok_or(Error::AlreadyConfigured)
}

/// [`Watcher::remove`] for such a callback.
pub fn remove_keyed(key: [usize; 2]) {
    if let Some(id) = registry().callback_of(key) {
        Watcher(id).remove();
    }
}

/// Starts a thread as [`spawn_untraced`](crate::spawn_untraced) does. It is one of ours, so a panic
/// on it switches tracing off.
pub fn spawn_essential(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    if name.contains('\0') {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a thread's name may hold no NUL"));
    }
    match service().spawn(name.into(), Closure::once(run)).map_err(io::Error::other)? {
        0 => Ok(()),
        number => Err(io::Error::from_raw_os_error(number)),
    }
}

/// Has `notify` told of each record that will never come, with the id of the buffer that will lack
/// it, or `None` if all will.
pub fn on_lost_record(notify: fn(Option<u64>, &Work)) {
    let _ =
        service().on_lost_record(callbacks::wrap_work(move |buffer, work| notify(buffer, work)));
}

/// Has threads take at most `ids` correlation ids at a time, which makes the ids denser.
pub fn limit_correlation_blocks(ids: u64) {
    let _ = service().limit_correlation_blocks(ids);
}

/// Makes one of our own libraries fit to be preloaded into a program that has a sanitizer, or a
/// limit on its memory. It is only for a `cdylib` that holds no code of the program's, and that is
/// linked with `--wrap` for each function of [`allocator`].
#[doc(hidden)]
#[macro_export]
macro_rules! preloaded_library {
    (@wrap $($name:ident)*) => {$(
        // Hidden, since the program may wrap the same functions for itself.
        #[cfg(not(test))]
        ::core::arch::global_asm!(
            concat!(".globl __wrap_", stringify!($name)),
            concat!(".hidden __wrap_", stringify!($name)),
            concat!("__wrap_", stringify!($name), ": jmp {}"),
            sym $crate::internal::allocator::$name,
        );
    )*};
    () => {
        $crate::preloaded_library!(@wrap malloc calloc realloc posix_memalign free);

        #[cfg(not(test))]
        const _: () = {
            /// AddressSanitizer refuses to start behind another library, in case that one hides a
            /// function from it. We hide none.
            #[unsafe(no_mangle)]
            extern "C" fn __asan_default_options() -> *const ::core::ffi::c_char {
                c"verify_asan_link_order=0".as_ptr()
            }

            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = {
                extern "C" fn at_load() {
                    // SAFETY: this is such a library, and its constructors come before its threads.
                    unsafe { $crate::internal::bypass_thread_sanitizer() }
                }
                at_load
            };
        };
    };
}
