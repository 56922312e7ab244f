//! The SDK's kinds and operations, and which of ringtrace's each one is.

use crate::abi::{self, buffer_kind, callback_kind, request_kind};
use crate::arguments::{self, Argument};
use crate::boundary::intern;
use ringtrace::internal::Class;
use ringtrace::{Kind, OperationInfo, operations};
use std::ffi::CStr;
use std::sync::LazyLock;

/// One thing that can be traced. The SDK numbers it differently for each service, and 0 means that
/// the service does not offer it.
pub(crate) struct Domain {
    pub(crate) buffered: u32,
    /// The buffered kind whose records carry arguments.
    pub(crate) extended: u32,
    pub(crate) callback: u32,
    pub(crate) request: u32,
    /// By the SDK's number.
    pub(crate) operations: Vec<Operation>,
    /// For calls, the API whose struct their callbacks get.
    pub(crate) api: Option<Api>,
}

#[derive(Clone, Copy)]
pub(crate) enum Api {
    Hsa,
    Hip,
    Marker,
    Rccl,
}

impl Domain {
    pub(crate) fn is_calls(&self) -> bool {
        self.api.is_some()
    }
}

pub(crate) struct Operation {
    pub(crate) name: &'static CStr,
    pub(crate) arguments: Vec<Argument>,
}

/// One of ringtrace's operations, in the SDK's terms.
#[derive(Clone, Copy)]
pub(crate) struct Traced {
    pub(crate) domain: &'static Domain,
    pub(crate) operation: u32,
}

impl Traced {
    pub(crate) fn arguments(self) -> &'static [Argument] {
        &self.domain.operations[self.operation as usize].arguments
    }
}

/// The kinds of ringtrace that the SDK's buffers and callbacks are fed from.
pub(crate) const KINDS: [Kind; 8] = [
    Kind::HSA_API,
    Kind::HIP_API,
    Kind::MARKER_API,
    Kind::RCCL_API,
    Kind::KERNEL_DISPATCH,
    Kind::MEMORY_COPY,
    Kind::MEMORY_ALLOCATION,
    Kind::SCRATCH_MEMORY,
];

/// Functions that HIP's callbacks know by another name than its table does.
const HIP_ALIASES: [(&str, &str); 2] = [
    ("hipGetDeviceProperties", "hipGetDevicePropertiesR0000"),
    ("hipChooseDeviceR0600", "hipChooseDevice"),
];

const HIP_COMPILER: [&str; 9] = [
    "__hipPopCallConfiguration",
    "__hipPushCallConfiguration",
    "__hipRegisterFatBinary",
    "__hipRegisterFunction",
    "__hipRegisterManagedVar",
    "__hipRegisterSurface",
    "__hipRegisterTexture",
    "__hipRegisterVar",
    "__hipUnregisterFatBinary",
];
const MARKER_CORE: [&str; 6] = [
    "roctxMarkA",
    "roctxRangePushA",
    "roctxRangePop",
    "roctxRangeStartA",
    "roctxRangeStop",
    "roctxGetThreadId",
];
const MARKER_CONTROL: [&str; 2] = ["roctxProfilerPause", "roctxProfilerResume"];
const MARKER_NAME: [&str; 4] =
    ["roctxNameOsThread", "roctxNameHsaAgent", "roctxNameHipDevice", "roctxNameHipStream"];

fn infos(kind: Kind) -> &'static [OperationInfo] {
    ringtrace::catalog().kind(kind).map_or(&[], |info| &info.operations)
}

/// The SDK numbers the functions of a runtime's table by their slots, and so in our order.
fn table(kind: Kind, belongs: impl Fn(&str) -> bool) -> Vec<Operation> {
    let names: Vec<_> = infos(kind).iter().map(|info| info.name.as_str()).collect();
    functions(kind, &names.into_iter().filter(|name| belongs(name)).collect::<Vec<_>>())
}

fn functions(kind: Kind, names: &[&str]) -> Vec<Operation> {
    let describe = |name: &&str| {
        let info = infos(kind).iter().find(|info| info.name == *name);
        let arguments = info.map(arguments::lay_out).unwrap_or_default();
        Operation { name: intern(name), arguments }
    };
    names.iter().map(describe).collect()
}

