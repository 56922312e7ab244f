//! What the tests share.

use ringtrace::operations::marker;
use ringtrace::{Buffer, BufferOptions, Context, CustomKind, Kind, Times};
use ringtrace_core::ActiveCall;
use ringtrace_tests::{Finished, run};
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Only there to end a hang.
pub(crate) const LONG: Duration = Duration::from_secs(60);
/// For a wait that must time out.
pub(crate) const SHORT: Duration = Duration::from_millis(50);

/// Runs `test` in a new process, since a process has one service, and gives that one's output.
pub(crate) fn isolated(test: impl FnOnce()) -> Finished {
    const INSIDE: &str = "RINGTRACE_TEST_ISOLATED";
    if std::env::var_os(INSIDE).is_some() {
        println!("\nthe test has begun");
        test();
        std::process::exit(0);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(std::thread::current().name().unwrap()).args(["--exact", "--nocapture"]);
    let finished = run(command.env(INSIDE, "1")).succeeded();
    assert!(finished.stdout.contains("the test has begun"), "{finished}");
    finished
}

/// Defines tests that each run [`isolated`].
macro_rules! isolated_tests {
    ($($(#[$doc:meta])* fn $name:ident() $body:block)*) => {$(
        $(#[$doc])*
        #[test]
        fn $name() {
            $crate::support::isolated(|| $body);
        }
    )*};
}
pub(crate) use isolated_tests;

/// A kind with three operations, whose payload is a number.
pub(crate) fn numbers() -> CustomKind<u64> {
    CustomKind::register("NUMBER", &["zero", "one", "two"]).unwrap()
}

/// A running context with one route.
pub(crate) fn routing(kind: Kind, buffer: Buffer) -> Context {
    let context = Context::new();
    context.route(kind, buffer).unwrap();
    context.start().unwrap();
    context
}

/// What a hook does around a call.
pub(crate) fn call(operation: u16, argument: u64, runtime: impl FnOnce() -> i64) {
    let active = ActiveCall::begin(Kind::HSA_API, operation, &[argument]);
    let result = runtime();
    active.into_iter().for_each(|active| active.end(&[argument], Some(result), &[]));
}

/// The same for a call of another kind.
pub(crate) fn mark() {
    let active = ActiveCall::begin(Kind::MARKER_API, marker::MARK, &[]);
    active.into_iter().for_each(|active| active.end(&[], None, &[]));
}

/// A list that callbacks add to.
#[derive(Debug)]
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    /// Two handles of one list.
    pub(crate) fn pair() -> (Self, Self) {
        let list = Arc::default();
        (Self(Arc::clone(&list)), Self(list))
    }

    pub(crate) fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A copy of a record.
#[derive(Debug)]
pub(crate) struct Seen {
    pub(crate) kind: Kind,
    pub(crate) operation: u16,
    pub(crate) thread: u32,
    pub(crate) correlation: u64,
    pub(crate) external: u64,
    pub(crate) times: Times,
    pub(crate) payload: Vec<u8>,
}

impl Seen {
    pub(crate) fn number(&self) -> u64 {
        bytemuck::pod_read_unaligned(&self.payload[..8])
    }
}

/// A buffer that keeps what it gets.
pub(crate) struct Collector {
    pub(crate) buffer: Buffer,
    pub(crate) log: Log<Seen>,
}

impl Collector {
    /// One that delivers only when it is flushed.
    pub(crate) fn new() -> Self {
        Self::with(BufferOptions::default().interval(None), || {})
    }

    /// `before` runs at the start of each batch.
    pub(crate) fn with(options: BufferOptions, before: impl Fn() + Send + 'static) -> Self {
        let (log, theirs) = Log::pair();
        let buffer = Buffer::new(options, move |batch| {
            before();
            for record in batch.records() {
                theirs.push(Seen {
                    kind: record.kind(),
                    operation: record.operation(),
                    thread: record.thread(),
                    correlation: record.correlation(),
                    external: record.external_correlation(),
                    times: record.times(),
                    payload: record.payload().into(),
                });
            }
        });
        Self { buffer: buffer.unwrap(), log }
    }

    pub(crate) fn flushed(&self) -> Vec<Seen> {
        self.buffer.flush(LONG).unwrap();
        self.log.take()
    }

    pub(crate) fn numbers(&self) -> Vec<u64> {
        self.flushed().iter().map(Seen::number).collect()
    }
}

/// Holds a callback until the test lets it go.
#[derive(Default)]
pub(crate) struct Gate {
    /// Whether a thread has come, and whether it is open.
    state: Mutex<(bool, bool)>,
    changed: Condvar,
}

impl Gate {
    pub(crate) fn new() -> &'static Self {
        Box::leak(Box::default())
    }

    pub(crate) fn pass(&self) {
        self.state.lock().unwrap().0 = true;
        self.changed.notify_all();
        self.wait(|state| state.1);
    }

    pub(crate) fn await_arrival(&self) {
        self.wait(|state| state.0);
    }

    pub(crate) fn open(&self) {
        self.state.lock().unwrap().1 = true;
        self.changed.notify_all();
    }

    fn wait(&self, done: fn(&(bool, bool)) -> bool) {
        drop(self.changed.wait_while(self.state.lock().unwrap(), |state| !done(state)));
    }
}
