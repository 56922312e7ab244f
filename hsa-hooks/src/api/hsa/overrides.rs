//! What each hooked function does. It is the real one, unless a name below shadows it.
//!
//! Each is as unsafe as the C function of its name, and only that function's wrapper calls it. A
//! `SAFETY` comment that says *the program's own call* means that the real function gets, once, the
//! arguments that it would have got without us.

pub(crate) use crate::real::*;

pub(crate) use crate::api::hip::hsa_init;
pub(crate) use crate::code_objects::{
    hsa_executable_destroy, hsa_executable_freeze, hsa_executable_load_agent_code_object,
    hsa_executable_load_code_object, hsa_executable_load_program_code_object,
};
pub(crate) use crate::dispatch::copies::batch::hsa_amd_memory_async_batch_copy;
pub(crate) use crate::dispatch::copies::calls::{
    hsa_amd_memory_async_copy, hsa_amd_memory_async_copy_on_engine, hsa_amd_memory_async_copy_rect,
    hsa_amd_profiling_async_copy_enable, hsa_amd_profiling_get_async_copy_time,
    hsa_amd_svm_discard_and_prefetch_batch_async, hsa_amd_svm_discard_batch_async,
    hsa_amd_svm_prefetch_async,
};
pub(crate) use crate::dispatch::described_queues::hsa_amd_queue_create;
pub(crate) use crate::dispatch::doorbells::{
    hsa_signal_silent_store_relaxed, hsa_signal_silent_store_screlease, hsa_signal_store_relaxed,
    hsa_signal_store_screlease,
};
pub(crate) use crate::dispatch::indices::{
    hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacq_screl,
    hsa_queue_add_write_index_scacquire, hsa_queue_add_write_index_screlease,
    hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_scacq_screl,
    hsa_queue_cas_write_index_scacquire, hsa_queue_cas_write_index_screlease,
    hsa_queue_load_read_index_scacquire, hsa_queue_load_write_index_relaxed,
    hsa_queue_load_write_index_scacquire, hsa_queue_store_write_index_relaxed,
    hsa_queue_store_write_index_screlease,
};
pub(crate) use crate::dispatch::internal_queues::hsa_amd_runtime_queue_create_register;
pub(crate) use crate::dispatch::queue_calls::{
    hsa_amd_profiling_set_profiler_enabled, hsa_amd_queue_cu_set_mask, hsa_amd_queue_set_priority,
    hsa_queue_inactivate,
};
pub(crate) use crate::dispatch::queue_creation::{
    hsa_amd_queue_intercept_create, hsa_amd_queue_intercept_register, hsa_queue_create,
    hsa_system_get_info,
};
pub(crate) use crate::dispatch::signal_calls::{
    hsa_amd_ipc_signal_attach, hsa_amd_ipc_signal_create, hsa_amd_profiling_get_dispatch_time,
    hsa_amd_signal_value_pointer, hsa_amd_signal_wait_all, hsa_amd_signal_wait_any,
    hsa_signal_and_relaxed, hsa_signal_and_scacq_screl, hsa_signal_and_scacquire,
    hsa_signal_and_screlease, hsa_signal_cas_relaxed, hsa_signal_cas_scacq_screl,
    hsa_signal_cas_scacquire, hsa_signal_cas_screlease, hsa_signal_destroy,
    hsa_signal_exchange_relaxed, hsa_signal_exchange_scacq_screl, hsa_signal_exchange_scacquire,
    hsa_signal_exchange_screlease, hsa_signal_group_wait_any_relaxed,
    hsa_signal_group_wait_any_scacquire, hsa_signal_load_scacquire, hsa_signal_or_relaxed,
    hsa_signal_or_scacq_screl, hsa_signal_or_scacquire, hsa_signal_or_screlease,
    hsa_signal_wait_relaxed, hsa_signal_wait_scacquire, hsa_signal_xor_relaxed,
    hsa_signal_xor_scacq_screl, hsa_signal_xor_scacquire, hsa_signal_xor_screlease,
};
pub(crate) use crate::memory::allocations::{
    hsa_amd_memory_pool_allocate, hsa_amd_memory_pool_free, hsa_amd_vmem_handle_create,
    hsa_amd_vmem_handle_release, hsa_amd_vmem_retain_alloc_handle, hsa_memory_allocate,
    hsa_memory_free,
};
pub(crate) use crate::profiling::hsa_queue_destroy;
pub(crate) use crate::shutdown::hsa_shut_down;

use crate::api::hip::late_reports;
use crate::dispatch::{indices, queue_calls, signal_calls};
use crate::rocm5::hip52_workarounds;
use ringtrace_aql::abi::{Ptr, QueuePtr, Signal, Status};

// In these two the work for HIP 5.2 is apart, so that other programs' calls build no stack frame.

#[inline(always)]
pub(crate) unsafe fn hsa_queue_load_read_index_relaxed(queue: QueuePtr) -> u64 {
    #[cold]
    unsafe extern "C-unwind" fn for_hip52(queue: QueuePtr) -> u64 {
        // SAFETY: the program's own call, on a live queue.
        unsafe {
            let index = indices::hsa_queue_load_read_index_relaxed(queue);
            hip52_workarounds::lagging_read_index(index, queue_calls::error_callback(queue))
        }
    }
    // SAFETY: the program's own call, on a live queue.
    unsafe {
        if hip52_workarounds::are_on() {
            for_hip52(queue)
        } else {
            indices::hsa_queue_load_read_index_relaxed(queue)
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn hsa_signal_load_relaxed(signal: Signal) -> i64 {
    #[cold]
    unsafe extern "C-unwind" fn for_hip52(signal: Signal) -> i64 {
        // SAFETY: the program's own call.
        hip52_workarounds::shown_value(signal, unsafe {
            signal_calls::hsa_signal_load_relaxed(signal)
        })
    }
    // SAFETY: the program's own call.
    unsafe {
        if hip52_workarounds::are_on() {
            for_hip52(signal)
        } else {
            signal_calls::hsa_signal_load_relaxed(signal)
        }
    }
}

pub(crate) unsafe fn hsa_amd_signal_async_handler(
    signal: Signal,
    condition: u32,
    value: i64,
    function: Ptr,
    argument: Ptr,
) -> Status {
    // SAFETY: these are the program's own arguments, and only one of the two registers them.
    unsafe {
        match hip52_workarounds::register_host_callback(
            signal, condition, value, function, argument,
        ) {
            Some(status) => status,
            None => late_reports::register_handler(signal, condition, value, function, argument),
        }
    }
}
