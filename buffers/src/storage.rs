//! The mapping behind one ring.

use crate::layout::{self, Identity, SLOTS_AT};
use crate::os;
use crate::slot::{SLOT_BYTES, Slot};
use crate::sync::{AtomicU64, Shadow};
use memmap2::{Advice, MmapMut, MmapRaw, UncheckedAdvice};
use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

/// A ring's memory. It hands out raw access: the ring decides who may touch which slot.
#[derive(Debug)]
pub struct Storage {
    /// The mapping's start. Each end has a copy, so that a push follows no pointer to find it.
    base: NonNull<u8>,
    capacity: usize,
    shared: Arc<Shared>,
}

// SAFETY: `base` points into the mapping that `shared` keeps, and the ring orders all access to it.
unsafe impl Send for Storage {}

#[derive(Debug)]
struct Shared {
    map: MmapRaw,
    file: Option<PathBuf>,
    marker: OnceLock<PathBuf>,
    id: u64,
    shadow: Shadow,
    /// Loom's atomics cannot live in a mapping.
    #[cfg(loom)]
    words: std::collections::BTreeMap<usize, AtomicU64>,
}

impl Storage {
    /// Room for `capacity` slots, a power of two, that ends with the process.
    pub fn anonymous(id: u64, capacity: usize) -> io::Result<Self> {
        Self::new(MmapMut::map_anon(bytes_for(capacity))?, None, id, capacity)
    }

    /// The same, with an empty file that tells whoever recovers the other rings of this one.
    pub(crate) fn with_marker(id: u64, capacity: usize, path: &Path) -> io::Result<Self> {
        let storage = Self::anonymous(id, capacity)?;
        let made = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        if made.is_ok() {
            storage.shared.marker.get_or_init(|| path.to_owned());
        }
        Ok(storage)
    }

    /// Room in a new private file, which outlives a killed process.
    pub fn in_file(id: u64, capacity: usize, path: &Path) -> io::Result<Self> {
        let bytes = bytes_for(capacity);
        // `create_new` follows no symbolic link.
        let file =
            OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        let storage = os::reserve(&file, bytes).and_then(|()| {
            // SAFETY: we have just made this file, and only its owner can open it.
            let map = unsafe { MmapMut::map_mut(&file)? };
            Self::new(map, Some(path.to_owned()), id, capacity)
        });
        storage.inspect_err(|_| drop(fs::remove_file(path)))
    }

    fn new(mut map: MmapMut, file: Option<PathBuf>, id: u64, capacity: usize) -> io::Result<Self> {
        // A forked child must never become a second producer.
        map.advise(Advice::DontFork)?;
        let identity = Identity {
            magic: layout::MAGIC,
            version: layout::VERSION,
            capacity: capacity as u32,
            ring: id,
        };
        map[..size_of::<Identity>()].copy_from_slice(bytemuck::bytes_of(&identity));
        let base = NonNull::from(&mut map[..]).cast();
        let shared = Arc::new(Shared {
            map: map.into(),
            file,
            marker: OnceLock::new(),
            id,
            shadow: Shadow::new(capacity),
            #[cfg(loom)]
            words: [layout::WRITE_AT, layout::DROPPED_AT, layout::READ_AT]
                .map(|at| (at, AtomicU64::new(0)))
                .into(),
        });
        Ok(Self { base, capacity, shared })
    }

    /// The same memory, for the ring's other end.
    pub(crate) fn share(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), ..*self }
    }

    pub(crate) fn id(&self) -> u64 {
        self.shared.id
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// The counter at byte `AT` of the header.
    #[inline]
    pub(crate) fn word<const AT: usize>(&self) -> &AtomicU64 {
        const { assert!(AT.is_multiple_of(8) && AT >= size_of::<Identity>() && AT < SLOTS_AT) };
        #[cfg(loom)]
        return &self.shared.words[&AT];
        #[cfg(not(loom))]
        // SAFETY: aligned and inside the header, as asserted, and only ever used as an atomic.
        unsafe {
            AtomicU64::from_ptr(self.base.as_ptr().add(AT).cast())
        }
    }

    /// # Safety
    /// `range` lies within the capacity, and nobody writes it while the result lives.
    #[inline]
    pub(crate) unsafe fn slots(&self, range: Range<usize>) -> &[Slot] {
        self.shared.shadow.read(range.clone());
        // SAFETY: the range is in the mapping and nobody writes it meanwhile. Any bytes are a `Slot`.
        unsafe { &*self.pointer_to(range) }
    }

    /// # Safety
    /// `range` lies within the capacity, and nobody else touches it while the result lives.
    #[inline]
    #[allow(clippy::mut_from_ref, reason = "the ring's protocol makes the access exclusive")]
    pub(crate) unsafe fn slots_mut(&self, range: Range<usize>) -> &mut [Slot] {
        self.shared.shadow.write(range.clone());
        // SAFETY: the range is in the mapping and nobody else touches it. Any bytes are a `Slot`.
        unsafe { &mut *self.pointer_to(range) }
    }

    /// Starts fetching a slot for writing. It may lie past the end.
    #[inline]
    pub(crate) fn prefetch(&self, slot: usize) {
        os::prefetch(self.base.as_ptr().wrapping_add(SLOTS_AT + slot * SLOT_BYTES).cast::<Slot>());
    }

    /// # Safety
    /// `range` lies within the capacity.
    #[inline]
    unsafe fn pointer_to(&self, range: Range<usize>) -> *mut [Slot] {
        debug_assert!(range.start <= range.end && range.end <= self.capacity);
        // SAFETY: the range lies within the capacity, so its start lies within the mapping.
        let first = unsafe { self.base.add(SLOTS_AT + range.start * SLOT_BYTES) }.as_ptr();
        std::ptr::slice_from_raw_parts_mut(first.cast(), range.end - range.start)
    }

    /// Deletes the file and returns the slots' pages, without waiting for an idle producer to
    /// let go of the mapping.
    ///
    /// # Safety
    /// No reference from [`Self::slots`] or [`Self::slots_mut`] is alive.
    pub(crate) unsafe fn discard(&self) {
        self.shared.shadow.write(0..self.capacity);
        let advice = if self.shared.file.is_some() {
            UncheckedAdvice::Remove
        } else {
            UncheckedAdvice::DontNeed
        };
        // SAFETY: the slots turn to zeros, and no reference to them is alive.
        drop(unsafe {
            self.shared.map.unchecked_advise_range(
                advice,
                SLOTS_AT,
                self.shared.map.len() - SLOTS_AT,
            )
        });
        if let Some(path) = self.path() {
            drop(fs::remove_file(path));
        }
    }

    /// The file that it made: its own, or the marker that says that it has none.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.shared.file.as_ref().or(self.shared.marker.get()).map(PathBuf::as_path)
    }
}

fn bytes_for(capacity: usize) -> usize {
    layout::check_capacity(capacity);
    SLOTS_AT + capacity * SLOT_BYTES
}
