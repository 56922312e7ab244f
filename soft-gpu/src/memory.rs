//! The process's GPU buffers, and which GPUs each is mapped to.
//!
//! Every device descriptor is a duplicate of one sparse file, and every "mmap offset" that we hand
//! out is a true offset in it, so the runtime's own `mmap` just works. We keep a second view of
//! each buffer, because the runtime maps what the host may not touch as `PROT_NONE`.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use crate::mapping::Mapping;
use crate::settings::MAX_GPUS;
use crate::topology::VRAM_BYTES;
use crate::virtual_memory::BufferObject;
use crate::{Errno, kfd};

pub(crate) const FILE_BYTES: u64 = 1 << 60;
pub(crate) const PAGE_BYTES: u64 = 4096;
/// The first address beyond what a GPU can reach.
pub(crate) const ADDRESS_LIMIT: u64 = 1 << 47;

const VRAM: u32 = 1 << 0;
pub(crate) const USER_MEMORY: u32 = 1 << 2;
pub(crate) const EXECUTABLE: u32 = 1 << 30;

/// Where a GPU's doorbells lie in the file. Old runtimes take the low 32 bits of such an offset
/// for the offset within the page.
pub(crate) fn doorbell_offset(gpu: usize) -> u64 {
    (gpu as u64) << 32
}

pub(crate) struct Buffer {
    pub(crate) bytes: u64,
    /// Where we read and write the buffer's bytes.
    pub(crate) host_address: usize,
    /// The GPU whose VRAM holds it.
    pub(crate) home: Option<usize>,
    /// The GPU may run commands from it.
    pub(crate) executable: bool,
    mapped_to: [bool; MAX_GPUS],
    /// `None` for the program's own memory, which it has registered.
    storage: Option<Arc<Storage>>,
}

/// Pages of the file, which last while a buffer or a view of it does.
struct Storage {
    mapping: Mapping,
    offset: u64,
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.mapping.discard();
    }
}

pub(crate) struct Memory {
    /// By GPU address, which is also the handle.
    buffers: BTreeMap<u64, Buffer>,
    /// For each GPU, by address: the parts of buffers that the virtual memory API has mapped.
    views: [BTreeMap<u64, Buffer>; MAX_GPUS],
    next_offset: u64,
    vram_used: [u64; MAX_GPUS],
}

impl Memory {
    pub(crate) fn new() -> Self {
        let next_offset = doorbell_offset(MAX_GPUS);
        Self {
            buffers: BTreeMap::new(),
            views: Default::default(),
            next_offset,
            vram_used: [0; MAX_GPUS],
        }
    }

    pub(crate) fn allocate(
        &mut self,
        file: &File,
        gpu: usize,
        request: &mut kfd::AllocMemory,
    ) -> Result<(), Errno> {
        if !(1..ADDRESS_LIMIT).contains(&request.bytes) || request.address >= ADDRESS_LIMIT {
            return Err(libc::EINVAL);
        }
        let bytes = request.bytes.next_multiple_of(PAGE_BYTES);
        let home = (request.flags & VRAM != 0).then_some(gpu);
        if home.is_some() && bytes > self.free_vram(gpu) {
            return Err(libc::ENOMEM);
        }
        // A buffer without an address still needs a handle.
        let address = match request.address {
            0 => ADDRESS_LIMIT + self.next_offset,
            address => address,
        };
        if overlaps(&self.buffers, address, bytes) {
            return Err(libc::EADDRINUSE);
        }
        let storage = if request.flags & USER_MEMORY == 0 {
            request.mmap_offset = self.next_offset;
            let mapping = Mapping::new(file, self.next_offset, bytes).map_err(|_| libc::ENOMEM)?;
            Some(Arc::new(Storage { mapping, offset: self.next_offset }))
        } else {
            None
        };
        let host_address = match &storage {
            Some(storage) => storage.mapping.address(),
            None => request.mmap_offset as usize,
        };
        self.next_offset += bytes;
        if home.is_some() {
            self.vram_used[gpu] += bytes;
        }
        let mapped_to = [false; MAX_GPUS];
        let executable = request.flags & EXECUTABLE != 0;
        let buffer = Buffer { bytes, host_address, home, executable, mapped_to, storage };
        self.buffers.insert(address, buffer);
        request.handle = address;
        Ok(())
    }

    pub(crate) fn free(&mut self, handle: u64) -> Result<(), Errno> {
        let buffer = self.buffers.remove(&handle).ok_or(libc::EINVAL)?;
        if let Some(gpu) = buffer.home {
            self.vram_used[gpu] -= buffer.bytes;
        }
        Ok(())
    }

    pub(crate) fn set_mapped(
        &mut self,
        handle: u64,
        gpu: usize,
        mapped: bool,
    ) -> Result<(), Errno> {
        self.buffers.get_mut(&handle).ok_or(libc::EINVAL)?.mapped_to[gpu] = mapped;
        Ok(())
    }

    /// Shows a part of a buffer to the object's GPU, at `address`.
    pub(crate) fn map_view(
        &mut self,
        object: BufferObject,
        offset: u64,
        bytes: u64,
        address: u64,
    ) -> Result<(), Errno> {
        let whole = self.buffers.get(&object.handle).ok_or(libc::ENOENT)?;
        let views = &mut self.views[object.gpu];
        let fits = offset.saturating_add(bytes) <= whole.bytes && address < ADDRESS_LIMIT;
        if !fits || overlaps(views, address, bytes) {
            return Err(libc::EINVAL);
        }
        let view = Buffer {
            bytes,
            host_address: whole.host_address + offset as usize,
            mapped_to: [true; MAX_GPUS],
            storage: whole.storage.clone(),
            ..*whole
        };
        views.insert(address, view);
        Ok(())
    }

    pub(crate) fn unmap_view(&mut self, gpu: usize, address: u64) -> Result<(), Errno> {
        self.views[gpu].remove(&address).map(drop).ok_or(libc::ENOENT)
    }

    /// Where the host maps a buffer from, in the device's file.
    pub(crate) fn mmap_offset(&self, handle: u64) -> Result<u64, Errno> {
        let buffer = self.buffers.get(&handle).ok_or(libc::ENOENT)?;
        buffer.storage.as_ref().map(|storage| storage.offset).ok_or(libc::EPERM)
    }

    pub(crate) fn free_vram(&self, gpu: usize) -> u64 {
        VRAM_BYTES - self.vram_used[gpu]
    }

    /// The buffer that a GPU sees at an address, and the address's offset in it.
    pub(crate) fn find(&self, gpu: usize, address: u64) -> Option<(&Buffer, u64)> {
        [&self.buffers, &self.views[gpu]].into_iter().find_map(|buffers| {
            let (start, buffer) = buffers.range(..=address).next_back()?;
            let offset = address - start;
            (offset < buffer.bytes && buffer.mapped_to[gpu]).then_some((buffer, offset))
        })
    }
}

fn overlaps(buffers: &BTreeMap<u64, Buffer>, address: u64, bytes: u64) -> bool {
    let below_end = buffers.range(..address + bytes).next_back();
    below_end.is_some_and(|(start, other)| start + other.bytes > address)
}
