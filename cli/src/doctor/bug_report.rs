//! `doctor --json`: the checks, and what else the reader of a bug report asks first.
//!
//! It is made to be published. So it has no host name or serial number, the home folder is `~`, and
//! the environment is read by a list of what may be shown.

use super::Check;
use crate::topology;
use serde_json::{Map, Value, json};
use std::ffi::CStr;
use std::fs;

/// Variables that hold only paths or a choice of GPUs.
const SHOWN: [&str; 13] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_TOOLS_LIB",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "RINGTRACE_AQLPROFILE",
    "RINGTRACE_RING_DIR",
    "RINGTRACE_SOFT_GPU_ARCH",
    "ROCM_PATH",
    "ROCPROFILER_REGISTER_LIBRARY",
    "ROCP_TOOL_LIBRARIES",
    "ROCR_VISIBLE_DEVICES",
];
/// Any other variable that starts so is named, and has its value only if that is one digit.
const PREFIXES: [&str; 8] =
    ["AMD_", "DEBUG_CLR_", "DEBUG_HIP_", "GPU_", "HIP_", "HSA_", "RINGTRACE_", "ROC"];

/// The driver's properties of a GPU that say what model it is, and not which one.
const GPU_PROPERTIES: [&str; 6] =
    ["device_id", "simd_count", "num_xcc", "capability", "fw_version", "sdma_fw_version"];

pub(super) fn json(checks: &[Check], job_stderr: &str) -> Value {
    let checks = checks.iter().map(|Check { topic, finding }| {
        let (found, fix) = finding.texts();
        json!({ "topic": topic, "verdict": finding.verdict().to_lowercase(), "found": found, "fix": fix })
    });
    let mut report = json!({
        "ringtrace": env!("CARGO_PKG_VERSION"),
        "checks": checks.collect::<Value>(),
        "job_stderr": job_stderr,
        "system": system(),
        "gpus": topology::gpus().iter().map(gpu).collect::<Value>(),
        "environment": environment(),
    });
    let home = std::env::var("HOME").unwrap_or_default();
    let home = home.trim_end_matches('/');
    if !home.is_empty() {
        let pattern = format!(r#"(^|[\s:="'(]){}($|[/\s:"')])"#, regex_lite::escape(home));
        hide_home(&mut report, &regex_lite::Regex::new(&pattern).expect("the home is escaped"));
    }
    report
}

fn system() -> Value {
    let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let field = |path, name: &str| {
        let text = read(path)?;
        let value = text.lines().find_map(|line| line.strip_prefix(name))?;
        Some(value.trim_matches(['\t', ' ', ':', '=', '"']).to_owned())
    };
    // SAFETY: the call returns a static C string.
    let glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    json!({
        "os": field("/etc/os-release", "PRETTY_NAME"),
        "kernel": read("/proc/sys/kernel/osrelease"),
        // Only AMD's own build of the driver has a version.
        "amdgpu": read("/sys/module/amdgpu/version"),
        "glibc": glibc.to_string_lossy(),
        "cpu": field("/proc/cpuinfo", "model name"),
        "cpus": std::thread::available_parallelism().ok(),
    })
}

fn gpu(gpu: &topology::Gpu) -> Value {
    let mut described = json!({ "architecture": gpu.architecture });
    for name in GPU_PROPERTIES {
        described[name] = gpu.property(name).into();
    }
    described
}

fn environment() -> Map<String, Value> {
    let mut variables = Map::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let value = value.to_string_lossy();
        if SHOWN.contains(&&*name) {
            variables.insert(name.into(), value.into());
        } else if PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            let is_switch = matches!(value.as_bytes(), [] | [b'0'..=b'9']);
            variables.insert(name.into(), if is_switch { value.into() } else { "(hidden)".into() });
        }
    }
    variables
}

fn hide_home(value: &mut Value, home: &regex_lite::Regex) {
    match value {
        Value::String(text) => {
            // Matches that share a separator, as in a list of paths, take two passes.
            for _ in 0..2 {
                *text = home.replace_all(text, "$1~$2").into();
            }
        }
        Value::Array(values) => values.iter_mut().for_each(|value| hide_home(value, home)),
        Value::Object(fields) => fields.values_mut().for_each(|value| hide_home(value, home)),
        _ => {}
    }
}
