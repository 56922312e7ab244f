//! Our ring against its rivals: a 64-byte push, with a live consumer that naps between batches.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use criterion::Criterion;
use crossbeam_queue::ArrayQueue;
use ringtrace_benches::{Table, Target, pin, take_turns};
use ringtrace_buffers::ring::{Storage, ring};
use ringtrace_buffers::{Header, Slot};

/// Large enough that the consumer's naps never fill it.
const CAPACITY: usize = 1 << 17;

/// The nanoseconds that `count` pushes take while `drain` runs on another CPU.
fn race(
    count: u64,
    mut push: impl FnMut(Slot) -> bool + Send,
    mut drain: impl FnMut() + Send,
) -> u64 {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            pin(1);
            while !done.load(Relaxed) {
                drain();
                thread::sleep(Duration::from_micros(20));
            }
        });
        let producer = scope.spawn(|| {
            pin(0);
            let start = Instant::now();
            for number in 0..count {
                let mut slot = Slot([number; 8]);
                slot.set_header(Header { kind: 1, slots: 1, ..Header::default() });
                while !push(slot) {}
            }
            done.store(true, Relaxed);
            start.elapsed().as_nanos() as u64
        });
        producer.join().unwrap()
    })
}

fn read(slots: &[Slot]) {
    black_box(slots.iter().map(|slot| slot.0[1]).fold(0, u64::wrapping_add));
}

pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table) {
    let (mut producer, mut consumer) = ring(Storage::anonymous(1, CAPACITY).unwrap());
    let mut ours = |count| {
        let drain = || {
            consumer.refresh();
            while consumer.consume(CAPACITY, read) {}
        };
        race(count, |slot| producer.try_push(1, |place| place[0] = slot), drain)
    };

    let (mut producer, mut consumer) = rtrb::RingBuffer::new(CAPACITY);
    let mut rtrb = |count| {
        let drain = || {
            let batch = consumer.read_chunk(consumer.slots()).unwrap();
            <[_; 2]>::from(batch.as_slices()).into_iter().for_each(read);
            batch.commit_all();
        };
        race(count, |slot| producer.push(slot).is_ok(), drain)
    };

    let queue = ArrayQueue::new(CAPACITY);
    let mut array_queue = |count| {
        let drain =
            || std::iter::from_fn(|| queue.pop()).take(CAPACITY).for_each(|slot| read(&[slot]));
        race(count, |slot| queue.push(slot).is_ok(), drain)
    };

    let (shared, mut spare) =
        (Mutex::new(Vec::with_capacity(CAPACITY)), Vec::with_capacity(CAPACITY));
    let mut mutex = |count| {
        let push = |slot| {
            shared.lock().unwrap().push(slot);
            true
        };
        race(count, push, || {
            std::mem::swap(&mut *shared.lock().unwrap(), &mut spare);
            read(&spare);
            spare.clear();
        })
    };

    let contenders: &mut [ringtrace_benches::Contender<'_>] =
        &mut [&mut ours, &mut rtrb, &mut array_queue, &mut mutex];
    let Some(rounds) = take_turns(criterion, "rings", "push", contenders) else { return };
    let rivals =
        [("rtrb", Target::AtMost(1.0)), ("ArrayQueue", Target::None), ("a mutex", Target::None)];
    for (place, (rival, target)) in (1..).zip(rivals) {
        let detail = format!("{:.1} ns, {rival} {:.1}", rounds.ns(0), rounds.ns(place));
        table.add(
            &format!("Ring push against {rival}"),
            rounds.ratio(0, place),
            "×",
            target,
            detail,
        );
    }
}
