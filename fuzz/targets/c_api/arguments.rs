//! Arguments, good and bad. Each is an allocation of its exact size, which the sanitizer guards.

use crate::c_api::status::ringtrace_status_t as Status;
use crate::model::OWN_KINDS;
use ringtrace::Kind;
use ringtrace_fuzz::Choices;
use std::ptr;

pub(crate) fn kind(choices: &mut Choices<'_>) -> u16 {
    let [(middling, _), (empty, _), (longest, _)] = *OWN_KINDS;
    let written = [middling, Kind::MARKER_API.0, Kind::EXTERNAL_CORRELATION.0, empty, longest];
    match choices.any::<u8>() {
        number @ 0..128 => written[usize::from(number) % written.len()],
        255 => u16::MAX,
        number => u16::from(number - 128),
    }
}

pub(crate) fn operation(choices: &mut Choices<'_>) -> u16 {
    choices.pick(&[0, 1, 0, 1, 2, 3, 4, 11, 1023, 1024, u16::MAX])
}

/// Some operations, or `None` for all.
pub(crate) fn selection(choices: &mut Choices<'_>) -> Option<Vec<u16>> {
    let count = choices.below(4).checked_sub(1)?;
    Some((0..count).map(|_| operation(choices)).collect())
}

pub(crate) fn pointer_and_count(selection: &Option<Vec<u16>>) -> (*const u16, usize) {
    selection.as_ref().map_or((ptr::null(), 0), |chosen| (chosen.as_ptr(), chosen.len()))
}

/// Now and then, null instead of `place`.
pub(crate) fn or_null<T>(choices: &mut Choices<'_>, place: &mut T) -> *mut T {
    if choices.any::<u8>() == 255 { ptr::null_mut() } else { place }
}

/// A struct that begins with its size, as any release of the header might have it.
pub(crate) struct SizedStruct(Box<[u64]>);

impl SizedStruct {
    pub(crate) const SIZES: [usize; 12] = [48, 8, 16, 24, 32, 40, 56, 256, 4096, 0, 44, 4104];

    /// It holds as many of `fields` as fit, and then zeros.
    pub(crate) fn new(size: usize, fields: &[u64]) -> Self {
        let mut words = [&[size as u64], fields].concat();
        words.resize(size.div_ceil(8).max(1), 0);
        Self(words.into())
    }

    pub(crate) fn is_allowed(size: usize) -> bool {
        (8..=4096).contains(&size) && size.is_multiple_of(8)
    }

    /// Whether a struct of this size must be refused.
    pub(crate) fn fault(size: usize) -> (bool, Status) {
        (!Self::is_allowed(size), Status::RINGTRACE_ERROR_INVALID_ARGUMENT)
    }

    /// The word at `place` after the size, or 0 if it is too short for that.
    pub(crate) fn field(&self, place: usize) -> u64 {
        self.0.get(1 + place).copied().unwrap_or(0)
    }

    pub(crate) fn pointer<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}
