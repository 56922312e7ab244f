//! The APIs whose calls are traced.

pub(crate) mod hip;
pub(crate) mod hsa;
mod library;
pub(crate) mod rccl;
pub mod roctx;

use hsa::wrappers;
use ringtrace_aql::abi::table::FUNCTIONS;
use ringtrace_core::catalog::OperationInfo;
use ringtrace_core::kind::api_domain;
use ringtrace_core::{KeepErrno, Kind, catch_panic};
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
        ringtrace_core::declare(rccl::kind());
    });
}

/// Hooks the library that holds `address`, if it is one that may hand over no table.
///
/// It is for `__gmon_start__`, which each library's `_init` calls if anybody defines it. That is
/// how we learn of one that is opened at run time before its first call, without standing in for
/// `dlopen` or `dlsym`, whose answers depend on who calls them.
///
/// If another copy of ringtrace holds the hooks, `forward` tells that one and returns true.
pub fn library_loaded(address: usize, start: fn(), forward: fn(usize) -> bool) {
    let _errno = KeepErrno::save();
    catch_panic(|| {
        roctx::library_loaded(address, start, forward);
        rccl::library_loaded(address, start, forward);
    });
}
