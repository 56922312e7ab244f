//! A catalog's names as C strings: made on first use, kept for ever, and found without a lock.

use ringtrace::{Catalog, Error, Kernel, Kind, KindInfo};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

/// Values by id, in blocks that double in size.
pub(super) struct ById<T>([OnceLock<Box<[OnceLock<T>]>>; 33]);

impl<T> ById<T> {
    pub(super) const fn new() -> Self {
        Self([const { OnceLock::new() }; 33])
    }

    #[inline]
    pub(super) fn get(&self, id: u32, make: impl FnOnce() -> T) -> &T {
        let position = id as usize + 1;
        let block = position.ilog2() as usize;
        let first = 1 << block;
        let block = self.0[block].get_or_init(|| (0..first).map(|_| OnceLock::new()).collect());
        block[position - first].get_or_init(make)
    }
}

/// A C string that is never freed. An array of these is an array of `const char *`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Name(pub(super) *const c_char);

// SAFETY: the text is never written or freed.
unsafe impl Send for Name {}
// SAFETY: the text is never written or freed, so any thread may read it.
unsafe impl Sync for Name {}

impl Name {
    pub(super) fn new(text: &str) -> Self {
        let text = CString::new(text.replace('\0', "")).unwrap_or_default();
        if current().stored.is_none() {
            return Self(text.into_raw());
        }
        // Stored processes share theirs, so that reading many traces does not fill the memory.
        static SHARED: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = shared.get(text.as_c_str()) {
            return Self(known.as_ptr());
        }
        let new = &*Box::leak(text.into_boxed_c_str());
        shared.insert(new);
        Self(new.as_ptr())
    }
}

pub(super) struct KindNames {
    pub(super) name: Name,
    pub(super) operations: Vec<OperationNames>,
    pub(super) fields: Vec<Name>,
}

pub(super) struct OperationNames {
    pub(super) name: Name,
    pub(super) arguments: Vec<Name>,
    pub(super) recorded_arguments: Vec<Name>,
}

/// The names of one catalog: this process's, or a stored one's.
pub(super) struct Names<'a> {
    /// `None` for this process's.
    stored: Option<&'a Catalog>,
    kinds: ById<KindNames>,
    kernels: ById<Name>,
    /// The name and the product.
    pub(super) agents: ById<[Name; 2]>,
    /// The name, the instances' names and the doubt.
    pub(super) counters: ById<(Name, Vec<Name>, Name)>,
    /// The function, the file, the module and its build id.
    pub(super) frames: ById<[Name; 4]>,
    /// By code object.
    pub(super) files: ById<Name>,
    /// By the index of an entry in the catalog.
    pub(super) definitions: ById<Vec<Name>>,
}

pub(super) static LIVE: Names<'static> = Names::new(None);

thread_local! {
    /// Null, or the names of the batch or record that this thread is showing.
    static SHOWN: Cell<*const Names<'static>> = const { Cell::new(ptr::null()) };
}

/// The names behind the records that this thread is looking at. Callers use them only within the C
/// function that they serve.
#[inline]
pub(super) fn current() -> &'static Names<'static> {
    // SAFETY: the pointer is set only while `Names::show` borrows the names, and so for the whole
    // of any C function that its callback calls.
    unsafe { SHOWN.get().as_ref() }.unwrap_or(&LIVE)
}

impl<'a> Names<'a> {
    pub(super) const fn new(stored: Option<&'a Catalog>) -> Self {
        Self {
            stored,
            kinds: ById::new(),
            kernels: ById::new(),
            agents: ById::new(),
            counters: ById::new(),
            frames: ById::new(),
            files: ById::new(),
            definitions: ById::new(),
        }
    }

    /// Makes these the [`current`] names during `work`.
    #[inline]
    pub(super) fn show<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(*const Names<'static>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SHOWN.set(self.0);
            }
        }
        let _outer = Restore(SHOWN.replace(ptr::from_ref(self).cast()));
        work()
    }

    #[inline]
    pub(super) fn catalog(&self) -> &'a Catalog {
        self.stored.unwrap_or_else(|| ringtrace::catalog())
    }

    #[inline]
    pub(super) fn kind(&self, kind: Kind) -> Result<&KindNames, Error> {
        let info = self.catalog().kind(kind).ok_or(Error::KindNotFound)?;
        Ok(self.kinds.get(kind.0.into(), || names_of(info)))
    }

    #[inline]
    pub(super) fn operation(&self, kind: Kind, operation: u16) -> Result<&OperationNames, Error> {
        self.kind(kind)?.operations.get(usize::from(operation)).ok_or(Error::OperationNotFound)
    }

    /// The name of `kernel`, which is `name` even if its load was not seen.
    #[inline]
    pub(super) fn kernel(&self, kernel: Option<&Kernel>, name: &str) -> *const c_char {
        self.kernels.get(kernel.map_or(0, |kernel| kernel.id), || Name::new(name)).0
    }
}

fn names_of(info: &KindInfo) -> KindNames {
    let operations = info.operations.iter().map(|operation| OperationNames {
        name: Name::new(&operation.name),
        arguments: operation.arguments.iter().map(|name| Name::new(name)).collect(),
        recorded_arguments: operation.recorded_arguments.iter().map(|it| Name::new(it)).collect(),
    });
    let fields = info.fields.iter().map(|field| Name::new(&field.name)).collect();
    KindNames { name: Name::new(&info.name), operations: operations.collect(), fields }
}
