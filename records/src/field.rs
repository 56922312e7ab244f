//! Named, typed fields of a payload, for consumers that know no struct for it.

use crate::Record;
use crate::catalog::{Agent, Catalog, CodeObject, Counter, Kernel, Queue};

/// The most fields that a kind may have.
pub const MAX_FIELDS: usize = 64;

/// What a field holds. The numbers never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FieldType {
    /// An unsigned integer of 1, 2, 4 or 8 bytes.
    Unsigned = 1,
    /// A signed integer of 1, 2, 4 or 8 bytes.
    Signed = 2,
    /// A floating-point number of 4 or 8 bytes.
    Float = 3,
    /// An address, of 8 bytes.
    Address = 4,
    /// An [`Agent::id`], of 2 or 4 bytes.
    Agent = 5,
    /// Text, which need not be UTF-8. It is an array that ends at its first NUL or, if it has no
    /// size, the rest of the payload.
    Text = 6,
}

impl FieldType {
    /// The type with this number.
    pub fn from_raw(number: u32) -> Option<Self> {
        let all =
            [Self::Unsigned, Self::Signed, Self::Float, Self::Address, Self::Agent, Self::Text];
        all.into_iter().find(|&holds| holds as u32 == number)
    }
}

/// A field's name, type and position in the payloads of its kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct FieldInfo {
    /// Its name.
    pub name: String,
    /// Its type.
    pub holds: FieldType,
    /// Where it begins.
    pub offset: usize,
    /// Its size.
    pub bytes: usize,
}

/// A field's value in one record.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Of a [`FieldType::Unsigned`].
    Unsigned(u64),
    /// Of a [`FieldType::Signed`].
    Signed(i64),
    /// Of a [`FieldType::Float`].
    Float(f64),
    /// Of a [`FieldType::Address`].
    Address(u64),
    /// Of a [`FieldType::Agent`].
    Agent(Option<&'a Agent>),
    /// Of a [`FieldType::Text`].
    Text(&'a [u8]),
}

impl FieldInfo {
    /// A field of `bytes` bytes at `offset`.
    pub fn new(name: &str, holds: FieldType, offset: usize, bytes: usize) -> Self {
        Self { name: name.into(), holds, offset, bytes }
    }

    /// Text of any length, which follows a payload of `payload_bytes`.
    pub fn trailing_text(name: &str, payload_bytes: usize) -> Self {
        Self::new(name, FieldType::Text, payload_bytes, 0)
    }

    /// Whether this is such text.
    pub fn is_trailing_text(&self) -> bool {
        self.holds == FieldType::Text && self.bytes == 0
    }

    /// Whether its type can have its size.
    #[doc(hidden)]
    pub fn has_valid_size(&self) -> bool {
        match self.holds {
            FieldType::Unsigned | FieldType::Signed => matches!(self.bytes, 1 | 2 | 4 | 8),
            FieldType::Float => matches!(self.bytes, 4 | 8),
            FieldType::Address => self.bytes == 8,
            FieldType::Agent => matches!(self.bytes, 2 | 4),
            FieldType::Text => true,
        }
    }

    /// Its value in `record`. What the payload is too short for counts as zero.
    pub fn read<'a>(&self, record: &Record<'a>) -> Value<'a> {
        let rest = record.payload().get(self.offset..).unwrap_or_default();
        let own = &rest[..rest.len().min(self.bytes)];
        let bits = own.iter().take(8).rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self.holds {
            FieldType::Unsigned => Value::Unsigned(bits),
            FieldType::Signed => {
                let unused = 64 - 8 * self.bytes.clamp(1, 8);
                Value::Signed((bits << unused) as i64 >> unused)
            }
            FieldType::Float if self.bytes == 4 => Value::Float(f32::from_bits(bits as u32).into()),
            FieldType::Float => Value::Float(f64::from_bits(bits)),
            FieldType::Address => Value::Address(bits),
            FieldType::Agent => Value::Agent(record.catalog.agent(bits as u32)),
            FieldType::Text if self.bytes == 0 => Value::Text(rest),
            FieldType::Text => Value::Text(own.split(|&byte| byte == 0).next().unwrap_or_default()),
        }
    }
}

impl<'a> Record<'a> {
    /// The name and value of each of the [fields](crate::catalog::KindInfo::fields) of its kind.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let record = *self;
        let fields = self.catalog.kind(self.kind()).map_or(&[][..], |info| &info.fields);
        fields.iter().map(move |field| (field.name.as_str(), field.read(&record)))
    }
}

/// The type that a view shows for a stored field.
pub(crate) trait FromWire<'a, Stored> {
    const HOLDS: FieldType;

    fn from_wire(stored: Stored, catalog: &'a Catalog) -> Self;
}

macro_rules! conversions {
    ($($holds:ident: $($stored:ty => $shown:ty),* = $convert:expr;)*) => {$($(
        impl<'a> FromWire<'a, $stored> for $shown {
            const HOLDS: FieldType = FieldType::$holds;

            #[inline]
            fn from_wire(stored: $stored, catalog: &'a Catalog) -> Self {
                let convert: fn($stored, &'a Catalog) -> Self = $convert;
                convert(stored, catalog)
            }
        }
    )*)*};
}

conversions! {
    Unsigned: u8 => u8, u16 => u16, u32 => u32, u64 => u64 = |number, _| number;
    Signed: i8 => i8, i16 => i16, i32 => i32, i64 => i64 = |number, _| number;
    Float: f32 => f32, f64 => f64 = |number, _| number;
    Unsigned: u8 => bool, u16 => bool, u32 => bool = |number, _| number != 0;
    Agent: u16 => Option<&'a Agent> = |id, catalog| catalog.agent(id.into());
    Agent: u32 => Option<&'a Agent> = |id, catalog| catalog.agent(id);
    Unsigned: u32 => Option<&'a Queue> = |id, catalog| catalog.queue(id);
    Unsigned: u32 => Option<&'a Kernel> = |id, catalog| catalog.kernel(id);
    Unsigned: u32 => Option<&'a Counter> = |id, catalog| catalog.counter(id);
    Unsigned: u32 => Option<&'a CodeObject> = |id, catalog| catalog.code_object(id);
}
