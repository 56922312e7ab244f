//! Synchronous callbacks: what they see, their removal and their panics.

use crate::support::{
    Collector, Gate, LONG, Log, SHORT, call, isolated, isolated_tests, mark, routing,
};
use ringtrace::{Context, Error, Kind, Phase};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

/// A running context with one callback.
pub(crate) fn calling(
    callback: impl Fn(&mut ringtrace::Call<'_>) + Send + Sync + 'static,
) -> Context {
    let context = Context::new();
    context.on_call(Kind::HSA_API, callback).unwrap();
    context.start().unwrap();
    context
}

/// Runs `round` many times, while other threads keep running `work`.
pub(crate) fn race(work: impl Fn() + Copy + Send + 'static, mut round: impl FnMut()) {
    static OVER: AtomicBool = AtomicBool::new(false);
    let racer = move || {
        while !OVER.load(Relaxed) {
            (0..200).for_each(|_| work());
            thread::sleep(Duration::from_micros(1));
        }
    };
    let racers = [(); 3].map(|()| thread::spawn(racer));
    (0..ringtrace_tests::count(100, 10_000)).for_each(|_| round());
    OVER.store(true, Relaxed);
    racers.into_iter().for_each(|racer| racer.join().unwrap());
}

pub(crate) fn until(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < LONG);
        thread::sleep(Duration::from_micros(20));
    }
}

/// A tracer's data, which says when it is freed.
struct Data(Arc<AtomicBool>);

impl Drop for Data {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

isolated_tests! {
    fn each_tool_has_its_own_user_data_for_each_nested_call() {
        let logs = [100, 200].map(|tool| {
            let (log, theirs) = Log::pair();
            calling(move |call| {
                theirs.push((call.phase, call.arguments[0], call.result, call.user_data));
                call.user_data = tool + call.arguments[0];
            });
            (tool, log)
        });
        call(0, 1, || {
            call(1, 2, || -22);
            11
        });
        for (tool, log) in logs {
            let expected = [
                (Phase::Enter, 1, None, 0),
                (Phase::Enter, 2, None, 0),
                (Phase::Exit, 2, Some(-22), tool + 2),
                (Phase::Exit, 1, Some(11), tool + 1),
            ];
            assert_eq!(log.take(), expected);
        }
    }

    fn a_callback_gets_only_its_operations_and_shares_the_records_id() {
        let (context, collector, (log, theirs)) = (Context::new(), Collector::new(), Log::pair());
        context.route(Kind::HSA_API, collector.buffer).unwrap();
        let callback = move |call: &mut ringtrace::Call<'_>| {
            theirs.push((call.name(), call.correlation, call.thread));
        };
        context.on_operations(Kind::HSA_API, &[1], callback).unwrap();
        context.start().unwrap();
        (0..3).for_each(|operation| call(operation, 0, || 0));
        mark();
        let record = &collector.flushed()[1];
        assert_eq!(log.take(), [("hsa_shut_down", record.correlation, record.thread); 2]);
    }

    fn there_is_no_exit_without_its_entry_and_none_after_a_stop() {
        let (log, theirs) = Log::pair();
        calling(|_| {});
        let context = calling(move |call| theirs.push((call.phase, call.arguments[0])));
        call(0, 1, || context.stop().map_or(1, |()| 0));
        call(0, 2, || context.start().map_or(1, |()| 0));
        // The tool may have freed what its user data pointed to.
        call(0, 3, || context.stop().and_then(|()| context.start()).map_or(1, |()| 0));
        assert_eq!(log.take(), [(Phase::Enter, 1), (Phase::Enter, 3)]);
    }

    fn a_callback_leaves_errno_alone() {
        calling(|_| drop(std::fs::File::open("/no/such/file")));
        // SAFETY: closing no descriptor only sets `errno`.
        call(0, 0, || unsafe { libc::close(-1) }.into());
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EBADF));
    }

    fn removal_waits_for_a_thread_that_is_in_the_callback() {
        let (gate, freed) = (Gate::new(), Arc::new(AtomicBool::new(false)));
        let data = Data(Arc::clone(&freed));
        let context = calling(move |_| {
            gate.pass();
            let _ = &data;
        });
        let caller = thread::spawn(|| call(0, 0, || 0));
        gate.await_arrival();
        let remover = thread::spawn(move || context.remove_callback(Kind::HSA_API));
        thread::sleep(SHORT);
        assert!(!remover.is_finished() && !freed.load(Relaxed));
        gate.open();
        assert_eq!(remover.join().unwrap(), Ok(()));
        assert!(freed.load(Relaxed));
        caller.join().unwrap();
    }

    fn removal_and_stop_do_not_wait_for_the_runtimes_own_call() {
        let (gate, context) = (Gate::new(), calling(|_| {}));
        let blocking = || {
            gate.pass();
            0
        };
        let caller = thread::spawn(move || call(0, 0, blocking));
        gate.await_arrival();
        context.remove_callback(Kind::HSA_API).unwrap();
        context.stop().unwrap();
        gate.open();
        caller.join().unwrap();
    }

    fn a_flush_after_a_stop_from_a_callback_waits_for_that_callback() {
        let (gate, context) = (Gate::new(), Context::new());
        let callback = move |_: &mut ringtrace::Call<'_>| {
            context.stop().unwrap();
            gate.pass();
        };
        context.on_call(Kind::HSA_API, callback).unwrap();
        context.start().unwrap();
        let caller = thread::spawn(|| call(0, 0, || 0));
        gate.await_arrival();
        assert_eq!(context.flush(SHORT), Err(Error::TimedOut));
        gate.open();
        assert_eq!(context.flush(LONG), Ok(()));
        caller.join().unwrap();
    }

    fn a_callback_is_never_entered_after_its_removal_whatever_threads_race() {
        static MISUSES: AtomicU64 = AtomicU64::new(0);
        let mut ways = (0..3).cycle();
        race(|| call(0, 0, || 0), || {
            let [entered, freed] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
            let theirs = (Arc::clone(&entered), Arc::clone(&freed));
            let context = calling(move |_| {
                theirs.0.store(true, Relaxed);
                thread::sleep(Duration::from_micros(1));
                MISUSES.fetch_add(theirs.1.load(Relaxed).into(), Relaxed);
            });
            until(|| entered.load(Relaxed));
            match ways.next() {
                Some(0) => context.remove_callback(Kind::HSA_API).unwrap(),
                Some(1) => context.stop().and_then(|()| context.flush(LONG)).unwrap(),
                _ => context.destroy().unwrap(),
            }
            freed.store(true, Relaxed);
            let _ = context.destroy();
            assert_eq!(Arc::strong_count(&freed), 1, "the closure has been dropped");
        });
        assert_eq!(MISUSES.load(Relaxed), 0);
    }
}

#[test]
fn a_callbacks_panic_is_contained_and_reported() {
    let finished = isolated(|| {
        let (collector, (log, theirs)) = (Collector::new(), Log::pair());
        routing(Kind::HSA_API, collector.buffer);
        calling(|_| panic!("the tracer's bug"));
        calling(move |call| theirs.push(call.result));
        (1..=2).for_each(|result| call(0, 0, || result));
        assert_eq!(log.take(), [None, Some(1), None, Some(2)]);
        assert_eq!(collector.flushed().len(), 2);
    });
    assert_eq!(finished.stderr.matches("the tracer's bug").count(), 1, "{finished}");
    assert!(finished.stderr.contains("ringtrace: a tracer's callback panicked"), "{finished}");
}
