//! Numbered records and a plain buffer, which the loom models use too.

use ringtrace_buffers::{Config, Header, Policy, Records, Slot};

/// Makes `slots` a record with `value` in every slot.
pub(crate) fn fill(slots: &mut [Slot], value: u64) {
    slots.fill(Slot([value; 8]));
    let header = Header { kind: 1, slots: slots.len() as u16, ..Header::default() };
    slots[0].set_header(header);
}

/// The values of the records in `slots`, which must all be whole.
pub(crate) fn values(slots: &[Slot]) -> Vec<u64> {
    let mut records = Records::new(slots);
    let values = records.by_ref().map(|record| {
        assert!(record.iter().all(|slot| slot.0[7] == record[0].0[7]), "a torn record");
        record[0].0[7]
    });
    let values = values.collect();
    assert!(records.rest().is_empty(), "a batch ends inside a record");
    values
}

/// A buffer with a watermark beyond its capacity, which only a request or a full ring drains.
pub(crate) fn config(capacity: usize, policy: Policy) -> Config {
    Config { capacity, watermark: capacity + 1, interval: None, policy, folder: None }
}
