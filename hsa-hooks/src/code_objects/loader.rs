//! The runtime's loader extension, which knows what each executable is made of.

use super::CodeObjects;
use super::loaded::LoadedCodeObject;
use crate::real;
use ringtrace_aql::KernelDescriptor;
use ringtrace_aql::abi::{Agent, Executable, Handle, Ptr, Status, constant};
use ringtrace_core::catalog::{CodeObject, Definition};
use ringtrace_core::{define, live_catalog};
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// `hsa_ven_amd_loader_loaded_code_object_info_t`.
mod info {
    pub(super) const AGENT: u32 = 3;
    pub(super) const ELF_BASE: u32 = 5;
    pub(super) const ELF_SIZE: u32 = 6;
    pub(super) const LOAD_DELTA: u32 = 8;
    pub(super) const LOAD_BASE: u32 = 9;
    pub(super) const LOAD_SIZE: u32 = 10;
    pub(super) const URI_LENGTH: u32 = 11;
    pub(super) const URI: u32 = 12;
}

type Visit = unsafe extern "C" fn(Executable, Handle, Ptr) -> Status;

/// The first entries of `hsa_ven_amd_loader_1_01_pfn_t`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Loader {
    query_host_address: Option<unsafe extern "C" fn(device: u64, host: Ptr) -> Status>,
    unused: [usize; 2],
    iterate_code_objects: Option<unsafe extern "C" fn(Executable, Visit, Ptr) -> Status>,
    get_info: Option<unsafe extern "C" fn(Handle, attribute: u32, value: Ptr) -> Status>,
}

impl Loader {
    pub(super) fn get() -> Option<Self> {
        let (mut table, extension) = (Self::default(), constant::EXTENSION_AMD_LOADER);
        let address = (&raw mut table).cast();
        // SAFETY: the runtime fills no more than the length that it is given.
        let status = unsafe {
            real::hsa_system_get_major_extension_table(extension, 1, size_of::<Self>(), address)
        };
        status.is_ok().then_some(table)
    }

    /// # Safety
    /// The executable is live.
    pub(super) unsafe fn last_code_object(&self, executable: Executable) -> Option<Handle> {
        unsafe extern "C" fn keep(_: Executable, loaded: Handle, last: Ptr) -> Status {
            // SAFETY: `last` is the handle that `real::read` lends below.
            unsafe { last.cast::<Handle>().write(loaded) };
            Status::SUCCESS
        }
        let iterate = self.iterate_code_objects?;
        // SAFETY: the executable is live, and `keep` has the signature that is expected.
        real::read(|last| unsafe { iterate(executable, keep, last) })
            .filter(|last: &Handle| last.0 != 0)
    }

    /// Describes a code object, less its kernels, and copies it unless a file holds it.
    ///
    /// # Safety
    /// The code object is live, and so are the bytes that it was loaded from.
    pub(super) unsafe fn describe(
        &self,
        ours: &CodeObjects,
        executable: Executable,
        handle: Handle,
    ) -> Option<LoadedCodeObject> {
        static NEXT_LOAD: AtomicU64 = AtomicU64::new(1);
        let get_info = self.get_info?;
        // SAFETY: each use below gives room for the type that its attribute has.
        let get = |attribute, value| unsafe { get_info(handle, attribute, value) };
        let word = |attribute| real::read::<u64>(|value| get(attribute, value));

        let mut uri = vec![0u8; real::read::<u32>(|value| get(info::URI_LENGTH, value))? as usize];
        get(info::URI, uri.as_mut_ptr().cast());
        let uri = String::from_utf8_lossy(&uri).into_owned();

        let start = word(info::ELF_BASE).filter(|&start| start != 0)?;
        let start = ptr::with_exposed_provenance::<u8>(start as usize);
        // SAFETY: the loader has just read these same bytes, and the program's call has not returned.
        let elf = unsafe { std::slice::from_raw_parts(start, word(info::ELF_SIZE)? as usize) };
        let entry = Definition::CodeObject(CodeObject::of(elf, &uri));
        let code_object = live_catalog().code_object(define([entry])[0])?;

        let copy = match code_object.file {
            Some(_) => None,
            None => ours.copies.share(code_object.id, elf),
        };
        let agent_handle = word(info::AGENT).unwrap_or(0);
        Some(LoadedCodeObject {
            id: NEXT_LOAD.fetch_add(1, Relaxed),
            handle: handle.0,
            executable: executable.0,
            agent: ours.agents.find(Agent(agent_handle)),
            agent_handle,
            code_object,
            uri,
            elf_address: start as u64,
            base: word(info::LOAD_BASE)?,
            size: word(info::LOAD_SIZE)?,
            delta: word(info::LOAD_DELTA)? as i64,
            kernels: Vec::new(),
            copy,
        })
    }

    /// Reads the loader's host copy, since the host may have no view of the GPU's memory.
    pub(super) fn descriptor(&self, kernel_object: u64) -> Option<KernelDescriptor> {
        let query = self.query_host_address?;
        // SAFETY: what this finds for a kernel object is its descriptor, alive while its
        // executable is.
        unsafe {
            let host: usize = real::read(|host| query(kernel_object, host))?;
            if host == 0 {
                return None;
            }
            Some(ptr::with_exposed_provenance::<KernelDescriptor>(host).read_unaligned())
        }
    }
}
