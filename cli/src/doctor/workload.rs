//! What the small job does, in a process of its own that calls HIP.
//!
//! It fills and copies GPU memory, since HIP does that with kernels of its own, which it has for
//! every GPU.

use super::loaded::Library;
use anyhow::{Context, Result, anyhow, ensure};
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(super) const FILLS: u64 = 10;
const GRAPH_NODES: u64 = 500;
/// Enough to go twice round HIP's queue of 16,384 packets.
const REPLAYS: u64 = 72;
pub(super) const KERNELS: u64 = FILLS + GRAPH_NODES * REPLAYS;
const BYTES: usize = 1 << 20;
/// After this, the job is taken to hang.
const PATIENCE_SECONDS: u32 = 120;

type Ptr = *mut c_void;

/// Replays so far. Relaxed: it guards no other data.
static REPLAYED: AtomicU64 = AtomicU64::new(0);

macro_rules! call {
    ($hip:ident, $name:literal $(, $argument:expr => $type:ty)*) => {{
        let name: &CStr = $name;
        let address = $hip.symbol(name).with_context(|| format!("HIP has no {name:?}"))?;
        // SAFETY: HIP's function of that name takes these, and its pointers are HIP's or ours.
        let status = unsafe {
            let function: unsafe extern "C" fn($($type),*) -> c_int = std::mem::transmute(address);
            function($($argument),*)
        };
        ensure!(status == 0, "{name:?} failed with HIP's error {status}");
    }};
}

pub(super) fn run(hip: &Path) -> Result<()> {
    // SAFETY: the call takes only an integer. The signal ends this process.
    unsafe { libc::alarm(PATIENCE_SECONDS) };
    let hip = &Library::open(hip).map_err(|why| anyhow!(why))?;
    let mut device: Ptr = null_mut();
    call!(hip, c"hipMalloc", &raw mut device => *mut Ptr, BYTES => usize);
    run_deep_queue(hip, device)?;
    for value in 1..=FILLS {
        call!(hip, c"hipMemset", device => Ptr, value as c_int => c_int, BYTES => usize);
    }
    const DEVICE_TO_HOST: c_int = 2;
    let mut host = vec![0u8; BYTES];
    call!(hip, c"hipMemcpy", host.as_mut_ptr() => *mut u8, device => Ptr, BYTES => usize, DEVICE_TO_HOST => c_int);
    call!(hip, c"hipDeviceSynchronize");
    call!(hip, c"hipFree", device => Ptr);
    ensure!(host.iter().all(|&byte| u64::from(byte) == FILLS), "the GPU's memory came back wrong");
    Ok(())
}

/// Replays a graph on a stream that is held, so the host runs as far ahead as the runtime lets it.
fn run_deep_queue(hip: &Library, device: Ptr) -> Result<()> {
    let [mut stream, mut graph, mut replay]: [Ptr; 3] = [null_mut(); 3];
    call!(hip, c"hipStreamCreate", &raw mut stream => *mut Ptr);
    call!(hip, c"hipStreamBeginCapture", stream => Ptr, 0 => c_int);
    for _ in 0..GRAPH_NODES {
        call!(hip, c"hipMemsetAsync", device => Ptr, 0 => c_int, 256 => usize, stream => Ptr);
    }
    call!(hip, c"hipStreamEndCapture", stream => Ptr, &raw mut graph => *mut Ptr);
    call!(hip, c"hipGraphInstantiate", &raw mut replay => *mut Ptr, graph => Ptr, null_mut() => Ptr, null_mut() => Ptr, 0 => usize);
    call!(hip, c"hipStreamAddCallback", stream => Ptr, hold_stream as Ptr => Ptr, null_mut() => Ptr, 0 => c_uint);
    for _ in 0..REPLAYS {
        call!(hip, c"hipGraphLaunch", replay => Ptr, stream => Ptr);
        REPLAYED.fetch_add(1, Relaxed);
    }
    call!(hip, c"hipStreamSynchronize", stream => Ptr);
    Ok(())
}

/// Returns when the replays stop, be it that they are done or that the queue is full.
extern "C" fn hold_stream(_stream: Ptr, _status: c_int, _data: Ptr) {
    loop {
        let before = REPLAYED.load(Relaxed);
        std::thread::sleep(Duration::from_millis(100));
        if REPLAYED.load(Relaxed) == before {
            return;
        }
    }
}
