//! Many contexts, each with its own filter, and what a start and a stop mean.

use crate::support::{Collector, LONG, call, isolated_tests, numbers, routing};
use ringtrace::{Context, Kind};

isolated_tests! {
    fn many_contexts_each_get_what_they_chose() {
        let kind = numbers();
        let tools: Vec<_> = (0..200_u16)
            .map(|tool| {
                let (context, collector) = (Context::new(), Collector::new());
                let chosen: Vec<u16> = (0..3).filter(|n| (tool % 7 + 1) >> n & 1 == 1).collect();
                context.route_operations(kind.kind(), &chosen, collector.buffer).unwrap();
                context.start().unwrap();
                (chosen, collector)
            })
            .collect();
        (0..3).for_each(|operation| kind.write(operation, &0).unwrap());
        for (chosen, collector) in tools {
            let got: Vec<_> = collector.flushed().iter().map(|seen| seen.operation).collect();
            assert_eq!(got, chosen);
        }
    }

    fn a_tool_joins_and_leaves_while_another_runs() {
        let (kind, first) = (numbers(), Collector::new());
        routing(kind.kind(), first.buffer);
        kind.write(0, &1).unwrap();
        let begun_before = kind.span(0, 2).unwrap();

        let second = Collector::new();
        let joiner = routing(kind.kind(), second.buffer);
        drop(begun_before);
        kind.write(0, &3).unwrap();
        joiner.destroy().unwrap();
        kind.write(0, &4).unwrap();

        assert_eq!((first.numbers(), second.numbers()), (vec![1, 2, 3, 4], vec![3]));
        assert_eq!(second.buffer.stats().unwrap().late, 0);
    }

    fn a_buffer_gets_a_record_once_however_many_contexts_send_it() {
        let (kind, collector) = (numbers(), Collector::new());
        let [one, other] = [(); 2].map(|()| routing(kind.kind(), collector.buffer));
        let [outlasts_one, outlasts_both] = [1, 2].map(|n| kind.span(0, n).unwrap());
        one.stop().unwrap();
        drop(outlasts_one);
        other.stop().unwrap();
        drop(outlasts_both);
        assert_eq!(collector.numbers(), [1]);
        assert_eq!(collector.buffer.stats().unwrap().late, 1);
    }

    fn work_that_finishes_after_a_stop_is_counted_and_not_delivered() {
        let (kind, collector) = (numbers(), Collector::new());
        let context = Context::new();
        context.route(kind.kind(), collector.buffer).unwrap();
        context.route(Kind::HSA_API, collector.buffer).unwrap();
        context.start().unwrap();
        let [ends_stopped, ends_restarted] = [1, 2].map(|n| kind.span(0, n).unwrap());
        call(0, 0, || context.stop().map_or(1, |()| 0));
        drop(ends_stopped);
        kind.write(0, &3).unwrap();
        context.start().unwrap();
        drop(ends_restarted);
        kind.write(0, &4).unwrap();

        assert_eq!(collector.numbers(), [4]);
        assert_eq!(collector.buffer.stats().unwrap().late, 3);
    }

    fn flushing_a_context_flushes_each_of_its_buffers() {
        let (kind, context) = (numbers(), Context::new());
        let (own, calls) = (Collector::new(), Collector::new());
        context.route(kind.kind(), own.buffer).unwrap();
        context.route(Kind::HSA_API, calls.buffer).unwrap();
        context.start().unwrap();
        call(0, 0, || kind.write(0, &0).map_or(1, |()| 0));
        context.flush(LONG).unwrap();
        let kinds = [own, calls].map(|collector| collector.log.take()[0].kind);
        assert_eq!(kinds, [kind.kind(), Kind::HSA_API]);
    }

    fn every_kind_and_each_of_its_operations_has_a_name() {
        let catalog = ringtrace::catalog();
        let names: Vec<_> = catalog.kinds().take(10).map(|info| info.name.as_str()).collect();
        let expected = "HSA_API HIP_API MARKER_API MEMORY_COPY KERNEL_DISPATCH PAGE_MIGRATION \
            SCRATCH_MEMORY EXTERNAL_CORRELATION MEMORY_ALLOCATION CODE_OBJECT";
        assert_eq!(names.join(" "), expected);

        let (context, buffer) = (Context::new(), Collector::new().buffer);
        for info in catalog.kinds() {
            context.route(info.kind, buffer).unwrap();
            for (number, operation) in (0..).zip(&info.operations) {
                assert_ne!(operation.name, "");
                assert_eq!(info.operation(&operation.name), Some(number), "{}", operation.name);
            }
        }
    }
}
