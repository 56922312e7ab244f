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
        let pointer = self.translate(address, size_of::<T>() as u64)?.cast::<T>();
        // SAFETY: the pointer is mapped for `'a` and aligned, and `T` tolerates other writers.
        if pointer.is_aligned() { Ok(unsafe { &*pointer }) } else { Err(self.fault(address)) }
    }

    pub(crate) fn read<T: Pod>(self, address: u64) -> Result<T, Fault> {
        let pointer = self.translate(address, size_of::<T>() as u64)?;
        // SAFETY: the pointer is mapped, and any bytes make a `Pod`.
        Ok(unsafe { pointer.cast::<T>().read_unaligned() })
    }

    pub(crate) fn read_bytes(self, address: u64, bytes: u64) -> Result<Vec<u8>, Fault> {
        let pointer = self.translate(address, bytes)?;
        let mut copy = vec![0; bytes as usize];
        // SAFETY: both ranges have that length, and the vector is new.
        unsafe { pointer.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len()) };
        Ok(copy)
    }

    /// Either range may run through several buffers that lie end to end.
    pub(crate) fn copy(self, from: u64, to: u64, bytes: u64) -> Result<(), Fault> {
        let mut done = 0;
        while done < bytes {
            let from = from + done;
            let to = to + done;
            let step = (bytes - done).min(self.bytes_left_at(from)?).min(self.bytes_left_at(to)?);
            let from = self.translate(from, step)?;
            let to = self.translate(to, step)?;
            // SAFETY: both ranges are mapped, and `copy_to` lets them overlap.
            unsafe { from.copy_to(to, step as usize) };
            done += step;
        }
        Ok(())
    }

    /// Repeats a pattern, which must not be empty, over `bytes` bytes.
    pub(crate) fn fill(self, to: u64, bytes: u64, pattern: &[u8]) -> Result<(), Fault> {
        let mut done = (pattern.len() as u64).min(bytes);
        for (offset, &byte) in (0..done).zip(pattern) {
            let pointer = self.translate(to + offset, 1)?;
            // SAFETY: the byte is mapped.
            unsafe { pointer.write(byte) };
        }
        while done > 0 && done < bytes {
            let step = done.min(bytes - done);
            self.copy(to, to + done, step)?;
            done += step;
        }
        Ok(())
    }

    /// The bytes from an address to the end of its buffer.
    fn bytes_left_at(self, address: u64) -> Result<u64, Fault> {
        self.buffer(address).map(|(buffer, offset)| buffer.bytes - offset)
    }

    fn translate(self, address: u64, bytes: u64) -> Result<*mut u8, Fault> {
        let (buffer, offset) = self.buffer(address)?;
        let available = buffer.bytes - offset;
        if bytes > available {
            return Err(self.fault(address + available));
        }
        Ok((buffer.host_address + offset as usize) as *mut u8)
    }

    fn fault(self, address: u64) -> Fault {
        Fault { address, purpose: self.purpose }
    }
}
