//! The process's GPU buffers, and which GPUs each is mapped to.
//!
//! Every device descriptor is a duplicate of one sparse file, and every "mmap offset" that we hand
//! out is a true offset in it, so the runtime's own `mmap` just works. We keep a second view of
//! each buffer, because the runtime maps what the host may not touch as `PROT_NONE`.

use std::collections::BTreeMap;
use std::fs::File;

use crate::mapping::Mapping;
use crate::settings::MAX_GPUS;
use crate::topology::VRAM_BYTES;
use crate::{Errno, kfd};

pub(crate) const FILE_BYTES: u64 = 1 << 60;
pub(crate) const PAGE_BYTES: u64 = 4096;
/// The first address beyond what a GPU can reach.
pub(crate) const ADDRESS_LIMIT: u64 = 1 << 47;

const VRAM: u32 = 1 << 0;
pub(crate) const USER_MEMORY: u32 = 1 << 2;
pub(crate) const EXECUTABLE: u32 = 1 << 30;

/// Where a GPU's doorbells lie in the file. Old runtimes take the low 32 bits of such an offset
/// for the place within the page.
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
    /// `None` for the program's own memory, which it lends.
    storage: Option<Mapping>,
}

pub(crate) struct Memory {
    /// By GPU address, which is also the handle.
    buffers: BTreeMap<u64, Buffer>,
    next_offset: u64,
    vram_used: [u64; MAX_GPUS],
}

impl Memory {
    pub(crate) fn new() -> Self {
        let next_offset = doorbell_offset(MAX_GPUS);
        Self { buffers: BTreeMap::new(), next_offset, vram_used: [0; MAX_GPUS] }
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
        let below_end = self.buffers.range(..address + bytes).next_back();
        if below_end.is_some_and(|(start, other)| start + other.bytes > address) {
            return Err(libc::EADDRINUSE);
        }
        let storage = if request.flags & USER_MEMORY == 0 {
            request.mmap_offset = self.next_offset;
            Some(Mapping::new(file, self.next_offset, bytes).map_err(|_| libc::ENOMEM)?)
        } else {
            None
        };
        let host_address = storage.as_ref().map_or(request.mmap_offset as usize, Mapping::address);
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
        if let Some(storage) = buffer.storage {
            storage.discard();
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

    pub(crate) fn free_vram(&self, gpu: usize) -> u64 {
        VRAM_BYTES - self.vram_used[gpu]
    }

    /// The buffer that a GPU sees at an address, and the address's offset in it.
    pub(crate) fn find(&self, gpu: usize, address: u64) -> Option<(&Buffer, u64)> {
        let (start, buffer) = self.buffers.range(..=address).next_back()?;
        (address - start < buffer.bytes && buffer.mapped_to[gpu])
            .then_some((buffer, address - start))
    }
}
