//! Describing the fields of a struct.

use crate::{FieldInfo, FieldType};

/// Gives the [`FieldInfo`] of each of these fields of a struct, which may be integers, floats, or
/// arrays of `u8` that hold text. A name after the braces is that of text which follows the struct.
///
/// ```
/// use ringtrace::{CustomKind, Details, clock, fields};
///
/// #[derive(Clone, Copy, ringtrace::Pod, ringtrace::Zeroable)]
/// #[bytemuck(crate = "ringtrace")]
/// #[repr(C)]
/// struct Request {
///     tokens: u32,
///     temperature: f32,
/// }
///
/// let fields = fields!(Request { tokens, temperature }, model);
/// let requests = CustomKind::<Request>::register_with_fields("REQUEST", &["served"], &fields)?;
///
/// let arrived_ns = clock::boottime_ns();
/// let details = Details::default().text("llama").times(arrived_ns, clock::boottime_ns());
/// requests.write_with(0, &Request { tokens: 512, temperature: 0.7 }, details)?;
/// # Ok::<(), ringtrace::Error>(())
/// ```
#[macro_export]
macro_rules! fields {
    ($type:ty { $($field:ident),* $(,)? } $(, $text:ident)?) => {[
        $($crate::tool::describe_field(
            ::core::stringify!($field),
            ::core::mem::offset_of!($type, $field),
            |payload: &$type| &payload.$field,
        ),)*
        $($crate::FieldInfo::trailing_text(::core::stringify!($text), ::core::mem::size_of::<$type>()),)?
    ]};
}

/// A type that a field may have.
#[diagnostic::on_unimplemented(note = "a field is an integer, a float or an array of `u8`")]
pub trait FieldValue {
    /// What it holds.
    const HOLDS: FieldType;
}

macro_rules! field_values {
    ($($holds:ident: $($type:ty),*;)*) => {$($(
        impl FieldValue for $type {
            const HOLDS: FieldType = FieldType::$holds;
        }
    )*)*};
}

field_values! {
    Unsigned: u8, u16, u32, u64, usize;
    Signed: i8, i16, i32, i64, isize;
    Float: f32, f64;
}

impl<const N: usize> FieldValue for [u8; N] {
    const HOLDS: FieldType = FieldType::Text;
}

/// The last argument is there only for its type.
pub fn describe_field<T, F: FieldValue>(name: &str, offset: usize, _: fn(&T) -> &F) -> FieldInfo {
    FieldInfo::new(name, F::HOLDS, offset, size_of::<F>())
}
