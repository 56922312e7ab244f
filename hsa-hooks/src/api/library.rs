//! A library that the program has loaded, under whatever name its packager gave it.

use crate::linker;
use ringtrace_aql::abi::Ptr;
use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

const DT_NULL: usize = 0;
const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;

pub(super) struct Library {
    handle: Ptr,
    /// It hands its tables to whichever profiler rocprofiler-register finds.
    pub(super) links_register: bool,
    /// All that it occupies.
    pub(super) addresses: Range<usize>,
    /// Its variables that start as zero.
    pub(super) variables: &'static [AtomicUsize],
}

impl Library {
    /// The first whose file name begins with `prefix`.
    pub(super) fn find(prefix: &[u8]) -> Option<Self> {
        Self::open(linker::find(prefix, None).first()?)
    }

    /// Keeps it loaded for good.
    pub(super) fn open((path, info): &linker::Found) -> Option<Self> {
        // SAFETY: the handle keeps the headers mapped.
        linker::open(path).map(|handle| unsafe { Self::read(handle, info) })
    }

    /// # Safety
    /// `info` describes the object behind `handle`, which is never closed.
    unsafe fn read(handle: Ptr, info: &libc::dl_phdr_info) -> Self {
        let base = info.dlpi_addr as usize;
        let mut library =
            Self { handle, links_register: false, addresses: base..base, variables: &[] };
        // SAFETY: the object stays loaded, so the segments that its headers name are mapped.
        unsafe {
            for header in std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) {
                let start = base + header.p_vaddr as usize;
                library.addresses.end = library.addresses.end.max(start + header.p_memsz as usize);
                if header.p_type == libc::PT_DYNAMIC {
                    library.links_register = needs(base, start, b"librocprofiler-register");
                } else if header.p_type == libc::PT_LOAD && header.p_memsz > header.p_filesz {
                    let first =
                        (start + header.p_filesz as usize).next_multiple_of(size_of::<usize>());
                    let bytes = (start + header.p_memsz as usize).saturating_sub(first);
                    let first = std::ptr::with_exposed_provenance(first);
                    library.variables =
                        std::slice::from_raw_parts(first, bytes / size_of::<usize>());
                }
            }
        }
        library
    }

    /// # Safety
    /// `F` is the type of a pointer to the function called `name`.
    pub(super) unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is open, and `F` is the type of a pointer to this function.
        unsafe { linker::symbol(self.handle, name).map(|found| std::mem::transmute_copy(&found)) }
    }
}

/// Whether an object links a library whose name begins with `prefix`.
///
/// # Safety
/// The object is loaded at `base`, with its dynamic section at `dynamic`.
unsafe fn needs(base: usize, dynamic: usize, prefix: &[u8]) -> bool {
    let first = std::ptr::with_exposed_provenance::<[usize; 2]>(dynamic);
    // SAFETY: the section is pairs of a tag and a value, up to a null tag.
    let entries =
        (0..).map(|n| unsafe { first.add(n).read() }).take_while(|[tag, _]| *tag != DT_NULL);
    let Some([_, strings]) = entries.clone().find(|[tag, _]| *tag == DT_STRTAB) else {
        return false;
    };
    // glibc has added the base already, unless the section is read-only.
    let strings = if strings < base { strings + base } else { strings };
    entries.filter(|[tag, _]| *tag == DT_NEEDED).any(|[_, offset]| {
        let name = std::ptr::with_exposed_provenance::<c_char>(strings + offset);
        // SAFETY: the value is the offset of a string in the string table.
        unsafe { CStr::from_ptr(name) }.to_bytes().starts_with(prefix)
    })
}
