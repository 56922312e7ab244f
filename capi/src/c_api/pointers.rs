//! Checked reads and writes through the pointers that C passes.
//!
//! Every function here is unsafe for one reason: a pointer must be null, or good for what its type
//! and its count or `size` field say.

use ringtrace::Error;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

static NULL: Error = Error::InvalidArgument("a pointer that is needed is null");

/// The `data` that a tracer gives with a callback. Which threads may use it is the tracer's affair.
#[derive(Clone, Copy)]
pub(super) struct UserData(pub(super) *mut c_void);

// SAFETY: we never read through it, and the header says on which threads it is handed back.
unsafe impl Send for UserData {}
// SAFETY: we never read through it, so sharing it shares only an address.
unsafe impl Sync for UserData {}

impl UserData {
    /// A closure that calls this captures the whole value, and so is `Send`.
    pub(super) fn get(self) -> *mut c_void {
        self.0
    }
}

pub(super) fn required<T>(pointer: Option<T>) -> Result<T, Error> {
    pointer.ok_or(NULL)
}

#[inline]
pub(super) fn not_null<T>(pointer: *const T) -> Result<(), Error> {
    if pointer.is_null() { Err(NULL) } else { Ok(()) }
}

/// A place for a result. It is checked before the work, so that a refusal changes nothing.
pub(super) unsafe fn output<'a, T>(place: *mut T) -> Result<&'a mut MaybeUninit<T>, Error> {
    // SAFETY: `place` is null, or is aligned and ours to write.
    required(unsafe { place.cast::<MaybeUninit<T>>().as_mut() })
}

/// An array, which may be null if it is empty.
#[inline]
pub(super) unsafe fn array<'a, T>(first: *const T, count: usize) -> Result<&'a [T], Error> {
    if count == 0 {
        return Ok(&[]);
    }
    if count > 1 << 20 {
        return Err(Error::InvalidArgument("a count or length is above 1048576"));
    }
    not_null(first)?;
    // SAFETY: `first` is not null, so it points to `count` values that outlive the result.
    Ok(unsafe { std::slice::from_raw_parts(first, count) })
}

unsafe fn c_str<'a>(text: *const c_char) -> Result<&'a CStr, Error> {
    not_null(text)?;
    // SAFETY: `text` is not null, so it is a C string that outlives the result.
    Ok(unsafe { CStr::from_ptr(text) })
}

pub(super) unsafe fn text<'a>(text: *const c_char) -> Result<&'a str, Error> {
    // SAFETY: `text` is null or a C string that outlives the result.
    unsafe { c_str(text) }?.to_str().or(Err(Error::InvalidArgument("a name must be UTF-8")))
}

pub(super) unsafe fn path<'a>(path: *const c_char) -> Result<&'a OsStr, Error> {
    // SAFETY: `path` is null or a C string that outlives the result.
    Ok(OsStr::from_bytes(unsafe { c_str(path) }?.to_bytes()))
}

/// The `size` that a struct begins with.
#[inline]
unsafe fn size_of_theirs<T>(theirs: *const T) -> Result<usize, Error> {
    // SAFETY: `theirs` is null, or points to a struct whose first field is its size.
    let size = *required(unsafe { theirs.cast::<usize>().as_ref() })?;
    if !(8..=4096).contains(&size) || !size.is_multiple_of(8) {
        return Err(Error::InvalidArgument("set the struct's `size` field to its sizeof"));
    }
    Ok(size)
}

/// Reads a size-prefixed struct. Fields that an older caller lacks are zero, and a newer caller's
/// extra fields must be.
pub(super) unsafe fn read_sized<T: ringtrace::Pod>(theirs: *const T) -> Result<T, Error> {
    // SAFETY: `theirs` has as many bytes as its size says. `T` has no padding, so all its bytes are initialised.
    let bytes = unsafe { array(theirs.cast::<u8>(), size_of_theirs(theirs)?)? };
    let (known, newer) = bytes.split_at(bytes.len().min(size_of::<T>()));
    if newer.iter().any(|&byte| byte != 0) {
        return Err(Error::InvalidArgument(
            "the struct sets a field that this libringtrace does not know; use a newer library",
        ));
    }
    let mut ours = T::zeroed();
    bytemuck::bytes_of_mut(&mut ours)[..known.len()].copy_from_slice(known);
    Ok(ours)
}

/// Fills as much of a size-prefixed struct as both sides know, and sets its `size` to that.
#[inline]
pub(super) unsafe fn write_sized<T>(theirs: *mut T, ours: T) -> Result<(), Error> {
    // SAFETY: `theirs` has as many bytes as its size says, and no more is copied than either struct holds.
    unsafe {
        let size = size_of_theirs(theirs)?.min(size_of::<T>());
        theirs.cast::<u8>().copy_from_nonoverlapping((&raw const ours).cast(), size);
        theirs.cast::<usize>().write(size);
    }
    Ok(())
}
