//! One service for the whole process, however many copies of this crate it holds.
//!
//! Each Rust tool, each of our own libraries and each program that links the crate has a *copy* of
//! it. The copies [elect](election) one as the *host*. Only the host hooks the runtime and keeps
//! contexts, buffers and ids. The others are *guests*, which call it through its [`Service`], a table
//! of C functions: the copies may come from different compilers, and have different allocators.
//!
//! A guest keeps its own catalog and its own registry of code objects the same as the host's, so
//! that it reads records and executables with its own code.

pub(crate) mod abi;
pub(crate) mod callbacks;
pub(crate) mod election;
pub(crate) mod service;

use abi::{Borrowed, Closure};
use ringtrace_core::KeepErrno;
use service::{OWN, Service};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Null until this copy's first use. Then the host's table, which stays loaded.
static HOST: AtomicPtr<Service> = AtomicPtr::new(ptr::null_mut());

/// The host's table, which may be our own.
#[inline]
pub(crate) fn service() -> &'static Service {
    // SAFETY: the host's library is never unloaded. The acquire pairs with the release in `join`.
    unsafe { HOST.load(Acquire).as_ref() }.unwrap_or_else(join)
}

/// The host's table, if this copy is a guest.
#[inline]
pub(crate) fn other_host() -> Option<&'static Service> {
    Some(service()).filter(|&host| !ptr::eq(host, &OWN))
}

/// It takes no lock, since it may wait for the dynamic loader's. Threads that come together all do
/// the same, which is harmless.
#[cold]
fn join() -> &'static Service {
    let _errno = KeepErrno::save();
    ringtrace_hsa_hooks::declare_kinds();
    ringtrace_core::pin_library();
    let host = election::elect();
    if !ptr::eq(host, &OWN) {
        follow_catalog(host);
        let _ = host.on_fork_child(Closure::new(move |_: &mut ()| follow_catalog(host)));
    }
    // Pairs with the acquire in `service`: a guest's catalog is whole.
    HOST.store(ptr::from_ref(host).cast_mut(), Release);
    host
}

/// This context is older than any of the tool's own, so its callback comes before theirs.
fn follow_catalog(host: &'static Service) {
    let update = move || {
        ringtrace_core::mirror_catalog(|seen| {
            let mut new = Vec::new();
            let mut decode = |bytes: &[u8]| new = ringtrace_trace::decode_definitions(bytes);
            let _ = host.definitions(seen, Borrowed::new(&mut decode));
            new
        });
    };
    // None of these can fail for a context that is new.
    let _ = host.create_context().and_then(|context| {
        host.add_watcher(context, Closure::new(move |_: &mut ()| update()))?;
        host.outlive_exit(context)?;
        host.start(context)
    });
    update();
}

/// Runs `work` so that the host traces none of its runtime calls, if this copy is a guest.
pub(crate) fn untraced_by_host<R>(work: impl FnOnce() -> R) -> R {
    let Some(host) = other_host() else { return work() };
    let mut work = Some(work);
    let mut result = None;
    let mut run = |_: &[u8]| result = work.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
    let _ = host.run_untraced(Borrowed::new(&mut run));
    result.expect("the host runs it once").unwrap_or_else(|panic| resume_unwind(panic))
}
