//! The structs keep the layouts of the first release. The numbers are a C compiler's, for its header.

use super::buffer::*;
use super::call::*;
use super::code_object::*;
use super::custom::*;
use super::dispatch::*;
use super::marker::*;
use super::memory::*;
use super::profile::*;
use super::profile_choice::*;
use super::record::*;
use super::registry::*;
use std::mem::offset_of;

/// Takes each struct's released size and the offset of its last released field, and then the first
/// field that has been added since. That one must not lie in the old padding: an older library
/// counts the padding among the bytes that it has filled.
macro_rules! released {
    ($($name:ident: $bytes:literal, $last:ident at $offset:literal $(, then $added:ident)?;)*) => {$(
        assert_eq!(offset_of!($name, $last), $offset, stringify!($name));
        let end = [$(offset_of!($name, $added),)? size_of::<$name>()][0];
        assert_eq!(end, $bytes, stringify!($name));
    )*};
}

#[test]
fn released_structs_grow_only_past_their_old_size() {
    released! {
        ringtrace_agent_t: 48, simulated at 40;
        ringtrace_allocation_t: 40, stream at 36;
        ringtrace_api_call_t: 56, has_result at 48;
        ringtrace_buffer_options_t: 48, own_thread at 44;
        ringtrace_buffer_stats_t: 32, rings at 24, then rings_without_file;
        ringtrace_call_t: 88, user_data at 80, then parent;
        ringtrace_code_object_load_t: 88, agent at 84;
        ringtrace_copy_t: 88, timed at 84, then by_kernel;
        ringtrace_counter_value_t: 48, instance_names at 40, then doubt;
        ringtrace_dispatch_t: 128, signal_moved at 125;
        ringtrace_elf_t: 24, length at 16;
        ringtrace_executable_t: 32, code_objects at 24;
        ringtrace_kernel_symbol_t: 72, scratch_bytes at 68;
        ringtrace_loaded_code_object_t: 96, is_file_backed at 88;
        ringtrace_marker_t: 56, truncated at 48;
        ringtrace_migration_t: 80, incomplete at 74;
        ringtrace_record_t: 120, repaired at 112;
        ringtrace_scratch_t: 32, alternate at 25;
        ringtrace_span_t: 64, internal at 0;
        ringtrace_thread_trace_options_t: 32, simd at 28;
        ringtrace_thread_trace_t: 48, buffer_full at 44;
    }
}
