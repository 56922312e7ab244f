//! What clients are given: buffered records, callbacks' payloads, and their own registration.

structures! {
    ClientId = "client_id" {
        size: u64,
        name: u64,
        handle: u32,
        _padding: u32,
    }
    ConfigureResult = "tool_configure_result" {
        size: u64,
        initialize: u64,
        finalize: u64,
        tool_data: u64,
    }
    Correlation = "correlation_id" {
        internal: u64,
        external: u64,
        ancestor: u64,
    }
    AsyncCorrelation = "async_correlation_id" {
        internal: u64,
        external: u64,
    }
    Header = "record_header" {
        category: u32,
        kind: u32,
        payload: u64,
    }
    DispatchInfo = "kernel_dispatch_info" {
        size: u64,
        agent_id: u64,
        queue_id: u64,
        kernel_id: u64,
        dispatch_id: u64,
        private_segment_size: u32,
        group_segment_size: u32,
        workgroup_size: [u32; 3],
        grid_size: [u32; 3],
        reserved_padding: [u64; 7],
    }

    CallRecord = "buffer_tracing_hsa_api_record" | "buffer_tracing_hip_api_record"
        | "buffer_tracing_marker_api_record" {
        size: u64,
        kind: u32,
        operation: u32,
        correlation_id: Correlation,
        start_timestamp: u64,
        end_timestamp: u64,
        thread_id: u64,
    }
    /// A HIP call with its arguments. It begins as a [`CallRecord`] does.
    ExtendedCallRecord = "buffer_tracing_hip_api_ext_record" {
        _call: CallRecord,
        args: [u64; 11],
        retval: [u64; 3],
    }
    DispatchRecord = "buffer_tracing_kernel_dispatch_record" {
        size: u64,
        kind: u32,
        operation: u32,
        correlation_id: AsyncCorrelation,
        thread_id: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dispatch_info: DispatchInfo,
    }
    CopyRecord = "buffer_tracing_memory_copy_record" {
        size: u64,
        kind: u32,
        operation: u32,
        correlation_id: AsyncCorrelation,
        thread_id: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dst_agent_id: u64,
        src_agent_id: u64,
        bytes: u64,
        dst_address: u64,
        src_address: u64,
    }
    AllocationRecord = "buffer_tracing_memory_allocation_record" {
        size: u64,
        kind: u32,
        operation: u32,
        correlation_id: Correlation,
        thread_id: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        agent_id: u64,
        address: u64,
        allocation_size: u64,
    }
    ScratchRecord = "buffer_tracing_scratch_memory_record" {
        size: u64,
        kind: u32,
        operation: u32,
        correlation_id: Correlation,
        agent_id: u64,
        queue_id: u64,
        thread_id: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        flags: u32,
        _padding: u32,
        allocation_size: u64,
    }
    MigrationRecord = "buffer_tracing_kfd_page_migrate_record" {
        size: u64,
        kind: u32,
        operation: u32,
        start_timestamp: u64,
        end_timestamp: u64,
        pid: u32,
        _padding: u32,
        start_address: u64,
        end_address: u64,
        src_agent: u64,
        dst_agent: u64,
        prefetch_agent: u64,
        preferred_agent: u64,
        error_code: i32,
        _end_padding: u32,
    }
    RetirementRecord = "buffer_tracing_correlation_id_retirement_record" {
        size: u64,
        kind: u32,
        _padding: u32,
        timestamp: u64,
        internal_correlation_id: u64,
    }

    CallbackRecord = "callback_tracing_record" {
        context_id: u64,
        thread_id: u64,
        correlation_id: Correlation,
        kind: u32,
        operation: u32,
        phase: u32,
        _padding: u32,
        payload: u64,
    }
    HsaCallData = "callback_tracing_hsa_api_data" {
        size: u64,
        args: [u64; 24],
        retval: u64,
    }
    HipCallData = "callback_tracing_hip_api_data" {
        size: u64,
        args: [u64; 11],
        retval: [u64; 3],
    }
    RcclCallData = "callback_tracing_rccl_api_data" {
        size: u64,
        args: [u64; 19],
        retval: u64,
    }
    MarkerCallData = "callback_tracing_marker_api_data" {
        size: u64,
        args: [u64; 2],
        retval: u64,
    }
    /// The payload about an executable graph has the same layout.
    StreamData = "callback_tracing_hip_stream_data" {
        size: u64,
        stream_id: u64,
        stream_value: u64,
    }
    DispatchData = "callback_tracing_kernel_dispatch_data" {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dispatch_info: DispatchInfo,
    }
    CopyData = "callback_tracing_memory_copy_data" {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dst_agent_id: u64,
        src_agent_id: u64,
        bytes: u64,
        dst_address: u64,
        src_address: u64,
    }
    AllocationData = "callback_tracing_memory_allocation_data" {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        agent_id: u64,
        address: u64,
        allocation_size: u64,
    }
    ScratchData = "callback_tracing_scratch_memory_data" {
        size: u64,
        agent_id: u64,
        queue_id: u64,
        flags: u32,
        args_kind: u32,
        args: [u64; 3],
    }
    LoadData = "callback_tracing_code_object_load_data" {
        size: u64,
        code_object_id: u64,
        agent_id: u64,
        hsa_agent: u64,
        uri: u64,
        load_base: u64,
        load_size: u64,
        load_delta: i64,
        storage_type: u32,
        _padding: u32,
        memory_base: u64,
        memory_size: u64,
    }
    SymbolData = "callback_tracing_code_object_kernel_symbol_register_data" {
        size: u64,
        kernel_id: u64,
        code_object_id: u64,
        kernel_name: u64,
        kernel_object: u64,
        kernarg_segment_size: u32,
        kernarg_segment_alignment: u32,
        group_segment_size: u32,
        private_segment_size: u32,
        sgpr_count: u32,
        arch_vgpr_count: u32,
        accum_vgpr_count: u32,
        _padding: u32,
        kernel_code_entry_byte_offset: i64,
        kernel_address: u64,
    }
}
