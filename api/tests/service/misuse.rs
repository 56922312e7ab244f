//! Mistakes that would otherwise be silent.

use crate::support::{Collector, LONG, Log, isolated, isolated_tests, numbers, routing};
use ringtrace::{Buffer, BufferOptions, Context, CustomKind, Definition, Details, Error};
use ringtrace::{ExternalCorrelation, FieldInfo, FieldType, Kind, RawKind, catalog};
use std::time::Instant;

fn warnings() -> Vec<&'static str> {
    let texts = catalog().definitions(0).filter_map(|definition| match definition {
        Definition::Warning(text) => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    assert!(
        matches!(result, Err(Error::InvalidArgument(text)) if text.contains(words)),
        "{result:?}"
    );
}

isolated_tests! {
    fn a_callback_for_work_with_no_route_earns_a_warning() {
        let context = Context::new();
        context.on_work(|_| {}).unwrap();
        context.start().unwrap();
        assert!(matches!(warnings()[..], [text] if text.contains("route KERNEL_DISPATCH")));
    }

    fn counters_with_no_chooser_earn_a_warning() {
        routing(Kind::COUNTER, Collector::new().buffer);
        assert!(matches!(warnings()[..], [text] if text.contains("add an on_dispatch")));
    }

    fn the_other_half_may_be_in_another_context() {
        let (callbacks, routes, buffer) = (Context::new(), Context::new(), Collector::new().buffer);
        callbacks.on_work(|_| {}).unwrap();
        callbacks.on_dispatch(|_, _| None).unwrap();
        routes.route(Kind::COUNTER, buffer).unwrap();
        routes.route(Kind::MEMORY_COPY, buffer).unwrap();
        callbacks.start().unwrap();
        routes.start().unwrap();
        assert_eq!(warnings(), [""; 0]);
    }

    fn ids_may_be_dropped_in_any_order() {
        let (numbers, collector) = (numbers(), Collector::new());
        routing(numbers.kind(), collector.buffer);
        let [first, second, third] = [1, 2, 3].map(|id| ExternalCorrelation::scope(id).unwrap());
        for guard in [first, third, second] {
            drop(guard);
            numbers.write(0, &0).unwrap();
        }
        // One that was popped by hand takes no other with it.
        ExternalCorrelation::push(4).unwrap();
        let popped = ExternalCorrelation::scope(5).unwrap();
        ExternalCorrelation::pop().unwrap();
        drop(popped);
        numbers.write(0, &0).unwrap();
        collector.buffer.flush(LONG).unwrap();
        assert_eq!(Vec::from_iter(collector.log.take().iter().map(|it| it.external)), [3, 2, 0, 4]);
    }

    fn every_callback_of_a_running_context_can_be_removed() {
        let (context, (log, theirs)) = (Context::new(), Log::pair());
        let held = std::sync::Arc::new(());
        let held_too = std::sync::Arc::clone(&held);
        context.on_work(move |_| _ = &held_too).unwrap();
        context.on_definitions(move || theirs.push(())).unwrap();
        context.start().unwrap();
        numbers();
        assert_eq!(log.take().len(), 1);
        context.remove_work_callback().unwrap();
        context.remove_definitions_callback().unwrap();
        CustomKind::<u8>::register("LATER", &["only"]).unwrap();
        assert_eq!((log.take().len(), std::sync::Arc::strong_count(&held)), (0, 1));
    }

    fn a_panic_on_a_tracers_thread_ends_only_that_thread() {
        let (numbers, collector) = (numbers(), Collector::new());
        routing(numbers.kind(), collector.buffer);
        ringtrace::spawn_untraced("mine", || panic!("a bug")).unwrap();
        let start = Instant::now();
        while warnings().is_empty() && start.elapsed() < LONG {
            std::thread::yield_now();
        }
        assert_eq!(warnings(), ["the tracer's thread \"mine\" panicked, and has ended"]);
        numbers.write(0, &0).unwrap();
        collector.buffer.flush(LONG).unwrap();
        assert_eq!(collector.log.take().len(), 1);
    }

    fn fields_text_and_times_that_cannot_be_right_are_refused() {
        let register = |fields: &[FieldInfo]| RawKind::register_with_fields("KIND", &["only"], 8, fields);
        let field = |offset, bytes| FieldInfo::new("it", FieldType::Unsigned, offset, bytes);
        assert_invalid(register(&[field(0, 3)]), "1, 2, 4 or 8");
        assert_invalid(register(&[field(usize::MAX, 4)]), "inside the payload");
        assert_invalid(register(&[field(0, 4), field(4, 4)]), "different names");
        assert_invalid(register(&[FieldInfo::trailing_text("it", 4)]), "at its end");
        assert_invalid(register(&vec![field(0, 4); 65]), "64 fields");

        let details = Details::default();
        assert_invalid(numbers().write_with(0, &0, details.text("words")), "no field for text");
        let kind = register(&[FieldInfo::trailing_text("it", 8)]).unwrap();
        assert_eq!(register(&[]).unwrap_err(), Error::AlreadyConfigured);
        assert_invalid(kind.write_with(0, &[0; 8], details.text(&[b'x'; 8137])), "8144");
        assert_invalid(kind.write_with(0, &[0; 8], details.times(2, 1)), "after its end");
        assert_invalid(kind.write_with(0, &[0; 8], details.times(1, u64::MAX)), "CLOCK_BOOTTIME");

        let collector = Collector::new();
        routing(kind.kind(), collector.buffer);
        kind.write_with(0, &[0; 8], details.text(&[b'x'; 8136])).unwrap();
        collector.buffer.flush(LONG).unwrap();
        assert_eq!(collector.log.take()[0].payload.len(), 8144);
    }
}

#[test]
fn ring_files_go_at_a_normal_exit_and_those_of_a_killed_run_block_nothing() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("ring-files");
    let names = || Vec::from_iter(folder.read_dir().unwrap().map(|it| it.unwrap().file_name()));
    isolated(|| {
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("1.ring"), "of a killed run").unwrap();
        // SAFETY: the folder is this test's alone, and it only lists the files.
        let options = unsafe { BufferOptions::default().ring_folder(&folder) };
        let buffer = Buffer::new(options, |_| {}).unwrap();
        routing(numbers().kind(), buffer);
        numbers().write(0, &0).unwrap();
        assert_eq!((names().len(), buffer.stats().unwrap().rings_without_file), (2, 0));
    });
    assert_eq!(names(), ["1.ring"]);
}
