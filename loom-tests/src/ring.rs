//! The bare ring. Loom also checks that no slot is touched by both ends at once.

use crate::support::{explore, explore_all, fill, values};
use loom::thread;
use ringtrace_buffers::ring::{Consumer, Producer, Storage, ring};

fn ends(capacity: usize) -> (Producer, Consumer) {
    ring(Storage::anonymous(1, capacity).unwrap())
}

fn drain(consumer: &mut Consumer, into: &mut Vec<u64>) {
    consumer.refresh();
    while consumer.consume(1, |slots| into.extend(values(slots))) {}
}

/// Sends records of these lengths, numbered from 0, and expects all of them in order.
fn pass_through(capacity: usize, lengths: &'static [usize]) {
    let (mut producer, mut consumer) = ends(capacity);
    let writer = thread::spawn(move || {
        for (value, &length) in (0..).zip(lengths) {
            while !producer.try_push(length, |slots| fill(slots, value)) {
                thread::yield_now();
            }
        }
    });
    let mut got = Vec::new();
    drain(&mut consumer, &mut got);
    while got.len() < lengths.len() {
        thread::yield_now();
        drain(&mut consumer, &mut got);
    }
    writer.join().unwrap();
    assert_eq!(got, Vec::from_iter(0..lengths.len() as u64));
}

#[test]
fn records_are_published_in_order_across_the_wrap() {
    explore(3, || pass_through(2, &[1, 1, 1, 1]));
}

#[test]
fn multi_slot_records_appear_whole_and_pad_the_end() {
    explore(3, || pass_through(4, &[3, 2, 2]));
}

#[test]
fn every_record_is_delivered_or_counted() {
    explore_all(|| {
        let (mut producer, mut consumer) = ends(2);
        let writer = thread::spawn(move || {
            let mut kept = Vec::new();
            for value in 0..4 {
                if producer.try_push(1, |slots| fill(slots, value)) {
                    kept.push(value);
                } else {
                    producer.count_drop();
                }
            }
            kept
        });
        let mut got = Vec::new();
        drain(&mut consumer, &mut got);
        let early_drops = consumer.take_dropped();
        let kept = writer.join().unwrap();
        drain(&mut consumer, &mut got);
        assert_eq!(got, kept);
        assert_eq!(got.len() as u64 + early_drops + consumer.take_dropped(), 4);
    });
}
