//! Markers through the API. This program is its own tool, so it has the `roctx*` functions.

use ringtrace::operations::marker::{RANGE_POP, RANGE_PUSH};
use ringtrace::{Buffer, BufferOptions, Context, Error, Kind, Phase, View};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

static STARTS: AtomicU32 = AtomicU32::new(0);

fn start() -> Result<(), Error> {
    STARTS.fetch_add(1, Relaxed);
    Ok(())
}

ringtrace::tool!(start);

mod roctx {
    unsafe extern "C" {
        pub(crate) fn roctxRangePushA(message: *const super::c_char) -> i32;
        pub(crate) safe fn roctxRangePop() -> i32;
        pub(crate) safe fn roctxProfilerPause(thread: u64) -> i32;
    }
}

fn push(message: &CStr) -> i32 {
    // SAFETY: the message is a C string.
    unsafe { roctx::roctxRangePushA(message.as_ptr()) }
}

#[test]
fn depths_and_ids_hold_across_starts_and_stops() -> Result<(), Error> {
    let (sender, records) = mpsc::channel();
    let buffer = Buffer::new(BufferOptions::default(), move |batch| {
        for record in batch.records() {
            let View::Marker(marker) = record.view() else { continue };
            sender.send((record.operation(), marker.range, marker.outer_range)).unwrap();
        }
    })?;
    let context = Context::new();
    context.route_operations(Kind::MARKER_API, &[RANGE_PUSH, RANGE_POP], buffer)?;

    assert_eq!(push(c"before"), 0);
    context.start()?;
    assert_eq!(push(c"traced"), 1);
    context.stop()?;
    assert_eq!([push(c"unseen"), roctx::roctxRangePop(), push(c"left open")], [2, 2, 2]);
    context.start()?;
    assert_eq!([(); 4].map(|()| roctx::roctxRangePop()), [2, 1, 0, -1]);
    context.flush(Duration::from_secs(60))?;

    let records: Vec<_> = records.try_iter().collect();
    let ((_, traced, before), left_open) = (records[0], records[1].1);
    assert!(0 < before && before < traced && traced < left_open);
    let expected = [
        (RANGE_PUSH, traced, before),
        (RANGE_POP, left_open, traced),
        (RANGE_POP, traced, before),
        (RANGE_POP, before, 0),
        (RANGE_POP, 0, 0),
    ];
    assert_eq!(records, expected);
    assert_eq!(STARTS.load(Relaxed), 1);
    Ok(())
}

#[test]
fn a_pause_reaches_a_callback_with_its_thread() -> Result<(), Error> {
    let (sender, calls) = mpsc::channel();
    let context = Context::new();
    let pause = [ringtrace::operations::marker::PAUSE];
    context.on_operations(Kind::MARKER_API, &pause, move |call| {
        sender.send((call.phase, call.argument("tid"), call.result)).unwrap();
    })?;
    context.start()?;
    assert_eq!(roctx::roctxProfilerPause(77), 0);
    let expected = [(Phase::Enter, Some(77), None), (Phase::Exit, Some(77), Some(0))];
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), expected);
    Ok(())
}
