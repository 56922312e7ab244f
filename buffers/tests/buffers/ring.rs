//! The bare ring, against a queue.

use crate::support::{fill, values};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringtrace_buffers::ring::{Consumer, Producer, Storage, ring};
use ringtrace_buffers::{Header, MAX_RECORD_SLOTS, Records, Slot};
use std::collections::VecDeque;

fn ends(capacity: usize) -> (Producer, Consumer) {
    ring(Storage::anonymous(1, capacity).unwrap())
}

#[derive(Clone, Debug)]
enum Step {
    Push { slots: usize },
    Refresh,
    Consume { most: usize },
    TakeDropped,
}

/// What the ring should hold: an entry for each slot.
#[derive(Default)]
struct Model {
    capacity: usize,
    /// A record's value in its first slot, and `None` in its others and in padding.
    slots: VecDeque<Option<u64>>,
    read: usize,
    /// Slots that the last refresh saw and that are still there.
    visible: usize,
    dropped: u64,
}

impl Model {
    fn push(&mut self, slots: usize, value: u64) -> bool {
        let to_end = self.capacity - (self.read + self.slots.len()) % self.capacity;
        if to_end < slots && slots <= self.capacity && self.slots.len() + to_end <= self.capacity {
            self.slots.extend(vec![None; to_end]);
        }
        let fits = self.slots.len() + slots <= self.capacity;
        if fits {
            self.slots.extend((0..slots).map(|slot| (slot == 0).then_some(value)));
        }
        self.dropped += u64::from(!fits);
        fits
    }

    fn consume(&mut self, most: usize, batch: &[Slot]) {
        let run = self.visible.min(self.capacity - self.read % self.capacity);
        assert!((most.min(run)..=run).contains(&batch.len()));
        let last_record = Records::new(batch).last().map_or(0, <[Slot]>::len);
        assert!(batch.len() == run || batch.len() - last_record < most);
        assert_eq!(values(batch), Vec::from_iter(self.slots.drain(..batch.len()).flatten()));
        self.read += batch.len();
        self.visible -= batch.len();
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 => (1..=3usize).prop_map(|slots| Step::Push { slots }),
        2 => (1..=20usize).prop_map(|slots| Step::Push { slots }),
        3 => Just(Step::Refresh),
        4 => (1..=20usize).prop_map(|most| Step::Consume { most }),
        1 => Just(Step::TakeDropped),
    ];
    prop::collection::vec(step, 0..400)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_ring_behaves_as_a_bounded_queue(power in 0..=5u32, steps in steps()) {
        let mut model = Model { capacity: 1 << power, ..Model::default() };
        let (mut producer, mut consumer) = ends(model.capacity);
        for (value, step) in (0..).zip(steps) {
            match step {
                Step::Push { slots } => {
                    let pushed = producer.try_push(slots, |slots| fill(slots, value));
                    assert_eq!(pushed, model.push(slots, value));
                    if !pushed {
                        producer.count_drop();
                    }
                }
                Step::Refresh => {
                    model.visible = model.slots.len();
                    assert_eq!(consumer.refresh(), model.visible);
                }
                Step::Consume { most } => {
                    let any = model.visible != 0;
                    assert_eq!(consumer.consume(most, |batch| model.consume(most, batch)), any);
                }
                Step::TakeDropped => {
                    assert_eq!(consumer.take_dropped(), std::mem::take(&mut model.dropped));
                }
            }
        }
    }
}

#[test]
fn the_longest_record_passes_at_every_offset() {
    for offset in 1..MAX_RECORD_SLOTS {
        let (mut producer, mut consumer) = ends(MAX_RECORD_SLOTS);
        assert!(producer.try_push(offset, |slots| fill(slots, 1)));
        assert!(!producer.try_push(MAX_RECORD_SLOTS, |_| unreachable!()));
        let mut got = Vec::new();
        consumer.refresh();
        assert!(consumer.consume(usize::MAX, |slots| got.extend(values(slots))));
        assert!(producer.try_push(MAX_RECORD_SLOTS, |slots| fill(slots, 2)));
        consumer.refresh();
        assert!(consumer.consume(usize::MAX, |slots| got.extend(values(slots))));
        assert_eq!(got, [1, 2]);
    }
}

#[test]
fn a_record_whose_filling_panics_is_not_published() {
    let (mut producer, mut consumer) = ends(4);
    let push = std::panic::AssertUnwindSafe(|| producer.try_push(2, |_| panic!("on purpose")));
    assert!(std::panic::catch_unwind(push).is_err());
    assert_eq!(consumer.refresh(), 0);
    assert!(producer.try_push(4, |slots| fill(slots, 1)));
}

#[test]
fn records_end_at_an_impossible_length() {
    for length in [0, 3, u16::MAX] {
        let mut slots = [Slot::default(); 3];
        fill(&mut slots[..1], 1);
        slots[1].set_header(Header { kind: 1, slots: length, ..Header::default() });
        let mut records = Records::new(&slots);
        assert_eq!((records.by_ref().count(), records.rest().len()), (1, 2));
    }
}
