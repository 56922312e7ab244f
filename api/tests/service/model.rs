//! Random sequences of calls give the same results, records and counts as a simple model.

use crate::support::{Collector, LONG, Log, call, isolated_tests};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ringtrace::{Buffer, BufferOptions, Context, CustomKind, Error, Kind, Phase, Span};
use std::collections::BTreeSet;

/// Steps name contexts and buffers by place. A place may be empty, or hold a stale handle.
const PLACES: usize = 3;
const OWN: [Kind; 2] = [Kind(64), Kind(65)];
const UNKNOWN: Kind = Kind(200);
/// No kind has this operation. All have those below 3.
const NO_OPERATION: u16 = 5000;
/// Stands for any invalid argument.
const INVALID: Error = Error::InvalidArgument("");

type Chosen = Option<Vec<u16>>;

#[derive(Clone, Debug)]
enum Step {
    NewContext(usize),
    NewBuffer(usize),
    Route(usize, Kind, Chosen, usize),
    OnCall(usize, Kind, Chosen),
    RemoveCallback(usize, Kind),
    Start(usize),
    Stop(usize),
    DestroyContext(usize),
    DestroyBuffer(usize),
    BeginSpan(usize, u16),
    EndSpans,
}

fn step() -> impl Strategy<Value = Step> {
    let place = || 0..PLACES;
    let kind = || select(vec![OWN[0], OWN[0], OWN[1], Kind::HSA_API, Kind::HSA_API, UNKNOWN]);
    let operation = || select(vec![0, 0, 1, 1, 2, 2, NO_OPERATION]);
    let chosen = || prop::option::of(prop::collection::vec(operation(), 0..4));
    prop_oneof![
        3 => place().prop_map(Step::NewContext),
        3 => place().prop_map(Step::NewBuffer),
        9 => (place(), kind(), chosen(), place()).prop_map(|(c, k, o, b)| Step::Route(c, k, o, b)),
        3 => (place(), kind(), chosen()).prop_map(|(c, k, o)| Step::OnCall(c, k, o)),
        1 => (place(), kind()).prop_map(|(c, k)| Step::RemoveCallback(c, k)),
        4 => place().prop_map(Step::Start),
        4 => place().prop_map(Step::Stop),
        1 => place().prop_map(Step::DestroyContext),
        1 => place().prop_map(Step::DestroyBuffer),
        4 => (0..2_usize, 0..3_u16).prop_map(|(k, o)| Step::BeginSpan(k, o)),
        1 => Just(Step::EndSpans),
    ]
}

#[derive(Default)]
struct ModelContext {
    /// With the place of the buffer.
    routes: Vec<(Kind, Chosen, usize)>,
    callback: Option<Chosen>,
    /// While it runs, the step that started it.
    run: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct ModelBuffer {
    records: Vec<(Kind, u16)>,
    late: u64,
}

/// A span under way, with the run and the buffer of each route that wanted it.
struct ModelSpan(Kind, u16, Vec<(usize, usize)>);

#[derive(Default)]
struct Model {
    contexts: [Option<ModelContext>; PLACES],
    buffers: [Option<ModelBuffer>; PLACES],
    spans: Vec<ModelSpan>,
}

fn covers(chosen: &Chosen, operation: u16) -> bool {
    chosen.as_ref().is_none_or(|chosen| chosen.contains(&operation))
}

fn refuse(condition: bool, error: Error) -> Result<(), Error> {
    if condition { Err(error) } else { Ok(()) }
}

fn check_selection(kind: Kind, chosen: &Chosen) -> Result<(), Error> {
    refuse(kind == UNKNOWN, Error::KindNotFound)?;
    refuse(chosen.as_ref().is_some_and(Vec::is_empty), INVALID)?;
    refuse(chosen.is_some() && covers(chosen, NO_OPERATION), Error::OperationNotFound)
}

impl Model {
    fn context(&mut self, place: usize) -> Result<&mut ModelContext, Error> {
        self.contexts[place].as_mut().ok_or(Error::ContextNotFound)
    }

    fn stopped(&mut self, place: usize) -> Result<&mut ModelContext, Error> {
        refuse(self.context(place)?.run.is_some(), Error::ConfigurationLocked)?;
        self.context(place)
    }

