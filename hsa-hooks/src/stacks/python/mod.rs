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
        // SAFETY: a type is larger than this in any build, and CPython declares these signatures.
        unsafe {
            // A build whose objects have a longer header, as a free-threaded one does, differs here.
            if read::<usize>(code_type + TYPE_BASIC_SIZE) != layout.code_size {
                return None;
            }
            Some(Self {
                layout,
                code_type,
                own_thread_state: transmute::<Ptr, extern "C" fn() -> usize>(symbol(
                    c"PyGILState_GetThisThreadState",
                )?),
                is_finalizing: transmute::<Ptr, extern "C" fn() -> c_int>(is_finalizing),
                line_of: transmute::<Ptr, unsafe extern "C" fn(usize, c_int) -> c_int>(symbol(
                    c"PyCode_Addr2Line",
                )?),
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
    unsafe fn call_of(&self, frame: usize) -> Option<Call> {
        let layout = &self.layout;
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

    /// What tells a code object from an earlier one at its address.
    ///
    /// # Safety
    /// A frame of the calling thread holds `code`.
    #[inline(always)]
    unsafe fn identity(&self, code: usize) -> u64 {
        let layout = &self.layout;
        // SAFETY: a code object has this layout, and holds two strings and a table of bytes.
        unsafe {
            if let Some(version @ 1..) = layout.code_version.map(|it| read::<u32>(code + it)) {
                return version.into();
            }
            let name = read::<usize>(code + layout.code_name);
            let (file, _) = self.characters(read(code + layout.code_file));
            let lines = read::<usize>(code + layout.code_lines);
            let lines = bytes(lines + BYTES_DATA, read(lines + OBJECT_LENGTH));
            let first_line = read::<u32>(code + layout.code_first_line);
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
            let data = string + self.layout.string_data[usize::from(state & ASCII == 0)];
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
        let last = match bytes.last_chunk() {
            Some(&last) => u128::from_ne_bytes(last),
            None => bytes.iter().fold(0, |all, &byte| all << 8 | u128::from(byte)),
        };
        self.add(last as u64, (last >> 64) as u64);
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

/// A thread's latest walk. It is good until the hook returns.
#[derive(Default)]
pub(super) struct Walk {
    /// From the innermost.
    calls: Vec<Call>,
    is_truncated: bool,
}

impl Walk {
    #[inline]
    pub(super) fn walk(&mut self, fingerprint: &mut Fingerprint) {
        self.calls.clear();
        self.is_truncated = false;
        let Some(interpreter) = INTERPRETER.get() else { return };
        let mut frame = interpreter.innermost_frame().unwrap_or(0);
        while frame != 0 {
            // SAFETY: the frame is the calling thread's, and so is the one that it links to.
            unsafe {
                if let Some(call) = interpreter.call_of(frame) {
                    if self.calls.len() == MAX_PYTHON_DEPTH {
                        self.is_truncated = true;
                        break;
                    }
                    let place = call.code as u64 ^ (call.offset as u64).rotate_right(17);
                    fingerprint.add(place, interpreter.identity(call.code));
                    self.calls.push(call);
                }
                frame = read(frame + interpreter.layout.frame_previous);
            }
        }
        fingerprint.add(self.calls.len() as u64, self.is_truncated.into());
    }

    pub(super) fn has_frames(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    /// `None` if the interpreter has begun to shut down since the walk.
    pub(super) fn describe(&self) -> Option<Vec<Frame>> {
        let Some(interpreter) = INTERPRETER.get() else { return Some(Vec::new()) };
        let describe = |&Call { code, offset }: &Call| {
            if !interpreter.is_running() {
                return None;
            }
            let mut frame = Frame::default();
            // SAFETY: the walk was made in this hook, so a frame of this thread still holds the code.
            unsafe {
                frame.function = interpreter.text(read(code + interpreter.layout.code_name));
                frame.file = interpreter.text(read(code + interpreter.layout.code_file));
                frame.line = (interpreter.line_of)(code, offset).max(0) as u32;
            }
            interpreter.is_running().then_some(frame)
        };
        self.calls.iter().map(describe).collect()
    }
}
