//! Holds every size, offset and number of ours against the SDK's headers, by having a C++ compiler
//! check them. The `triton` wheel has a trimmed set of 1.2.1's. To check what that lacks, name a
//! folder with a whole `rocprofiler-sdk/` in `RINGTRACE_TEST_SDK_INCLUDE`.

use super::{agent, callback_kind, numbers, records};
use crate::domain::Numbering;
use ringtrace_tests::{checkout, run};
use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) struct Layout {
    pub(super) c_names: &'static [&'static str],
    pub(super) bytes: usize,
    /// The name, offset and size of each.
    pub(super) fields: &'static [(&'static str, usize, usize)],
}

const HEADERS: [&str; 10] = [
    "fwd.h",
    "agent.h",
    "buffer.h",
    "buffer_tracing.h",
    "callback_tracing.h",
    "external_correlation.h",
    "registration.h",
    "hip/runtime_api_id.h",
    "marker/api_id.h",
    "version.h",
];

/// Each API's callback kind, the prefix of its operations, and the union of its arguments.
const APIS: [(u32, &str, &str); 11] = [
    (callback_kind::HSA_CORE_API, "HSA_CORE", "hsa"),
    (callback_kind::HSA_AMD_EXT_API, "HSA_AMD_EXT", "hsa"),
    (callback_kind::HSA_IMAGE_EXT_API, "HSA_IMAGE_EXT", "hsa"),
    (callback_kind::HSA_FINALIZE_EXT_API, "HSA_FINALIZE_EXT", "hsa"),
    (callback_kind::HIP_RUNTIME_API, "HIP_RUNTIME", "hip"),
    (callback_kind::HIP_COMPILER_API, "HIP_COMPILER", "hip"),
    (callback_kind::MARKER_CORE_API, "MARKER_CORE", "marker"),
    (callback_kind::MARKER_CONTROL_API, "MARKER_CONTROL", "marker"),
    (callback_kind::MARKER_NAME_API, "MARKER_NAME", "marker"),
    (callback_kind::MARKER_CORE_RANGE_API, "MARKER_CORE_RANGE", "marker"),
    (callback_kind::RCCL_API, "RCCL", "rccl"),
];

/// Assertions about those of our names that the headers have.
struct Checks {
    words: HashSet<String>,
    source: String,
    /// How many structures, enum members, operations and arguments that was.
    counts: [usize; 4],
}

impl Checks {
    fn equal(&mut self, expression: &str, value: usize) {
        writeln!(self.source, "static_assert({expression} == {value});").unwrap();
    }

    fn member(&mut self, of: &str, name: &str, offset: usize, bytes: usize) {
        self.equal(&format!("offsetof({of}, {name})"), offset);
        self.equal(&format!("sizeof((({of} *)0)->{name})"), bytes);
    }

    /// Returns whether the headers have it.
    fn number(&mut self, name: &str, value: usize) -> bool {
        let name = format!("ROCPROFILER_{name}");
        self.words.contains(&name).then(|| self.equal(&name, value)).is_some()
    }

    fn structures(&mut self) {
        for layout in records::LAYOUTS.iter().chain(agent::LAYOUTS) {
            for c_name in layout.c_names.iter().map(|name| format!("rocprofiler_{name}_t")) {
                if self.words.contains(&c_name) {
                    self.counts[0] += 1;
                    self.equal(&format!("sizeof({c_name})"), layout.bytes);
                    let named = layout.fields.iter().filter(|(name, ..)| !name.starts_with('_'));
                    for &(name, offset, bytes) in named {
                        self.member(&c_name, name.trim_start_matches("r#"), offset, bytes);
                    }
                }
            }
        }
    }

