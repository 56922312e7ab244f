//! Choosing the kernels that `--pmc` or `--att` is for.

use ringtrace::{Context, Dispatch, Kind, Profile, ThreadTraceOptions, warn};
use ringtrace_trace::{Measured, Measurement, NameFilter};
use std::collections::HashMap;
use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// The kinds of record that a measurement gives.
pub(super) fn kinds(measurement: &Measurement) -> &'static [Kind] {
    match measurement.measured {
        Measured::Counters(..) => &[Kind::COUNTER],
        Measured::ThreadTrace(_) => &[Kind::THREAD_TRACE, Kind::CODE_OBJECT],
    }
}

/// Has a context choose kernels while it runs. If that fails, the rest of the trace goes on.
pub(super) fn add(context: Context, measurement: Measurement) {
    if let Err(error) = choose(context, measurement) {
        warn(&format!("kernels are not measured: {error}"));
    }
}

fn choose(
    context: Context,
    Measurement { measured, filter, max_kernels, .. }: Measurement,
) -> Result<(), Box<dyn Error>> {
    let profile = match measured {
        Measured::Counters(names, definitions) => {
            Profile::counters(&names.iter().map(String::as_str).collect::<Vec<_>>(), &definitions)?
        }
        Measured::ThreadTrace([target_cu, simd, shader_engine_mask, bytes]) => {
            let mut options = ThreadTraceOptions::default();
            (options.target_cu, options.simd) = (target_cu, simd);
            (options.shader_engine_mask, options.buffer_bytes) = (shader_engine_mask, bytes.into());
            Profile::thread_trace(options)?
        }
    };
    let filter = filter.map(|filter| Filter { filter, verdicts: Mutex::default() });
    let chosen = Arc::new(AtomicU64::new(0));
    if filter.is_some() {
        let chosen = Arc::clone(&chosen);
        ringtrace::at_exit(move || {
            if chosen.load(Relaxed) == 0 {
                warn(
                    "--kernel-regex matched no kernel of a process; `ringtrace report` names them",
                );
            }
        });
    }
    context.on_dispatch(move |_, kernel| {
        filter.as_ref().is_none_or(|filter| filter.passes(kernel)).then_some(())?;
        let number = chosen.fetch_add(1, Relaxed) + 1;
        if number == max_kernels {
            // Later kernels then need not take turns.
            let _ = context.remove_callback(Kind::KERNEL_DISPATCH);
        }
        (number <= max_kernels).then_some(profile)
    })?;
    Ok(())
}

struct Filter {
    filter: NameFilter,
    /// By the kernel's id.
    verdicts: Mutex<HashMap<u32, bool>>,
}

impl Filter {
    fn passes(&self, kernel: &Dispatch<'_>) -> bool {
        let mut verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        *verdicts.entry(kernel.kernel.map_or(0, |kernel| kernel.id)).or_insert_with(|| {
            self.filter.matches(kernel.name.as_bytes())
                || demangled(kernel.name).is_some_and(|name| self.filter.matches(&name))
        })
    }
}

/// By the C++ library that the runtime has loaded, which spares this one a demangler.
fn demangled(symbol: &str) -> Option<Vec<u8>> {
    type Demangle =
        unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    static DEMANGLE: LazyLock<Option<Demangle>> = LazyLock::new(|| {
        // SAFETY: the names are C strings, a null handle searches every library, and a function
        // of that name has that type.
        let found = unsafe {
            let library = libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY);
            let function = libc::dlsym(library, c"__cxa_demangle".as_ptr());
            std::mem::transmute::<*mut c_void, Option<Demangle>>(function)
        };
        if found.is_none() {
            warn("there is no libstdc++, so --kernel-regex sees only mangled names");
        }
        found
    });
    // It would take a plain name such as `f` for a type.
    let symbol = CString::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    let (demangle, mut status) = ((*DEMANGLE)?, 0);
    // SAFETY: with no buffer it returns null, or a C string from `malloc`.
    unsafe {
        let name = demangle(symbol.as_ptr(), ptr::null_mut(), ptr::null_mut(), &mut status);
        let bytes = (!name.is_null()).then(|| CStr::from_ptr(name).to_bytes().to_vec());
        libc::free(name.cast());
        bytes
    }
}
