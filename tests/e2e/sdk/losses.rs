//! Work whose record never comes leaves nothing behind.

use super::scenario;
use ringtrace_tests::{Runtime, SoftGpu};

#[test]
fn failed_allocations_and_dropped_records_leak_nothing_and_their_ids_retire() {
    let Some(runtime) = Runtime::system() else { return };
    for name in ["allocations", "kernels"] {
        let gpu = SoftGpu::new().kernel_ns(0).workgroup_ns(0);
        let finished = scenario(&runtime, &gpu, "sdk_losses.c", name);
        assert_ne!(finished.numbers("dropped"), [0], "{finished}");
        // The smallest entry has 16 bytes. Tables that grow to their peak have a share too.
        assert!(finished.numbers("bytes_each")[0] < 12, "{finished}");
        assert_eq!(finished.numbers("unretired"), [0], "{finished}");
    }
}
