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
}

/// Runs `hook` while a context starts and stops. The hook has the new thread: if it ran first,
/// the load with which `set` begins would hide its race from loom.
fn during_start_and_stop(hook: fn(&Table)) {
    let table = Rc::<Table>::default();
    let shared = Rc::clone(&table);
    let hook = thread::spawn(move || hook(&shared));
    table.publish(1, true);
    table.publish(2, false);
    hook.join().unwrap();
}

#[test]
fn a_hook_that_sees_a_word_sees_the_snapshot_that_set_it() {
    explore_all(|| {
        during_start_and_stop(|table| {
            let word = table.submission.get();
            assert!(table.snapshot.load(Relaxed) >= word);
        })
    });
}

#[test]
fn whoever_gets_a_submission_gets_the_end_of_its_kernel() {
    explore_all(|| {
        during_start_and_stop(|table| {
            let (submission, end) =
                table.submission.get_pair(&table.kernel_end, &table.generation, |word| word);
            if submission != 0 {
                assert!(matches!(end, Partner::Agrees(1) | Partner::MayBeNewer(1)), "{end:?}");
            }
        })
    });
}
