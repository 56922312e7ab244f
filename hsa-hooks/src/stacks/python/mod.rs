//! Reading the calling thread's Python frames, with or without the GIL.
//!
//! A thread's frames change only as that thread runs Python, which it does not while it is in a
//! hook. Each frame holds its code object, whose names and lines never change. So all that is read
//! here stays as it is, whatever other threads do.
//!
//! There is one exception. An interpreter that shuts down frees the states of its daemon threads,
//! after it has said that it is finalizing. It leaves their frames be. So what is read from a state
//! counts only if the interpreter is still not finalizing afterwards.

mod layout;

use super::Fingerprint;
use crate::linker;
use layout::*;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::catalog::{Frame, MAX_PYTHON_DEPTH};
use ringtrace_core::warn;
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::sync::OnceLock;

/// A longer name or path is cut.
const MAX_CHARACTERS: usize = 1024;

/// None of these functions runs Python code or takes a lock.
struct Interpreter {
    layout: Layout,
    code_type: usize,
    own_thread_state: extern "C" fn() -> usize,
    is_finalizing: extern "C" fn() -> c_int,
    /// Takes a code object, and an instruction's offset in bytes.
    line_of: unsafe extern "C" fn(usize, c_int) -> c_int,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// An address in the interpreter's module, even if we do not know its layout.
static ADDRESS: OnceLock<usize> = OnceLock::new();

pub(super) fn address() -> Option<usize> {
    ADDRESS.get().copied()
}

fn symbol(name: &CStr) -> Option<Ptr> {
    // SAFETY: this handle is always good.
    unsafe { linker::symbol(libc::RTLD_DEFAULT, name) }
}

pub(super) fn prepare() {
    let Some(get_version) = symbol(c"Py_GetVersion").or_else(|| symbol(c"PyPy_GetVersion")) else {
        return;
    };
    if ADDRESS.set(get_version as usize).is_err() {
        return;
    }
    linker::keep_loaded(get_version as usize);
    // SAFETY: the function takes nothing, returns a static C string, and may be called at any time.
    let version = unsafe {
        CStr::from_ptr(transmute::<Ptr, extern "C" fn() -> *const c_char>(get_version)())
    };
    let version = version.to_string_lossy();
    let version = version.split(' ').next().unwrap_or_default();
    match layout::of(version).and_then(Interpreter::find) {
        Some(interpreter) => _ = INTERPRETER.set(interpreter),
        None => warn(&format!(
            "stacks have only native frames, since ringtrace does not know this build of Python \
             {version}. It reads CPython 3.10 to 3.14, unless that is free-threaded"
        )),
    }
}

impl Interpreter {
    fn find(layout: Layout) -> Option<Self> {
        let code_type = symbol(c"PyCode_Type")? as usize;
        let is_finalizing = symbol(c"Py_IsFinalizing").or_else(|| symbol(c"_Py_IsFinalizing"))?;
        let own_thread_state = symbol(c"PyGILState_GetThisThreadState")?;
        let line_of = symbol(c"PyCode_Addr2Line")?;
        // A build whose objects have a longer header, as a free-threaded one does, differs here.
        // SAFETY: a type is larger than this in any build.
        if unsafe { read::<usize>(code_type + TYPE_BASIC_SIZE) } != layout.code_size {
            return None;
        }
        // SAFETY: CPython declares these signatures.
        unsafe {
            Some(Self {
                layout,
                code_type,
                own_thread_state: transmute::<Ptr, extern "C" fn() -> usize>(own_thread_state),
                is_finalizing: transmute::<Ptr, extern "C" fn() -> c_int>(is_finalizing),
                line_of: transmute::<Ptr, unsafe extern "C" fn(usize, c_int) -> c_int>(line_of),
            })
        }
    }

    #[inline]
    fn is_running(&self) -> bool {
        (self.is_finalizing)() == 0
    }

    /// The pointer at `offset` in a part of the calling thread's state.
    #[inline]
    fn follow(&self, part: usize, offset: usize) -> Option<usize> {
        if part == 0 {
            return None;
        }
        // SAFETY: the state was live a moment ago. If it has just been freed, it is a small block of
        // `malloc`'s, and what is read is not used.
        let pointer =
            unsafe { std::ptr::with_exposed_provenance::<usize>(part + offset).read_volatile() };
        self.is_running().then_some(pointer)
    }

