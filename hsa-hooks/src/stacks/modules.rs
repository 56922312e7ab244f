//! The loaded programs and libraries that stacks pass through, found without the loader's lock.

use crate::linker;
use ringtrace_buffers::os::{Mapping, mappings};
use ringtrace_core::catalog::{self, Definition};
use ringtrace_core::{define, warn};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

/// glibc's `struct dl_find_object`.
#[derive(Default)]
#[repr(C)]
struct Found {
    flags: u64,
    start: usize,
    end: usize,
    /// The address of its [`LinkMap`].
    link_map: usize,
    eh_frame_header: usize,
    reserved: [u64; 7],
}

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    /// What was added to each of the file's addresses.
    bias: usize,
    /// The path by which the file was loaded. The program's is empty.
    name: *const c_char,
}

impl Found {
    fn bias(&self) -> usize {
        // SAFETY: `find` is asked only about the calling thread's frames, whose modules stay loaded.
        unsafe { read::<LinkMap>(self.link_map) }.bias
    }

    #[inline]
    fn name(&self) -> &CStr {
        // SAFETY: the module stays loaded, as for `bias`, and the loader gives each a C string.
        unsafe { CStr::from_ptr(read::<LinkMap>(self.link_map).name) }
    }
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

static FIND_OBJECT: OnceLock<FindObject> = OnceLock::new();

/// Every load that a stack has met, with repeats if two threads met it at once.
static MODULES: boxcar::Vec<Module> = boxcar::Vec::new();

pub(super) fn prepare() {
    if FIND_OBJECT.get().is_some() {
        return;
    }
    // SAFETY: this handle is always good.
    let Some(address) = (unsafe { linker::symbol(libc::RTLD_DEFAULT, c"_dl_find_object") }) else {
        return warn("stacks have no native frames, which need glibc 2.35 or later");
    };
    // SAFETY: glibc gives that function this signature.
    FIND_OBJECT.get_or_init(|| unsafe { std::mem::transmute::<*mut c_void, FindObject>(address) });
}

/// `address` is in a frame of the calling thread.
#[inline]
fn find(address: usize) -> Option<Found> {
    let mut found = Found::default();
    // SAFETY: it takes any address, and fills in a structure of this layout.
    (unsafe { FIND_OBJECT.get()?(address, &mut found) } == 0).then_some(found)
}

/// One load of a file. Another may have its addresses after a `dlclose`.
pub(super) struct Module {
    /// Its number in the catalog.
    pub(super) id: u32,
    pub(super) range: Range<usize>,
    /// What was added to each of the file's addresses.
    pub(super) bias: usize,
    /// Stacks leave its frames out: it is a shared library of ringtrace's, or has no file.
    pub(super) is_left_out: bool,
    pub(super) is_interpreter: bool,
    eh_frame_header: usize,
    /// Its segments that can be read.
    segments: Vec<Range<usize>>,
    identity: Identity,
}

/// What tells a module from another that has its addresses and its layout.
enum Identity {
    /// Where its build id lies, and the first bytes of that.
    BuildId { address: usize, bytes: u64 },
    /// The path by which it was loaded.
    Name(CString),
}

/// A module in which the calling thread has a frame, and which so cannot be unloaded meanwhile.
#[derive(Clone, Copy)]
pub(super) struct Loaded(pub(super) &'static Module);

impl Module {
    /// Itself, if it is still what holds `address`, which is in a frame of the calling thread.
    #[inline]
    pub(super) fn confirm(&'static self, address: usize) -> Option<Loaded> {
        self.is(&find(address)?).then_some(Loaded(self))
    }

    #[inline]
    fn is(&self, found: &Found) -> bool {
        self.range == (found.start..found.end)
            && self.eh_frame_header == found.eh_frame_header
            && match &self.identity {
                // SAFETY: a module with this very layout is loaded here, so its notes are mapped.
                Identity::BuildId { address, bytes } => unsafe { read::<u64>(*address) == *bytes },
                Identity::Name(name) => name.as_c_str() == found.name(),
            }
    }

    /// For code whose file is not known, as when it has been moved to huge pages. Stacks end there.
    fn without_file(found: &Found) -> Self {
        Self {
            id: 0,
            range: found.start..found.end,
            bias: found.bias(),
            is_left_out: true,
            is_interpreter: false,
            eh_frame_header: found.eh_frame_header,
            segments: Vec::new(),
            identity: Identity::Name(found.name().into()),
        }
    }
}

impl Loaded {
    /// The module of `address`, which is in a frame of the calling thread. Generated code has none.
    pub(super) fn at(address: usize) -> Option<Self> {
        let found = find(address)?;
        if let Some((_, module)) = MODULES.iter().find(|(_, module)| module.is(&found)) {
            return Some(Self(module));
        }
        // One with no file is kept too, or each walk would read the mappings again.
        let module = inspect(&mappings().ok()?, address, &found)
            .unwrap_or_else(|| Module::without_file(&found));
        Some(Self(&MODULES[MODULES.push(module)]))
    }

    /// Its `.eh_frame_hdr` and what follows that in the segment.
    pub(super) fn eh_frame_header(&self) -> Option<&[u8]> {
        self.bytes_from(self.0.eh_frame_header)
    }

    /// From `address` to the end of its segment.
    pub(super) fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let segment = self.0.segments.iter().find(|segment| segment.contains(&address))?;
        // SAFETY: the segment is readable while the module is loaded, and unwind tables never change.
        Some(unsafe { bytes(address..segment.end) })
    }
}

/// # Safety
/// A `T` can be read at `address`.
#[inline]
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: a `T` can be read there.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read_unaligned() }
}

