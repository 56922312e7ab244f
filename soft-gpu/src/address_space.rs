//! Memory as one GPU sees it. Every access is checked, and a miss is a page fault.
//!
//! The borrow of [`Memory`] keeps buffers from being freed. The program may write to them at any
//! time, so they are reached only through atomics and raw copies.

use std::sync::atomic::{AtomicU32, AtomicU64};

use bytemuck::Pod;

use crate::memory::{Buffer, Memory};

/// An access to an address that is not mapped to the GPU.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub(crate) address: u64,
    /// What the GPU was after, for the message.
    pub(crate) purpose: &'static str,
}

/// A type that may be laid over memory that others change.
///
/// # Safety
/// Every bit pattern is valid, and every field is atomic.
pub(crate) unsafe trait Shared {}
// SAFETY: an atomic integer.
unsafe impl Shared for AtomicU32 {}
// SAFETY: an atomic integer.
unsafe impl Shared for AtomicU64 {}

#[derive(Clone, Copy)]
pub(crate) struct AddressSpace<'a> {
    memory: &'a Memory,
    gpu: usize,
    purpose: &'static str,
}

impl<'a> AddressSpace<'a> {
    pub(crate) fn new(memory: &'a Memory, gpu: usize) -> Self {
        Self { memory, gpu, purpose: "data" }
    }

    /// The same space, with faults blamed on `purpose`.
    pub(crate) fn to_reach(self, purpose: &'static str) -> Self {
        Self { purpose, ..self }
    }

    /// The buffer at an address, and the address's offset in it.
    pub(crate) fn buffer(self, address: u64) -> Result<(&'a Buffer, u64), Fault> {
        self.memory.find(self.gpu, address).ok_or(self.fault(address))
    }

    pub(crate) fn shared<T: Shared>(self, address: u64) -> Result<&'a T, Fault> {
        let place = self.translate(address, size_of::<T>() as u64)?.cast::<T>();
        // SAFETY: the place is mapped for `'a` and aligned, and `T` tolerates other writers.
        if place.is_aligned() { Ok(unsafe { &*place }) } else { Err(self.fault(address)) }
    }

    pub(crate) fn read<T: Pod>(self, address: u64) -> Result<T, Fault> {
        let place = self.translate(address, size_of::<T>() as u64)?;
        // SAFETY: the place is mapped, and any bytes make a `Pod`.
        Ok(unsafe { place.cast::<T>().read_unaligned() })
    }

    pub(crate) fn read_bytes(self, address: u64, bytes: u64) -> Result<Vec<u8>, Fault> {
        let place = self.translate(address, bytes)?;
        let mut copy = vec![0; bytes as usize];
        // SAFETY: both ranges have that length, and the vector is new.
        unsafe { place.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len()) };
        Ok(copy)
    }

    pub(crate) fn copy(self, from: u64, to: u64, bytes: u64) -> Result<(), Fault> {
        let (from, to) = (self.translate(from, bytes)?, self.translate(to, bytes)?);
        // SAFETY: both ranges are mapped, and `copy_to` lets them overlap.
        unsafe { from.copy_to(to, bytes as usize) };
        Ok(())
    }

    /// Repeats a pattern, which must not be empty, over `bytes` bytes.
    pub(crate) fn fill(self, to: u64, bytes: u64, pattern: &[u8]) -> Result<(), Fault> {
        let (to, bytes) = (self.translate(to, bytes)?, bytes as usize);
        let mut done = pattern.len().min(bytes);
        // SAFETY: every write stays within the `bytes` that are mapped at `to`.
        unsafe {
            to.copy_from_nonoverlapping(pattern.as_ptr(), done);
            while done > 0 && done < bytes {
                let step = done.min(bytes - done);
                to.copy_to_nonoverlapping(to.add(done), step);
                done += step;
            }
        }
        Ok(())
    }

    fn translate(self, address: u64, bytes: u64) -> Result<*mut u8, Fault> {
        let (buffer, offset) = self.buffer(address)?;
        let room = buffer.bytes - offset;
        if bytes > room {
            return Err(self.fault(address + room));
        }
        Ok((buffer.host_address + offset as usize) as *mut u8)
    }

    fn fault(self, address: u64) -> Fault {
        Fault { address, purpose: self.purpose }
    }
}
