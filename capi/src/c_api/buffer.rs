//! Buffers.

use super::pointers::{UserData, output, path, read_sized, required, write_sized};
use super::record::ringtrace_batch_t;
use super::status::{boundary, ringtrace_status_t};
use bytemuck::{Pod, Zeroable};
use ringtrace::{Buffer, BufferOptions, Error, OnFull};
use std::ffi::{OsStr, c_char, c_void};
use std::time::Duration;

/// As a timeout or an interval: no limit.
pub const RINGTRACE_FOREVER: u64 = 0xffff_ffff_ffff_ffff;

/// A thread whose ring is full waits for the consumer, so a slow one slows the program. If the
/// consumer stands still for the buffer's patience, records are dropped and counted until it moves.
pub const RINGTRACE_LOSSLESS: u32 = 0;
/// A thread whose ring is full drops the record and counts it. The program never waits.
pub const RINGTRACE_DISCARD: u32 = 1;

/// A callback that records are delivered to, and a ring for each thread that writes them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ringtrace_buffer_t {
    /// Never 0, and never reused.
    pub handle: u64,
}

/// How a buffer behaves. A field that is 0 has its default.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ringtrace_buffer_options_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Of each thread's ring: 1 MiB by default, and at most 1 GiB. It is rounded up to a power of
    /// two, and to 8 KiB.
    pub ring_bytes: usize,
    /// A ring that holds this much is delivered at once. The default is a quarter of it.
    pub watermark_bytes: usize,
    /// The longest that a record waits below the watermark: 50 ms by default, and at least 1 ms.
    pub interval_ns: u64,
    /// See RINGTRACE_LOSSLESS. One second by default.
    pub patience_ns: u64,
    /// RINGTRACE_LOSSLESS or RINGTRACE_DISCARD.
    pub on_full: u32,
    /// Unless 0, the callback has a thread of its own, so that a slow one delays no other buffer.
    pub own_thread: u32,
}

/// What a buffer has lost so far.
#[repr(C)]
pub struct ringtrace_buffer_stats_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Records that found a full ring, as of the last delivery.
    pub dropped: u64,
    /// Calls, spans and kernels that began while a context ran and finished after its stop.
    pub late: u64,
    /// Rings made: the most threads that have written to the buffer at one time.
    pub rings: u64,
    /// Rings that could not have a file in the buffer's folder, and would not outlive a kill.
    pub rings_without_file: u64,
}

/// Gets one batch at a time, on a thread of the library's. Its runtime calls are not traced.
pub type ringtrace_batch_callback_t =
    Option<unsafe extern "C" fn(batch: *mut ringtrace_batch_t, data: *mut c_void)>;

pub(super) fn duration(ns: u64) -> Duration {
    if ns == RINGTRACE_FOREVER { Duration::MAX } else { Duration::from_nanos(ns) }
}

fn options_from(given: ringtrace_buffer_options_t) -> Result<BufferOptions, Error> {
    let on_full = match given.on_full {
        RINGTRACE_LOSSLESS => OnFull::Wait,
        RINGTRACE_DISCARD => OnFull::Discard,
        _ => Err(Error::InvalidArgument("on_full is RINGTRACE_LOSSLESS or RINGTRACE_DISCARD"))?,
    };
    let mut options = BufferOptions::default().on_full(on_full).own_thread(given.own_thread != 0);
    if given.ring_bytes != 0 {
        options = options.size(given.ring_bytes);
    }
    if given.watermark_bytes != 0 {
        options = options.watermark(given.watermark_bytes);
    }
    if given.interval_ns != 0 {
        options = options.interval(Some(duration(given.interval_ns)));
    }
    if given.patience_ns != 0 {
        options = options.patience(duration(given.patience_ns));
    }
    Ok(options)
}

/// Makes a buffer that passes its batches, and `data`, to `callback`. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_buffer_create(
    options: *const ringtrace_buffer_options_t,
    callback: ringtrace_batch_callback_t,
    data: *mut c_void,
    buffer: *mut ringtrace_buffer_t,
) -> ringtrace_status_t {
    // SAFETY: both functions ask the same of these arguments.
    boundary(|| unsafe { create(options, None, callback, data, buffer) })
}

