//! Typed views of records, with their names looked up and their times converted. `table.rs` declares
//! their fields, and their methods are here.

use crate::Record;
use crate::operations::{marker, migration};
pub use crate::record::Times;
pub use crate::table::View;
pub use crate::table::views::*;
use std::borrow::Cow;

impl<'a> ApiCall<'a> {
    /// The names and values of the arguments that the record keeps.
    pub fn arguments(&self) -> impl Iterator<Item = (&'a str, u64)> + use<'a> {
        let values = self.values.chunks_exact(8).map(bytemuck::pod_read_unaligned);
        self.names.iter().map(String::as_str).zip(values)
    }

    /// Those values alone, where they lie in the record.
    pub fn values(&self) -> &'a [u64] {
        bytemuck::try_cast_slice(self.values).unwrap_or_default()
    }
}

impl<'a> Marker<'a> {
    /// The message, with U+FFFD for whatever is not UTF-8.
    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.message)
    }
}

impl<'a> CounterValue<'a> {
    /// Why the value may be wrong, as when the GPU could not be locked for profiling.
    pub fn doubt(&self) -> Option<&'a str> {
        self.counter.map(|counter| counter.doubt.as_str()).filter(|doubt| !doubt.is_empty())
    }

    /// The name and value of each of the counter's instances.
    pub fn instances(&self) -> impl Iterator<Item = (&'a str, f64)> + use<'a> {
        let names = self.counter.map_or(&[][..], |counter| &counter.instances);
        let values = self.values.chunks_exact(8).map(bytemuck::pod_read_unaligned);
        names.iter().map(String::as_str).chain(std::iter::repeat("")).zip(values)
    }

    /// Those values alone, where they lie in the record.
    pub fn values(&self) -> &'a [f64] {
        bytemuck::try_cast_slice(self.values).unwrap_or_default()
    }
}

impl Record<'_> {
    /// For a marker.
    #[inline]
    pub(crate) fn opens_or_closes_range(&self) -> bool {
        use marker::{RANGE_POP, RANGE_PUSH, RANGE_START, RANGE_STOP};
        matches!(self.operation(), RANGE_PUSH | RANGE_POP | RANGE_START | RANGE_STOP)
    }
}

/// The name of a cause in Linux's `kfd_ioctl.h`. `stored` is its number there, plus one.
pub(crate) fn migration_trigger(operation: u16, stored: u16) -> &'static str {
    let names: &[&str] = match operation {
        migration::MIGRATE => &["", "PREFETCH", "GPU_FAULT", "CPU_FAULT", "EVICTION"],
        migration::QUEUE_EVICTION => {
            &["", "SVM", "USERPTR", "TTM", "SUSPEND", "CRIU_CHECKPOINT", "CRIU_RESTORE"]
        }
        migration::UNMAP => &["", "MMU_NOTIFY", "MMU_NOTIFY_MIGRATE", "UNMAP_FROM_CPU"],
        _ => &[],
    };
    names.get(usize::from(stored)).unwrap_or(&"")
}
