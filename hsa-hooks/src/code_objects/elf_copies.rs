//! Our copies of memory-backed code objects. Loads of equal bytes, on any GPU, share one.

use crate::process::lock;
use ringtrace_core::can_allocate;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

pub(super) struct ElfCopy(pub(super) Arc<[u8]>);

impl fmt::Debug for ElfCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

/// By the code object's id in the catalog. A weak reference to the bytes themselves would keep
/// their memory.
#[derive(Default)]
pub(super) struct ElfCopies(Mutex<BTreeMap<u32, Weak<ElfCopy>>>);

impl ElfCopies {
    /// The copy of `elf`, which lasts until its last load has gone. `None` if memory is short.
    pub(super) fn share(&self, code_object: u32, elf: &[u8]) -> Option<Arc<ElfCopy>> {
        // Held while copying, since the threads of several GPUs load the same bytes together.
        let mut copies = lock(&self.0);
        let entry = copies.entry(code_object).or_default();
        if let Some(copy) = entry.upgrade() {
            return Some(copy);
        }
        if !can_allocate(elf.len()) {
            return None;
        }
        let copy = Arc::new(ElfCopy(elf.into()));
        *entry = Arc::downgrade(&copy);
        Some(copy)
    }
}
