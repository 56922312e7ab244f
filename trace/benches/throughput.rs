//! What a call's record costs to write and to read, in processor time, beside a plain write of its
//! slot to the same disk. Run it with `cargo bench -p ringtrace-trace`.

use ringtrace_buffers::Slot;
use ringtrace_records::wire::Head;
use ringtrace_trace::clock::ClockSample;
use ringtrace_trace::{Kind, ProcessInfo, RingRange, Trace, Writer, catalog};
use std::io::Write;

/// As many slots as the flusher lends at a time.
const BATCH: u64 = 4096;
const BATCHES: u64 = 1000;

/// A thread's calls of a few functions, about 30 ns apart.
fn calls() -> Vec<Slot> {
    let (mut state, mut end) = (1u64, 1 << 40);
    let mut random = |below: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % below
    };
    let call = |correlation: u64| {
        let start = end + 20 + random(40);
        end = start + 20 + random(40);
        let mut head = Head::new(Kind::HSA_API, (correlation % 3) as u16, 0);
        (head.header.slots, head.length, head.thread) = (1, 16, 70_000);
        (head.correlation, head.start, head.end) = (correlation, start, end);
        let mut slot = Slot::default();
        bytemuck::bytes_of_mut(&mut slot)[..48].copy_from_slice(bytemuck::bytes_of(&head));
        slot
    };
    (0..BATCH).map(call).collect()
}

fn ns_per_record(work: impl FnOnce()) -> f64 {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for the call.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
    };
    let start = now();
    work();
    (now() - start) / (BATCH * BATCHES) as f64
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (folder, catalog, slots) = (tempfile::tempdir()?, catalog::empty(), calls());
    let bytes = bytemuck::cast_slice(&slots);
    let mut file = tempfile::tempfile_in(&folder)?;
    let plain = ns_per_record(|| (0..BATCHES).for_each(|_| file.write_all(bytes).unwrap()));

    let mut writer = Writer::create(folder.path(), ProcessInfo::current(), &catalog)?;
    // An hour of samples, for the reader to search.
    for boottime_ns in (1..=36_000).map(|sample| sample * 100_000_000) {
        writer.add_clock_sample(ClockSample { tick: 3 * boottime_ns, boottime_ns, realtime_ns: 0 });
        writer.write_clock()?;
    }
    let range = |batch| RingRange { ring: 1, position: batch * BATCH, bytes, dropped: 0 };
    let size = || Ok::<_, ringtrace_trace::Error>(Trace::open(&folder)?.files()[0].load()?.bytes());
    let before = size()?;
    let write = ns_per_record(|| (0..BATCHES).for_each(|at| writer.write(range(at)).unwrap()));
    let each = (size()? - before) as f64 / (BATCH * BATCHES) as f64;

    let (process, mut total_ns) = (Trace::open(&folder)?.files()[0].load()?, 0);
    let read =
        ns_per_record(|| process.for_each(|it| total_ns += it.times().duration_ns()).unwrap());
    assert!(total_ns > BATCH * BATCHES);

    println!("plain write  {plain:5.1} ns a record, 64 bytes");
    println!("write        {write:5.1} ns a record, {each:.1} bytes ({:.2}x)", write / plain);
    println!("read, timed  {read:5.1} ns a record, {:.0} million a second", 1e3 / read);
    Ok(())
}
