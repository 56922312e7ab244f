//! Delivery: watermarks, policies, flushes, threads of their own and panics.

use crate::support::{
    Collector, Gate, LONG, Log, SHORT, isolated, isolated_tests, numbers, routing,
};
use ringtrace::{Buffer, BufferOptions, Error, OnFull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread;

/// Rings of 128 slots.
fn small() -> BufferOptions {
    BufferOptions::default().size(8192).interval(None).patience(LONG)
}

/// How many records the first batch has, if `written` are written and nobody flushes.
fn first_unflushed_batch(options: BufferOptions, written: u64) -> usize {
    let (kind, (sender, batches)) = (numbers(), mpsc::channel());
    let buffer = Buffer::new(options, move |batch| _ = sender.send(batch.records().count()));
    routing(kind.kind(), buffer.unwrap());
    (1..written).for_each(|n| kind.write(0, &n).unwrap());
    assert!(batches.recv_timeout(SHORT).is_err(), "delivered too early");
    kind.write(0, &written).unwrap();
    batches.recv_timeout(LONG).unwrap()
}

isolated_tests! {
    fn the_watermark_delivers_without_a_flush() {
        assert_eq!(first_unflushed_batch(small().watermark(10 * 64), 10), 10);
    }

    fn the_interval_delivers_what_is_below_the_watermark() {
        assert_eq!(first_unflushed_batch(BufferOptions::default(), 1), 1);
    }

    fn a_lossless_buffer_delivers_every_threads_records_in_order() {
        let (kind, collector) = (numbers(), Collector::with(small(), || {}));
        let count = ringtrace_tests::count(5_000, 500_000) as u64;
        routing(kind.kind(), collector.buffer);
        thread::scope(|scope| {
            for writer in 0..3 {
                scope.spawn(move || (0..count).for_each(|n| kind.write(writer, &n).unwrap()));
            }
        });
        let seen = collector.flushed();
        for writer in 0..3 {
            let theirs = seen.iter().filter(|seen| seen.operation == writer);
            assert!(theirs.map(|seen| seen.number()).eq(0..count));
        }
        assert_eq!(collector.buffer.stats().unwrap().dropped, 0);
    }

    fn a_discarding_buffer_tells_its_consumer_how_many_it_dropped() {
        let (kind, gate, (batches, theirs)) = (numbers(), Gate::new(), Log::pair());
        let buffer = Buffer::new(small().on_full(OnFull::Discard), move |batch| {
            gate.pass();
            theirs.push((batch.records().count() as u64, batch.dropped()));
        });
        let buffer = buffer.unwrap();
        routing(kind.kind(), buffer);
        (0..1000).for_each(|n| kind.write(0, &n).unwrap());
        gate.open();
        buffer.flush(LONG).unwrap();
        let totals = batches.take().iter().fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
        assert_eq!(totals, (128, 872));
        assert_eq!(buffer.stats().unwrap().dropped, 872);
    }

    fn records_are_lent_where_they_lie_in_the_ring() {
        let (kind, (addresses, theirs)) = (numbers(), Log::pair());
        let buffer = Buffer::new(small(), move |batch| {
            batch.records().for_each(|record| theirs.push(record.payload().as_ptr().addr()));
        });
        let context = routing(kind.kind(), buffer.unwrap());
        for n in 0..256 {
            kind.write(0, &n).unwrap();
            context.flush(LONG).unwrap();
        }
        let addresses = addresses.take();
        let round_the_ring = (0..256).map(|n| addresses[0] + n % 128 * 64);
        assert_eq!(addresses, round_the_ring.collect::<Vec<_>>());
    }

    fn a_flush_times_out_on_a_stuck_consumer_and_nothing_is_lost() {
        let (kind, gate) = (numbers(), Gate::new());
        let collector = Collector::with(small(), || gate.pass());
        let context = routing(kind.kind(), collector.buffer);
        kind.write(0, &1).unwrap();
        assert_eq!(collector.buffer.flush(SHORT), Err(Error::TimedOut));
        assert_eq!(context.flush(SHORT), Err(Error::TimedOut));
        gate.open();
        assert_eq!(collector.numbers(), [1]);
    }

    fn a_stuck_consumer_with_its_own_thread_delays_no_other() {
        let (kind, gate) = (numbers(), Gate::new());
        let options = small().own_thread(true).on_full(OnFull::Discard);
        let (stuck, other) = (Collector::with(options, || gate.pass()), Collector::new());
        routing(kind.kind(), stuck.buffer);
        routing(kind.kind(), other.buffer);
        (0..500).for_each(|n| kind.write(0, &n).unwrap());
        gate.await_arrival();
        (500..1000).for_each(|n| kind.write(0, &n).unwrap());
        assert!(other.numbers().into_iter().eq(0..1000));
        gate.open();
    }

    fn a_writer_that_waits_for_one_buffer_delays_no_flush_of_another() {
        let (kind, gate) = (numbers(), Gate::new());
        let stuck = Collector::with(small().own_thread(true).patience(10 * LONG), || gate.pass());
        let (other, waiting, wanted) = (Collector::new(), ringtrace::Context::new(), 1);
        waiting.route_operations(kind.kind(), &[0], stuck.buffer).unwrap();
        waiting.start().unwrap();
        let context = ringtrace::Context::new();
        context.route_operations(kind.kind(), &[wanted], other.buffer).unwrap();
        context.start().unwrap();

        let writer = thread::spawn(move || (0..500).for_each(|n| kind.write(0, &n).unwrap()));
        gate.await_arrival();
        thread::sleep(SHORT);
        kind.write(wanted, &7).unwrap();
        assert_eq!(other.numbers(), [7]);
        gate.open();
        writer.join().unwrap();
        assert!(stuck.numbers().into_iter().eq(0..500));
    }

    fn after_a_stop_and_a_flush_a_consumer_is_never_entered() {
        static FREED: AtomicBool = AtomicBool::new(false);
        static ENTERED_FREED: AtomicU64 = AtomicU64::new(0);
        static BATCHES: AtomicU64 = AtomicU64::new(0);
        let kind = numbers();
        let buffer = Buffer::new(small().watermark(1).on_full(OnFull::Discard), |_| {
            BATCHES.fetch_add(1, Relaxed);
            ENTERED_FREED.fetch_add(FREED.load(Relaxed).into(), Relaxed);
        });
        let context = routing(kind.kind(), buffer.unwrap());
        crate::callbacks::race(move || drop(kind.span(0, 0)), || {
            let before = BATCHES.load(Relaxed);
            crate::callbacks::until(|| BATCHES.load(Relaxed) > before);
            context.stop().unwrap();
            context.flush(LONG).unwrap();
            FREED.store(true, Relaxed);
            // It would deliver whatever had slipped in.
            context.flush(LONG).unwrap();
            FREED.store(false, Relaxed);
            context.start().unwrap();
        });
        assert_eq!(ENTERED_FREED.load(Relaxed), 0);
    }

    fn destroying_a_buffer_delivers_the_rest_and_drops_its_callback() {
        let (kind, data) = (numbers(), Arc::new(()));
        let held = Arc::clone(&data);
        let collector = Collector::with(small(), move || drop(Arc::clone(&held)));
        let context = routing(kind.kind(), collector.buffer);
        kind.write(0, &1).unwrap();
        context.stop().unwrap();
        collector.buffer.destroy().unwrap();
        assert_eq!((collector.log.take().len(), Arc::strong_count(&data)), (1, 1));
        context.route(kind.kind(), Collector::new().buffer).expect("the old route has gone");
    }
}

#[test]
fn a_consumers_panic_is_contained_and_reported() {
    let finished = isolated(|| {
        let (kind, other) = (numbers(), Collector::new());
        let faulty = Buffer::new(small(), |_| panic!("the tracer's bug")).unwrap();
        routing(kind.kind(), faulty);
        routing(kind.kind(), other.buffer);
        (0..1000).for_each(|n| kind.write(0, &n).unwrap());
        faulty.flush(LONG).unwrap();
        let stats = faulty.stats().unwrap();
        assert_eq!((stats.panicked, stats.dropped), (true, 1000));
        assert!(other.numbers().into_iter().eq(0..1000));
    });
    assert_eq!(finished.stderr.matches("the tracer's bug").count(), 1, "{finished}");
    assert!(finished.stderr.contains("ringtrace: a buffer's callback panicked"), "{finished}");
}
