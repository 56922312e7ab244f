//! What a tracer needs to record in windows.

use crate::support::{Collector, isolated_tests, numbers, routing};
use ringtrace::{BufferOptions, Context, Error};
use std::sync::mpsc::channel;
use std::time::Duration;

isolated_tests! {
    fn late_work_is_kept_once_but_not_work_that_began_between_runs() {
        let (kind, keeper, other) = (numbers(), Collector::new(), Collector::new());
        routing(kind.kind(), other.buffer);
        let context = Context::new();
        context.route(kind.kind(), keeper.buffer).unwrap();
        context.keep_late_work().unwrap();
        context.start().unwrap();
        let [ends_stopped, ends_much_later] = [1, 2].map(|n| kind.span(0, n).unwrap());
        context.stop().unwrap();
        let between = kind.span(0, 3).unwrap();
        drop(ends_stopped);
        context.start().unwrap();
        drop(between);
        (0..1000).for_each(|_| context.stop().and_then(|()| context.start()).unwrap());
        drop(ends_much_later);

        assert_eq!((keeper.numbers(), other.numbers()), (vec![1, 2], vec![1, 3, 2]));
        assert_eq!(keeper.buffer.stats().unwrap().late, 0);
    }

    fn a_new_interval_takes_effect_without_a_flush() {
        let (kind, (delivered, deliveries)) = (numbers(), channel());
        let options = BufferOptions::default().interval(None);
        let collector = Collector::with(options, move || _ = delivered.send(()));
        routing(kind.kind(), collector.buffer);
        let too_short = collector.buffer.set_interval(Some(Duration::ZERO));
        assert!(matches!(too_short, Err(Error::InvalidArgument(_))));

        collector.buffer.set_interval(Some(Duration::from_millis(1))).unwrap();
        for number in 0..3 {
            kind.write(0, &number).unwrap();
            deliveries.recv_timeout(Duration::from_secs(60)).unwrap();
        }
    }
}
