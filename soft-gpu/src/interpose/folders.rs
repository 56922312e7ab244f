//! Listing the topology's folders, which exist on no file system.
//!
//! The caller gets a real stream of "/", so that any libc function may be given it, and we answer
//! `readdir` for that stream. The table takes no lock, so it is safe to consult after a fork.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use libc::{DIR, dirent64};

use super::{c_result, text_of};
use crate::settings::MAX_GPUS;
use crate::{Errno, topology};

struct Listing {
    /// Null when free. Released by `closedir`, acquired by `opendir`.
    stream: AtomicPtr<DIR>,
    /// Relaxed: only the stream's owner touches it.
    remaining: AtomicUsize,
}

static LISTINGS: [Listing; 8] =
    [const { Listing { stream: AtomicPtr::new(null_mut()), remaining: AtomicUsize::new(0) } }; 8];

/// The entries "0" to "8".
static ENTRIES: [dirent64; MAX_GPUS + 1] = {
    // SAFETY: the structure holds only integers.
    let mut entries: [dirent64; MAX_GPUS + 1] = unsafe { std::mem::zeroed() };
    let mut node = 0;
    while node < entries.len() {
        entries[node].d_ino = node as u64 + 1;
        entries[node].d_reclen = size_of::<dirent64>() as u16;
        entries[node].d_type = libc::DT_DIR;
        entries[node].d_name[0] = (b'0' + node as u8) as c_char;
        node += 1;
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
    // SAFETY: the caller keeps libc's contract, and a stream that we close is our own.
    unsafe {
        let real = real!(opendir: fn(*const c_char) -> *mut DIR);
        let nodes = match topology::folder(text_of(path)) {
            None => return real(path),
            Some(Err(errno)) => return no_stream(errno),
            Some(Ok(nodes)) => nodes,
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
        listing.remaining.store(nodes, Relaxed);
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
            let before = listing.remaining.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1));
            before.map_or(std::ptr::null(), |remaining| &ENTRIES[remaining - 1])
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