    /// 0 if the thread runs no Python.
    #[inline]
    fn innermost_frame(&self) -> Option<usize> {
        if !self.is_running() {
            return None;
        }
        let frame = self.follow((self.own_thread_state)(), self.layout.thread_frame)?;
        match self.layout.c_frame_current {
            Some(offset) => self.follow(frame, offset),
            None => Some(frame),
        }
    }

    /// `None` for a frame that the interpreter has put in for itself, or that has not begun.
    ///
    /// # Safety
    /// `frame` is one of the calling thread's.
    #[inline(always)]
    unsafe fn call_of(&self, layout: &Layout, frame: usize) -> Option<Call> {
        // SAFETY: the frame has this layout, and unless the interpreter owns it, it holds an object.
        unsafe {
            let is_generator = match layout.position {
                Position::Index(_) => false,
                Position::Address { owner, .. } => match read::<u8>(frame + owner) {
                    OWNED_BY_INTERPRETER.. => return None,
                    owner => owner == OWNED_BY_GENERATOR,
                },
            };
            // From 3.14 on, the low bits are a tag.
            let code = read::<usize>(frame + layout.frame_code) & !3;
            if code == 0 || read::<usize>(code + OBJECT_TYPE) != self.code_type {
                return None;
            }
            let offset = match layout.position {
                Position::Index(index) => 2 * read::<c_int>(frame + index),
                Position::Address { pointer, first_traceable, .. } => {
                    let offset = read::<usize>(frame + pointer)
                        .wrapping_sub(code + layout.code_size)
                        as c_int;
                    if !is_generator && offset < 2 * read::<c_int>(code + first_traceable) {
                        return None;
                    }
                    offset
                }
            };
            Some(Call { code, offset })
        }
    }

    /// Visits the calling thread's calls from the innermost. `layout` is the interpreter's own.
    #[inline(always)]
    fn for_each_call(&self, layout: &Layout, mut visit: impl FnMut(Call)) -> Walk {
        let mut depth = 0;
        let mut frame = self.innermost_frame().unwrap_or(0);
        while frame != 0 {
            // SAFETY: the frame is the calling thread's, and so is the one that it links to.
            unsafe {
                if let Some(call) = self.call_of(layout, frame) {
                    if depth == MAX_PYTHON_DEPTH {
                        return Walk { depth, is_truncated: true };
                    }
                    depth += 1;
                    visit(call);
                }
                frame = read(frame + layout.frame_previous);
            }
        }
        Walk { depth, is_truncated: false }
    }

    #[inline(always)]
    fn hash_calls(&self, layout: &Layout, fingerprint: &mut Fingerprint) -> Walk {
        self.for_each_call(
            layout,
            #[inline(always)]
            |Call { code, offset }| {
                // SAFETY: a frame of this thread holds the code.
                let identity = unsafe { layout.identity(code) };
                fingerprint.add(code as u64 ^ (offset as u64).rotate_right(17), identity);
            },
        )
    }
}

impl Layout {
    /// What tells a code object from an earlier one at its address.
    ///
    /// # Safety
    /// A frame of the calling thread holds `code`.
    #[inline(always)]
    unsafe fn identity(&self, code: usize) -> u64 {
        // SAFETY: a code object has this layout, and holds two strings and a table of bytes.
        unsafe {
            if let Some(version @ 1..) = self.code_version.map(|it| read::<u32>(code + it)) {
                return version.into();
            }
            let name = read::<usize>(code + self.code_name);
            let (file, _) = self.characters(read(code + self.code_file));
            let lines = read::<usize>(code + self.code_lines);
            let lines = bytes(lines + BYTES_DATA, read(lines + OBJECT_LENGTH));
            let first_line = read::<u32>(code + self.code_first_line);
            let mut identity = Fingerprint(read::<u64>(name + STRING_HASH) ^ name as u64);
            identity.add(u64::from(first_line) << 32 | file.len() as u64, lines.len() as u64);
            // Code that is compiled from a string comes and goes, under one name such as `<string>`.
            if file.starts_with(b"<") || file.len() < 16 {
                for part in [file, lines, self.characters(name).0] {
                    part.chunks(16).for_each(|chunk| identity.add_last_bytes(chunk));
                }
            } else {
                identity.add_last_bytes(file);
                identity.add_last_bytes(lines);
            }
            identity.0
        }
    }