    fn running(&self) -> impl Iterator<Item = (usize, &ModelContext)> {
        self.contexts.iter().flatten().filter_map(|context| Some((context.run?, context)))
    }

    fn begin(&self, kind: Kind, operation: u16) -> ModelSpan {
        let wanted = self.running().flat_map(|(run, context)| {
            let routes = context.routes.iter();
            routes.filter(|to| to.0 == kind && covers(&to.1, operation)).map(move |to| (run, to.2))
        });
        ModelSpan(kind, operation, wanted.collect())
    }

    fn end(&mut self, ModelSpan(kind, operation, wanted): ModelSpan) {
        for place in wanted.iter().map(|&(_, place)| place).collect::<BTreeSet<_>>() {
            let in_time = self.running().any(|(run, _)| wanted.contains(&(run, place)));
            let buffer = self.buffers[place].as_mut().unwrap();
            if in_time { buffer.records.push((kind, operation)) } else { buffer.late += 1 }
        }
    }

    fn apply(&mut self, time: usize, step: Step) -> Result<(), Error> {
        match step {
            Step::NewContext(place) => _ = self.contexts[place].get_or_insert_default(),
            Step::NewBuffer(place) => _ = self.buffers[place].get_or_insert_default(),
            Step::Route(place, kind, chosen, to) => {
                let missing = self.buffers[to].is_none();
                let routes = &mut self.stopped(place)?.routes;
                refuse(missing, Error::BufferNotFound)?;
                check_selection(kind, &chosen)?;
                refuse(routes.iter().any(|route| route.0 == kind), Error::AlreadyConfigured)?;
                routes.push((kind, chosen, to));
            }
            Step::OnCall(place, kind, chosen) => {
                let callback = &mut self.stopped(place)?.callback;
                check_selection(kind, &chosen)?;
                refuse(kind != Kind::HSA_API, INVALID)?;
                refuse(callback.is_some(), Error::AlreadyConfigured)?;
                *callback = Some(chosen);
            }
            Step::RemoveCallback(place, kind) => {
                let callback = &mut self.context(place)?.callback;
                refuse(kind == UNKNOWN, Error::KindNotFound)?;
                callback.take_if(|_| kind == Kind::HSA_API);
            }
            Step::Start(place) => _ = self.context(place)?.run.get_or_insert(time),
            Step::Stop(place) => self.context(place)?.run = None,
            Step::DestroyContext(place) => {
                self.contexts[place].take().ok_or(Error::ContextNotFound)?;
            }
            Step::DestroyBuffer(place) => {
                let in_use = self.running().any(|(_, it)| it.routes.iter().any(|to| to.2 == place));
                refuse(in_use, Error::ConfigurationLocked)?;
                self.buffers[place].take().ok_or(Error::BufferNotFound)?;
                let contexts = self.contexts.iter_mut().flatten();
                contexts.for_each(|context| context.routes.retain(|to| to.2 != place));
                self.spans.iter_mut().for_each(|span| span.2.retain(|to| to.1 != place));
            }
            Step::BeginSpan(kind, operation) => self.spans.push(self.begin(OWN[kind], operation)),
            Step::EndSpans => std::mem::take(&mut self.spans).into_iter().for_each(|s| self.end(s)),
        }
        Ok(())
    }
}

struct Real {
    kinds: [CustomKind<u64>; 2],
    contexts: [Context; PLACES],
    buffers: [Collector; PLACES],
    /// The operations that each context's callback was entered for.
    entered: [&'static Log<u16>; PLACES],
    spans: Vec<Span<u64>>,
}

impl Real {
    fn new() -> Self {
        let missing = || Collector { buffer: Buffer::from_raw(0), log: Log::pair().0 };
        Self {
            kinds: ["A", "B"].map(|name| CustomKind::register(name, &["0", "1", "2"]).unwrap()),
            contexts: [Context::from_raw(0); PLACES],
            buffers: [(); PLACES].map(|()| missing()),
            entered: [(); PLACES].map(|()| &*Box::leak(Box::new(Log::pair().0))),
            spans: Vec::new(),
        }
    }

