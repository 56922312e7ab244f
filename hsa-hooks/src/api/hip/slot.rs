//! HIP's one place for a tool's callback. We take it when HIP's calls first matter, never from
//! another tool, and say so when we lack it.
//!
//! HIP does not tell who has the place. We find it among HIP's variables by what registering
//! changes, and read it from then on.

use super::callbacks::{self, ID_LIMIT};
use super::catalog::Release;
use super::library::Library;
use super::{announce, calls_matter, ids, late_reports, refuse, table};
use crate::linker::mapped_file;
use crate::rocm5::hip52_workarounds;
use crate::state::lock;
use ringtrace_core::warn;
use std::ffi::{CStr, c_char, c_int};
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

/// HIP 5 has an entry for each id: its flags, then each callback followed by its argument.
const HIP_5_ENTRY_WORDS: usize = 5;

type RegisterOne = unsafe extern "C" fn(u32, usize, usize) -> c_int;
type RemoveOne = unsafe extern "C" fn(u32) -> c_int;

enum Route {
    Tracer(unsafe extern "C" fn(usize)),
    /// The API callback's function, then the activity callback's.
    Paired {
        register: [RegisterOne; 2],
        remove: [RemoveOne; 2],
    },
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
    tenancy: Mutex<Tenancy>,
}

#[derive(Default)]
struct Tenancy {
    /// The variables that hold the callback, once we have looked for them.
    places: Option<Vec<&'static AtomicUsize>>,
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
    // Asking such a HIP for names would start its hand-over, perhaps inside another, where it fails.
    let library = Library::find().filter(|hip| !(hip.links_register && table::is_expected()));
    let Some(hip) = library.and_then(|library| Hip::identify(&library)) else { return };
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
enum News {
    Taken,
    /// The address of another tool's callback, or 0 if it has gone again.
    Lost(usize),
}

/// Takes the place or gives it up, as the contexts now need.
pub(super) fn review() {
    let Some(hip) = HIP.get().filter(|hip| hip.process == std::process::id()) else { return };
    let Some(route) = &hip.route else {
        if calls_matter() && !table::is_hooked() {
            refuse(&hip.version);
        }
        return;
    };
    // The lock is free again before we speak, since that runs tracers' callbacks.
    let news = hip.settle(route, &mut lock(&hip.tenancy));
    match news {
        Some(News::Taken) => announce(format!("{}, through {}", hip.version, route.name())),
        Some(News::Lost(other)) => {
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
            Self::Paired { .. } => "hipRegisterApiCallback",
        }
    }

    fn callback(&self) -> usize {
        match self {
            Self::Tracer(_) => callbacks::tracer as *const () as usize,
            Self::Paired { .. } => callbacks::api as *const () as usize,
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
            let paired = || {
                let register = [c"hipRegisterApiCallback", c"hipRegisterActivityCallback"];
                let remove = [c"hipRemoveApiCallback", c"hipRemoveActivityCallback"];
                Some(Route::Paired {
                    register: [library.function(register[0])?, library.function(register[1])?],
                    remove: [library.function(remove[0])?, library.function(remove[1])?],
                })
            };
            (library.function(c"hipRegisterTracerCallback").map(Route::Tracer), paired())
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
            tenancy: Mutex::default(),
        })
    }

    fn settle(&self, route: &Route, tenancy: &mut Tenancy) -> Option<News> {
        let wanted = calls_matter() && !table::is_hooked();
        if !wanted && !tenancy.registered {
            return None;
        }
        let places = tenancy.places.get_or_insert_with(|| self.find_places(route));
        let holders = || places.iter().map(|place| place.load(Relaxed));
        if let Some(other) = holders().find(|&holder| holder != 0 && holder != route.callback()) {
            if !wanted || tenancy.reported == other {
                return None;
            }
            tenancy.reported = other;
            return Some(News::Lost(other));
        }
        if !wanted {
            // HIP 5 times every command while it has a callback. Later ones only ask, and so go on
            // showing us the handles that it destroys.
            if matches!(route, Route::Paired { .. }) || table::is_hooked() {
                self.withdraw(route);
                tenancy.registered = false;
            }
            return None;
        }
        let emptied = holders().any(|holder| holder == 0);
        let news = match tenancy.registered {
            true if emptied => News::Lost(0),
            true => return None,
            false => News::Taken,
        };
        ids::STREAMS.forget_all();
        ids::GRAPHS.forget_all();
        if matches!(route, Route::Paired { .. }) {
            hip52_workarounds::switch_on(self.addresses.clone());
        }
        if self.release == Some(HIP_7) {
            late_reports::switch_on(self.addresses.clone());
        }
        self.register(route);
        tenancy.registered = true;
        Some(news)
    }

    /// Registers our callback to see which variable changes, and puts back what was there.
    fn find_places(&self, route: &Route) -> Vec<&'static AtomicUsize> {
        // SAFETY: each callback is ours, or is the one that was there, with its argument.
        let put = |callback, argument| unsafe {
            match route {
                Route::Tracer(register) => register(callback),
                Route::Paired { register, .. } => _ = register[0](1, callback, argument),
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
        let count = if matches!(route, Route::Paired { .. }) { self.last_id } else { 1 };
        self.variables[first..].iter().step_by(HIP_5_ENTRY_WORDS).take(count as usize).collect()
    }

    fn register(&self, route: &Route) {
        // SAFETY: the callbacks are those for this version. The activity callback's argument only
        // has to be other than null. It comes second, since it is what starts HIP calling.
        unsafe {
            match route {
                Route::Tracer(register) => register(route.callback()),
                Route::Paired { register, .. } => (1..=self.last_id).for_each(|id| {
                    register[0](id, route.callback(), 0);
                    register[1](id, callbacks::activity as *const () as usize, 1);
                }),
            }
        }
    }

    fn withdraw(&self, route: &Route) {
        // SAFETY: HIP ends the calls that are under way with the callbacks that they began with.
        unsafe {
            match route {
                Route::Tracer(register) => register(0),
                Route::Paired { remove, .. } => (1..=self.last_id).for_each(|id| {
                    remove[1](id);
                    remove[0](id);
                }),
            }
        }
    }
}
