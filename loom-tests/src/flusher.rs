//! Flushing, closing and the flusher's end. A flusher that fails to end is a deadlock.

use crate::support::{Rig, close, config, explore};
use loom::sync::atomic::AtomicBool;
use loom::thread;
use ringtrace_buffers::{Flusher, Policy};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

#[test]
fn a_flush_delivers_what_was_written_before_it() {
    explore(2, || {
        let rig = Rig::new(config(2, Policy::Discard));
        let mut writer = rig.writer();
        for value in 0..2 {
            writer.write(1, value);
            assert!(rig.buffer.flush(None));
            assert_eq!(rig.seen().values, Vec::from_iter(0..=value));
        }
        rig.finish();
    });
}

#[test]
fn a_flush_covers_another_thread_that_goes_on_writing() {
    explore(2, || {
        let rig = Rig::new(config(2, Policy::Discard));
        let written = Arc::new(AtomicBool::new(false));
        let theirs = Arc::clone(&written);
        let other = rig.spawn_writer(move |writer| {
            writer.write(1, 0);
            theirs.store(true, Release);
            writer.write(1, 1);
        });
        let due = written.load(Acquire);
        assert!(rig.buffer.flush(None));
        assert!(!due || rig.seen().values.starts_with(&[0]));
        other.join().unwrap();
        assert_eq!(rig.finish().values, [0, 1]);
    });
}

#[test]
fn a_drain_for_an_earlier_flush_does_not_answer_a_later_one() {
    explore(2, || {
        let rig = Rig::new(config(2, Policy::Discard));
        let mut writer = rig.writer();
        writer.write(1, 0);
        if rig.buffer.flush(Some(Instant::now())) {
            assert_eq!(rig.seen().values, [0]);
        }
        writer.write(1, 1);
        assert!(rig.buffer.flush(None));
        assert_eq!(rig.seen().values, [0, 1]);
        rig.finish();
    });
}

#[test]
fn closing_delivers_the_rest_before_it_frees_the_rings() {
    explore(2, || {
        let rig = Rig::new(config(2, Policy::Discard));
        rig.writer().write(2, 0);
        close(&rig.buffer);
        assert_eq!(rig.seen().values, [0]);
    });
}

#[test]
fn a_flush_that_races_with_closing_returns() {
    explore(1, || {
        let rig = Rig::new(config(2, Policy::Discard));
        let mut writer = rig.writer();
        writer.write(1, 0);
        let buffer = Arc::clone(&rig.buffer);
        let closer = thread::spawn(move || close(&buffer));
        assert!(rig.buffer.flush(None));
        assert_eq!(rig.seen().values, [0]);
        closer.join().unwrap();
    });
}

#[test]
fn a_dropped_flusher_serves_its_last_buffer_and_then_ends() {
    explore(2, || {
        let token = Arc::new(());
        let held = Arc::clone(&token);
        let flusher = Flusher::spawn("flusher", || ()).unwrap();
        let buffer = flusher.add_buffer(1, config(1, Policy::Discard), move |_| drop(held.clone()));
        drop(flusher);
        close(&buffer);
        assert_eq!(Arc::strong_count(&token), 1, "the consumer outlived the buffer");
    });
}
