//! A client's buffer: its callback and its settings. The records wait in [channels](crate::channel).

use crate::abi::{Data, Header, Status, policy, status};
use crate::boundary::{Outcome, entry, required};
use crate::convert::Converted;
use crate::{context, registration, threads};
use ringtrace::{BufferOptions, OnFull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

type Callback = unsafe extern "C-unwind" fn(u64, u64, *mut *mut Header, usize, Data, u64);

/// Each thread gets a ring, so the sizes that clients choose for one shared buffer are too large.
const MAX_RING_BYTES: usize = 4 << 20;

/// A lossless ring's size decides only how often the program waits, so a small one gains nothing.
const MIN_LOSSLESS_RING_BYTES: usize = 1 << 20;

/// Clients take lossless at its word, so only a callback that is surely stuck loses records.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// High, so that what is left in a client's uninitialised variable does not pass for a handle.
const FIRST_ID: u64 = 0x7262_0001;

/// A buffer's handle is its index here, plus [`FIRST_ID`].
static BUFFERS: boxcar::Vec<Buffer> = boxcar::Vec::new();

pub(crate) struct Buffer {
    pub(crate) id: u64,
    client: u32,
    context: u64,
    options: BufferOptions,
    callback: Callback,
    data: Data,
    thread: AtomicU64,
    dropped: AtomicU64,
    /// Read under its thread's delivery lock, which orders it.
    closed: AtomicBool,
}

pub(crate) fn find(id: u64) -> Outcome<&'static Buffer> {
    let found = BUFFERS.get(id.wrapping_sub(FIRST_ID) as usize);
    let found = found.filter(|buffer| !buffer.is_closed() && !registration::is_forked_child());
    found.ok_or(status::ERROR_BUFFER_NOT_FOUND)
}

pub(crate) fn of_client(client: u32) -> impl Iterator<Item = &'static Buffer> {
    BUFFERS.iter().map(|(_, buffer)| buffer).filter(move |buffer| buffer.client == client)
}

impl Buffer {
    pub(crate) fn assign(&self, thread: u64) {
        self.thread.store(thread, Relaxed);
    }

    pub(crate) fn has_own_thread(&self) -> bool {
        self.thread.load(Relaxed) != threads::DEFAULT
    }

    pub(crate) fn options(&self) -> BufferOptions {
        self.options.clone().own_thread(self.has_own_thread())
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Turns deliveries away. Outside a buffer's callback it also waits for one that is under way.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        if !threads::is_delivering() {
            threads::with_delivery_lock(self.thread.load(Relaxed), || {});
        }
    }

    pub(crate) fn count_dropped(&self, records: u64) {
        self.dropped.fetch_add(records, Relaxed);
    }

    /// Hands the records to the client, if there are any.
    pub(crate) fn deliver(&self, records: &mut Converted) {
        records.deliver(|headers| self.call_back(headers));
    }

    fn call_back(&self, headers: &mut [u64]) {
        threads::with_delivery_lock(self.thread.load(Relaxed), || {
            let Self { context, id, callback, data, .. } = *self;
            let dropped = self.dropped.load(Relaxed);
            if !self.is_closed() {
                // SAFETY: it is the client's function, with its own data, and the records outlive it.
                unsafe {
                    callback(context, id, headers.as_mut_ptr().cast(), headers.len(), data, dropped)
                }
            }
        });
    }

    fn flush(&self) -> Outcome {
        if threads::is_delivering() {
            return Err(status::ERROR_BUFFER_BUSY);
        }
        for context in context::all() {
            let is_ours = |buffer: Option<&Self>| buffer.is_some_and(|it| it.id == self.id);
            // An id is retired only after its records, whichever buffers those go to.
            let retires = is_ours(context.retirement_buffer());
            let mut channels =
                context.channels().filter(|channel| retires || is_ours(channel.buffer));
            channels.try_for_each(|channel| channel.flush())?;
            if retires {
                context.retire_ids();
            }
        }
        Ok(())
    }
}

fn options(size: usize, watermark: usize, chosen: u32) -> Outcome<BufferOptions> {
    // The SDK also delivers a buffer that is full.
    let watermark = watermark.min(size);
    let (ring, on_full) = match chosen {
        policy::LOSSLESS => {
            let wanted = size.max(watermark.saturating_mul(4));
            (wanted.clamp(MIN_LOSSLESS_RING_BYTES, MAX_RING_BYTES), OnFull::Wait)
        }
        policy::NONE | policy::DISCARD => (size.clamp(8 << 10, MAX_RING_BYTES), OnFull::Discard),
        _ => return Err(status::ERROR_INVALID_ARGUMENT),
    };
    let options = BufferOptions::default().size(ring).watermark(watermark.min(ring / 4));
    // The SDK has no timer, and clients rely on that: after its last flush, Kineto reads without a
    // lock what its callback writes.
    Ok(options.on_full(on_full).patience(STALL_TIMEOUT).interval(None))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_create_buffer(
    context: u64,
    size: usize,
    watermark: usize,
    policy: u32,
    callback: Option<Callback>,
    data: Data,
    id: Option<&mut u64>,
) -> Status {
    entry(|| {
        let client = registration::unlocked()?;
        let callback = required(callback)?;
        let id = required(id)?;
        let options = options(size, watermark, policy)?;
        if find(*id).is_ok() {
            return Err(status::ERROR_SERVICE_ALREADY_CONFIGURED);
        }
        let index = BUFFERS.push_with(|index| Buffer {
            id: FIRST_ID + index as u64,
            client,
            context,
            options,
            callback,
            data,
            thread: AtomicU64::new(threads::DEFAULT),
            dropped: AtomicU64::new(0),
            closed: AtomicBool::new(false),
        });
        *id = FIRST_ID + index as u64;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_flush_buffer(id: u64) -> Status {
    entry(|| {
        if registration::finalised() == registration::DONE {
            return Err(status::ERROR_FINALIZED);
        }
        context::flushing(|| find(id)?.flush())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_destroy_buffer(id: u64) -> Status {
    entry(|| {
        let buffer = find(id)?;
        if threads::is_delivering() {
            return Err(status::ERROR_BUFFER_BUSY);
        }
        buffer.close();
        Ok(())
    })
}