    fn enumerations(&mut self) {
        for (prefix, names) in numbers::ENUMERATIONS {
            for (value, name) in names.iter().enumerate() {
                self.counts[1] += usize::from(self.number(&format!("{prefix}{name}"), value));
            }
        }
        self.number("LIBRARY", numbers::LIBRARY as usize);
        self.number("SCRATCH_ALLOC_FLAG_USE_ONCE", numbers::SCRATCH_USE_ONCE as usize);
        self.number("SCRATCH_ALLOC_FLAG_ALT", numbers::SCRATCH_ALTERNATE as usize);
    }

    fn operations(&mut self) {
        for (kind, prefix, api) in APIS {
            let operations = &Numbering::Callback.domain(kind).unwrap().operations;
            for (value, operation) in operations.iter().enumerate() {
                let function = operation.name.to_str().unwrap();
                if !self.number(&format!("{prefix}_API_ID_{function}"), value) {
                    continue;
                }
                self.counts[2] += 1;
                self.counts[3] += operation.arguments.len();
                for argument in &operation.arguments {
                    let member = format!("{function}.{}", argument.name.to_str().unwrap());
                    let union = format!("rocprofiler_{api}_api_args_t");
                    self.member(&union, &member, argument.offset, argument.bytes);
                }
            }
        }
    }
}

/// Compiles the checks, and `more`, against the SDK in the first folder. Returns their counts.
fn check_against(folders: &[PathBuf], more: impl FnOnce(&mut Checks)) -> [usize; 4] {
    let compile = |source: &str, mode: &str| {
        let file = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
        std::fs::write(&file, source).unwrap();
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++17", "-w", "-D__HIP_PLATFORM_AMD__", mode]).arg(file.path());
        compiler.args(folders.iter().flat_map(|folder| [Path::new("-I"), folder]));
        run(&mut compiler).succeeded().stdout
    };
    let includes = HEADERS.map(|header| format!("#include <rocprofiler-sdk/{header}>\n"));
    let source = format!("#include <cstddef>\n{}", includes.concat());
    let expanded = compile(&source, "-E");
    let words = expanded.split(|it: char| !it.is_alphanumeric() && it != '_').map(String::from);
    let mut checks = Checks { words: words.collect(), source, counts: [0; 4] };
    checks.structures();
    checks.enumerations();
    checks.operations();
    more(&mut checks);
    compile(&checks.source, "-fsyntax-only");
    checks.counts
}

#[test]
#[ignore = "the SDK's headers are slow to fetch: `make test-full` runs this"]
fn layouts_and_numbers_are_those_of_the_sdks_headers() {
    let wheel = checkout().join(".rocm/hip-7.1");
    assert!(wheel.exists(), "the SDK's headers: run `scripts/install hip7_headers`");
    let counts = check_against(std::slice::from_ref(&wheel), |checks| {
        // The first has no `LAST`, and the wheel lacks the second.
        let has_last = |prefix: &str| !["AGENT_INFO_", "KFD_PAGE_MIGRATE_"].contains(&prefix);
        for (prefix, names) in numbers::ENUMERATIONS.iter().filter(|it| has_last(it.0)) {
            assert!(checks.number(&format!("{prefix}LAST"), names.len()), "{prefix}");
        }
        let hip = Numbering::Callback.domain(callback_kind::HIP_RUNTIME_API).unwrap();
        assert!(checks.number("HIP_RUNTIME_API_ID_LAST", hip.operations.len()));
        let parts = ["MAJOR", "MINOR", "PATCH"].iter().zip(super::VERSION);
        parts.for_each(|(part, value)| {
            checks.equal(&format!("ROCPROFILER_VERSION_{part}"), value as usize)
        });
    });
    assert_eq!(counts, [16, 159, 533, 1661]);

    if let Some(whole) = std::env::var_os("RINGTRACE_TEST_SDK_INCLUDE") {
        let folders = [whole.into(), wheel, checkout().join(".rocm/6.3.3/include")];
        let [structures, ..] = check_against(&folders, |_| {});
        let ours = records::LAYOUTS.iter().chain(agent::LAYOUTS).flat_map(|it| it.c_names);
        assert_eq!(structures, ours.count());
    }
}
