//! What a tracer may do inside each sort of callback.

use crate::callbacks::calling;
use crate::support::{Collector, Gate, LONG, Log, call, isolated_tests, mark, numbers, routing};
use ringtrace::{BufferOptions, Context, CustomKind, Error, Kind, Phase};
use std::sync::mpsc;
use std::thread;

/// Runs `work` inside a synchronous callback, and then inside a buffer's.
fn inside_both<R: Send + 'static>(work: impl Fn() -> R + Copy + Send + Sync + 'static) -> [R; 2] {
    let (sender, results) = mpsc::channel();
    let (context, from_call) = (Context::new(), sender.clone());
    let on_entry = move |call: &mut ringtrace::Call<'_>| {
        if call.phase == Phase::Enter {
            from_call.send(work()).unwrap();
        }
    };
    context.on_call(Kind::MARKER_API, on_entry).unwrap();
    let trigger = CustomKind::<()>::register("TRIGGER", &["go"]).unwrap();
    let options = BufferOptions::default().watermark(1);
    let collector = Collector::with(options, move || sender.send(work()).unwrap());
    context.route(trigger.kind(), collector.buffer).unwrap();
    context.start().unwrap();
    mark();
    trigger.write(0, &()).unwrap();
    [(); 2].map(|()| results.recv_timeout(LONG).unwrap())
}

isolated_tests! {
    fn flush_and_destroy_are_refused() {
        let (context, buffer) = (Context::new(), Collector::new().buffer);
        context.start().unwrap();
        let results = inside_both(move || {
            [context.flush(LONG), buffer.flush(LONG), context.destroy(), buffer.destroy()]
        });
        assert_eq!(results, [[Err(Error::InCallback); 4]; 2]);
        assert_eq!((context.is_running(), buffer.flush(LONG)), (Ok(true), Ok(())));
    }

    fn stop_and_removal_do_not_wait_for_a_thread_that_is_stuck() {
        let (gate, (log, theirs)) = (Gate::new(), Log::pair());
        let context = calling(move |call| {
            theirs.push(call.phase);
            gate.pass();
        });
        let stuck = thread::spawn(|| call(0, 0, || 0));
        gate.await_arrival();
        let results =
            inside_both(move || [context.remove_callback(Kind::HSA_API), context.stop()]);
        assert_eq!(results, [[Ok(()); 2]; 2]);
        gate.open();
        stuck.join().unwrap();
        assert_eq!((log.take(), context.is_running()), (vec![Phase::Enter], Ok(false)));
    }

    fn a_callback_removes_itself() {
        let (context, (log, theirs)) = (Context::new(), Log::pair());
        let once = move |_: &mut ringtrace::Call<'_>| {
            theirs.push(context.remove_callback(Kind::HSA_API));
        };
        context.on_call(Kind::HSA_API, once).unwrap();
        context.start().unwrap();
        (0..2).for_each(|_| call(0, 0, || 0));
        assert_eq!(log.take(), [Ok(())]);
    }

    fn runtime_calls_are_made_but_not_traced() {
        let (collector, (log, theirs)) = (Collector::new(), Log::pair());
        routing(Kind::HSA_API, collector.buffer);
        calling(move |call| theirs.push(call.arguments[0]));
        inside_both(|| call(0, 1, || 0));
        call(0, 2, || 0);
        assert_eq!((log.take(), collector.flushed().len()), (vec![2, 2], 1));
    }

    fn a_tracer_may_write_its_own_records_and_start_a_new_context() {
        let collectors = inside_both(|| {
            let (kind, collector) = (numbers(), Collector::new());
            routing(kind.kind(), collector.buffer);
            kind.write(0, &7).unwrap();
            collector
        });
        assert_eq!(collectors.map(|collector| collector.numbers()), [vec![7, 7], vec![7]]);
    }

    fn a_consumer_that_fills_a_lossless_ring_does_not_wait_for_itself() {
        let options = BufferOptions::default().size(8192).patience(10 * LONG);
        let (kind, collector) = (numbers(), Collector::with(options, || {}));
        routing(kind.kind(), collector.buffer);
        inside_both(move || (0..1000).for_each(|n| kind.write(0, &n).unwrap()));
        let delivered = collector.flushed().len() as u64;
        assert_eq!((delivered, collector.buffer.stats().unwrap().dropped), (1128, 872));
    }

    fn a_watcher_of_definitions_may_register_a_kind() {
        let (context, (log, theirs)) = (Context::new(), Log::pair());
        context.on_definitions(move || theirs.push(numbers().kind())).unwrap();
        context.start().unwrap();
        CustomKind::<()>::register("FIRST", &["a"]).unwrap();
        // For the kind above, and then for its own.
        assert_eq!(log.take().len(), 2);
    }
}
