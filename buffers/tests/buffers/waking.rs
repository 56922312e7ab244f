//! What wakes the flusher, and that nothing else does.

use crate::support::*;
use ringtrace_buffers::{Config, Event, Policy, ThreadRings};
use std::thread;
use std::time::Duration;

/// Waits until the flusher is asleep and stays so, and returns how often it has gone to sleep.
fn idle_state(rig: &Rig) -> String {
    let sleeps = || status(&rig.task, "voluntary_ctxt_switches");
    let asleep = || status(&rig.task, "State").starts_with('S');
    eventually("the flusher stays asleep", || {
        let before = sleeps();
        thread::sleep(MOMENT);
        asleep() && sleeps() == before
    });
    sleeps()
}

#[test]
fn the_flusher_sleeps_until_the_watermark() {
    let rig = Rig::new(Config { watermark: 40, ..config(64, Policy::Discard) });
    let mut rings = ThreadRings::default();
    for first in [0, 40, 80] {
        rig.write(&mut rings, [first]);
        let before = idle_state(&rig);
        rig.write(&mut rings, first + 1..first + 39);
        assert_eq!(idle_state(&rig), before);
        assert_eq!(rig.seen().values.len() as u64, first);
        rig.write(&mut rings, [first + 39]);
        eventually("they arrive", || rig.seen().values == Vec::from_iter(0..first + 40));
    }
}

#[test]
fn the_watermark_counts_from_the_last_drain() {
    let rig = Rig::new(Config { watermark: 4, ..config(8, Policy::Discard) });
    let mut rings = ThreadRings::default();
    rig.write(&mut rings, 0..3);
    rig.flushed();
    let before = idle_state(&rig);
    rig.write(&mut rings, 3..6);
    assert_eq!(idle_state(&rig), before);
    rig.write(&mut rings, [6]);
    eventually("they arrive", || rig.seen().values.len() == 7);
}

#[test]
fn the_largest_watermark_is_never_reached() {
    let rig = Rig::new(Config { watermark: usize::MAX, ..config(8, Policy::Discard) });
    for value in 0..2 {
        rig.write(&mut ThreadRings::default(), [value]);
        idle_state(&rig);
        assert_eq!(rig.seen().values.len() as u64, value);
        rig.flushed();
    }
}

#[test]
fn the_interval_delivers_below_the_watermark_and_starts_with_the_first_record() {
    let interval = Some(Duration::from_millis(2));
    let rig = Rig::new(Config { interval, ..config(64, Policy::Discard) });
    idle_state(&rig);
    let mut threads = [(); 3].map(|()| ThreadRings::default());
    for (value, rings) in (0..).zip(&mut threads) {
        rig.write(rings, [value]);
        eventually("it arrives", || rig.seen().values.last() == Some(&value));
    }
    assert!(rig.close(after(AGES)));
    idle_state(&rig);
}

#[test]
fn a_buffer_is_not_drained_for_its_neighbours_sake() {
    let rig = Rig::new(Config { interval: Some(Duration::MAX), ..config(8, Policy::Discard) });
    let neighbour = rig.flusher.add_buffer(2, config(8, Policy::Discard), |_| ());
    rig.write(&mut ThreadRings::default(), [1]);
    assert!(neighbour.flush(after(AGES)));
    assert!(rig.seen().batches.is_empty());
}

#[test]
fn batches_name_their_place_and_are_bounded() {
    let rig = Rig::new(config(1 << 13, Policy::Discard));
    let mut rings = ThreadRings::default();
    rig.write(&mut rings, 0..5000);
    rig.flushed();
    rig.write(&mut rings, 5000..9000);
    assert_eq!(rig.flushed(), (Vec::from_iter(0..9000), 0));
    let expected = [(1, 0, 4096), (1, 4096, 904), (1, 5000, 3192), (1, 8192, 808)];
    assert_eq!(rig.seen().batches, expected);
}

#[test]
fn the_flusher_is_named_and_takes_no_signals() {
    let ours = status(&own_task(), "SigBlk");
    let rig = Rig::new(config(1, Policy::Discard));
    assert_eq!(status(&own_task(), "SigBlk"), ours);
    assert_eq!(status(&rig.task, "Name"), "test-flusher");
    let blocked = u64::from_str_radix(&status(&rig.task, "SigBlk"), 16).unwrap();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGALRM, libc::SIGCHLD, libc::SIGRTMIN()] {
        assert_ne!(blocked & 1 << (signal - 1), 0, "signal {signal}");
    }
}

#[test]
fn an_event_prefers_its_condition_to_a_past_deadline() {
    let event = Event::default();
    assert!(event.wait_until(after(Duration::ZERO), || true));
    assert!(!event.wait_until(after(Duration::ZERO), || false));
}
