//! What we do not serve. The functions exist so that a client that links them still loads.

use crate::abi::{Status, status};
use crate::boundary::{Outcome, entry};
use crate::domain::{Domain, Numbering};
use std::ffi::c_void;

/// Warns once of `what`, and gives the status for it.
pub(crate) fn refuse(what: &str) -> Status {
    ringtrace::warn(&format!(
        "{what} is not implemented by ringtrace's librocprofiler-sdk. To use it, run the \
         program with AMD's library"
    ));
    status::ERROR_NOT_IMPLEMENTED
}

/// The domain of a kind that a client asks for. It warns of one that we do not trace.
pub(crate) fn supported_domain(numbering: Numbering, kind: u32) -> Outcome<&'static Domain> {
    if let Some(domain) = numbering.domain(kind) {
        return Ok(domain);
    }
    if kind == 0 {
        return Err(status::ERROR_KIND_NOT_FOUND);
    }
    let prefix = numbering.prefix();
    if let Some(name) = numbering.names().get(kind as usize) {
        return Err(refuse(&format!("ROCPROFILER_{prefix}{name}")));
    }
    // It may be a kind of a later release.
    refuse(&format!("kind {kind} of ROCPROFILER_{prefix}*"));
    Err(status::ERROR_KIND_NOT_FOUND)
}

/// The caller pops its own arguments, so one signature serves all.
macro_rules! refused {
    (statuses { $($with_status:ident)* } pointers { $($with_pointer:ident)* }) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $with_status() -> Status {
            entry(|| Err(refuse(stringify!($with_status))))
        })*
        $(#[unsafe(no_mangle)]
        extern "C" fn $with_pointer() -> *const c_void {
            entry(|| Err(refuse(stringify!($with_pointer))));
            std::ptr::null()
        })*
    };
}

refused! {
    statuses {
        rocprofiler_at_intercept_table_registration
        rocprofiler_configure_buffer_dispatch_counting_service
        rocprofiler_configure_callback_dispatch_counting_service
        rocprofiler_configure_device_counting_service
        rocprofiler_configure_device_thread_trace_service
        rocprofiler_configure_dispatch_thread_trace_service
        rocprofiler_configure_pc_sampling_service
        rocprofiler_configure_spm_service
        rocprofiler_create_counter
        rocprofiler_create_counter_config
        rocprofiler_destroy_context
        rocprofiler_destroy_counter_config
        rocprofiler_iterate_agent_supported_counters
        rocprofiler_iterate_counter_dimensions
        rocprofiler_load_counter_definition
        rocprofiler_ompt_is_finalized
        rocprofiler_ompt_is_initialized
        rocprofiler_query_counter_info
        rocprofiler_query_counter_instance_count
        rocprofiler_query_intercept_table_name
        rocprofiler_query_pc_sampling_agent_configurations
        rocprofiler_query_record_counter_id
        rocprofiler_query_record_dimension_position
        rocprofiler_sample_device_counting_service
        rocprofiler_thread_trace_decoder_codeobj_load
        rocprofiler_thread_trace_decoder_codeobj_unload
        rocprofiler_thread_trace_decoder_create
        rocprofiler_thread_trace_decoder_destroy
        rocprofiler_trace_decode
    }
    pointers {
        rocprofiler_get_pc_sampling_instruction_not_issued_reason_name
        rocprofiler_get_pc_sampling_instruction_type_name
        rocprofiler_ompt_start_tool
        rocprofiler_thread_trace_decoder_info_string
    }
}
