//! The small job: this very program, run under `record`, calling HIP.
//!
//! It fills and copies GPU memory, since HIP does that with kernels of its own, which it has for
//! every GPU.

use super::Finding;
use super::loaded::Library;
use crate::text::{counted, duration};
use anyhow::{Context, Result, anyhow, ensure};
use ringtrace_trace::{Kind, Trace, View, variable};
use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::process::{Command, Stdio};

const FILLS: u64 = 10;
const BYTES: usize = 1 << 20;
/// After this, the job is taken to hang.
const PATIENCE_SECONDS: u32 = 120;

pub(super) fn be(hip: &Path) -> Result<()> {
    // SAFETY: the call takes only an integer. The signal ends this process.
    unsafe { libc::alarm(PATIENCE_SECONDS) };
    let hip = Library::open(hip).map_err(|why| anyhow!(why))?;
    macro_rules! call {
        ($name:literal $(, $argument:expr => $type:ty)*) => {{
            let name: &CStr = $name;
            let address = hip.symbol(name).with_context(|| format!("HIP has no {name:?}"))?;
            // SAFETY: HIP's function of that name takes these, and its pointers are HIP's or ours.
            let status = unsafe {
                let function: unsafe extern "C" fn($($type),*) -> c_int = std::mem::transmute(address);
                function($($argument),*)
            };
            ensure!(status == 0, "{name:?} failed with HIP's error {status}");
        }};
    }
    const DEVICE_TO_HOST: c_int = 2;
    let (mut device, mut host) = (std::ptr::null_mut(), vec![0u8; BYTES]);
    call!(c"hipMalloc", &raw mut device => *mut *mut c_void, BYTES => usize);
    for value in 1..=FILLS {
        call!(c"hipMemset", device => *mut c_void, value as c_int => c_int, BYTES => usize);
    }
    call!(c"hipMemcpy", host.as_mut_ptr() => *mut u8, device => *mut c_void, BYTES => usize, DEVICE_TO_HOST => c_int);
    call!(c"hipDeviceSynchronize");
    call!(c"hipFree", device => *mut c_void);
    ensure!(host.iter().all(|&byte| u64::from(byte) == FILLS), "the GPU's memory came back wrong");
    Ok(())
}

pub(super) fn trace(hip: &Path, soft_gpu: bool) -> Finding {
    try_to_trace(hip, soft_gpu).unwrap_or_else(|error| {
        Finding::broken(format!("{error:#}"), "set TMPDIR to a folder that you can write")
    })
}

fn try_to_trace(hip: &Path, soft_gpu: bool) -> Result<Finding> {
    let (program, folder) = (std::env::current_exe()?, tempfile::tempdir()?);
    let mut record = Command::new(&program);
    for name in [variable::PAUSED, variable::DELAY, variable::DURATION, variable::MAX_SIZE] {
        record.env_remove(name);
    }
    record.args(["record", "--trace", "kernel,copy,hip"]).args(soft_gpu.then_some("--soft-gpu"));
    record.arg("-o").arg(folder.path()).arg("--").arg(&program).args(["doctor", "--job"]).arg(hip);
    let output = record.stdin(Stdio::null()).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = said.lines().next().unwrap_or("").trim_start_matches("ringtrace: ");
        let remedy = format!(
            "run it untraced, as `ringtrace doctor --job {}`. If that fails too, check `rocminfo` \
             and any *_VISIBLE_DEVICES variable; if not, the fault is ringtrace's",
            hip.display()
        );
        return Ok(Finding::broken(format!("it failed ({}): {cause}", output.status), &remedy));
    }

    let (mut kernels, mut kernel_ns, mut repaired, mut calls, mut copies) = (0, 0, 0, 0, 0);
    let (mut gpu, mut warnings) = (String::new(), Vec::new());
    for process in Trace::open(folder.path())?.processes() {
        let process = process?;
        warnings.extend(process.warnings().map(String::from));
        process.for_each(|record| {
            calls += u64::from(record.kind() == Kind::HIP_API);
            copies += u64::from(record.kind() == Kind::MEMORY_COPY);
            if let View::Dispatch(kernel) = record.view()
                && let Some((times, agent)) = kernel.times.zip(kernel.agent)
            {
                (kernels, kernel_ns) = (kernels + 1, kernel_ns + times.duration_ns());
                repaired += u64::from(times.repaired);
                gpu.clone_from(&agent.product);
            }
        })?;
    }
    let [calls_text, kernels_text] = [counted(calls, "HIP call"), counted(kernels, "kernel")];
    let found = format!("traced {calls_text}, {copies} of its copies and {kernels_text}");
    let warnings: String = warnings.iter().map(|warning| format!("; {warning}")).collect();
    Ok(if kernels < FILLS || calls < FILLS {
        Finding::broken(
            format!("{found}, of at least {FILLS} calls and kernels{warnings}"),
            "unset any other profiler's HSA_TOOLS_LIB, LD_PRELOAD and ROCP_TOOL_LIBRARIES; \
             failing that, this ROCm needs a newer ringtrace",
        )
    } else if !warnings.is_empty() {
        Finding::limited(format!("{found} on {gpu}{warnings}"), "see each warning")
    } else {
        let moved = if repaired == 0 {
            String::new()
        } else {
            format!("; {repaired} moved to fit the host's clock")
        };
        Finding::Works(format!("{found} ({}) on {gpu}{moved}", duration(kernel_ns)))
    })
}
