//! Full rings: written = delivered + dropped, and how long a lossless writer waits.

use crate::support::*;
use ringtrace_buffers::{Config, Flusher, Policy, ThreadRings};
use std::process::Stdio;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const THREADS: u64 = 4;

/// Overruns small rings from several threads with records of mixed lengths. Returns the drops.
fn overrun(policy: Policy) -> u64 {
    let each = stress_count(20_000);
    let rig = Rig::new(Config { watermark: 32, ..config(64, policy) });
    thread::scope(|scope| {
        for first in (0..THREADS).map(|thread| thread * each) {
            let buffer = &rig.buffer;
            scope.spawn(move || {
                let mut rings = ThreadRings::default();
                for value in first..first + each {
                    let slots = if value % 101 == 0 { 60 } else { 1 + value as usize % 3 };
                    rings.write(buffer, slots, |slots| fill(slots, value));
                }
            });
        }
    });
    let (values, dropped) = rig.flushed();
    assert_eq!(values.len() as u64 + dropped, THREADS * each);
    for thread in 0..THREADS {
        assert!(values.iter().filter(|&value| value / each == thread).is_sorted_by(|a, b| a < b));
    }
    dropped
}

#[test]
fn lossless_delivers_everything_in_each_threads_order() {
    assert_eq!(overrun(PATIENT), 0);
}

#[test]
fn discard_delivers_or_counts_everything() {
    overrun(Policy::Discard);
}

#[test]
fn lossless_without_patience_delivers_or_counts_everything() {
    overrun(Policy::Lossless { patience: Duration::ZERO });
}

/// Writes 0..10 to a ring of 4 whose consumer is stuck.
fn assert_drops_without_waiting(policy: Policy, mut rings: ThreadRings) {
    let rig = Rig::new(config(4, policy));
    rig.hold();
    rig.write(&mut rings, 0..10);
    eventually("the full ring wakes the flusher", || !rig.seen().values.is_empty());
    rig.release();
    assert_eq!(rig.flushed(), (vec![0, 1, 2, 3], 6));
}

#[test]
fn discard_keeps_the_oldest_records() {
    assert_drops_without_waiting(Policy::Discard, ThreadRings::default());
}

#[test]
fn a_thread_told_never_to_wait_discards() {
    let mut rings = ThreadRings::default();
    rings.never_wait();
    assert_drops_without_waiting(Policy::Lossless { patience: Duration::MAX }, rings);
}

#[test]
fn a_record_larger_than_the_ring_is_counted_without_waiting() {
    let rig = Rig::new(config(4, Policy::Lossless { patience: Duration::MAX }));
    let mut rings = ThreadRings::default();
    rings.write(&rig.buffer, 5, |_| unreachable!());
    rig.write(&mut rings, [1]);
    assert_eq!(rig.flushed(), (vec![1], 1));
}

#[test]
fn a_stuck_consumer_costs_the_patience_once_until_it_moves() {
    let patience = 2 * MOMENT;
    let rig = Rig::new(config(4, Policy::Lossless { patience }));
    let mut rings = ThreadRings::default();
    let sleeps = || status(&own_task(), "voluntary_ctxt_switches").parse::<u64>().unwrap();
    for round in 1..=2 {
        rig.hold();
        rig.write(&mut rings, 0..4);
        let start = Instant::now();
        rig.write(&mut rings, [4]);
        assert!(start.elapsed() >= patience);

        let before = sleeps();
        rig.write(&mut rings, 5..104);
        assert!(sleeps() - before < 50, "later writes waited too");

        rig.release();
        assert_eq!(rig.flushed(), ([0, 1, 2, 3].repeat(round), 100 * round as u64));
    }
}

