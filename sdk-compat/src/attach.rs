//! The code-object functions of the SDK's attach library. They need no client and no context.

use crate::abi::{Data, Status};
use crate::boundary::{entry, lock, required};
use ringtrace::code_objects::{self, Change, LoadedCodeObject, Watcher};
use std::sync::{Arc, Mutex, Weak};

type Visitor = unsafe extern "C-unwind" fn(u64, Data);
type Callback = unsafe extern "C-unwind" fn(u64, u32, Data);

const CREATED: u32 = 0;
const DESTROYED: u32 = 1;

/// With the address of each one's function, which is all that a removal names.
static WATCHERS: Mutex<Vec<(usize, Watcher)>> = Mutex::new(Vec::new());

/// The bytes that have been looked up, which stay for as long as their loads.
static LOOKED_UP: Mutex<Vec<LookedUp>> = Mutex::new(Vec::new());

struct LookedUp {
    load: Weak<LoadedCodeObject>,
    elf: Arc<[u8]>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_attach_iterate_all_code_objects(
    visit: Option<Visitor>,
    data: Data,
) -> Status {
    entry(|| {
        let visit = required(visit)?;
        // SAFETY: it is the caller's function, with its own data.
        code_objects::for_each(|executable| unsafe { visit(executable.handle, data) });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_attach_add_code_object_cb(
    callback: Option<Callback>,
    data: Data,
) -> Status {
    entry(|| {
        let callback = required(callback)?;
        let watcher = code_objects::watch(move |change, executable| {
            let phase = if change == Change::Created { CREATED } else { DESTROYED };
            // SAFETY: it is the caller's function, with its own data.
            unsafe { callback(executable.handle, phase, data) }
        });
        lock(&WATCHERS).push((callback as usize, watcher));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_attach_remove_code_object_cb(callback: Option<Callback>) -> Status {
    entry(|| {
        let address = required(callback)? as usize;
        let removed: Vec<_> = lock(&WATCHERS).extract_if(.., |(it, _)| *it == address).collect();
        for (_, watcher) in removed {
            watcher.remove();
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_attach_lookup_memory_codeobj_data(
    loaded_code_object: u64,
    start: Option<&mut *const u8>,
    bytes: Option<&mut u64>,
) -> Status {
    entry(|| {
        let start = required(start)?;
        let bytes = required(bytes)?;
        let loaded = required(code_objects::find(loaded_code_object))?;
        let load = Arc::downgrade(&loaded);
        let mut kept = lock(&LOOKED_UP);
        kept.retain(|kept| kept.load.strong_count() != 0);
        let index = match kept.iter().position(|kept| kept.load.ptr_eq(&load)) {
            Some(index) => index,
            None => {
                kept.push(LookedUp { load, elf: required(loaded.elf().ok())? });
                kept.len() - 1
            }
        };
        *start = kept[index].elf.as_ptr();
        *bytes = kept[index].elf.len() as u64;
        Ok(())
    })
}
