//! The driver's part in the virtual memory API, on which `hipMallocAsync` rests.
//!
//! The runtime allocates a buffer that has no address and exports it as a file. It imports that
//! into each GPU that is to see it, which gives a *buffer object*, and maps the object where it likes.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::memory::ADDRESS_LIMIT;
use crate::{Errno, errno_of, mapping};

/// A buffer as one GPU has imported it.
#[derive(Clone, Copy)]
pub(crate) struct BufferObject {
    pub(crate) gpu: usize,
    pub(crate) handle: u64,
}

#[derive(Default)]
pub(crate) struct VirtualMemory {
    /// The GPU of each descriptor that was opened as a render node. All are of one file.
    render_nodes: BTreeMap<c_int, usize>,
    objects: BTreeMap<u32, BufferObject>,
    last_object: u32,
}

impl VirtualMemory {
    pub(crate) fn note_render_node(&mut self, descriptor: c_int, gpu: usize) {
        self.render_nodes.insert(descriptor, gpu);
    }

    pub(crate) fn gpu_of_render_node(&self, descriptor: c_int) -> Option<usize> {
        self.render_nodes.get(&descriptor).copied()
    }

    /// Takes a file from [`export`], and returns the number of a new buffer object.
    pub(crate) fn import(&mut self, gpu: usize, exported: &File) -> Result<u32, Errno> {
        let mut contents = [0u64; 2];
        exported.read_exact_at(bytemuck::bytes_of_mut(&mut contents), 0).map_err(errno_of)?;
        let [exporter, handle] = contents;
        if exporter != u64::from(std::process::id()) {
            return Err(libc::EINVAL);
        }
        self.last_object = self.last_object.checked_add(1).ok_or(libc::ENOSPC)?;
        self.objects.insert(self.last_object, BufferObject { gpu, handle });
        Ok(self.last_object)
    }

    pub(crate) fn object(&self, number: u32) -> Result<BufferObject, Errno> {
        self.objects.get(&number).copied().ok_or(libc::ENOENT)
    }

    pub(crate) fn free(&mut self, number: u32) -> Result<(), Errno> {
        self.objects.remove(&number).map(drop).ok_or(libc::ENOENT)
    }
}

/// A file that names a buffer to this process alone. One that has an address is exported only to
/// share it with another process or device, so that is refused.
pub(crate) fn export(handle: u64) -> Result<File, Errno> {
    if handle < ADDRESS_LIMIT {
        return Err(libc::EINVAL);
    }
    let file = mapping::memory_file(c"soft-gpu-dmabuf").map_err(errno_of)?;
    let contents = [u64::from(std::process::id()), handle];
    file.write_all_at(bytemuck::bytes_of(&contents), 0).map_err(errno_of)?;
    Ok(file)
}
