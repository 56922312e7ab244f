//! The process's exit, and forks.

use crate::support::{Collector, Gate, LONG, isolated, numbers, routing};
use ringtrace::{Buffer, BufferOptions, Error};

/// A running context whose records are printed, once something flushes them.
fn printing(label: &'static str) -> ringtrace::Context {
    let kind = numbers();
    let buffer = Buffer::new(BufferOptions::default().interval(None), move |batch| {
        batch.records().for_each(|record| println!("> {label} {}", kind.read(&record).unwrap()));
    });
    routing(kind.kind(), buffer.unwrap())
}

fn printed(output: &str) -> Vec<&str> {
    output.lines().filter_map(|line| line.strip_prefix("> ")).collect()
}

fn in_forked_child(child: impl FnOnce()) {
    // SAFETY: the child runs only `child`, and then exits. `status` is valid for writing.
    unsafe {
        let (pid, mut status) = (libc::fork(), -1);
        if pid == 0 {
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            libc::exit(result.is_err().into());
        }
        libc::waitpid(pid, &mut status, 0);
        assert_eq!(status, 0);
    }
}

#[test]
fn exit_stops_and_flushes_and_then_runs_the_handlers_in_reverse() {
    let finished = isolated(|| {
        let (ordinary, lasting) = (printing("record"), ringtrace::Context::new());
        lasting.keep_running_at_exit().and_then(|()| lasting.start()).unwrap();
        ringtrace::at_exit(move || {
            println!("> running {:?}", [ordinary, lasting].map(|it| it.is_running().unwrap()));
        });
        ringtrace::at_exit(|| panic!("the tracer's bug"));
        ringtrace::at_exit(|| println!("> given last"));
        numbers().write(0, &1).unwrap();
    });
    assert_eq!(printed(&finished.stdout), ["record 1", "given last", "running [false, true]"]);
    assert!(finished.stderr.contains("exit handler panicked"), "{finished}");
}

#[test]
fn a_stuck_consumer_does_not_keep_the_process_from_exiting() {
    let finished = isolated(|| {
        let (kind, gate) = (numbers(), Gate::new());
        routing(kind.kind(), Collector::with(BufferOptions::default(), || gate.pass()).buffer);
        kind.write(0, &1).unwrap();
    });
    assert!(finished.stderr.contains("goes on without it"), "{finished}");
}

#[test]
fn a_forked_child_has_none_of_its_parents_tracers_or_records() {
    let finished = isolated(|| {
        let (kind, context, buffer) = (numbers(), printing("parent"), Collector::new().buffer);
        ringtrace::at_exit(|| println!("> parent's handler"));
        kind.write(0, &1).unwrap();
        in_forked_child(|| {
            kind.write(0, &2).unwrap();
            assert_eq!(context.flush(LONG), Err(Error::ContextNotFound));
            assert_eq!(buffer.flush(LONG), Err(Error::BufferNotFound));
        });
        kind.write(0, &3).unwrap();
    });
    assert_eq!(printed(&finished.stdout), ["parent 1", "parent 3", "parent's handler"]);
}

#[test]
fn a_tracer_restarts_in_a_forked_child_in_time_for_its_first_record() {
    let finished = isolated(|| {
        let kind = numbers();
        printing("parent");
        ringtrace::on_fork_child(|| _ = printing("child"));
        let mut across = Some(kind.span(0, 1).unwrap());
        in_forked_child(|| {
            kind.write(0, &2).unwrap();
            drop(across.take());
            in_forked_child(|| kind.write(0, &3).unwrap());
        });
    });
    assert_eq!(printed(&finished.stdout), ["child 3", "child 2", "parent 1"]);
}
