//! What XLA, Kineto and rpd rely on, and the kinds that only some clients ask for.

use ringtrace_tests::{Finished, Runtime, SoftGpu, needs_soft_gpu};

use super::{lines, scenario, warnings};

fn check(program: &str, name: &str, check: impl FnOnce(&Finished)) {
    let Some(runtime) = Runtime::rocm7() else { return };
    let finished = scenario(&runtime, &SoftGpu::new(), program, name);
    assert_eq!(warnings(&finished), [""; 0]);
    check(&finished);
}

#[test]
fn each_kernel_is_launched_inside_the_callbacks_of_its_stream() {
    check("sdk_clients.hip", "streams", |finished| {
        let events = ["CREATE 1", "CREATE 2", "CREATE 3", "CREATE 4", "DESTROY 2", "CREATE 5"];
        assert_eq!(lines(finished, "event"), events.map(|event| format!("HIP_STREAM_{event}")));
        let threads = (1..=4).map(|thread| format!("50 of {thread} under {thread}"));
        // A stream that replaces another, the default stream, and the thread's own.
        let others = ["1 of 5 under 5", "1 of 6 under 0", "1 of 7 under 6"].map(String::from);
        assert_eq!(lines(finished, "kernels"), threads.chain(others).collect::<Vec<_>>());
    });
}

#[test]
fn kernels_keep_their_streams_when_threads_share_a_queue() {
    check("sdk_clients.hip", "shared_queue", |finished| {
        let threads = [1, 2, 3, 4].map(|thread| format!("of {thread} under {thread}"));
        assert_eq!(lines(finished, "kernels"), threads);
    });
}

#[test]
fn a_kernel_gets_no_graph_from_the_thread_that_rings_for_it() {
    check("sdk_clients.hip", "graph_on_a_shared_queue", |finished| {
        let kernels = ["of 1 under 1", "of 2 under 0", "of 3 under 0", "of 4 under 0"];
        assert_eq!(lines(finished, "kernels"), kernels);
    });
}

#[test]
fn a_graphs_kernels_are_launched_inside_its_callbacks() {
    check("sdk_clients.hip", "graphs", |finished| {
        let events = ["CREATE 1", "DESTROY 1", "CREATE 2", "DESTROY 2"];
        let events = events.map(|event| format!("HIP_GRAPH_OPERATION_EXEC_{event}"));
        assert_eq!(lines(finished, "event"), events);
        let kernels = ["3 of 1 under 1", "6 of 2 under 2", "1 of 3 under 0"];
        assert_eq!(lines(finished, "kernels"), kernels);
    });
}

#[test]
fn the_ids_of_a_hundred_threads_count_up_by_one() {
    check("sdk_clients.hip", "dense_ids", |finished| {
        assert_eq!(finished.numbers("ids"), [1000, 1, 1000]);
    });
}

#[test]
fn records_come_only_at_a_flush_or_the_watermark() {
    check("sdk_clients.hip", "late_kernels", |finished| {
        assert_eq!(lines(finished, "kernels"), ["1200 of 1 under 0"]);
    });
}

#[test]
fn the_records_of_event_and_stream_calls_have_their_arguments() {
    check("sdk_clients.hip", "event_arguments", |finished| {
        let calls = [
            "hipEventRecord event stream",
            "hipStreamWaitEvent stream event flags=0",
            "hipEventSynchronize event",
            "hipStreamSynchronize stream",
        ];
        assert_eq!(lines(finished, "call"), calls);
    });
}

#[test]
fn a_range_is_one_operation_from_its_opening_to_its_close() {
    check("sdk_events.c", "ranges", |finished| {
        let events =
            ["open outer", "open shared", "open mark", "close mark", "close outer", "close shared"];
        assert_eq!(lines(finished, "event"), events);
        let records = [
            "roctxMarkA m",
            "roctxThreadRangeA o",
            "retired m",
            "retired o",
            "roctxProcessRangeA s",
            "retired s",
        ];
        assert_eq!(lines(finished, "record"), records);
    });
}

#[test]
fn a_clients_finaliser_waits_for_a_range_callback_on_another_thread() {
    check("sdk_events.c", "finalise_during_a_close", |finished| {
        assert_eq!(lines(finished, "event"), ["closed", "finalised"]);
    });
}

#[test]
fn page_migrations_are_chosen_by_their_cause() {
    needs_soft_gpu("its driver's events");
    check("sdk_events.c", "migrations", |finished| {
        let migrations = [
            "ROCPROFILER_KFD_PAGE_MIGRATE_PAGEFAULT_GPU 7f000000..7f200000 from 1 to 2 error 0",
            "ROCPROFILER_KFD_PAGE_MIGRATE_PREFETCH a000..b000 from 2 to 1 error -12",
        ];
        assert_eq!(lines(finished, "migration"), migrations);
    });
}
