//! Finding the copies of this crate in the process, and agreeing on the host.
//!
//! A program exports no symbols, so each copy leaves an ELF note that points to its [`Candidate`].
//! A library that uses [`tool!`](crate::tool!) leaves a second note, with its rank and the function
//! that starts it. The host is the first copy of the highest rank, unless one has been elected
//! already. So it is the recorder's if there is one, and otherwise that of a preloaded tool, whose
//! `roctx*` functions the program calls.

use super::service::{OWN, Service};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The version of the interface between copies. Copies of another version elect their own host.
const VERSION: u32 = 1;

/// The type of a copy's note. Its word is the size of a [`Service`], as a second check.
const COPY_NOTE: u32 = VERSION * 2;
/// The type of a tool's note. Its word is the rank.
pub const TOOL_NOTE: u32 = VERSION * 2 + 1;

/// The rank of a library that uses [`tool!`](crate::tool!). Any other copy has 0.
pub const TOOL_RANK: u32 = 1;
/// The rank of `libringtrace.so`.
pub const RECORDER_RANK: u32 = 2;

/// Leaves a note of this type, with the distance to `$target` and a word, in the enclosing library.
#[doc(hidden)]
#[macro_export]
macro_rules! leave_note {
    ($type:expr, $target:path, $word:expr) => {
        // SAFETY: it adds only data, in a section of its own.
        unsafe {
            ::core::arch::asm!(
                ".pushsection .note.ringtrace,\"a\",@note",
                ".p2align 2",
                ".long 10, 8, {note_type}",
                ".asciz \"ringtrace\"",
                ".p2align 2",
                ".long {target} - .",
                ".long {word}",
                ".popsection",
                note_type = const $type,
                target = sym $target,
                word = const $word,
                options(att_syntax, nomem, nostack, preserves_flags),
            )
        }
    };
}

#[repr(C)]
struct Candidate {
    /// Null, or the host, whose library is pinned. Any copy may write it. It publishes nothing: a
    /// candidate is constant but for this.
    elected: AtomicPtr<Candidate>,
    service: &'static Service,
}

static CANDIDATE: Candidate = Candidate { elected: AtomicPtr::new(ptr::null_mut()), service: &OWN };

/// A library or program that holds a copy. Its pointers are good only while it stays loaded.
struct Found {
    /// Empty for the program.
    path: CString,
    candidate: *mut Candidate,
    rank: u32,
    start: Option<extern "C" fn()>,
}

/// The host. This copy's own library must be pinned.
#[inline(never)]
pub(super) fn elect() -> &'static Service {
    leave_note!(COPY_NOTE, CANDIDATE, size_of::<Service>());
    let own = ptr::from_ref(&CANDIDATE).cast_mut();
    let mut host: *mut Candidate = ptr::null_mut();
    let mut best: Option<Found> = None;
    for_each_copy(|copy, elected| {
        if host.is_null() {
            host = elected.load(Relaxed);
        }
        if best.as_ref().is_none_or(|best| copy.rank > best.rank) {
            best = Some(copy);
        }
    });
    if host.is_null() {
        let best = best.filter(|best| best.candidate == own || pin(&best.path));
        host = best.map_or(own, |best| best.candidate);
    }
    // The first copy's word decides between threads that elect at the same time.
    let mut is_decided = false;
    for_each_copy(|_, elected| {
        let earlier = elected.compare_exchange(ptr::null_mut(), host, Relaxed, Relaxed).err();
        if !is_decided {
            host = earlier.unwrap_or(host);
            is_decided = true;
        }
    });
    // SAFETY: whoever proposed the host has pinned its library, which waited for its relocation.
    unsafe { (*host).service }
}

/// Keeps a library loaded for good. Returns false if it has gone.
fn pin(path: &CStr) -> bool {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: the path is a C string, and `RTLD_NOLOAD` loads nothing new.
    path.is_empty() || !unsafe { libc::dlopen(path.as_ptr(), flags) }.is_null()
}

