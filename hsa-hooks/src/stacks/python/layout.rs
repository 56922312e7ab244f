//! Where each release of CPython keeps what a walk reads: offsets in its structures on x86-64, for
//! the usual build with a GIL.

/// These are the same in every release.
pub(super) const OBJECT_TYPE: usize = 8;
pub(super) const OBJECT_LENGTH: usize = 16;
pub(super) const TYPE_BASIC_SIZE: usize = 32;
pub(super) const BYTES_DATA: usize = 32;
pub(super) const STRING_HASH: usize = 24;
pub(super) const STRING_STATE: usize = 32;

/// A frame's `owner`. Those from `OWNED_BY_INTERPRETER` on run no code of the program's.
pub(super) const OWNED_BY_GENERATOR: u8 = 1;
pub(super) const OWNED_BY_INTERPRETER: u8 = 3;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) minor_version: u8,
    /// In a thread's state, its innermost frame or else its `_PyCFrame`.
    pub(super) thread_frame: usize,
    /// In that `_PyCFrame`, the innermost frame.
    pub(super) c_frame_current: Option<usize>,
    pub(super) frame_previous: usize,
    pub(super) frame_code: usize,
    pub(super) position: Position,
    /// A code object's `tp_basicsize`. From 3.11 on, its instructions begin there.
    pub(super) code_size: usize,
    pub(super) code_file: usize,
    /// The qualified name, where there is one.
    pub(super) code_name: usize,
    pub(super) code_first_line: usize,
    pub(super) code_lines: usize,
    /// A number that no other code object has had, or 0 once those have run out.
    pub(super) code_version: Option<usize>,
    /// Where the characters of a compact string begin, if it is ASCII and if it is not.
    pub(super) string_data: [usize; 2],
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub(super) enum Position {
    /// By an `int` that counts instructions.
    Index(usize),
    /// By its address. A frame has not begun until that reaches its code's `first_traceable`.
    Address { pointer: usize, owner: usize, first_traceable: usize },
}

pub(super) const V3_10: Layout = Layout {
    minor_version: 10,
    thread_frame: 24,
    c_frame_current: None,
    frame_previous: 24,
    frame_code: 32,
    position: Position::Index(96),
    code_size: 176,
    code_file: 104,
    code_name: 112,
    code_first_line: 40,
    code_lines: 120,
    code_version: None,
    string_data: [48, 72],
};

pub(super) const V3_11: Layout = Layout {
    minor_version: 11,
    thread_frame: 56,
    c_frame_current: Some(8),
    frame_previous: 48,
    position: Position::Address { pointer: 56, owner: 69, first_traceable: 168 },
    code_size: 184,
    code_file: 112,
    code_name: 128,
    code_first_line: 72,
    code_lines: 136,
    ..V3_10
};

pub(super) const V3_12: Layout = Layout {
    minor_version: 12,
    c_frame_current: Some(0),
    frame_previous: 8,
    frame_code: 0,
    position: Position::Address { pointer: 56, owner: 70, first_traceable: 176 },
    code_size: 192,
    code_first_line: 68,
    code_version: Some(92),
    string_data: [40, 56],
    ..V3_11
};

pub(super) const V3_13: Layout = Layout {
    minor_version: 13,
    thread_frame: 72,
    c_frame_current: None,
    position: Position::Address { pointer: 56, owner: 70, first_traceable: 184 },
    code_size: 200,
    ..V3_12
};

pub(super) const V3_14: Layout = Layout {
    minor_version: 14,
    position: Position::Address { pointer: 56, owner: 74, first_traceable: 192 },
    code_size: 208,
    ..V3_13
};

/// That of a version such as `3.12.1`. Layouts still change in an alpha or a beta.
pub(super) fn of(version: &str) -> Option<Layout> {
    let (minor, rest) = version.strip_prefix("3.")?.split_once('.')?;
    if rest.contains(['a', 'b']) {
        return None;
    }
    match minor {
        "10" => Some(V3_10),
        "11" => Some(V3_11),
        "12" => Some(V3_12),
        "13" => Some(V3_13),
        "14" => Some(V3_14),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_known_releases_have_a_layout() {
        let known = ["3.10.0", "3.14.8+", "3.13.0rc1"];
        let unknown = ["3.9.18", "3.15.0", "3.14.0b2", "3.100.1", "4.10.0", ""];
        assert!(known.into_iter().all(|version| super::of(version).is_some()));
        assert!(unknown.into_iter().all(|version| super::of(version).is_none()));
    }
}