/// The same for a buffer that keeps each ring in a file of `folder`, `N.ring`, where its records
/// outlive a killed process. The folder should be this buffer's alone, absolute and on a tmpfs.
/// Nothing may write to the files or truncate them while the buffer lives. A normal exit deletes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_buffer_create_in_folder(
    folder: *const c_char,
    options: *const ringtrace_buffer_options_t,
    callback: ringtrace_batch_callback_t,
    data: *mut c_void,
    buffer: *mut ringtrace_buffer_t,
) -> ringtrace_status_t {
    // SAFETY: `folder` is null or a C string whose files nothing else changes, and the other
    // arguments are as `create` asks.
    boundary(|| unsafe { create(options, Some(path(folder)?), callback, data, buffer) })
}

/// # Safety
/// `options` is null or has the bytes that its size says, and `buffer` is null or may be written.
/// `callback` takes `data` until the buffer is destroyed. Nothing else changes the files in `folder`.
unsafe fn create(
    options: *const ringtrace_buffer_options_t,
    folder: Option<&OsStr>,
    callback: ringtrace_batch_callback_t,
    data: *mut c_void,
    buffer: *mut ringtrace_buffer_t,
) -> Result<(), Error> {
    let callback = required(callback)?;
    let data = UserData(data);
    // SAFETY: `buffer` is null or may be written.
    let buffer = unsafe { output(buffer) }?;
    let mut given = Zeroable::zeroed();
    if !options.is_null() {
        // SAFETY: `options` has the bytes that its size says.
        given = unsafe { read_sized(options) }?;
    }
    let mut options = options_from(given)?;
    if let Some(folder) = folder {
        // SAFETY: nothing else changes the files in `folder`.
        options = unsafe { options.ring_folder(folder) };
    }
    // SAFETY: `callback` takes `data` until the buffer is destroyed, which drops this closure.
    let made = Buffer::new(options, move |batch| unsafe {
        callback(&mut ringtrace_batch_t::new(batch), data.get());
    })?;
    buffer.write(ringtrace_buffer_t { handle: made.to_raw() });
    Ok(())
}

/// Changes the longest that a buffer's records wait: at least 1 ms, or RINGTRACE_FOREVER. It does
/// not wait, so it may be called inside a callback.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_buffer_set_interval(
    buffer: ringtrace_buffer_t,
    interval_ns: u64,
) -> ringtrace_status_t {
    boundary(|| Buffer::from_raw(buffer.handle).set_interval(Some(duration(interval_ns))))
}

/// Returns once every record written before the call has been delivered, with those of the kernels
/// that had finished by then. It is refused inside any callback.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_buffer_flush(
    buffer: ringtrace_buffer_t,
    timeout_ns: u64,
) -> ringtrace_status_t {
    boundary(|| Buffer::from_raw(buffer.handle).flush(duration(timeout_ns)))
}

/// Says what a buffer has lost so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_buffer_stats(
    buffer: ringtrace_buffer_t,
    stats: *mut ringtrace_buffer_stats_t,
) -> ringtrace_status_t {
    boundary(|| {
        let ringtrace::BufferStats { dropped, late, rings, rings_without_file, .. } =
            Buffer::from_raw(buffer.handle).stats()?;
        // SAFETY: `stats` is null or has the bytes that its size says.
        unsafe {
            write_sized(
                stats,
                ringtrace_buffer_stats_t { size: 0, dropped, late, rings, rings_without_file },
            )
        }
    })
}

/// Delivers what is left, and removes the routes of stopped contexts that lead here. Afterwards the
/// callback is never entered. It is refused inside any callback, and while a running context routes
/// here.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_buffer_destroy(buffer: ringtrace_buffer_t) -> ringtrace_status_t {
    boundary(|| Buffer::from_raw(buffer.handle).destroy())
}
