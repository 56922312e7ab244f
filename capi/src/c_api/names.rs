//! The catalog's names as C strings: made on first use, kept for ever, and found without a lock.

use ringtrace::{Error, Kernel, Kind, KindInfo};
use std::ffi::{CString, c_char};
use std::sync::OnceLock;

/// Values by id, in blocks that double in size.
pub(super) struct ById<T>([OnceLock<Box<[OnceLock<T>]>>; 33]);

impl<T> ById<T> {
    pub(super) const fn new() -> Self {
        Self([const { OnceLock::new() }; 33])
    }

    #[inline]
    pub(super) fn get(&self, id: u32, make: impl FnOnce() -> T) -> &T {
        let place = id as usize + 1;
        let (block, first) = (place.ilog2() as usize, 1 << place.ilog2());
        let block = self.0[block].get_or_init(|| (0..first).map(|_| OnceLock::new()).collect());
        block[place - first].get_or_init(make)
    }
}

/// A C string that is never freed. An array of these is an array of `const char *`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Name(pub(super) *const c_char);

// SAFETY: the text is never written or freed.
unsafe impl Send for Name {}
// SAFETY: as above.
unsafe impl Sync for Name {}

impl Name {
    pub(super) fn new(text: &str) -> Self {
        Self(CString::new(text.replace('\0', "")).unwrap_or_default().into_raw())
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

#[inline]
pub(super) fn kind(kind: Kind) -> Result<&'static KindNames, Error> {
    static KINDS: ById<KindNames> = ById::new();
    let info = ringtrace::catalog().kind(kind).ok_or(Error::KindNotFound)?;
    Ok(KINDS.get(kind.0.into(), || names_of(info)))
}

#[inline]
pub(super) fn operation(of: Kind, operation: u16) -> Result<&'static OperationNames, Error> {
    kind(of)?.operations.get(usize::from(operation)).ok_or(Error::OperationNotFound)
}

/// The name of `kernel`, which is `name` even if its load was not seen.
#[inline]
pub(super) fn kernel(kernel: Option<&Kernel>, name: &str) -> *const c_char {
    static KERNELS: ById<Name> = ById::new();
    KERNELS.get(kernel.map_or(0, |kernel| kernel.id), || Name::new(name)).0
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
