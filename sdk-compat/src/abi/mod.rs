//! The SDK's numbers and layouts, under its own names. `tests.rs` holds them against its headers.

/// Declares a module with the members of a C enum, which count up from 0, and their names.
macro_rules! enumeration {
    ($($module:ident $prefix:literal { $($name:ident)* })*) => {
        $(#[allow(dead_code, reason = "the members that are not used still take a number")]
        pub(crate) mod $module {
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Position { $($name),* }
            $(pub(crate) const $name: u32 = Position::$name as u32;)*
            pub(crate) const PREFIX: &str = $prefix;
            pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),*];
        })*

        #[cfg(test)]
        pub(super) const ENUMERATIONS: &[(&str, &[&str])] = &[$(($prefix, $module::NAMES)),*];
    };
}

/// Declares C structures. Padding is spelled out, in fields that begin with `_`, and pointers are
/// `u64`, so that each is plain data.
macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident = $($c_name:literal)|+ { $($field:ident: $type:ty,)* })*) => {
        $($(#[$doc])*
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub(crate) struct $name { $(pub(crate) $field: $type,)* })*

        #[cfg(test)]
        pub(super) const LAYOUTS: &[super::tests::Layout] = &[$(super::tests::Layout {
            c_names: &[$($c_name),+],
            bytes: size_of::<$name>(),
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        }),*];
    };
}

mod agent;
mod numbers;
mod records;
#[cfg(test)]
mod tests;

pub(crate) use agent::*;
pub(crate) use numbers::*;
pub(crate) use records::*;

use std::ffi::CStr;

/// The release whose ABI this is.
pub(crate) const VERSION: [u32; 3] = [1, 2, 1];
pub(crate) const VERSION_TEXT: &CStr = c"1.2.1";

/// A client's own pointer, which we only hand back.
pub(crate) type Data = usize;

/// A structure that is all zero but for its first field, which is its size.
pub(crate) fn sized<T: bytemuck::Pod>() -> T {
    let mut value = T::zeroed();
    bytemuck::bytes_of_mut(&mut value)[..8].copy_from_slice(&size_of::<T>().to_ne_bytes());
    value
}

/// A pointer as a field of these structures holds it.
pub(crate) fn address<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.cast::<u8>().expose_provenance() as u64
}
