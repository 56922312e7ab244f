//! A tracer that gets its kernels only at the exit, long after their modules were unloaded, and
//! prints the kernel object and byte 15 of the ELF of each.

use ringtrace::code_objects::History;
use ringtrace::{Buffer, BufferOptions, Context, Error, Kind, View, clock};

fn start() -> Result<(), Error> {
    let history = History::new();
    let buffer = Buffer::new(BufferOptions::default().interval(None), move |batch| {
        for record in batch.records() {
            let View::Dispatch(kernel) = record.view() else { continue };
            let [(loaded, symbol)] = &history.loads_of(&kernel)[..] else { panic!("{kernel:?}") };
            let elf = loaded.elf().unwrap();
            assert!(loaded.code_object.matches(&elf));
            println!("launched {} {}", symbol.kernel_object, elf[15]);
            if kernel.index == 7 {
                history.forget_unloaded(clock::boottime_ns());
                println!("remembered {}", history.loads_of(&kernel).len());
            }
        }
    })?;
    let context = Context::new();
    context.route(Kind::KERNEL_DISPATCH, buffer)?;
    context.start()
}

ringtrace::tool!(start);
