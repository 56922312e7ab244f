//! Stamps that run ahead of the handler. Loom reports one that is overwritten while it is read.

use crate::protocols::stamps::Stamps;
use crate::support::explore_all;
use loom::thread;
use std::rc::Rc;

#[test]
fn a_slot_is_stamped_again_only_after_the_handler_has_read_it() {
    explore_all(|| {
        let stamps = Rc::new(Stamps::new(1));
        stamps.write(0..1, [10]);
        let theirs = Rc::clone(&stamps);
        let producer = thread::spawn(move || theirs.write(1..2, [11]));
        assert_eq!(stamps.read(0), Some([10]));
        stamps.release_before(1);
        producer.join().unwrap();
        assert!(matches!(stamps.read(1), None | Some([11])));
    });
}