/// A range has the arguments of the call that opens it.
fn ranges() -> Vec<Operation> {
    let calls = ["roctxMarkA", "roctxRangePushA", "roctxRangeStartA", "roctxGetThreadId"];
    let mut operations = functions(Kind::MARKER_API, &calls);
    operations[1].name = c"roctxThreadRangeA";
    operations[2].name = c"roctxProcessRangeA";
    operations
}

fn members(prefix: &str, names: &[&str]) -> Vec<Operation> {
    let describe =
        |name| Operation { name: intern(&format!("{prefix}{name}")), arguments: Vec::new() };
    names.iter().map(describe).collect()
}

static DOMAINS: LazyLock<Vec<Domain>> = LazyLock::new(|| {
    macro_rules! domain {
        ($name:ident $(and $extended:ident)?, $api:expr, $operations:expr) => {
            Domain {
                buffered: buffer_kind::$name,
                extended: 0 $(+ buffer_kind::$extended)?,
                callback: callback_kind::$name,
                request: request_kind::$name,
                operations: $operations,
                api: $api,
            }
        };
    }
    macro_rules! members {
        ($module:ident) => {
            members(abi::$module::PREFIX, abi::$module::NAMES)
        };
    }
    let hsa = |prefixes: &[&str], has: bool| {
        table(Kind::HSA_API, |name| prefixes.iter().any(|it| name.starts_with(it)) == has)
    };
    let is_in_hips_table = |name: &str| {
        !HIP_COMPILER.contains(&name) && HIP_ALIASES.iter().all(|(alias, _)| *alias != name)
    };
    let none = || Domain {
        buffered: 0,
        extended: 0,
        callback: 0,
        request: 0,
        operations: vec![],
        api: None,
    };
    vec![
        domain!(HSA_CORE_API, Some(Api::Hsa), hsa(&["hsa_amd_", "hsa_ext_"], false)),
        domain!(HSA_AMD_EXT_API, Some(Api::Hsa), hsa(&["hsa_amd_"], true)),
        domain!(
            HSA_IMAGE_EXT_API,
            Some(Api::Hsa),
            hsa(&["hsa_ext_image_", "hsa_ext_sampler_"], true)
        ),
        domain!(HSA_FINALIZE_EXT_API, Some(Api::Hsa), hsa(&["hsa_ext_program_"], true)),
        domain!(HIP_RUNTIME_API and HIP_RUNTIME_API_EXT, Some(Api::Hip), table(Kind::HIP_API, is_in_hips_table)),
        domain!(HIP_COMPILER_API and HIP_COMPILER_API_EXT, Some(Api::Hip), functions(Kind::HIP_API, &HIP_COMPILER)),
        domain!(MARKER_CORE_API, Some(Api::Marker), functions(Kind::MARKER_API, &MARKER_CORE)),
        domain!(
            MARKER_CONTROL_API,
            Some(Api::Marker),
            functions(Kind::MARKER_API, &MARKER_CONTROL)
        ),
        domain!(MARKER_NAME_API, Some(Api::Marker), functions(Kind::MARKER_API, &MARKER_NAME)),
        domain!(RCCL_API, Some(Api::Rccl), table(Kind::RCCL_API, |_| true)),
        domain!(KERNEL_DISPATCH, None, members!(dispatch)),
        domain!(MEMORY_COPY, None, members!(copy)),
        domain!(MEMORY_ALLOCATION, None, members!(allocation)),
        domain!(SCRATCH_MEMORY, None, members!(scratch)),
        Domain {
            callback: callback_kind::CODE_OBJECT,
            operations: members!(code_object),
            ..none()
        },
        Domain { buffered: buffer_kind::CORRELATION_ID_RETIREMENT, ..none() },
        Domain {
            buffered: buffer_kind::KFD_PAGE_MIGRATE,
            // Only these have the prefix in their names.
            operations: members("ROCPROFILER_KFD_PAGE_MIGRATE_", abi::page_migrate::NAMES),
            ..none()
        },
        Domain { callback: callback_kind::HIP_STREAM, operations: members!(hip_stream), ..none() },
        Domain { callback: abi::hip_graph::KIND, operations: members!(hip_graph), ..none() },
        domain!(MARKER_CORE_RANGE_API, None, ranges()),
    ]
});

