//! `doctor --json`: the checks, and what else the reader of a bug report asks first.
//!
//! It is made to be published. So it has no host name or serial number, the home folder is `~`, and
//! the environment is read by a list of what may be shown.

use super::Check;
use ringtrace_aql::topology;
use serde::Serialize;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs;
use std::num::NonZero;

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

/// The whole of the JSON. Its fields, and those of the types in it, are a stable interface.
#[derive(Serialize)]
pub(super) struct BugReport {
    checks: Vec<CheckResult>,
    environment: BTreeMap<String, String>,
    gpus: Vec<Gpu>,
    job_stderr: String,
    ringtrace: &'static str,
    system: System,
}

#[derive(Serialize)]
struct CheckResult {
    fix: Option<String>,
    found: String,
    topic: &'static str,
    verdict: String,
}

/// The driver's properties of a GPU that say what model it is, and not which one.
#[derive(Serialize)]
struct Gpu {
    architecture: String,
    capability: Option<u64>,
    device_id: Option<u64>,
    fw_version: Option<u64>,
    num_xcc: Option<u64>,
    sdma_fw_version: Option<u64>,
    simd_count: Option<u64>,
}

#[derive(Serialize)]
struct System {
    /// Only AMD's own build of the driver has a version.
    amdgpu: Option<String>,
    cpu: Option<String>,
    cpus: Option<NonZero<usize>>,
    glibc: String,
    kernel: Option<String>,
    os: Option<String>,
}

impl BugReport {
    pub(super) fn new(checks: &[Check], job_stderr: &str) -> Self {
        let home = Home::from_environment();
        let result = |Check { topic, finding }: &Check| {
            let (found, fix) = finding.texts();
            CheckResult {
                fix: fix.map(|fix| home.hide(fix)),
                found: home.hide(found),
                topic,
                verdict: finding.verdict().to_lowercase(),
            }
        };
        Self {
            checks: checks.iter().map(result).collect(),
            environment: environment(&home),
            gpus: topology::gpus().iter().map(Gpu::new).collect(),
            job_stderr: home.hide(job_stderr),
            ringtrace: env!("CARGO_PKG_VERSION"),
            system: System::read(),
        }
    }
}

impl Gpu {
    fn new(node: &topology::Node) -> Self {
        Self {
            architecture: node.architecture(),
            capability: node.properties.get("capability"),
            device_id: node.properties.get("device_id"),
            fw_version: node.properties.get("fw_version"),
            num_xcc: node.properties.get("num_xcc"),
            sdma_fw_version: node.properties.get("sdma_fw_version"),
            simd_count: node.properties.get("simd_count"),
        }
    }
}

impl System {
    fn read() -> Self {
        let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let field = |path, name: &str| {
            let text = read(path)?;
            let value = text.lines().find_map(|line| line.strip_prefix(name))?;
            Some(value.trim_matches(['\t', ' ', ':', '=', '"']).to_owned())
        };
        // SAFETY: the call returns a static C string.
        let glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
        Self {
            amdgpu: read("/sys/module/amdgpu/version"),
            cpu: field("/proc/cpuinfo", "model name"),
            cpus: std::thread::available_parallelism().ok(),
            glibc: glibc.to_string_lossy().into(),
            kernel: read("/proc/sys/kernel/osrelease"),
            os: field("/etc/os-release", "PRETTY_NAME"),
        }
    }
}

fn environment(home: &Home) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let value = value.to_string_lossy();
        if SHOWN.contains(&&*name) {
            variables.insert(name.into(), home.hide(&value));
        } else if PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            let is_switch = matches!(value.as_bytes(), [] | [b'0'..=b'9']);
            variables.insert(name.into(), if is_switch { value.into() } else { "(hidden)".into() });
        }
    }
    variables
}

/// Finds the path of the home folder in a text, if there is a home.
struct Home(Option<regex_lite::Regex>);

impl Home {
    fn from_environment() -> Self {
        let home = std::env::var("HOME").unwrap_or_default();
        let home = home.trim_end_matches('/');
        if home.is_empty() {
            return Self(None);
        }
        let pattern = format!(r#"(^|[\s:="'(]){}($|[/\s:"')])"#, regex_lite::escape(home));
        Self(Some(regex_lite::Regex::new(&pattern).expect("the home is escaped")))
    }

    fn hide(&self, text: &str) -> String {
        let Some(home) = &self.0 else { return text.into() };
        // Matches that share a separator, as in a list of paths, take two passes.
        home.replace_all(&home.replace_all(text, "$1~$2"), "$1~$2").into()
    }
}
