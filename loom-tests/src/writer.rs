//! Writers against the flusher: full rings, the watermark, new rings and thread exit.

use crate::support::{PATIENT, Rig, close, config, explore, fill, values};
use loom::sync::Notify;
use ringtrace_buffers::{Config, Flusher, Policy, ThreadRings};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[test]
fn a_waiting_writer_and_a_sleeping_flusher_wake_each_other() {
    explore(2, || {
        let rig = Rig::new(config(1, PATIENT));
        let mut writer = rig.writer();
        (0..3).for_each(|value| writer.write(1, value));
        let seen = rig.finish();
        assert_eq!((seen.values, seen.dropped), (vec![0, 1, 2], 0));
    });
}

/// The last record fits only once the flusher has freed padding that is written during the wait.
#[test]
fn padding_written_while_waiting_is_drained_too() {
    explore(2, || {
        loom::stop_exploring();
        let rig = Rig::new(Config { watermark: 2, ..config(2, PATIENT) });
        let mut writer = rig.writer();
        writer.write(1, 0);
        assert!(rig.buffer.flush(None));
        writer.write(1, 1);
        loom::explore();
        writer.write(1, 2);
        writer.write(2, 3);
        let seen = rig.finish();
        assert_eq!((seen.values, seen.dropped), (vec![0, 1, 2, 3], 0));
    });
}

#[test]
fn two_waiting_writers_both_get_room() {
    explore(1, || {
        let rig = Rig::new(config(1, PATIENT));
        let other = rig.spawn_writer(|writer| (0..2).for_each(|value| writer.write(1, value)));
        let mut writer = rig.writer();
        (2..4).for_each(|value| writer.write(1, value));
        other.join().unwrap();
        let (theirs, ours): (Vec<u64>, Vec<u64>) =
            rig.finish().values.iter().partition(|&&v| v < 2);
        assert_eq!([theirs, ours], [[0, 1], [2, 3]]);
    });
}

fn overfill(policy: Policy) {
    let rig = Rig::new(config(1, policy));
    let mut writer = rig.writer();
    (0..3).for_each(|value| writer.write(1, value));
    assert!(rig.buffer.flush(None));
    let seen = rig.seen();
    assert_eq!(seen.values.len() as u64 + seen.dropped, 3);
    assert!(seen.values[0] == 0 && seen.values.is_sorted_by(|a, b| a < b));
    rig.finish();
}

#[test]
fn a_flush_reports_every_discarded_record() {
    explore(2, || overfill(Policy::Discard));
}

#[test]
fn a_writer_out_of_patience_counts_what_it_drops() {
    explore(1, || overfill(Policy::Lossless { patience: Duration::ZERO }));
}

#[test]
fn the_watermark_alone_brings_delivery() {
    explore(2, || {
        let shared = Arc::new((Mutex::new(Vec::new()), Notify::new()));
        let theirs = Arc::clone(&shared);
        let flusher = Flusher::spawn("flusher", || ()).unwrap();
        let config = Config { watermark: 1, ..config(2, Policy::Discard) };
        let buffer = flusher.add_buffer(1, config, move |batch| {
            theirs.0.lock().unwrap().extend(values(batch.slots));
            theirs.1.notify();
        });
        let mut rings = ThreadRings::default();
        (0..2).for_each(|value| rings.write(&buffer, 1, |slots| fill(slots, value)));
        while *shared.0.lock().unwrap() != [0, 1] {
            shared.1.wait();
        }
        loom::skip_branch();
        close(&buffer);
    });
}

#[test]
fn rings_registered_at_once_are_both_drained() {
    explore(2, || {
        let rig = Rig::new(config(2, Policy::Discard));
        let other = rig.spawn_writer(|writer| writer.write(1, 0));
        let mut writer = rig.writer();
        writer.write(1, 1);
        other.join().unwrap();
        assert!(rig.buffer.flush(None));
        let mut values = rig.seen().values;
        values.sort_unstable();
        assert_eq!(values, [0, 1]);
        rig.finish();
    });
}

#[test]
fn a_thread_exits_during_a_drain_and_the_next_inherits_its_ring() {
    explore(2, || {
        let rig = Rig::new(Config { watermark: 1, ..config(2, Policy::Discard) });
        rig.spawn_writer(|writer| writer.write(1, 0)).join().unwrap();
        rig.writer().write(1, 1);
        assert_eq!(rig.buffer.rings(), 1);
        assert_eq!(rig.finish().values, [0, 1]);
    });
}

#[test]
fn a_spare_ring_goes_to_one_of_two_new_threads() {
    explore(1, || {
        let rig = Rig::new(config(4, Policy::Discard));
        rig.writer().write(1, 0);
        let other = rig.spawn_writer(|writer| writer.write(1, 1));
        rig.writer().write(1, 2);
        other.join().unwrap();
        let mut values = rig.finish().values;
        values.sort_unstable();
        assert_eq!(values, [0, 1, 2]);
    });
}
