//! A tracer's own records, spans and correlation ids.

use crate::support::{Collector, call, isolated_tests, numbers, routing};
use ringtrace::clock::boottime_ns;
use ringtrace::operations::external::{POP, PUSH};
use ringtrace::{Context, ExternalCorrelation, Kind, RawKind};
use std::thread;
use std::time::Duration;

isolated_tests! {
    fn payloads_of_every_size_arrive_whole() {
        let collector = Collector::new();
        for size in [0, 1, 16, 17, 80, 81, 8144] {
            let kind = RawKind::register(&format!("SIZE_{size}"), &["a"], size).unwrap();
            let payload: Vec<u8> = (0..size).map(|n| (n % 251 + 1) as u8).collect();
            routing(kind.kind(), collector.buffer);
            kind.write(0, &payload).unwrap();
            let seen = collector.flushed();
            assert_eq!((seen.len(), seen[0].kind, &seen[0].payload), (1, kind.kind(), &payload));
        }
    }

    fn a_kind_whose_own_buffer_is_destroyed_goes_to_that_of_all_kinds() {
        let (kind, own, all) = (numbers(), Collector::new(), Collector::new());
        let context = Context::new();
        context.route(kind.kind(), own.buffer).unwrap();
        context.route_custom_kinds(all.buffer).unwrap();
        own.buffer.destroy().unwrap();
        context.start().unwrap();
        kind.write(0, &7).unwrap();
        assert_eq!(all.numbers(), [7]);
    }

    fn a_span_has_its_times_and_the_ids_of_the_thread_that_began_it() {
        const MS: u64 = 1_000_000;
        let (kind, collector) = (numbers(), Collector::new());
        routing(kind.kind(), collector.buffer);
        let (step, before) = (ExternalCorrelation::scope(42).unwrap(), boottime_ns());
        let span = kind.span(0, 0).unwrap();
        kind.write(0, &1).unwrap();
        drop(step);
        thread::sleep(Duration::from_millis(20));
        thread::spawn(|| drop(span)).join().unwrap();
        let after = boottime_ns();

        let mut seen = collector.flushed();
        seen.sort_by_key(|seen| seen.number());
        let [span, instant] = &seen[..] else { panic!("{seen:?}") };
        assert_eq!((span.thread, span.external), (instant.thread, 42));
        assert_ne!(span.correlation, instant.correlation);
        assert_eq!(instant.times.duration_ns(), 0);
        assert!(span.times.duration_ns() > 19 * MS, "{span:?}");
        assert!(span.times.start_ns > before - MS && span.times.end_ns < after + MS, "{span:?}");
    }

    fn external_ids_nest_and_belong_to_their_thread() {
        let (kind, collector, ids) = (numbers(), Collector::new(), Collector::new());
        routing(kind.kind(), collector.buffer);
        routing(Kind::HSA_API, collector.buffer);
        routing(Kind::EXTERNAL_CORRELATION, ids.buffer);
        let externals = || collector.flushed().iter().map(|it| it.external).collect::<Vec<_>>();
        let work = move || call(0, 0, || kind.write(0, &0).map_or(1, |()| 0));

        ExternalCorrelation::push(1).unwrap();
        work();
        let inner = ExternalCorrelation::scope(2).unwrap();
        work();
        assert_eq!(externals(), [1, 1, 2, 2]);
        thread::spawn(work).join().unwrap();
        assert_eq!(externals(), [0, 0]);
        drop(inner);
        work();
        assert_eq!(ExternalCorrelation::pop(), Ok(1));
        work();
        assert_eq!(externals(), [1, 1, 0, 0]);

        let changes: Vec<_> = ids.flushed().iter().map(|it| (it.operation, it.external)).collect();
        assert_eq!(changes, [(PUSH, 1), (PUSH, 2), (POP, 2), (POP, 1)]);
    }
}