    fn apply(&mut self, step: Step) -> Result<(), Error> {
        let Self { kinds, contexts, buffers, entered, spans } = self;
        match step {
            Step::NewContext(place) if contexts[place].is_running().is_err() => {
                contexts[place] = Context::new();
            }
            Step::NewBuffer(place) if buffers[place].buffer.stats().is_err() => {
                buffers[place] = Collector::with(BufferOptions::default().size(1 << 16), || {});
            }
            Step::NewContext(_) | Step::NewBuffer(_) => {}
            Step::Route(place, kind, None, to) => {
                contexts[place].route(kind, buffers[to].buffer)?
            }
            Step::Route(place, kind, Some(chosen), to) => {
                contexts[place].route_operations(kind, &chosen, buffers[to].buffer)?;
            }
            Step::OnCall(place, kind, chosen) => {
                let log = entered[place];
                let callback = |call: &mut ringtrace::Call<'_>| {
                    if call.phase == Phase::Enter {
                        log.push(call.operation);
                    }
                };
                match chosen {
                    None => contexts[place].on_call(kind, callback)?,
                    Some(chosen) => contexts[place].on_operations(kind, &chosen, callback)?,
                }
            }
            Step::RemoveCallback(place, kind) => contexts[place].remove_callback(kind)?,
            Step::Start(place) => contexts[place].start()?,
            Step::Stop(place) => contexts[place].stop()?,
            Step::DestroyContext(place) => contexts[place].destroy()?,
            Step::DestroyBuffer(place) => buffers[place].buffer.destroy()?,
            Step::BeginSpan(kind, operation) => spans.push(kinds[kind].span(operation, 0)?),
            Step::EndSpans => spans.clear(),
        }
        Ok(())
    }

    fn buffer(&self, place: usize) -> Option<ModelBuffer> {
        let Collector { buffer, log } = &self.buffers[place];
        buffer.flush(LONG).ok()?;
        let records = log.take().iter().map(|seen| (seen.kind, seen.operation)).collect();
        Some(ModelBuffer { records, late: buffer.stats().ok()?.late })
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        self.contexts.iter().for_each(|context| _ = context.destroy());
        self.buffers.iter().for_each(|collector| _ = collector.buffer.destroy());
    }
}

/// Makes one record of every operation, which shows the whole configuration.
fn probe(model: &mut Model, real: &Real) {
    for operation in 0..3 {
        real.kinds.iter().for_each(|kind| kind.write(operation, &0).unwrap());
        call(operation, 0, || 0);
        for kind in [OWN[0], OWN[1], Kind::HSA_API] {
            model.end(model.begin(kind, operation));
        }
    }
    for (place, context) in model.contexts.iter().enumerate() {
        let running = context.as_ref().map(|context| context.run.is_some());
        assert_eq!(real.contexts[place].is_running().ok(), running);
        let callback = context.as_ref().and_then(|it| it.run.and(it.callback.as_ref()));
        let wanted = (0..3).filter(|&n| callback.is_some_and(|chosen| covers(chosen, n)));
        assert_eq!(real.entered[place].take(), wanted.collect::<Vec<_>>());
    }
}

isolated_tests! {
    /// `RINGTRACE_TEST_SEED` picks other sequences.
    fn the_service_agrees_with_the_model() {
        let seed = std::env::var("RINGTRACE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut runner = TestRunner::new(Config {
            cases: ringtrace_tests::count(200, 10_000) as u32,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        });
        let (outcomes, _) = Log::pair();
        let result = runner.run(&prop::collection::vec(step(), 1..120), |steps| {
            let (mut model, mut real) = (Model::default(), Real::new());
            for (time, step) in steps.into_iter().enumerate() {
                let result = real.apply(step.clone()).map_err(|error| match error {
                    Error::InvalidArgument(_) => INVALID,
                    other => other,
                });
                assert_eq!(result, model.apply(time, step), "step {time}");
                outcomes.push(format!("{result:?}"));
                probe(&mut model, &real);
            }
            for (place, expected) in model.buffers.iter().enumerate() {
                assert_eq!(&real.buffer(place), expected);
                expected.iter().filter(|it| it.late != 0).for_each(|_| outcomes.push("late".into()));
            }
            Ok(())
        });
        result.unwrap_or_else(|failure| panic!("with seed {seed}: {failure}"));
        let reached = BTreeSet::from_iter(outcomes.take());
        assert_eq!(reached.len(), 9, "success, seven errors and a late record: {reached:?}");
    }
}
