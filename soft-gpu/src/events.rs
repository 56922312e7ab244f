//! Driver events: what blocked signal waits and the runtime's handler thread sleep on.

use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::{Errno, kfd, lock};

/// These events own a mailbox each, which limits how many signals can raise an interrupt.
const SIGNAL_IDS: Range<usize> = 1..4096;
const OTHER_IDS: Range<usize> = 4096..4096 + 256;

const SIGNAL: u32 = 0;
const DEBUG: u32 = 5;
const MEMORY: u32 = 8;

#[derive(Clone, Default)]
struct Event {
    in_use: bool,
    auto_reset: bool,
    reports_faults: bool,
    /// Set, and not yet seen by a wait.
    latched: bool,
    sleepers: u32,
    /// Starts at 1 and counts the times that it was set.
    age: u64,
    /// An address and a GPU's id.
    fault: Option<(u64, u32)>,
}

impl Event {
    fn set(&mut self) {
        self.latched = !(self.auto_reset && self.sleepers > 0);
        self.age += 1;
    }
}

pub(crate) struct Events {
    table: Mutex<Vec<Event>>,
    changed: Condvar,
}

impl Events {
    pub(crate) fn new() -> Self {
        Self { table: Mutex::new(vec![Event::default(); OTHER_IDS.end]), changed: Condvar::new() }
    }

    pub(crate) fn create(&self, request: &mut kfd::CreateEvent) -> Result<(), Errno> {
        let has_mailbox = matches!(request.event_type, SIGNAL | DEBUG);
        let mut ids = if has_mailbox { SIGNAL_IDS } else { OTHER_IDS };
        let mut table = lock(&self.table);
        let id =
            ids.find(|&id| !table[id].in_use && table[id].sleepers == 0).ok_or(libc::ENOSPC)?;
        table[id] = Event {
            in_use: true,
            auto_reset: request.auto_reset != 0,
            reports_faults: request.event_type == MEMORY,
            age: 1,
            ..Event::default()
        };
        request.event_id = id as u32;
        request.trigger_data = id as u32;
        request.slot = id as u32;
        // The runtime gives a signal its mailbox only if this is not zero.
        request.page_offset = has_mailbox.into();
        Ok(())
    }

    pub(crate) fn destroy(&self, id: u32) -> Result<(), Errno> {
        self.change(id, |event| event.in_use = false)
    }

    pub(crate) fn set(&self, id: u32) -> Result<(), Errno> {
        self.change(id, Event::set)
    }

    pub(crate) fn reset(&self, id: u32) -> Result<(), Errno> {
        self.change(id, |event| event.latched = false)
    }

    /// A GPU's interrupt. It is ignored if the event has been destroyed meanwhile.
    pub(crate) fn interrupt(&self, id: u32) {
        let _ = self.set(id);
    }

    pub(crate) fn report_fault(&self, address: u64, gpu_id: u32) {
        for event in
            lock(&self.table).iter_mut().filter(|event| event.in_use && event.reports_faults)
        {
            event.fault = Some((address, gpu_id));
            event.set();
        }
        self.changed.notify_all();
    }

    fn change(&self, id: u32, change: impl FnOnce(&mut Event)) -> Result<(), Errno> {
        let mut table = lock(&self.table);
        let event = table.get_mut(id as usize).filter(|event| event.in_use).ok_or(libc::EINVAL)?;
        change(event);
        let has_sleepers = event.sleepers > 0;
        drop(table);
        if has_sleepers {
            self.changed.notify_all();
        }
        Ok(())
    }

    /// Returns whether the wait was satisfied before the timeout.
    pub(crate) fn wait(
        &self,
        waits: &mut [kfd::EventData],
        for_all: bool,
        timeout: Duration,
    ) -> Result<bool, Errno> {
        // An event has fired once its age differs from its entry here. The usual wait stays off
        // the heap, as a system call would, so that tests which count allocations do not see it.
        let mut few = [0; 16];
        let mut many = Vec::new();
        let ages = few.get_mut(..waits.len()).unwrap_or_else(|| {
            many.resize(waits.len(), 0);
            &mut many
        });
        let mut table = lock(&self.table);
        if !waits.iter().all(|wait| table.get(wait.event_id as usize).is_some_and(|e| e.in_use)) {
            return Err(libc::EINVAL);
        }
        for (wait, age) in waits.iter().zip(ages.iter_mut()) {
            let event = &mut table[wait.event_id as usize];
            *age = if event.latched { 0 } else { age_seen(wait).unwrap_or(event.age) };
            event.latched &= !event.auto_reset;
            event.sleepers += 1;
        }
        let outcome = |table: &[Event]| {
            let events = || waits.iter().map(|wait| &table[wait.event_id as usize]);
            if events().any(|event| !event.in_use) {
                return Err(libc::EIO);
            }
            let fired = events().zip(&*ages).filter(|(event, age)| event.age != **age).count();
            Ok(if for_all { fired == waits.len() } else { fired > 0 })
        };
        (table, _) = self
            .changed
            .wait_timeout_while(table, timeout, |table| outcome(table) == Ok(false))
            .unwrap_or_else(PoisonError::into_inner);
        let outcome = outcome(&table);
        for wait in waits {
            let event = &mut table[wait.event_id as usize];
            event.sleepers -= 1;
            if let Some((address, gpu_id)) = event.fault {
                const NOT_PRESENT: u64 = 1;
                wait.payload = [NOT_PRESENT, 0, address, gpu_id.into()];
            } else if age_seen(wait).is_some() {
                wait.payload[0] = event.age;
            }
        }
        outcome
    }
}

/// Newer runtimes pass the age at which they last saw a signal's event, so as to miss no set.
fn age_seen(wait: &kfd::EventData) -> Option<u64> {
    Some(wait.payload[0]).filter(|&age| age != 0 && SIGNAL_IDS.contains(&(wait.event_id as usize)))
}
