//! HIP 5 shows a call through two callbacks, which are registered for each function on its own.

use ringtrace_aql::abi::Ptr;
use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int};
use std::ptr;

/// The size of `hip_api_data_t`, and the offset of its phase.
const DATA_BYTES: usize = 832;
const PHASE: usize = 8;

/// HIP has an entry for each id: its flags, then each callback followed by its argument.
pub(crate) const ENTRY_WORDS: usize = 5;

thread_local! {
    /// The `hip_api_data_t` that HIP borrows.
    static DATA: UnsafeCell<[u64; DATA_BYTES / 8]> = const { UnsafeCell::new([0; DATA_BYTES / 8]) };
}

/// What is told of the calls. Each thread is in one claimed call at most.
pub(crate) trait CallFollower {
    /// Returns whether to follow this call of the function that HIP numbers `id`.
    fn claim(id: u32) -> bool;

    /// # Safety
    /// `data` is the `hip_api_data_t` of the claimed call, with its arguments.
    unsafe fn enter(data: *const u8);

    fn exit();
}

type Register = unsafe extern "C" fn(u32, usize, usize) -> c_int;
type Remove = unsafe extern "C" fn(u32) -> c_int;

/// HIP's functions for the two callbacks, and ours that they are given.
pub(crate) struct PairedCallbacks {
    register_api: Register,
    register_activity: Register,
    remove_api: Remove,
    remove_activity: Remove,
    pub(crate) api: usize,
    activity: usize,
}

impl PairedCallbacks {
    /// # Safety
    /// `symbol` gives the loaded HIP's function of that name, which stays loaded.
    pub(crate) unsafe fn find<F: CallFollower>(
        symbol: impl Fn(&CStr) -> Option<Ptr>,
    ) -> Option<Self> {
        // SAFETY: HIP's functions of these names have these types.
        unsafe {
            let register = |name| Some(std::mem::transmute::<Ptr, Register>(symbol(name)?));
            let remove = |name| Some(std::mem::transmute::<Ptr, Remove>(symbol(name)?));
            Some(Self {
                register_api: register(c"hipRegisterApiCallback")?,
                register_activity: register(c"hipRegisterActivityCallback")?,
                remove_api: remove(c"hipRemoveApiCallback")?,
                remove_activity: remove(c"hipRemoveActivityCallback")?,
                api: api::<F> as *const () as usize,
                activity: activity::<F> as *const () as usize,
            })
        }
    }

    /// Sets the API callback of the first function alone.
    ///
    /// # Safety
    /// `callback` is null or an API callback, and `argument` is what it expects.
    pub(crate) unsafe fn set_first(&self, callback: usize, argument: usize) {
        // SAFETY: HIP only keeps the two, and calls the callback with its own argument.
        unsafe { (self.register_api)(1, callback, argument) };
    }

    pub(crate) fn register(&self, last_id: u32) {
        for id in 1..=last_id {
            // SAFETY: the callbacks have HIP 5's signatures. The activity callback's argument only
            // has to be other than null. It comes second, since it is what starts HIP calling.
            unsafe {
                (self.register_api)(id, self.api, 0);
                (self.register_activity)(id, self.activity, 1);
            }
        }
    }

    pub(crate) fn remove(&self, last_id: u32) {
        for id in 1..=last_id {
            // SAFETY: HIP ends the calls that are under way with the callbacks that they began with.
            unsafe {
                (self.remove_activity)(id);
                (self.remove_api)(id);
            }
        }
    }
}

/// HIP calls it first, with no `argument`, for the memory to put the arguments in. If it gets
/// some, it calls this again last.
extern "C" fn activity<F: CallFollower>(id: u32, _record: Ptr, _data: Ptr, argument: Ptr) -> Ptr {
    if !argument.is_null() {
        F::exit();
        return ptr::null_mut();
    }
    if !F::claim(id) {
        return ptr::null_mut();
    }
    let data = DATA.with(UnsafeCell::get);
    // SAFETY: the memory is the thread's, and no other call has it.
    unsafe { data.byte_add(PHASE).cast::<u32>().write(0) };
    data.cast()
}

/// HIP calls it between those two: once with the arguments filled in, and once, which we pass
/// over, at the end.
unsafe extern "C" fn api<F: CallFollower>(_domain: u32, _id: u32, data: *mut u8, _argument: Ptr) {
    // SAFETY: if the memory is ours, the call is claimed, and HIP has filled it in.
    unsafe {
        if data == DATA.with(UnsafeCell::get).cast() && data.add(PHASE).cast::<u32>().read() == 0 {
            F::enter(data);
        }
    }
}
