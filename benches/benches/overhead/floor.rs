//! The least that any tracer of calls must do: read the clock twice and push 64 bytes to a live
//! consumer. It uses our own ring, since with a slower one it would be no floor.

use std::arch::x86_64::_rdtsc;
use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use ringtrace_benches::pin;
use ringtrace_buffers::ring::{Consumer, Producer, Storage, ring};
use ringtrace_buffers::{Header, Slot};

/// As a buffer's defaults: 1 MiB, and a wake at each quarter.
const CAPACITY: usize = 1 << 14;
const WATERMARK: u64 = CAPACITY as u64 / 4;

pub(crate) struct Floor {
    producers: Vec<CachePadded<Producer>>,
    consumers: Vec<Consumer>,
}

impl Floor {
    pub(crate) fn new(threads: usize) -> Self {
        let rings = (0..threads).map(|_| ring(Storage::anonymous(1, CAPACITY).unwrap()));
        let (producers, consumers) =
            rings.map(|(ours, theirs)| (CachePadded::new(ours), theirs)).unzip();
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
            let running: Vec<_> =
                self.producers.iter_mut().map(|ring| &mut **ring).enumerate().map(start).collect();
            let total: u64 = running.into_iter().map(|thread| thread.join().unwrap()).sum();
            done.store(true, Relaxed);
            consumer.unpark();
            total / threads
        })
    }
}

fn produce(cpu: usize, ring: &mut Producer, count: u64, consumer: &Thread) -> u64 {
    pin(cpu);
    let start = Instant::now();
    for number in 0..count {
        // SAFETY: every x86-64 processor has the instruction.
        let (before, after) = unsafe { (_rdtsc(), _rdtsc()) };
        let mut slot = Slot([0, number, before, after, 0, 0, 0, 0]);
        slot.set_header(Header { kind: 1, slots: 1, ..Header::default() });
        while !ring.try_push(1, |place| place[0] = slot) {
            consumer.unpark();
            thread::yield_now();
        }
        if number.is_multiple_of(WATERMARK) {
            consumer.unpark();
        }
    }
    start.elapsed().as_nanos() as u64
}

fn consume(rings: &mut [Consumer], done: &AtomicBool) {
    while !done.load(Relaxed) {
        thread::park();
        for ring in &mut *rings {
            ring.refresh();
            let read =
                |slots: &[Slot]| _ = black_box(slots.iter().fold(0, |all, slot| all ^ slot.0[1]));
            while ring.consume(CAPACITY, read) {}
        }
    }
}
