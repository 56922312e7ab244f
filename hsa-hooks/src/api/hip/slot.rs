//! HIP's one slot for a tool's callback. We take it when HIP's calls first matter, never from
//! another tool, and say so when we lack it.
//!
//! HIP does not tell who has the slot. We find it among HIP's variables by what registering
//! changes, and read it from then on.

use super::callbacks::{self, ID_LIMIT};
use super::catalog::Release;
use super::{announce, calls_matter, ids, late_reports, refuse, table};
use crate::api::library::Library;
use crate::linker::mapped_file;
use crate::process::lock;
use crate::rocm5::hip_callbacks::{ENTRY_WORDS, PairedCallbacks};
use crate::rocm5::hip52_workarounds;
use ringtrace_core::warn;
use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

/// The releases whose callback data we know, by how many functions they name and their last id.
/// HIP cannot be asked its version while it starts, and a wrong layout would corrupt its stack.
const RELEASES: [((usize, u32), Release); 7] = [
    ((329, 333), HIP_5),
    ((374, 378), Release(60)),
    ((375, 379), Release(61)),
    ((387, 399), Release(62)),
    ((395, 406), Release(63)),
    ((406, 418), Release(64)),
    ((436, 449), HIP_7),
];
const HIP_5: Release = Release(52);
const HIP_7: Release = Release(72);

enum Route {
    Tracer(unsafe extern "C" fn(usize)),
    Paired(PairedCallbacks),
}

struct Hip {
    /// `None` if the version is unknown.
    route: Option<Route>,
    version: String,
    release: Option<Release>,
    last_id: u32,
    addresses: Range<usize>,
    variables: &'static [AtomicUsize],
    /// A forked child must leave HIP's locks, and ours, alone.
    process: u32,
    registration: Mutex<Registration>,
}

#[derive(Default)]
struct Registration {
    /// The variables that hold the callback, once we have looked for them.
    slots: Option<Vec<&'static AtomicUsize>>,
    registered: bool,
    /// The other tool's callback that we last told of, or 0.
    reported: usize,
}

static HIP: OnceLock<Hip> = OnceLock::new();

/// Makes ready to follow the HIP that the program has loaded, unless its table comes to us.
pub(crate) fn hook_loaded_library() {
    if HIP.get().is_some() || table::is_hooked() {
        return;
    }
    let Some(library) = Library::find(b"libamdhip64") else { return };
    // Asking such a HIP for names would start its hand-over, perhaps inside another, where it fails.
    if library.links_register && table::is_expected() {
        return;
    }
    let Some(hip) = Hip::identify(&library) else { return };
    if HIP.set(hip).is_ok() {
        ringtrace_core::after_reconfiguring(review);
        ringtrace_core::before_flush(|_| {
            review();
            true
        });
        review();
    }
}

/// What a review has to tell the user.
enum Outcome {
    Taken,
    /// The address of another tool's callback, or 0 if it has gone again.
    Lost(usize),
}

/// Takes the slot or gives it up, as the contexts now need.
pub(super) fn review() {
    let Some(hip) = HIP.get() else { return };
    if hip.process != std::process::id() {
        return;
    }
    let Some(route) = &hip.route else {
        if calls_matter() && !table::is_hooked() {
            refuse(&hip.version);
        }
        return;
    };
    // The lock is free again before we speak, since that runs tracers' callbacks.
    let outcome = hip.update_registration(route, &mut lock(&hip.registration));
    match outcome {
        Some(Outcome::Taken) => announce(format!("{}, through {}", hip.version, route.name())),
        Some(Outcome::Lost(other)) => {
            // A flush comes here, and must not wait for the loader's lock.
            let name = |address| mapped_file(address).unwrap_or_else(|| "another tool".into());
            warn(&format!(
                "HIP_API is not traced by {}, whose kernels and copies lack their stream and \
                 graph, while {} has HIP's one place for a callback. Use one tool at a time",
                name(route.callback()),
                name(other)
            ));
        }
        None => {}
    }
}

impl Route {
    fn name(&self) -> &'static str {
        match self {
            Self::Tracer(_) => "hipRegisterTracerCallback",
            Self::Paired(_) => "hipRegisterApiCallback",
        }
    }

    fn callback(&self) -> usize {
        match self {
            Self::Tracer(_) => callbacks::tracer as *const () as usize,
            Self::Paired(paired) => paired.api,
        }
    }
}

