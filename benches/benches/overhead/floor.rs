//! The least that any tracer of calls must do: read the clock twice and push 64 bytes to a live
//! consumer. It uses rtrb, so that it owes nothing to our own ring.

use std::arch::x86_64::_rdtsc;
use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::Instant;

use ringtrace_benches::pin;
use ringtrace_buffers::Slot;
use rtrb::{Consumer, Producer, RingBuffer};

/// As a buffer's defaults: 1 MiB, and a wake at each quarter.
const CAPACITY: usize = 1 << 14;
const WATERMARK: u64 = CAPACITY as u64 / 4;

pub(crate) struct Floor {
    producers: Vec<Producer<Slot>>,
    consumers: Vec<Consumer<Slot>>,
}

impl Floor {
    pub(crate) fn new(threads: usize) -> Self {
        let (producers, consumers) = (0..threads).map(|_| RingBuffer::new(CAPACITY)).unzip();
        Self { producers, consumers }
    }

    /// The threads' mean nanoseconds for `count` records each.
    pub(crate) fn time(&mut self, count: u64) -> u64 {
        let (threads, done) = (self.producers.len() as u64, AtomicBool::new(false));
        thread::scope(|scope| {
            let consumer = scope.spawn(|| consume(&mut self.consumers, &done)).thread().clone();
            let start = |(cpu, producer)| {
                let consumer = consumer.clone();
                scope.spawn(move || produce(cpu, producer, count, &consumer))
            };
            let running: Vec<_> = self.producers.iter_mut().enumerate().map(start).collect();
            let total: u64 = running.into_iter().map(|thread| thread.join().unwrap()).sum();
            done.store(true, Relaxed);
            consumer.unpark();
            total / threads
        })
    }
}

fn produce(cpu: usize, ring: &mut Producer<Slot>, count: u64, consumer: &Thread) -> u64 {
    pin(cpu);
    let start = Instant::now();
    for number in 0..count {
        // SAFETY: every x86-64 processor has the instruction.
        let (before, after) = unsafe { (_rdtsc(), _rdtsc()) };
        while ring.push(Slot([1, number, before, after, 0, 0, 0, 0])).is_err() {
            consumer.unpark();
            thread::yield_now();
        }
        if number.is_multiple_of(WATERMARK) {
            consumer.unpark();
        }
    }
    start.elapsed().as_nanos() as u64
}

fn consume(rings: &mut [Consumer<Slot>], done: &AtomicBool) {
    while !done.load(Relaxed) {
        thread::park();
        for ring in &mut *rings {
            let batch = ring.read_chunk(ring.slots()).unwrap();
            let (first, second) = batch.as_slices();
            black_box(first.iter().chain(second).map(|slot| slot.0[0]).sum::<u64>());
            batch.commit_all();
        }
    }
}