/// # Safety
/// `range` can be read for as long as the result is used.
unsafe fn bytes<'a>(range: Range<usize>) -> &'a [u8] {
    // SAFETY: the range can be read.
    unsafe {
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance(range.start), range.len())
    }
}

#[cold]
fn inspect(mappings: &[Mapping], address: usize, found: &Found) -> Option<Module> {
    let (path, beginning) = file_at(mappings, address)?;
    // SAFETY: the mapping is readable, and lasts while the module is loaded.
    let beginning = unsafe { bytes(beginning) };
    let bias = found.bias();
    let headers = program_headers(beginning)?;
    let extent = |header: &libc::Elf64_Phdr| {
        let start = bias.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_filesz as usize
    };
    let of_type = |wanted: u32| headers.iter().filter(move |header| header.p_type == wanted);
    let readable = of_type(libc::PT_LOAD).filter(|header| header.p_flags & libc::PF_R != 0);
    let segments: Vec<_> = readable.map(extent).collect();
    let build_id = of_type(libc::PT_NOTE).find_map(|header| {
        let notes = extent(header);
        segments.iter().find(|segment| segment.start <= notes.start && notes.end <= segment.end)?;
        // SAFETY: the notes lie in a readable segment.
        find_build_id(unsafe { bytes(notes) }, header.p_align.max(4) as usize)
    });

    let holds = |address: usize| segments.iter().any(|segment| segment.contains(&address));
    let is_program = of_type(libc::PT_INTERP).next().is_some();
    let mut entry = catalog::Module::default();
    entry.is_interpreter = super::python::address().is_some_and(holds);
    match build_id {
        Some(build_id) => entry.build_id = build_id.into(),
        None => {
            // A file that has been replaced has ` (deleted)` after its path, and is not found.
            if let Ok(file) = std::fs::metadata(path) {
                entry.bytes = file.len();
                entry.modified_ns = (file.mtime() * 1_000_000_000 + file.mtime_nsec()) as u64;
            }
        }
    }
    entry.path = path.trim_end_matches(" (deleted)").into();
    let identity = match build_id.and_then(<[u8]>::first_chunk::<8>) {
        Some(first) => Identity::BuildId {
            address: first.as_ptr() as usize,
            bytes: u64::from_ne_bytes(*first),
        },
        None => Identity::Name(found.name().into()),
    };
    Some(Module {
        range: found.start..found.end,
        bias,
        is_left_out: !is_program && holds(prepare as *const () as usize),
        is_interpreter: entry.is_interpreter,
        eh_frame_header: found.eh_frame_header,
        identity,
        id: define([Definition::Module(entry)])[0],
        segments,
    })
}

/// The path of the file that is mapped at `address`, and the mapping of its beginning.
fn file_at(mappings: &[Mapping], address: usize) -> Option<(&str, Range<usize>)> {
    let holder = mappings.iter().position(|mapping| mapping.addresses.contains(&address))?;
    let path = &mappings[holder].path;
    let is_beginning = |it: &&Mapping| it.path == *path && it.offset == 0 && it.is_readable;
    let beginning = mappings[..=holder].iter().rfind(is_beginning)?;
    Some((path.as_deref()?, beginning.addresses.clone()))
}

fn program_headers(file: &[u8]) -> Option<Vec<libc::Elf64_Phdr>> {
    let header =
        file.get(..size_of::<libc::Elf64_Ehdr>()).filter(|it| it.starts_with(b"\x7fELF"))?;
    // SAFETY: the slice has the size of the structure, which is plain data.
    let header: libc::Elf64_Ehdr = unsafe { read(header.as_ptr() as usize) };
    let entries = file.get(header.e_phoff as usize..)?.chunks_exact(size_of::<libc::Elf64_Phdr>());
    // SAFETY: each chunk has the size of the structure, which is plain data.
    let parse = |entry: &[u8]| unsafe { read(entry.as_ptr() as usize) };
    Some(entries.take(header.e_phnum.into()).map(parse).collect())
}

fn find_build_id(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: u32 = 3;
    loop {
        let [name_bytes, value_bytes, kind]: [u32; 3] =
            bytemuck::pod_read_unaligned(notes.get(..12)?);
        let name_end = 12 + name_bytes as usize;
        let value_start = name_end.next_multiple_of(alignment);
        let value_end = value_start + value_bytes as usize;
        if kind == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return notes.get(value_start..value_end);
        }
        notes = notes.get(value_end.next_multiple_of(alignment)..)?;
    }
}