impl Hip {
    fn identify(library: &Library) -> Option<Self> {
        let (mut count, mut last_id) = (0, 0);
        let mut names: Vec<&[u8]> = vec![b""];
        // SAFETY: these are the functions' types. `hipApiName` gives a constant for any id.
        let (tracer, paired) = unsafe {
            let name_of: unsafe extern "C" fn(u32) -> *const c_char =
                library.function(c"hipApiName")?;
            for id in 1..ID_LIMIT as u32 {
                let name = CStr::from_ptr(name_of(id));
                names.push(name.to_bytes());
                if name != c"unknown" {
                    count += 1;
                    last_id = id;
                }
            }
            let paired =
                PairedCallbacks::find::<callbacks::Follower>(|name| library.function(name));
            (
                library.function(c"hipRegisterTracerCallback").map(Route::Tracer),
                paired.map(Route::Paired),
            )
        };
        let release = RELEASES.iter().find(|(it, _)| *it == (count, last_id)).map(|it| it.1);
        let (route, version) = match release {
            Some(release) => {
                callbacks::map_ids(release, &names[..=last_id as usize]);
                (if release == HIP_5 { paired } else { tracer }, release.to_string())
            }
            None => (None, format!("one that names {count} functions, with ids up to {last_id}")),
        };
        let (addresses, variables) = (library.addresses.clone(), library.variables);
        let process = std::process::id();
        Some(Self {
            route,
            version,
            release,
            last_id,
            addresses,
            variables,
            process,
            registration: Mutex::default(),
        })
    }

    fn update_registration(
        &self,
        route: &Route,
        registration: &mut Registration,
    ) -> Option<Outcome> {
        let wanted = calls_matter() && !table::is_hooked();
        if !wanted && !registration.registered {
            return None;
        }
        let slots = registration.slots.get_or_insert_with(|| self.find_slots(route));
        let holders = || slots.iter().map(|slot| slot.load(Relaxed));
        if let Some(other) = holders().find(|&holder| holder != 0 && holder != route.callback()) {
            if !wanted || registration.reported == other {
                return None;
            }
            registration.reported = other;
            return Some(Outcome::Lost(other));
        }
        if !wanted {
            // HIP 5 times every command while it has a callback. Later ones only ask, and so go on
            // showing us the handles that it destroys.
            if matches!(route, Route::Paired(_)) || table::is_hooked() {
                self.withdraw(route);
                registration.registered = false;
            }
            return None;
        }
        let emptied = holders().any(|holder| holder == 0);
        let outcome = match registration.registered {
            true if emptied => Outcome::Lost(0),
            true => return None,
            false => Outcome::Taken,
        };
        ids::STREAMS.forget_all();
        ids::GRAPHS.forget_all();
        if matches!(route, Route::Paired(_)) {
            hip52_workarounds::switch_on(self.addresses.clone());
        }
        if self.release == Some(HIP_7) {
            late_reports::switch_on(self.addresses.clone());
        }
        self.register(route);
        registration.registered = true;
        Some(outcome)
    }

    /// Registers our callback to see which variable changes, and puts back what was there.
    fn find_slots(&self, route: &Route) -> Vec<&'static AtomicUsize> {
        // SAFETY: each callback is ours, or is the one that was there, with its argument.
        let put = |callback, argument| unsafe {
            match route {
                Route::Tracer(register) => register(callback),
                Route::Paired(paired) => paired.set_first(callback, argument),
            }
        };
        let before: Vec<usize> = self.variables.iter().map(|word| word.load(Relaxed)).collect();
        put(route.callback(), 0);
        let Some(first) =
            self.variables.iter().position(|word| word.load(Relaxed) == route.callback())
        else {
            return Vec::new();
        };
        put(before[first], before.get(first + 1).copied().unwrap_or(0));
        let count = if matches!(route, Route::Paired(_)) { self.last_id } else { 1 };
        self.variables[first..].iter().step_by(ENTRY_WORDS).take(count as usize).collect()
    }

    fn register(&self, route: &Route) {
        match route {
            // SAFETY: the callback is the one for this version.
            Route::Tracer(register) => unsafe { register(route.callback()) },
            Route::Paired(paired) => paired.register(self.last_id),
        }
    }

    fn withdraw(&self, route: &Route) {
        match route {
            // SAFETY: HIP ends the calls that are under way with the callback that they began with.
            Route::Tracer(register) => unsafe { register(0) },
            Route::Paired(paired) => paired.remove(self.last_id),
        }
    }
}
