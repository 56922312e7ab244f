//! Listing the topology's folders, which exist on no file system.
//!
//! The caller gets a real stream of "/", so that any libc function may be given it, and we answer
//! `readdir` for that stream. The table takes no lock, so it is safe to consult after a fork.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use libc::{DIR, dirent64};

use super::{c_result, text_of};
use crate::Errno;
use crate::topology::{self, FOLDER_NAMES, NAMES};

struct Listing {
    /// Null when free. Released by `closedir`, acquired by `opendir`.
    stream: AtomicPtr<DIR>,
    /// A bit for each entry not yet read. Relaxed: only the stream's owner touches it.
    remaining: AtomicU32,
}

static LISTINGS: [Listing; 8] =
    [const { Listing { stream: AtomicPtr::new(null_mut()), remaining: AtomicU32::new(0) } }; 8];

/// One for each of the topology's names.
static ENTRIES: [dirent64; NAMES.len()] = {
    // SAFETY: the structure holds only integers.
    let mut entries: [dirent64; NAMES.len()] = unsafe { std::mem::zeroed() };
    let mut index = 0;
    while index < entries.len() {
        let entry = &mut entries[index];
        entry.d_ino = index as u64 + 1;
        entry.d_reclen = size_of::<dirent64>() as u16;
        entry.d_type = if index < FOLDER_NAMES { libc::DT_DIR } else { libc::DT_REG };
        let name = NAMES[index].as_bytes();
        let mut letter = 0;
        while letter < name.len() {
            entry.d_name[letter] = name[letter] as c_char;
            letter += 1;
        }
        index += 1;
    }
    entries
};

fn listing_of(stream: *mut DIR) -> Option<&'static Listing> {
    LISTINGS.iter().find(|listing| !stream.is_null() && listing.stream.load(Relaxed) == stream)
}

fn no_stream(errno: Errno) -> *mut DIR {
    c_result(Err(errno));
    null_mut()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: libc's contract makes `path` a C string, and a stream that we close is our own.
    unsafe {
        let real = real!(opendir: fn(*const c_char) -> *mut DIR);
        let entries = match topology::folder(text_of(path)) {
            None => return real(path),
            Some(Err(errno)) => return no_stream(errno),
            Some(Ok(entries)) => entries,
        };
        let stream = real(c"/".as_ptr());
        if stream.is_null() {
            return stream;
        }
        let claim = |slot: &&Listing| {
            slot.stream.compare_exchange(null_mut(), stream, Acquire, Relaxed).is_ok()
        };
        let Some(listing) = LISTINGS.iter().find(claim) else {
            closedir(stream);
            return no_stream(libc::EMFILE);
        };
        listing.remaining.store(entries, Relaxed);
        stream
    }
}

macro_rules! define_readdir {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(stream: *mut DIR) -> *const dirent64 {
            let Some(listing) = listing_of(stream) else {
                // SAFETY: the argument is passed on unchanged.
                return unsafe { real!($name: fn(*mut DIR) -> *const dirent64)(stream) };
            };
            let remaining = listing.remaining.load(Relaxed);
            if remaining == 0 {
                return std::ptr::null();
            }
            let next = remaining.trailing_zeros();
            listing.remaining.store(remaining & !(1 << next), Relaxed);
            &ENTRIES[next as usize]
        }
    };
}

define_readdir!(readdir);
define_readdir!(readdir64);

#[unsafe(no_mangle)]
unsafe extern "C" fn closedir(stream: *mut DIR) -> c_int {
    if let Some(listing) = listing_of(stream) {
        listing.stream.store(null_mut(), Release);
    }
    // SAFETY: the argument is passed on unchanged.
    unsafe { real!(closedir: fn(*mut DIR) -> c_int)(stream) }
}
