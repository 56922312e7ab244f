//! The APIs whose calls are traced.

pub(crate) mod hip;
pub(crate) mod hsa;
pub mod roctx;

use hsa::wrappers;
use ringtrace_aql::abi::table::FUNCTIONS;
use ringtrace_core::Kind;
use ringtrace_core::catalog::OperationInfo;
use ringtrace_core::kind::api_domain;
use std::sync::Once;

/// Puts the runtimes' function names in the catalog. It needs no runtime.
#[inline]
pub fn declare_kinds() {
    static DECLARED: Once = Once::new();
    DECLARED.call_once(|| {
        let mut hsa = api_domain(Kind::HSA_API, Vec::new());
        for (function, &types) in FUNCTIONS.iter().zip(wrappers::ARGUMENT_TYPES) {
            let mut operation = OperationInfo::named(function.name);
            operation.arguments = function.arguments.into();
            operation.argument_types = types.into();
            hsa.operations.push(operation);
        }
        ringtrace_core::declare(hsa);
        ringtrace_core::declare(hip::kind());
    });
}
