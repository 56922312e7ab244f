//! The life of the clients: they are configured, initialised and finalised once each.

use crate::abi::{self, ClientId, ConfigureResult, Data, Status, VERSION, VERSION_TEXT, status};
use crate::boundary::{Outcome, entry, required};
use crate::discovery::{Configure, find_clients};
use crate::{code_objects, context, wiring};
use std::convert::Infallible;
use std::ffi::c_int;
use std::mem::transmute;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

type Initialize = unsafe extern "C-unwind" fn(extern "C" fn(ClientId), Data) -> c_int;
type Finalize = unsafe extern "C-unwind" fn(Data);

/// The SDK's three stages, of initialising and of finalising alike.
const NOT_YET: i32 = 0;
const UNDER_WAY: i32 = -1;
pub(crate) const DONE: i32 = 1;

static INITIALISED: AtomicI32 = AtomicI32::new(NOT_YET);

/// The handle of the client that is being configured or initialised.
static CURRENT: AtomicU32 = AtomicU32::new(0);

static FORKED: AtomicBool = AtomicBool::new(false);

static CLIENTS: boxcar::Vec<Client> = boxcar::Vec::new();

struct Client {
    handle: u32,
    initialize: Option<Initialize>,
    finalize: Option<Finalize>,
    data: Data,
    finalising: AtomicBool,
    finalised: AtomicBool,
}

fn stage() -> i32 {
    // Pairs with the releases in `initialise`: all that the clients asked for is in place.
    INITIALISED.load(Acquire)
}

/// The stage of finalising, which is done when the last client's is.
pub(crate) fn finalised() -> i32 {
    let count = |flag: fn(&Client) -> &AtomicBool| {
        CLIENTS.iter().filter(|(_, client)| flag(client).load(Relaxed)).count()
    };
    let finished = count(|it| &it.finalised);
    let begun = count(|it| &it.finalising);
    if begun > finished {
        UNDER_WAY
    } else if finished != 0 && finished == CLIENTS.count() {
        DONE
    } else {
        NOT_YET
    }
}

/// The client that may configure something now.
pub(crate) fn unlocked() -> Outcome<u32> {
    if stage() != UNDER_WAY {
        return Err(status::ERROR_CONFIGURATION_LOCKED);
    }
    Ok(CURRENT.load(Relaxed))
}

/// The clients are the parent's, so a forked child neither serves nor finalises them.
pub(crate) fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

extern "C" fn note_fork() {
    FORKED.store(true, Relaxed);
}

/// Runs as soon as a runtime is hooked.
pub(crate) fn start() -> Result<(), Infallible> {
    // It fails if a client has forced its configuration already, which is as good.
    let _ = initialise(None);
    Ok(())
}

fn initialise(forced: Option<Configure>) -> Outcome {
    let claimed = INITIALISED.compare_exchange(NOT_YET, UNDER_WAY, AcqRel, Acquire);
    claimed.map_err(|_| status::ERROR_CONFIGURATION_LOCKED)?;
    let found = find_clients(forced);
    if found.is_empty() {
        // Our hooks are in place all the same, so a client may still come and force its way in.
        // The release pairs with the acquire of that client's exchange.
        INITIALISED.store(NOT_YET, Release);
        return Ok(());
    }
    // SAFETY: the handler is a plain function.
    unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
    for (configure, priority) in found.into_iter().zip(0..) {
        configure_client(configure, priority);
    }
    for (_, client) in &CLIENTS {
        CURRENT.store(client.handle, Relaxed);
        if let Some(initialize) = client.initialize {
            // SAFETY: it is the client's function, with its own data. The SDK ignores its result too.
            unsafe { initialize(finalise_client, client.data) };
        }
    }
    wiring::build();
    // Pairs with the acquires in `stage` and in the exchange above.
    INITIALISED.store(DONE, Release);
    // SAFETY: it is a plain function. Coming last, it runs before the destructors of whatever the
    // clients have just made, and before ringtrace winds down.
    unsafe { libc::atexit(finalise_all) };
    for context in context::all() {
        context.sync_parts();
    }
    Ok(())
}

fn configure_client(configure: Configure, priority: u32) {
    let handle = priority + 1;
    CURRENT.store(handle, Relaxed);
    // Clients keep this pointer.
    let id = Box::into_raw(Box::new(ClientId { handle, ..abi::sized() }));
    let version = VERSION.iter().fold(0, |version, part| version * 100 + part);
    // SAFETY: it is the client's function. It returns null, or these functions and their data.
    unsafe {
        match configure(version, VERSION_TEXT.as_ptr(), priority, id).as_ref() {
            None => context::of_client(handle).for_each(|context| context.close()),
            Some(&ConfigureResult { initialize, finalize, tool_data, .. }) => {
                CLIENTS.push(Client {
                    handle,
                    initialize: transmute::<usize, Option<Initialize>>(initialize as usize),
                    finalize: transmute::<usize, Option<Finalize>>(finalize as usize),
                    data: tool_data as Data,
                    finalising: AtomicBool::new(false),
                    finalised: AtomicBool::new(false),
                });
            }
        }
    }
}

impl Client {
    fn finalise(&self) {
        // A client may ask for this again from inside its own finaliser.
        if is_forked_child() || self.finalising.swap(true, Relaxed) {
            return;
        }
        let contexts = || context::of_client(self.handle);
        for context in contexts() {
            context.retire();
        }
        // Records come first, since a client may forget a kernel's name at its unload.
        if contexts().try_for_each(|context| context.flush()).is_err() {
            ringtrace::warn(
                "a tool was finalised inside a callback, and so may lack its last records. \
                 Finalise it, and exit, outside callbacks",
            );
        }
        for context in contexts() {
            code_objects::unload_all(context);
        }
        if let Some(finalize) = self.finalize {
            // SAFETY: it is the client's function, with its own data.
            unsafe { finalize(self.data) };
        }
        for context in contexts() {
            context.close();
        }
        self.finalised.store(true, Relaxed);
    }
}

extern "C" fn finalise_client(id: ClientId) {
    entry(|| {
        let found = CLIENTS.iter().find(|(_, client)| client.handle == id.handle);
        required(found).map(|(_, client)| client.finalise())
    });
}

extern "C" fn finalise_all() {
    entry(|| {
        for (_, client) in CLIENTS.iter() {
            client.finalise();
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_force_configure(configure: Option<Configure>) -> Status {
    // As in the SDK, null only has the other clients looked for.
    entry(|| initialise(configure))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_initialized(answer: Option<&mut i32>) -> Status {
    entry(|| required(answer).map(|answer| *answer = stage()))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_finalized(answer: Option<&mut i32>) -> Status {
    entry(|| required(answer).map(|answer| *answer = finalised()))
}