/// The SDK's name for one of our operations. `None` for a class that we do not serve.
fn sdk_name(kind: Kind, number: u16, name: &str) -> Option<String> {
    Some(match kind.class() {
        Class::Kernel => format!("{}{name}", abi::dispatch::PREFIX),
        Class::Copy => format!("{}{name}", abi::copy::PREFIX),
        Class::Allocation => format!("{}{name}", abi::allocation::PREFIX),
        Class::Scratch if number == operations::scratch::ALLOCATE => {
            format!("{}ALLOC", abi::scratch::PREFIX)
        }
        Class::Scratch => format!("{}{name}", abi::scratch::PREFIX),
        Class::Call | Class::Marker => {
            HIP_ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |it| it.1).into()
        }
        Class::Submit
        | Class::Migration
        | Class::CodeObject
        | Class::Counter
        | Class::ThreadTrace
        | Class::Event
        | Class::Other => return None,
    })
}

/// By our kind, then by our operation.
static TRANSLATIONS: LazyLock<Vec<Vec<Option<Traced>>>> = LazyLock::new(|| {
    let mut by_name = std::collections::HashMap::new();
    for domain in DOMAINS.iter() {
        for (known, operation) in domain.operations.iter().zip(0..) {
            // The ranges repeat two names, which mean the calls.
            by_name.entry(known.name.to_bytes()).or_insert(Traced { domain, operation });
        }
    }
    let of_kind = |kind| {
        let named = infos(kind).iter().zip(0..).map(|(info, at)| sdk_name(kind, at, &info.name));
        named.map(|name| by_name.get(name?.as_bytes()).copied()).collect()
    };
    let last = KINDS.iter().map(|kind| kind.0).max().unwrap_or(0);
    (0..=last).map(Kind).map(of_kind).collect()
});

#[inline]
pub(crate) fn translate(kind: Kind, operation: u16) -> Option<Traced> {
    *TRANSLATIONS.get(usize::from(kind.0))?.get(usize::from(operation))?
}

/// Our numbers for the operations of `kind` that are `wanted`.
pub(crate) fn select(kind: Kind, wanted: impl Fn(Traced) -> bool) -> Vec<u16> {
    (0..infos(kind).len() as u16).filter(|&at| translate(kind, at).is_some_and(&wanted)).collect()
}

/// One of the SDK's three numberings of the kinds.
#[derive(Clone, Copy)]
pub(crate) enum Numbering {
    Buffered,
    Callback,
    Request,
}

impl Numbering {
    pub(crate) fn names(self) -> &'static [&'static str] {
        match self {
            Self::Buffered => buffer_kind::NAMES,
            Self::Callback => callback_kind::NAMES,
            Self::Request => request_kind::NAMES,
        }
    }

    /// This also knows a kind that is not listed.
    pub(crate) fn name(self, kind: u32) -> Option<&'static str> {
        match self {
            Self::Callback if kind == abi::hip_graph::KIND => Some(abi::hip_graph::KIND_NAME),
            _ => self.names().get(kind as usize).copied(),
        }
    }

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Buffered => buffer_kind::PREFIX,
            Self::Callback => callback_kind::PREFIX,
            Self::Request => request_kind::PREFIX,
        }
    }

    /// `None` for a kind that we do not trace.
    pub(crate) fn domain(self, kind: u32) -> Option<&'static Domain> {
        let has_it = |domain: &&Domain| match self {
            Self::Buffered => [domain.buffered, domain.extended].contains(&kind),
            Self::Callback => domain.callback == kind,
            Self::Request => domain.request == kind,
        };
        DOMAINS.iter().find(has_it).filter(|_| kind != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_of_ours_has_a_number_in_the_sdk() {
        for kind in KINDS {
            let omitted = usize::from(kind == Kind::MEMORY_COPY);
            assert_eq!(select(kind, |_| true).len() + omitted, infos(kind).len(), "{kind:?}");
        }
        // Only copies by kernels have this direction, and the SDK reports none of those.
        assert!(translate(Kind::MEMORY_COPY, operations::copy::UNKNOWN).is_none());
        let free = translate(Kind::MEMORY_ALLOCATION, operations::allocation::FREE).unwrap();
        assert_eq!((free.domain.buffered, free.operation), (16, 3));
    }
}
