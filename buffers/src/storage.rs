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

/// A ring's memory. It hands out raw access: the ring decides who may touch which slot.
#[derive(Debug)]
pub struct Storage {
    map: MmapRaw,
    file: Option<PathBuf>,
    marker: Option<PathBuf>,
    id: u64,
    capacity: usize,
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
    pub fn with_marker(id: u64, capacity: usize, path: &Path) -> io::Result<Self> {
        let storage = Self::anonymous(id, capacity)?;
        let made = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        Ok(Self { marker: made.is_ok().then(|| path.to_owned()), ..storage })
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
        Ok(Self {
            map: map.into(),
            file,
            marker: None,
            id,
            capacity,
            shadow: Shadow::new(capacity),
            #[cfg(loom)]
            words: [layout::WRITE_AT, layout::DROPPED_AT, layout::READ_AT]
                .map(|at| (at, AtomicU64::new(0)))
                .into(),
        })
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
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
        return &self.words[&AT];
        #[cfg(not(loom))]
        // SAFETY: aligned and inside the header, as asserted, and only ever used as an atomic.
        unsafe {
            AtomicU64::from_ptr(self.map.as_mut_ptr().add(AT).cast())
        }
    }

    /// # Safety
    /// `range` lies within the capacity, and nobody writes it while the result lives.
    #[inline]
    pub(crate) unsafe fn slots(&self, range: Range<usize>) -> &[Slot] {
        self.shadow.read(range.clone());
        // SAFETY: the caller's promise; any bytes are a valid `Slot`.
        unsafe { &*self.place(range) }
    }

    /// # Safety
    /// `range` lies within the capacity, and nobody else touches it while the result lives.
    #[inline]
    #[allow(clippy::mut_from_ref, reason = "the ring's protocol makes the access exclusive")]
    pub(crate) unsafe fn slots_mut(&self, range: Range<usize>) -> &mut [Slot] {
        self.shadow.write(range.clone());
        // SAFETY: the caller's promise; any bytes are a valid `Slot`.
        unsafe { &mut *self.place(range) }
    }

    #[inline]
    fn place(&self, range: Range<usize>) -> *mut [Slot] {
        debug_assert!(range.start <= range.end && range.end <= self.capacity);
        let first = self.map.as_mut_ptr().wrapping_add(SLOTS_AT + range.start * SLOT_BYTES);
        std::ptr::slice_from_raw_parts_mut(first.cast(), range.end - range.start)
    }

    /// Deletes the file and returns the slots' pages, without waiting for an idle producer to
    /// let go of the mapping.
    ///
    /// # Safety
    /// No reference from [`Self::slots`] or [`Self::slots_mut`] is alive.
    pub(crate) unsafe fn discard(&self) {
        self.shadow.write(0..self.capacity);
        let advice =
            if self.file.is_some() { UncheckedAdvice::Remove } else { UncheckedAdvice::DontNeed };
        // SAFETY: the slots turn to zeros, and by the caller's promise nobody is looking.
        drop(unsafe {
            self.map.unchecked_advise_range(advice, SLOTS_AT, self.map.len() - SLOTS_AT)
        });
        if let Some(path) = self.file.as_ref().or(self.marker.as_ref()) {
            drop(fs::remove_file(path));
        }
    }
}

fn bytes_for(capacity: usize) -> usize {
    layout::check_capacity(capacity);
    SLOTS_AT + capacity * SLOT_BYTES
}
