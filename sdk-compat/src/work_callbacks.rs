//! Callbacks about kernels, copies, allocations and scratch memory. All the phases of one piece of
//! work come together, from its record, so that nothing is converted in a hook.

use crate::abi::phase::{ENTER, EXIT, NONE};
use crate::abi::{AllocationData, CopyData, DispatchData, ScratchData, dispatch, scratch, sized};
use crate::convert::Source;
use crate::services::{CallbackService, Subject};
use ringtrace::View;

pub(crate) fn call(service: &CallbackService, source: Source<'_>) {
    let thread = source.record.thread().into();
    let subject = Subject { thread, correlation: source.correlation(0) };
    let operation = source.traced.operation;
    let user_data = &mut 0;
    match source.record.view() {
        View::Dispatch(kernel) => {
            let record = source.dispatch(&kernel);
            let mut data = DispatchData { dispatch_info: record.dispatch_info, ..sized() };
            service.call(subject, (dispatch::ENQUEUE, ENTER), data, user_data);
            service.call(subject, (dispatch::ENQUEUE, EXIT), data, user_data);
            data.start_timestamp = record.start_timestamp;
            data.end_timestamp = record.end_timestamp;
            service.call(subject, (dispatch::COMPLETE, NONE), data, user_data);
        }
        View::Copy(copy) => {
            let record = source.copy(&copy);
            let mut data = CopyData {
                dst_agent_id: record.dst_agent_id,
                src_agent_id: record.src_agent_id,
                bytes: record.bytes,
                dst_address: record.dst_address,
                src_address: record.src_address,
                ..sized()
            };
            service.call(subject, (operation, ENTER), data, user_data);
            data.start_timestamp = record.start_timestamp;
            data.end_timestamp = record.end_timestamp;
            service.call(subject, (operation, EXIT), data, user_data);
        }
        View::Allocation(allocation) => {
            let record = source.allocation(&allocation);
            let mut data = AllocationData {
                agent_id: record.agent_id,
                address: record.address,
                allocation_size: record.allocation_size,
                ..sized()
            };
            service.call(subject, (operation, ENTER), data, user_data);
            data.start_timestamp = record.start_timestamp;
            data.end_timestamp = record.end_timestamp;
            service.call(subject, (operation, EXIT), data, user_data);
        }
        View::Scratch(change) => {
            let record = source.scratch(&change);
            let mut data = ScratchData {
                agent_id: record.agent_id,
                queue_id: record.queue_id,
                flags: record.flags,
                // The runtime numbers its events from 1: a start and an end for each operation.
                args_kind: 2 * (operation - scratch::ALLOC) + 1,
                ..sized()
            };
            service.call(subject, (operation, ENTER), data, user_data);
            data.args_kind += 1;
            data.args[1] = record.allocation_size;
            service.call(subject, (operation, EXIT), data, user_data);
        }
        _ => {}
    }
}
