//! Buffered records, and their external ids.

use ringtrace_tests::{Runtime, SoftGpu, count, needs_soft_gpu, on_each_runtime};

use super::{lines, scenario, warnings};

const PROGRAM: &str = "sdk_records.c";

on_each_runtime! {
    fn each_kind_reaches_its_buffer_with_its_values(runtime) {
        let gpu = SoftGpu::new().kernel_ns(10_000).workgroup_ns(1000);
        let finished = scenario(runtime, &gpu, PROGRAM, "everything");
        let mut kernels = lines(&finished, "kernel");
        kernels.sort();
        assert_eq!(kernels, ["1 11", "2 12", "3 13"]);
        let calls = ["7 hsa_queue_create", "14 hsa_amd_memory_pool_free", "0 roctxMarkA"];
        assert_eq!(lines(&finished, "call"), calls);
        assert_eq!(warnings(&finished), [""; 0]);
    }

    fn a_context_gets_the_kernels_launched_while_it_ran(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "windows");
        let mut seen = lines(&finished, "workgroups");
        seen.sort();
        assert_eq!(seen, ["2", "4"]);
    }

    fn each_context_has_its_own_external_ids(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "external");
        // A kernel, a copy and a call under pushed ids; then a kernel and a copy under requests.
        let expected = ["0 0 0 and 1001 0", "70 70 70 and 4001 0", "71 71 71 and 7001 90"];
        assert_eq!(lines(&finished, "ids"), expected);
        let [warning] = warnings(&finished)[..] else { panic!("{finished}") };
        assert!(warning.contains("only for the first context that does"));
    }

    fn lossless_buffers_lose_nothing_and_take_turns(runtime) {
        let calls = count(50_000, 5_000_000);
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, &format!("lossless {calls}"));
        assert_eq!(finished.numbers("records"), [2 * 4 * calls as u64, 0]);
    }

    fn a_discarding_buffer_counts_what_it_drops(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "discard 1000");
        // Its ring holds 128, and one more call follows.
        assert_eq!(finished.numbers("records"), [128 + 1, 1000 - 128]);
    }

    fn a_callback_that_a_flush_runs_may_make_traced_calls(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "calls_in_a_flush 2000");
        assert_eq!(finished.numbers("retired"), [1 + 2000]);
    }

    fn such_a_callback_may_stop_a_context_whose_hook_waits_for_it(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "stop_in_a_flush 1024");
        assert_eq!(finished.numbers("retired"), [1 + 1024]);
    }

    fn a_client_that_cannot_be_flushed_at_its_end_is_warned(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "finalised_in_a_callback");
        let [warning] = warnings(&finished)[..] else { panic!("{finished}") };
        assert!(warning.contains("finalised inside a callback"));
    }
}

#[test]
fn scratch_is_granted_and_taken_back() {
    needs_soft_gpu("its scratch slots");
    let Some(runtime) = Runtime::rocm6() else { return };
    let finished = scenario(&runtime, &SoftGpu::new(), PROGRAM, "scratch");
    // 16 KiB for each of 64 lanes, in each of the GPU's 256 scratch slots, for one use.
    let expected = ["SCRATCH_MEMORY_ALLOC 1 268435456", "SCRATCH_MEMORY_FREE 1 0"];
    assert_eq!(lines(&finished, "scratch"), expected);
    let steps = ["1 phase 1 0", "2 phase 2 268435456", "3 phase 1 0", "4 phase 2 0"];
    assert_eq!(lines(&finished, "step"), steps, "its callbacks");
}
