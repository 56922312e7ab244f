//! Each error has its own cause, and a call that fails changes nothing.

use crate::support::{Collector, LONG, Log, call, isolated_tests, numbers, routing};
use ringtrace::{Buffer, BufferOptions, Context, Error, ExternalCorrelation, Kind, RawKind};
use std::time::Duration;

#[track_caller]
fn is_invalid<T: std::fmt::Debug>(result: Result<T, Error>, naming: &str) {
    let named = matches!(result, Err(Error::InvalidArgument(text)) if text.contains(naming));
    assert!(named, "{result:?} should name {naming:?}");
}

isolated_tests! {
    fn a_destroyed_or_made_up_context_is_not_found() {
        let (buffer, destroyed) = (Collector::new().buffer, Context::new());
        destroyed.destroy().unwrap();
        for context in [destroyed, Context::from_raw(0), Context::from_raw(buffer.to_raw())] {
            let results = [
                context.route(Kind::HSA_API, buffer),
                context.on_call(Kind::HSA_API, |_| {}),
                context.on_definitions(|| {}),
                context.remove_callback(Kind::HSA_API),
                context.keep_running_at_exit(),
                context.start(),
                context.is_running().map(drop),
                context.stop(),
                context.flush(LONG),
                context.destroy(),
            ];
            assert_eq!(results, [Err(Error::ContextNotFound); 10]);
        }
    }

    fn a_destroyed_or_made_up_buffer_is_not_found() {
        let (context, destroyed) = (Context::new(), Collector::new().buffer);
        destroyed.destroy().unwrap();
        for buffer in [destroyed, Buffer::from_raw(0), Buffer::from_raw(context.to_raw())] {
            let results = [
                context.route(Kind::HSA_API, buffer),
                buffer.flush(LONG),
                buffer.stats().map(drop),
                buffer.destroy(),
            ];
            assert_eq!(results, [Err(Error::BufferNotFound); 4]);
        }
    }

    fn a_threads_name_may_hold_no_nul() {
        let error = ringtrace::spawn_untraced("a\0b", || {}).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::InvalidInput);
    }

    fn an_unknown_kind_is_not_found() {
        let (context, buffer) = (Context::new(), Collector::new().buffer);
        for kind in [0, 63, 64, 256, u16::MAX].map(Kind) {
            let results = [
                context.route(kind, buffer),
                context.on_call(kind, |_| {}),
                context.remove_callback(kind),
                RawKind::find(kind).map(drop),
            ];
            assert_eq!(results, [Err(Error::KindNotFound); 4]);
        }
    }

    fn one_unknown_operation_refuses_the_whole_route() {
        let (kind, context, collector) = (numbers(), Context::new(), Collector::new());
        let results = [
            context.route_operations(kind.kind(), &[0, 3], collector.buffer),
            context.on_operations(Kind::HSA_API, &[0, u16::MAX], |_| {}),
            kind.write(3, &0),
            kind.span(3, 0).map(drop),
        ];
        assert_eq!(results, [Err(Error::OperationNotFound); 4]);

        context.route_operations(kind.kind(), &[1], collector.buffer).unwrap();
        context.start().unwrap();
        (0..3).for_each(|operation| kind.write(operation, &operation.into()).unwrap());
        assert_eq!(collector.numbers(), [1]);
    }

    fn a_second_route_or_callback_is_refused_and_the_first_stays() {
        let (kind, context) = (numbers(), Context::new());
        let (first, second) = (Collector::new(), Collector::new());
        let (called, theirs) = Log::pair();
        context.route(kind.kind(), first.buffer).unwrap();
        context.on_call(Kind::HSA_API, move |call| theirs.push(call.phase)).unwrap();
        context.on_definitions(|| {}).unwrap();
        let results = [
            context.route(kind.kind(), second.buffer),
            context.on_call(Kind::HSA_API, |_| std::process::abort()),
            context.on_definitions(|| {}),
            RawKind::register("NUMBER", &["another"], 8).map(drop),
            RawKind::register("KERNEL_DISPATCH", &["COMPLETE"], 0).map(drop),
        ];
        assert_eq!(results, [Err(Error::AlreadyConfigured); 5]);

        context.start().unwrap();
        kind.write(0, &7).unwrap();
        call(0, 0, || 0);
        assert_eq!((first.numbers(), second.numbers()), (vec![7], vec![]));
        assert_eq!(called.take().len(), 2);
    }

    fn only_a_running_context_is_locked() {
        let (kind, collector) = (numbers(), Collector::new());
        let (running, buffer) = (routing(kind.kind(), collector.buffer), collector.buffer);
        let configure = |context: Context| {
            [
                context.route(Kind::HSA_API, buffer),
                context.on_call(Kind::HSA_API, |_| {}),
                context.on_definitions(|| {}),
                context.keep_running_at_exit(),
            ]
        };
        assert_eq!(configure(running), [Err(Error::ConfigurationLocked); 4]);
        assert_eq!(buffer.destroy(), Err(Error::ConfigurationLocked));
        call(0, 0, || 0);
        kind.write(0, &7).unwrap();
        assert_eq!(collector.numbers(), [7]);

        assert_eq!(configure(Context::new()), [Ok(()); 4]);
        running.stop().unwrap();
        assert_eq!(configure(running), [Ok(()); 4]);
    }

    fn an_invalid_argument_is_named() {
        let buffer = |options: BufferOptions| Buffer::new(options, |_| {});
        let default = BufferOptions::default;
        is_invalid(buffer(default().size(0)), "size");
        is_invalid(buffer(default().size((1 << 30) + 1)), "size");
        is_invalid(buffer(default().size(usize::MAX)), "size");
        is_invalid(buffer(default().size(1 << 16).watermark((1 << 16) + 1)), "watermark");
        is_invalid(buffer(default().interval(Some(Duration::ZERO))), "interval");

        let (context, buffer) = (Context::new(), buffer(default()).unwrap());
        is_invalid(context.route_operations(Kind::HSA_API, &[], buffer), "at least one");
        is_invalid(context.on_call(Kind::KERNEL_DISPATCH, |_| {}), "only calls");
        is_invalid(ExternalCorrelation::pop(), "pushed no");

        let kinds = ringtrace::catalog().kinds().count();
        is_invalid(RawKind::register("", &["a"], 0), "name");
        is_invalid(RawKind::register("A\0", &["a"], 0), "NUL");
        is_invalid(RawKind::register("A", &[&"a".repeat(256)], 0), "255");
        is_invalid(RawKind::register("A", &[], 0), "operations");
        is_invalid(RawKind::register("A", &["a"; 1025], 0), "1024");
        is_invalid(RawKind::register("A", &["a", "b", "a"], 0), "different");
        is_invalid(RawKind::register("A", &["a"], 8145), "8144");
        assert_eq!(ringtrace::catalog().kinds().count(), kinds);

        let [one, other] = ["A", "B"].map(|name| RawKind::register(name, &["a"], 1).unwrap());
        is_invalid(RawKind::find(Kind::KERNEL_DISPATCH), "registered");
        is_invalid(one.write(0, &[]), "size");
        is_invalid(other.end(one.begin(0).unwrap(), &[0]), "not begun by");
    }

    fn the_stated_limits_are_reached_and_then_refused() {
        let register = |n: usize| RawKind::register(&n.to_string(), &["a"], 0).map(drop);
        (0..192).try_for_each(register).unwrap();
        assert!(matches!(register(192), Err(Error::OutOfResources(_))));
        assert_eq!(register(0), Ok(()));

        (1..=65536).try_for_each(ExternalCorrelation::push).unwrap();
        assert!(matches!(ExternalCorrelation::push(0), Err(Error::OutOfResources(_))));
        assert_eq!(ExternalCorrelation::pop(), Ok(65536));
    }
}
