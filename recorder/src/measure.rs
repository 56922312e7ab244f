//! Choosing the kernels that `--pmc` or `--att` is for.

use crate::kernel_filter::KernelFilter;
use ringtrace::{Context, Kind, Profile, ThreadTraceOptions, warn};
use ringtrace_launch::{Measured, Measurement};
use std::error::Error;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

/// The kinds of record that a measurement gives.
pub(crate) fn kinds(measurement: &Measurement) -> &'static [Kind] {
    match measurement.measured {
        Measured::Counters(..) => &[Kind::COUNTER],
        Measured::ThreadTrace(_) => &[Kind::THREAD_TRACE, Kind::CODE_OBJECT],
    }
}

/// Has a context choose kernels while it runs. If that fails, the rest of the trace goes on.
pub(crate) fn add(context: Context, measurement: Measurement) {
    if let Err(error) = choose(context, measurement) {
        warn(&format!("kernels are not measured: {error}"));
    }
}

fn choose(
    context: Context,
    Measurement { measured, kernels, .. }: Measurement,
) -> Result<(), Box<dyn Error>> {
    let profile = match measured {
        Measured::Counters(names, definitions) => {
            Profile::counters(&names.iter().map(String::as_str).collect::<Vec<_>>(), &definitions)?
        }
        Measured::ThreadTrace([target_cu, simd, shader_engine_mask, bytes]) => {
            let mut options = ThreadTraceOptions::default();
            options.target_cu = target_cu;
            options.simd = simd;
            options.shader_engine_mask = shader_engine_mask;
            options.buffer_bytes = bytes.into();
            Profile::thread_trace(options)?
        }
    };
    let max_kernels = kernels.max.unwrap_or(u64::MAX);
    let filter = KernelFilter::new(kernels)?.map(Mutex::new);
    let chosen = Arc::new(AtomicU64::new(0));
    if filter.is_some() {
        let chosen = Arc::clone(&chosen);
        ringtrace::at_exit(move || {
            if chosen.load(Relaxed) == 0 {
                warn(
                    "the kernel filter matched no kernel of a process; `ringtrace report` names them",
                );
            }
        });
    }
    context.on_dispatch(move |_, kernel| {
        if let Some(filter) = &filter
            && !filter.lock().unwrap_or_else(PoisonError::into_inner).passes(kernel)
        {
            return None;
        }
        let number = chosen.fetch_add(1, Relaxed) + 1;
        if number == max_kernels {
            // Later kernels then need not run one at a time.
            let _ = context.remove_callback(Kind::KERNEL_DISPATCH);
        }
        (number <= max_kernels).then_some(profile)
    })?;
    Ok(())
}