    /// A string's characters, and the bytes of each. One of a subclass of `str` has none here.
    ///
    /// # Safety
    /// `string` is a `str` that outlives the result.
    #[inline(always)]
    unsafe fn characters<'a>(&self, string: usize) -> (&'a [u8], usize) {
        const COMPACT: u8 = 1 << 5;
        const ASCII: u8 = 1 << 6;
        // SAFETY: a string has these fields, and a compact one has its characters after them.
        unsafe {
            let state = read::<u8>(string + STRING_STATE);
            if state & COMPACT == 0 {
                return (&[], 1);
            }
            let width = usize::from(state >> 2 & 7).max(1);
            let data = string + self.string_data[usize::from(state & ASCII == 0)];
            (bytes(data, width * read::<usize>(string + OBJECT_LENGTH).min(MAX_CHARACTERS)), width)
        }
    }

    /// # Safety
    /// `string` is a live `str`.
    unsafe fn text(&self, string: usize) -> String {
        // SAFETY: the string is live.
        let (characters, width) = unsafe { self.characters(string) };
        let decode = |bytes: &[u8]| {
            let number = bytes.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        characters.chunks_exact(width).map(decode).collect()
    }
}

impl Fingerprint {
    /// Up to 16 of them.
    #[inline(always)]
    fn add_last_bytes(&mut self, bytes: &[u8]) {
        let bytes = &bytes[bytes.len().saturating_sub(16)..];
        if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
            self.add(u64::from_ne_bytes(first), u64::from_ne_bytes(last));
        } else {
            self.add(bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)), 0);
        }
    }
}

/// # Safety
/// A `T` can be read at `address`.
#[inline(always)]
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: a `T` can be read there.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read() }
}

/// # Safety
/// That many bytes stay as they are for as long as the result is used.
#[inline(always)]
unsafe fn bytes<'a>(address: usize, count: usize) -> &'a [u8] {
    // SAFETY: the bytes can be read, and do not change.
    unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), count) }
}

/// A code object, and the offset in bytes of the instruction that it is at.
#[derive(Clone, Copy)]
struct Call {
    code: usize,
    offset: c_int,
}

/// What a walk of the calling thread's frames has found.
#[derive(Clone, Copy, Default)]
pub(super) struct Walk {
    pub(super) depth: usize,
    pub(super) is_truncated: bool,
}

#[inline(never)]
pub(super) fn walk(fingerprint: &mut Fingerprint) -> Walk {
    let Some(interpreter) = INTERPRETER.get() else { return Walk::default() };
    // Each release gets a loop of its own, in which the offsets are constants.
    let walk = match interpreter.layout.minor_version {
        10 => interpreter.hash_calls(&V3_10, fingerprint),
        11 => interpreter.hash_calls(&V3_11, fingerprint),
        12 => interpreter.hash_calls(&V3_12, fingerprint),
        13 => interpreter.hash_calls(&V3_13, fingerprint),
        14 => interpreter.hash_calls(&V3_14, fingerprint),
        _ => Walk::default(),
    };
    fingerprint.add(walk.depth as u64, walk.is_truncated.into());
    walk
}

/// The frames of a walk in this hook. `None` if the interpreter has begun to shut down since.
pub(super) fn describe(walk: Walk) -> Option<Vec<Frame>> {
    if walk.depth == 0 {
        return Some(Vec::new());
    }
    let interpreter = INTERPRETER.get()?;
    let layout = &interpreter.layout;
    let mut calls = Vec::with_capacity(walk.depth);
    if interpreter.for_each_call(layout, |call| calls.push(call)).depth != walk.depth {
        return None;
    }
    let describe = |Call { code, offset }| {
        if !interpreter.is_running() {
            return None;
        }
        let mut frame = Frame::default();
        // SAFETY: a frame of this thread holds the code.
        unsafe {
            frame.function = layout.text(read(code + layout.code_name));
            frame.file = layout.text(read(code + layout.code_file));
            frame.line = (interpreter.line_of)(code, offset).max(0) as u32;
        }
        interpreter.is_running().then_some(frame)
    };
    calls.into_iter().map(describe).collect()
}
