//! What a kind of record is. `table.rs` lists the built-in ones.

use crate::catalog::{KindInfo, OperationInfo};
use crate::field::FieldInfo;
pub use crate::table::KINDS;

/// Kinds that tracers register take numbers from here.
pub const FIRST_CUSTOM: u16 = 64;
/// Every kind's number is below this.
pub const MAX_KINDS: usize = 256;
/// Every operation's number is below this.
pub const MAX_OPERATIONS: usize = 1024;

/// What a record is about. The numbers of built-in kinds never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(pub u16);

impl Kind {
    /// Whether a tracer registered this kind.
    pub const fn is_custom(self) -> bool {
        self.0 >= FIRST_CUSTOM
    }

    /// Whether its records are calls, which can have enter and exit callbacks.
    pub const fn is_api(self) -> bool {
        matches!(self.class(), Class::Call | Class::Marker)
    }

    /// Whether it has records only once the HSA runtime is hooked.
    #[doc(hidden)]
    pub const fn needs_runtime(self) -> bool {
        self.0 == Self::STREAM.0
            || !matches!(self.class(), Class::Marker | Class::Event | Class::Other)
    }

    /// Whether its records are pieces of work, which tracers can be shown as they begin.
    #[doc(hidden)]
    pub const fn is_work(self) -> bool {
        matches!(
            self.class(),
            Class::Kernel | Class::Submit | Class::Copy | Class::Allocation | Class::Scratch
        )
    }

    /// Whether a context that was running at a launch gets these records even if it has stopped.
    #[doc(hidden)]
    pub const fn outlasts_stop(self) -> bool {
        matches!(self.class(), Class::Counter | Class::ThreadTrace)
    }
}

/// How consumers treat a kind. Each matches on all of these, so a new one fails to compile until
/// every consumer has a place for it. A new kind of class `Call` or `Event` needs no code in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The calls of one library: an API domain.
    Call,
    /// Anything that its fields describe in full. They are its columns in every export.
    Event,
    /// A ROCTx call.
    Marker,
    /// A kernel that has finished.
    Kernel,
    /// A kernel's launch.
    Submit,
    /// A copy.
    Copy,
    /// An allocation or a free.
    Allocation,
    /// A change of scratch memory.
    Scratch,
    /// An event of the driver.
    Migration,
    /// A load or an unload.
    CodeObject,
    /// A counter's value.
    Counter,
    /// A piece of a thread trace.
    ThreadTrace,
    /// A kind with no payload, a tracer's own, or one of a later release.
    Other,
}

/// A kind's category, which is its name for `--trace`, and when `record` records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traced {
    /// Unless `--trace` leaves it out.
    ByDefault(&'static str),
    /// Only if `--trace` names it.
    OnRequest(&'static str),
    /// `--trace` has no name for it.
    Never,
}

impl Traced {
    /// The name.
    pub const fn name(self) -> Option<&'static str> {
        match self {
            Self::ByDefault(name) | Self::OnRequest(name) => Some(name),
            Self::Never => None,
        }
    }
}

/// A built-in kind, as the table declares it.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Its number.
    pub kind: Kind,
    /// Such as `HSA_API`.
    pub name: &'static str,
    /// Its `--trace` name.
    pub category: Traced,
    /// Their names, by number. Empty for an API domain.
    pub operations: &'static [&'static str],
    /// Gives the stored fields that its view shows.
    pub fields: fn() -> Vec<FieldInfo>,
}

impl Entry {
    /// Its entry in a catalog. That has the fields of an event, so that a trace describes it in
    /// full, even to an earlier release.
    pub fn info(&self) -> KindInfo {
        let operations = self.operations.iter().map(|name| OperationInfo::named(name)).collect();
        let mut info = KindInfo::new(self.kind, self.name, operations);
        if self.kind.class() == Class::Event {
            info.fields = (self.fields)();
        }
        info
    }
}

/// The catalog's entry for the API domain `kind`, whose operations are `functions`.
pub fn api_domain(kind: Kind, functions: Vec<OperationInfo>) -> KindInfo {
    let entry = KINDS.iter().find(|entry| entry.kind == kind && kind.class() == Class::Call);
    KindInfo { operations: functions, ..entry.expect("the table has this API domain").info() }
}

const _: () = {
    let mut index = 0;
    while index < KINDS.len() {
        let Entry { kind, operations, category, .. } = KINDS[index];
        let is_domain = matches!(kind.class(), Class::Call);
        assert!(kind.0 != 0 && !kind.is_custom(), "a built-in kind's number is from 1 to 63");
        assert!(operations.is_empty() == is_domain, "all kinds but API domains list operations");
        assert!(!is_domain || category.name().is_some(), "an API domain needs a category");
        index += 1;
    }
};