/// The paths of the tools that would bring a runtime's tables to the host.
pub(super) fn tools() -> Vec<CString> {
    let mut paths = Vec::new();
    for_each_copy(|copy, _| {
        if copy.start.is_some() && !copy.path.is_empty() {
            paths.push(copy.path);
        }
    });
    paths
}

/// The rank and the start of the tool in this copy's own library, if there is one.
pub(super) fn own_tool() -> Option<(u32, extern "C" fn())> {
    let mut own = None;
    for_each_copy(|copy, _| {
        if ptr::eq(copy.candidate, &CANDIDATE) {
            own = copy.start.map(|start| (copy.rank, start));
        }
    });
    own
}

/// Shows each copy and its `elected`, in the order of their loading. None is unloaded meanwhile.
fn for_each_copy(mut visit: impl FnMut(Found, &AtomicPtr<Candidate>)) {
    type Visit<'a> = &'a mut dyn FnMut(Found, &AtomicPtr<Candidate>);
    unsafe extern "C" fn each(
        object: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader lends the description of a mapped object, and `visit` is the one below.
        // A candidate's first word needs no relocation, so it is good as soon as it is mapped.
        unsafe {
            if let Some(copy) = read_notes(&*object) {
                let elected = &(*copy.candidate).elected;
                (*visit.cast::<Visit<'_>>())(copy, elected);
            }
        }
        0
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `each` gets the visitor that it expects.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

/// # Safety
/// `object` describes an object that stays mapped during the call.
unsafe fn read_notes(object: &libc::dl_phdr_info) -> Option<Found> {
    if object.dlpi_phdr.is_null() || object.dlpi_name.is_null() {
        return None;
    }
    // SAFETY: the loader gives this many headers.
    let segments =
        unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let is_mapped = |notes: &libc::Elf64_Phdr| {
        let mut loaded = segments.iter().filter(|it| it.p_type == libc::PT_LOAD);
        loaded.any(|it| {
            it.p_vaddr <= notes.p_vaddr && notes.p_vaddr + notes.p_memsz <= it.p_vaddr + it.p_memsz
        })
    };
    let mut candidate = None;
    let mut tool = None;
    for segment in segments.iter().filter(|it| it.p_type == libc::PT_NOTE && it.p_align == 4) {
        let address = object.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
        if !is_mapped(segment) || !address.is_multiple_of(4) {
            continue;
        }
        let first = ptr::with_exposed_provenance::<u32>(address);
        // SAFETY: the segment is aligned, and lies in one that is loaded.
        let mut words = unsafe { std::slice::from_raw_parts(first, segment.p_memsz as usize / 4) };
        // A note is the sizes of its name and its body, its type, and then both, in whole words.
        while let [name_bytes, body_bytes, note_type, rest @ ..] = words
            && let Some((name, rest)) = rest.split_at_checked(name_bytes.div_ceil(4) as usize)
            && let Some((body, rest)) = rest.split_at_checked(body_bytes.div_ceil(4) as usize)
        {
            if let (b"ringtrace\0\0\0", &[distance, word]) =
                (bytemuck::cast_slice::<_, u8>(name), body)
            {
                let target = body.as_ptr().addr().wrapping_add_signed(distance as i32 as isize);
                match *note_type {
                    COPY_NOTE if word as usize == size_of::<Service>() => candidate = Some(target),
                    TOOL_NOTE => tool = Some((word, target)),
                    _ => {}
                }
            }
            words = rest;
        }
    }
    let candidate = ptr::with_exposed_provenance_mut(candidate?);
    let (rank, start) = tool.unwrap_or_default();
    // SAFETY: the name is a C string, and a tool's note points to a function of this type.
    unsafe {
        let start = std::mem::transmute::<usize, Option<extern "C" fn()>>(start);
        Some(Found { path: CStr::from_ptr(object.dlpi_name).into(), candidate, rank, start })
    }
}