#[test]
fn a_writer_waits_past_its_patience_while_the_flusher_moves() {
    const SLOW_BATCHES: u64 = 60;
    let patience = SLOW_BATCHES as u32 * MOMENT * 2 / 3;
    let rig = Rig::new(config(1, Policy::Lossless { patience }));
    // The flusher is busy with another buffer's rings for longer than the patience.
    let slow = rig.flusher.add_buffer(2, config(1, Policy::Discard), |_| thread::sleep(MOMENT));
    let mut others = Vec::from_iter((0..SLOW_BATCHES).map(|_| ThreadRings::default()));
    others.iter_mut().for_each(|rings| rings.write(&slow, 1, |slots| fill(slots, 0)));
    assert!(!slow.flush(after(MOMENT)));
    rig.write(&mut ThreadRings::default(), 0..3);
    assert_eq!(rig.flushed(), (vec![0, 1, 2], 0));
}

#[test]
fn a_waiting_writer_gets_its_room_before_the_drain_ends() {
    let flusher = Flusher::spawn("test-flusher", || ()).unwrap();
    let (wrote, until_written) = mpsc::channel();
    let (verdict, written_in_time) = mpsc::channel();
    let writer = own_task();
    let config = config(1, Policy::Lossless { patience: Duration::MAX });
    let buffer = flusher.add_buffer(1, config, move |batch| match (batch.ring, batch.position) {
        (1, 0) => eventually("the writer waits", || status(&writer, "State").starts_with('S')),
        (2, 0) => verdict.send(until_written.recv_timeout(AGES)).unwrap(),
        _ => {}
    });
    let [mut first, mut second] = [(); 2].map(|()| ThreadRings::default());
    first.write(&buffer, 1, |slots| fill(slots, 0));
    second.write(&buffer, 1, |slots| fill(slots, 1));
    first.write(&buffer, 1, |slots| fill(slots, 2));
    wrote.send(()).unwrap();
    assert_eq!(written_in_time.recv(), Ok(Ok(())));
}

/// As under Ctrl-Z or a debugger.
#[test]
fn time_that_the_process_spends_stopped_does_not_use_up_the_patience() {
    let patience = Duration::from_secs(2);
    if child_argument().is_some() {
        let flusher = Flusher::spawn("test-flusher", || ()).unwrap();
        let dropped = Arc::new(AtomicU64::new(0));
        let (theirs, writer) = (Arc::clone(&dropped), own_task());
        let config = config(1, Policy::Lossless { patience });
        let buffer = flusher.add_buffer(1, config, move |batch| {
            theirs.fetch_add(batch.dropped, Relaxed);
            if batch.position == 0 {
                eventually("the writer waits", || status(&writer, "State").starts_with('S'));
                raise(libc::SIGSTOP);
                thread::sleep(MOMENT);
            }
        });
        let mut rings = ThreadRings::default();
        (0..2).for_each(|value| rings.write(&buffer, 1, |slots| fill(slots, value)));
        assert!(buffer.flush(after(AGES)));
        return assert_eq!(dropped.load(Relaxed), 0);
    }
    let child = this_test_in_a_child("stop").stdout(Stdio::piped()).spawn().unwrap();
    let task = std::path::PathBuf::from(format!("/proc/{}", child.id()));
    eventually("the child stops", || status(&task, "State").starts_with('T'));
    thread::sleep(patience + MOMENT);
    // SAFETY: the call takes no pointers, and the id is that of our unreaped child.
    assert_eq!(unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGCONT) }, 0);
    assert_passed(&child.wait_with_output().unwrap());
}

#[test]
fn records_that_get_no_ring_are_counted() {
    isolated(|| {
        let rig = Rig::new(config(Config::MAX_CAPACITY, PATIENT));
        let mut rings = ThreadRings::default();
        // Half of the ring's 1 GiB.
        let before = set_limit(libc::RLIMIT_AS, 1 << 29);
        rig.write(&mut rings, 0..3);
        set_limit(libc::RLIMIT_AS, before);
        assert_eq!((rig.flushed(), rig.buffer.rings()), ((vec![], 3), 0));
        rig.write(&mut rings, [3]);
        assert_eq!((rig.flushed(), rig.buffer.rings()), ((vec![3], 3), 1));
    });
}

#[test]
#[should_panic = "power of two"]
fn a_bad_capacity_is_refused_before_any_thread_writes() {
    Rig::new(config(3, PATIENT));
}
