//! The two macros that `table.rs` is written in.

/// Declares the built-in kinds. An entry has:
///
/// - a `class`, the [`Class`](crate::kind::Class) that tells each consumer how to treat it;
/// - a `category`, the [`Traced`](crate::kind::Traced) that gives its `--trace` name;
/// - a `view`, written `Variant(Payload)`, unless its class is `Call` or `Other`;
/// - `operations`, unless its class is `Call`: those are a runtime's functions, which its hooks
///   declare.
///
/// From that come the constants of `Kind`, `KINDS`, the module `operations`, and `View`.
macro_rules! kinds {
    ($(
        #[doc = $doc:literal]
        $kind:ident = $number:literal {
            class: $class:ident,
            category: $category:ident $(($category_name:literal))?,
            $(view: $variant:ident($payload:ident),)?
            $(operations: $module:ident {
                $($(#[$operation_doc:meta])* $operation:ident = $operation_name:literal,)*
            },)?
        }
    )*) => {
        use crate::Record;
        use crate::kind::{Class, Entry, Kind, Traced};

        impl Kind {
            $(#[doc = $doc] pub const $kind: Self = Self($number);)*

            /// How consumers treat its records.
            #[doc(hidden)]
            #[inline]
            pub const fn class(self) -> Class {
                #[deny(unreachable_patterns, reason = "two kinds must not share a number")]
                match self {
                    $(Self::$kind => Class::$class,)*
                    _ => Class::Other,
                }
            }
        }

        /// The built-in kinds, in the order in which people see their categories.
        pub const KINDS: &[Entry] = &[$(Entry {
            kind: Kind::$kind,
            name: stringify!($kind),
            category: Traced::$category $(($category_name))?,
            operations: &[$($($operation_name),*)?],
            fields: [$($payload::fields,)? Vec::new][0],
        }),*];

        /// The operation numbers of the kinds that have few. They never change.
        pub mod operations {$($(
            #[doc = concat!("Operations of [`Kind::", stringify!($kind), "`](crate::Kind).")]
            pub mod $module {
                #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
                enum Position { $($operation),* }
                $($(#[$operation_doc])* pub const $operation: u16 = Position::$operation as u16;)*
            }
        )?)*}

        /// The fields that are particular to a record's kind.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub enum View<'a> {
            /// A call of a runtime, such as [`Kind::HSA_API`] or [`Kind::HIP_API`].
            Call(ApiCall<'a>),
            $($(
                #[doc = concat!("[`Kind::", stringify!($kind), "`].", $doc)]
                $variant($payload<'a>),
            )?)*
            /// A kind with nothing beyond [`Record`]'s own methods, such as a tracer's.
            Other,
        }

        impl<'a> Record<'a> {
            /// The fields that are particular to this record's kind.
            #[inline]
            pub fn view(&self) -> View<'a> {
                match self.kind() {
                    $($(Kind::$kind => View::$variant($payload::read(self)),)?)*
                    kind if kind.class() == Class::Call => View::Call(ApiCall::read(self)),
                    _ => View::Other,
                }
            }
        }
    };
}

/// Declares payloads. Each becomes a struct in `wire`, which hooks fill, and one of the same name
/// in `view`, which tracers read. An entry has up to three parts:
///
/// - The stored fields, in their order in memory, with no padding and one line of comment each.
///   `name: Stored => Shown` is also in the view, converted by
///   [`FromWire`](crate::field::FromWire), and is a column. `as Address` shows it in hexadecimal.
///   Without `=> Shown` it is only stored.
/// - `text { name }`, if bytes of text follow the stored fields. It is in the view, and is a column.
/// - `derived`: fields of the view alone. Their expressions can use the record and earlier fields.
macro_rules! payloads {
    ($record:ident; $(
        $(#[$doc:meta])*
        struct $name:ident {$(
            #[doc = $field_doc:literal]
            $field:ident: $stored:ty $(=> $shown:ty $(as $holds:ident)?)?,
        )*}
        $(text { $(#[$text_doc:meta])* $text:ident })?
        $(derived {$(
            $(#[$derived_doc:meta])*
            $visibility:vis $derived:ident: $derived_type:ty = $value:expr,
        )*})?
    )*) => {
        pub(crate) mod stored {
            use crate::wire;
            $(
                $(#[$doc])*
                #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
                #[repr(C)]
                pub struct $name {
                    $(#[doc = $field_doc] pub $field: $stored,)*
                }
            )*
        }

        pub(crate) use views::*;

        pub(crate) mod views {
            use super::*;
            use crate::field::{FieldInfo, FieldType, FromWire};
            $(
                $(#[$doc])*
                #[derive(Clone, Copy, Debug)]
                #[non_exhaustive]
                pub struct $name<'a> {
                    $($(#[doc = $field_doc] pub $field: $shown,)?)*
                    $($(#[$text_doc])* pub $text: &'a [u8],)?
                    $($($(#[$derived_doc])* $visibility $derived: $derived_type,)*)?
                    lifetime: std::marker::PhantomData<&'a ()>,
                }

                impl<'a> $name<'a> {
                    #[inline]
                    #[allow(unused_variables, clippy::redundant_locals)]
                    pub(crate) fn read($record: &Record<'a>) -> Self {
                        let wire::$name { $($field),* } = $record.stored();
                        $($(let $field = <$shown>::from_wire($field, $record.catalog);)?)*
                        $($(let $derived: $derived_type = $value;)*)?
                        Self {
                            $($($field: $field as $shown,)?)*
                            $($text: $record.tail::<wire::$name>(),)?
                            $($($derived,)*)?
                            lifetime: std::marker::PhantomData,
                        }
                    }

                    /// Where its columns lie in a payload.
                    #[allow(dead_code, reason = "a call's are its arguments")]
                    pub(crate) fn fields() -> Vec<FieldInfo> {
                        vec![
                            $($(FieldInfo::new(
                                stringify!($field),
                                [$(FieldType::$holds,)? <$shown as FromWire<$stored>>::HOLDS][0],
                                std::mem::offset_of!(wire::$name, $field),
                                size_of::<$stored>(),
                            ),)?)*
                            $(FieldInfo::trailing_text(stringify!($text), size_of::<wire::$name>()),)?
                        ]
                    }
                }
            )*
        }
    };
}

pub(crate) use {kinds, payloads};
