//! A shared library, made in memory, whose functions only jump to ours.
//!
//! Its first page holds the ELF headers, the symbols and the code. Its second holds the dynamic
//! section, which the loader writes to. Addresses in it equal offsets in its file.

use ringtrace_aql::abi::Ptr;
use std::ffi::{CString, c_int};
use std::fs::File;
use std::io::Write;
use std::os::fd::{FromRawFd, IntoRawFd};

/// What a symbol is.
pub(super) enum Symbol {
    /// A function that jumps to this one.
    Function(Ptr),
    /// A constant.
    Number(u32),
}

const PAGE: u64 = 4096;

/// Where each part of the first page begins. They have room for a few symbols.
const HASH_AT: u64 = 0x200;
const SYMBOLS_AT: u64 = 0x300;
const STRINGS_AT: u64 = 0x500;
const CODE_AT: u64 = 0x800;

/// Loads such a library for good, as `name`, with this scope. `None` if the system refuses.
pub(super) fn load(name: &str, symbols: &[(&str, Symbol)], scope: c_int) -> Option<()> {
    ringtrace_core::pin_library();
    let label = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(label.as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return None;
    }
    // SAFETY: the descriptor is new, and is ours alone.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(&build(name, symbols)).ok()?;
    let path = CString::new(format!("/proc/self/fd/{descriptor}")).ok()?;
    // SAFETY: the path is a C string, and the library has no constructor.
    if unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | scope) }.is_null() {
        // SAFETY: the call takes nothing. It keeps the failure from the program's next `dlerror`.
        unsafe { libc::dlerror() };
        return None;
    }
    // The loader now takes that path for this library, so no other file may get the descriptor.
    let _ = file.into_raw_fd();
    Some(())
}

/// Appends little-endian numbers, each with its size in bytes.
fn put(out: &mut Vec<u8>, numbers: &[(u64, usize)]) {
    for &(number, bytes) in numbers {
        out.extend(&number.to_le_bytes()[..bytes]);
    }
}

fn build(name: &str, symbols: &[(&str, Symbol)]) -> Vec<u8> {
    const GLOBAL_OBJECT: u64 = 0x11;
    const GLOBAL_FUNCTION: u64 = 0x12;
    const SYMBOL_BYTES: u64 = 24;
    let mut strings = [b"\0", name.as_bytes(), b"\0"].concat();
    let mut table = vec![0; SYMBOL_BYTES as usize];
    let mut code = Vec::new();
    // One bucket, whose chain runs from the last symbol down to the null one.
    let count = symbols.len() as u64;
    let mut hash = Vec::new();
    put(&mut hash, &[(1, 4), (count + 1, 4), (count, 4), (0, 4)]);
    for (before, (name, symbol)) in (0..).zip(symbols) {
        let address = CODE_AT + code.len() as u64;
        let (info, size) = match *symbol {
            Symbol::Function(target) => {
                // `movabs r11, target` and `jmp r11`. No call passes anything in that register.
                code.extend([0x49, 0xbb]);
                put(&mut code, &[(target.expose_provenance() as u64, 8)]);
                code.extend([0x41, 0xff, 0xe3]);
                (GLOBAL_FUNCTION, 13)
            }
            Symbol::Number(number) => {
                put(&mut code, &[(number.into(), 4)]);
                (GLOBAL_OBJECT, 4)
            }
        };
        code.resize(code.len().next_multiple_of(16), 0);
        // Any section but 0 makes it a definition.
        put(&mut table, &[(strings.len() as u64, 4), (info, 2), (1, 2), (address, 8), (size, 8)]);
        put(&mut hash, &[(before, 4)]);
        strings.extend(name.bytes().chain([0]));
    }

    let mut dynamic = Vec::new();
    // DT_SONAME, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
    let sizes = [(10, strings.len() as u64), (11, SYMBOL_BYTES), (0, 0)];
    for (tag, value) in
        [(14, 1), (4, HASH_AT), (5, STRINGS_AT), (6, SYMBOLS_AT)].into_iter().chain(sizes)
    {
        put(&mut dynamic, &[(tag, 8), (value, 8)]);
    }

    let mut file = headers(dynamic.len() as u64);
    let parts = [
        (HASH_AT, hash),
        (SYMBOLS_AT, table),
        (STRINGS_AT, strings),
        (CODE_AT, code),
        (PAGE, dynamic),
    ];
    for (offset, part) in parts {
        assert!(file.len() <= offset as usize, "the shim has too many symbols");
        file.resize(offset as usize, 0);
        file.extend(part);
    }
    file
}

fn headers(dynamic_bytes: u64) -> Vec<u8> {
    use libc::{PF_R, PF_W, PF_X, PT_DYNAMIC, PT_GNU_STACK, PT_LOAD};
    let segments = [
        (PT_LOAD, PF_R | PF_X, 0, PAGE),
        (PT_LOAD, PF_R | PF_W, PAGE, dynamic_bytes),
        (PT_DYNAMIC, PF_R | PF_W, PAGE, dynamic_bytes),
        // Without it, the loader would make the program's stacks executable.
        (PT_GNU_STACK, PF_R | PF_W, 0, 0),
    ];
    // 64-bit, little-endian, version 1.
    let mut out = b"\x7fELF\x02\x01\x01".to_vec();
    out.resize(16, 0);
    put(&mut out, &[(libc::ET_DYN.into(), 2), (libc::EM_X86_64.into(), 2), (1, 4)]);
    // No entry point, the program headers right after these 64 bytes, no sections and no flags.
    put(&mut out, &[(0, 8), (64, 8), (0, 8), (0, 4)]);
    put(&mut out, &[(64, 2), (56, 2), (segments.len() as u64, 2), (0, 6)]);
    for (segment, flags, at, bytes) in segments {
        put(&mut out, &[(segment.into(), 4), (flags.into(), 4), (at, 8), (at, 8), (at, 8)]);
        put(&mut out, &[(bytes, 8), (bytes, 8), (PAGE, 8)]);
    }
    out
}
