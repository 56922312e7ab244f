//! Hooks reading the words of the interest table while contexts start and stop.

use crate::support::explore_all;
use loom::sync::atomic::AtomicU64;
use loom::thread;
use ringtrace_buffers::{InterestWord, Partner};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// Here a word that is not zero is just its generation.
#[derive(Default)]
struct Table {
    /// The generation of the current snapshot. Only the words order it.
    snapshot: AtomicU64,
    generation: InterestWord,
    kernel_end: InterestWord,
    submission: InterestWord,
}

impl Table {
    /// In the order of `core`.
    fn publish(&self, generation: u64, is_wanted: bool) {
        let word = if is_wanted { generation } else { 0 };
        self.snapshot.store(generation, Relaxed);
        self.generation.set(generation);
        self.kernel_end.set(word);
        self.submission.set(word);
    }

    fn start_and_stop_meanwhile(self: &Rc<Self>) -> thread::JoinHandle<()> {
        let table = Rc::clone(self);
        thread::spawn(move || {
            table.publish(1, true);
            table.publish(2, false);
        })
    }
}

#[test]
fn a_hook_that_sees_a_word_sees_the_snapshot_that_set_it() {
    explore_all(|| {
        let table = Rc::<Table>::default();
        let publisher = table.start_and_stop_meanwhile();
        let word = table.submission.get();
        assert!(table.snapshot.load(Relaxed) >= word);
        publisher.join().unwrap();
    });
}

#[test]
fn whoever_gets_a_submission_gets_the_end_of_its_kernel() {
    explore_all(|| {
        let table = Rc::<Table>::default();
        let publisher = table.start_and_stop_meanwhile();
        let (submission, end) =
            table.submission.get_pair(&table.kernel_end, &table.generation, |word| word);
        if submission != 0 {
            assert!(matches!(end, Partner::Agrees(1) | Partner::MayBeNewer(1)), "{end:?}");
        }
        publisher.join().unwrap();
    });
}
