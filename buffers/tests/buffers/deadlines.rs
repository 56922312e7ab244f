//! Flushing and closing, in time and out of it.

use crate::support::*;
use ringtrace_buffers::{Config, Policy, ThreadRings};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::Instant;

#[test]
fn a_flush_gives_up_at_its_deadline_and_nothing_is_lost() {
    let rig = Rig::new(config(8, Policy::Discard));
    let mut rings = ThreadRings::default();
    rig.hold();
    rig.write(&mut rings, 0..2);
    let deadline = after(MOMENT);
    assert!(!rig.buffer.flush(deadline));
    assert!(Some(Instant::now()) >= deadline);
    rig.write(&mut rings, 2..4);
    rig.release();
    assert_eq!(rig.flushed(), (vec![0, 1, 2, 3], 0));
}

#[test]
fn a_flush_covers_what_a_busy_thread_had_written() {
    let records = stress_count(50_000);
    let rig = Rig::new(Config { watermark: 128, ..config(256, PATIENT) });
    let written = AtomicU64::new(0);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut rings = ThreadRings::default();
            for value in 0..records {
                rig.write(&mut rings, [value]);
                written.store(value + 1, Release);
            }
        });
        while !writer.is_finished() {
            let due = written.load(Acquire);
            assert!(rig.buffer.flush(after(AGES)));
            assert!(rig.seen().values.len() as u64 >= due);
        }
    });
    assert_eq!(rig.flushed(), (Vec::from_iter(0..records), 0));
}

#[test]
fn closing_delivers_the_rest_and_drops_the_consumer() {
    let rig = Rig::new(config(8, Policy::Discard));
    let mut rings = ThreadRings::default();
    rig.write(&mut rings, 0..3);
    rings.write(&rig.buffer, 9, |_| unreachable!());
    assert!(rig.close(after(AGES)));
    assert!(rig.consumer_is_dropped());
    assert_eq!(rig.flushed(), (vec![0, 1, 2], 1));
}

#[test]
fn a_close_that_runs_out_of_time_is_finished_later() {
    let rig = Rig::new(config(8, Policy::Discard));
    rig.hold();
    rig.write(&mut ThreadRings::default(), 0..3);
    assert!(!rig.close(after(MOMENT)));
    assert!(!rig.buffer.flush(after(MOMENT)));
    assert!(!rig.consumer_is_dropped());
    rig.release();
    eventually("the consumer is dropped", || rig.consumer_is_dropped());
    assert_eq!(rig.flushed(), (vec![0, 1, 2], 0));
}

#[test]
fn the_flusher_outlives_its_handle_until_its_last_buffer_closes() {
    let Rig { buffer, flusher, task, .. } = Rig::new(config(8, Policy::Discard));
    drop(flusher);
    thread::sleep(MOMENT);
    assert!(buffer.flush(after(AGES)));
    // SAFETY: nobody writes to it.
    assert!(unsafe { buffer.close(after(AGES)) });
    eventually("the thread ends", || !task.exists());
}
