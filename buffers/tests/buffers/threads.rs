//! A ring for each thread and buffer, recycled at thread exit.

use crate::support::*;
use ringtrace_buffers::{Policy, Readers, ThreadRings};
use std::cell::RefCell;
use std::sync::{Barrier, mpsc};
use std::thread;

thread_local! {
    static RINGS: RefCell<ThreadRings> = RefCell::default();
}

#[test]
fn threads_that_follow_one_another_share_one_ring_and_lose_nothing() {
    let rig = Rig::new(config(16, PATIENT));
    thread::scope(|scope| {
        for first in (0..1000).step_by(5) {
            let rig = &rig;
            let write = move || RINGS.with_borrow_mut(|rings| rig.write(rings, first..first + 5));
            scope.spawn(write).join().unwrap();
        }
    });
    assert_eq!(rig.flushed(), (Vec::from_iter(0..1000), 0));
    assert_eq!(rig.buffer.rings(), 1);
}

#[test]
fn there_are_as_many_rings_as_threads_at_one_time() {
    let rig = Rig::new(config(16, PATIENT));
    let all_wrote = Barrier::new(4);
    for wave in 0..10 {
        thread::scope(|scope| {
            for value in wave * 4..wave * 4 + 4 {
                let (rig, all_wrote) = (&rig, &all_wrote);
                scope.spawn(move || {
                    let mut rings = ThreadRings::default();
                    rig.write(&mut rings, [value]);
                    all_wrote.wait();
                });
            }
        });
    }
    let (mut values, dropped) = rig.flushed();
    values.sort_unstable();
    assert_eq!((values, dropped, rig.buffer.rings()), (Vec::from_iter(0..40), 0, 4));
}

#[test]
fn drops_survive_the_handing_over_of_a_ring() {
    let rig = Rig::new(config(2, Policy::Discard));
    rig.hold();
    rig.write(&mut ThreadRings::default(), 0..5);
    rig.write(&mut ThreadRings::default(), 5..9);
    rig.release();
    assert_eq!(rig.flushed(), (vec![0, 1], 7));
}

#[test]
fn one_thread_keeps_its_buffers_apart() {
    let rig = Rig::new(config(8, PATIENT));
    let (send, receive) = mpsc::channel();
    let other = rig.flusher.add_buffer(2, config(8, PATIENT), move |batch| {
        values(batch.slots).into_iter().for_each(|value| send.send(value).unwrap());
    });
    let mut rings = ThreadRings::default();
    for value in 0..50 {
        rig.write(&mut rings, [value]);
        rings.write(&other, 2, |slots| fill(slots, 50 + value));
    }
    assert_eq!(rig.flushed(), (Vec::from_iter(0..50), 0));
    assert!(rig.close(after(AGES)));
    rings.forget_closed();
    rings.write(&other, 1, |slots| fill(slots, 100));
    assert!(other.flush(after(AGES)));
    assert_eq!(Vec::from_iter(receive.try_iter()), Vec::from_iter(50..=100));
    assert_eq!(other.rings(), 1);
}

#[test]
fn errno_is_kept_when_our_system_calls_fail() {
    let mut config = config(1, Policy::Lossless { patience: MOMENT });
    config.folder = Some("/dev/null/no-folder".into());
    let rig = Rig::new(config);
    let keeps_errno = |what: &str, work: &dyn Fn()| {
        // SAFETY: libc returns the address of this thread's errno.
        unsafe { *libc::__errno_location() = libc::EDOM };
        work();
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EDOM), "{what}");
    };
    rig.hold();
    keeps_errno("writing", &|| rig.write(&mut ThreadRings::default(), 0..2));
    keeps_errno("flushing", &|| assert!(!rig.buffer.flush(after(MOMENT))));
    keeps_errno("a grace period", &|| assert!(Readers::default().wait(None)));
    rig.release();
}
