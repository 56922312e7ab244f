//! Perfetto's trace packets. The field numbers are those of its `perfetto_trace.proto`.

use crate::export::columns::Cell;
use crate::export::protobuf::Message;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{self, Write};

const FLUSH_BYTES: usize = 1 << 20;
/// Beyond this much memory, the interned names are forgotten and sent again as they are needed.
const MAX_INTERNED_BYTES: usize = 16 << 20;

const TRACE_PACKET: u32 = 1;

mod packet {
    pub(super) const TIMESTAMP: u32 = 8;
    pub(super) const SEQUENCE: u32 = 10;
    pub(super) const TRACK_EVENT: u32 = 11;
    pub(super) const INTERNED_DATA: u32 = 12;
    pub(super) const SEQUENCE_FLAGS: u32 = 13;
    pub(super) const TRACK_DESCRIPTOR: u32 = 60;
    pub(super) const STATE_CLEARED: u64 = 1;
    pub(super) const NEEDS_STATE: u64 = 2;
}

mod event {
    pub(super) const CATEGORY_IID: u32 = 3;
    pub(super) const ANNOTATION: u32 = 4;
    pub(super) const TYPE: u32 = 9;
    pub(super) const NAME_IID: u32 = 10;
    pub(super) const TRACK: u32 = 11;
    pub(super) const DOUBLE_VALUE: u32 = 44;
    pub(super) const FLOW: u32 = 47;
    pub(super) const TERMINATING_FLOW: u32 = 48;
    pub(super) const BEGIN: u64 = 1;
    pub(super) const END: u64 = 2;
    pub(super) const INSTANT: u64 = 3;
    pub(super) const COUNTER: u64 = 4;
}

mod annotation {
    pub(super) const NAME_IID: u32 = 1;
    pub(super) const UNSIGNED: u32 = 3;
    pub(super) const SIGNED: u32 = 4;
    pub(super) const DOUBLE: u32 = 5;
    pub(super) const STRING: u32 = 6;
    pub(super) const POINTER: u32 = 7;
    pub(super) const STRING_IID: u32 = 17;
}

mod descriptor {
    pub(super) const UUID: u32 = 1;
    pub(super) const NAME: u32 = 2;
    pub(super) const PROCESS: u32 = 3;
    pub(super) const THREAD: u32 = 4;
    pub(super) const PARENT: u32 = 5;
    pub(super) const COUNTER: u32 = 8;
    pub(super) const PID: u32 = 1;
    pub(super) const TID: u32 = 2;
    pub(super) const THREAD_NAME: u32 = 5;
    pub(super) const PROCESS_NAME: u32 = 6;
    pub(super) const UNIT: u32 = 3;
    pub(super) const UNIT_BYTES: u64 = 3;
}

/// A field of `InternedData`.
#[derive(Clone, Copy)]
pub(super) enum Pool {
    Category = 1,
    Name = 2,
    Annotation = 3,
    AnnotationValue = 29,
}

#[derive(Clone, Copy)]
pub(super) enum Descriptor<'a> {
    Process { pid: u64, name: &'a str },
    Thread { pid: u64, tid: u64, name: &'a str },
    Slices { parent: u64, name: &'a str },
    Counter { parent: u64, name: &'a str, is_bytes: bool },
}

#[derive(Clone, Copy)]
pub(super) enum Arrow {
    None,
    From(u64),
    To(u64),
}

/// Its category and name are interned. It is an instant if it has no length.
pub(super) struct Slice {
    pub(super) track: u64,
    pub(super) times_ns: (u64, u64),
    pub(super) category: u64,
    pub(super) name: u64,
    pub(super) arrow: Arrow,
}

pub(super) struct Packets {
    file: File,
    out: Message,
    /// Those of the next slice.
    annotations: Message,
    /// By [`Pool`].
    by_text: FxHashMap<u32, FxHashMap<String, u64>>,
    by_key: FxHashMap<u64, u64>,
    by_address: FxHashMap<(usize, usize, u8), u64>,
    interned_bytes: usize,
    last_track: u64,
}

impl Packets {
    pub(super) fn new(file: File) -> Self {
        Self {
            file,
            out: Message::default(),
            annotations: Message::default(),
            by_text: FxHashMap::default(),
            by_key: FxHashMap::default(),
            by_address: FxHashMap::default(),
            interned_bytes: 0,
            last_track: 0,
        }
    }

    /// Needed before the first name, and whenever the keys of names change their meaning.
    pub(super) fn forget_names(&mut self) {
        self.by_text.clear();
        self.by_key.clear();
        self.by_address.clear();
        self.interned_bytes = 0;
        self.packet(|out| out.number(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
    }

    /// Call this between slices: it may end the life of interned names.
    #[inline]
    pub(super) fn limit_memory(&mut self) -> io::Result<()> {
        if self.interned_bytes > MAX_INTERNED_BYTES {
            self.forget_names();
        }
        if self.out.0.len() < FLUSH_BYTES { Ok(()) } else { self.flush() }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.out.0)?;
        self.out.0.clear();
        Ok(())
    }

    pub(super) fn intern(&mut self, pool: Pool, text: &str) -> u64 {
        let known = self.by_text.entry(pool as u32).or_default();
        if let Some(&iid) = known.get(text) {
            return iid;
        }
        let iid = known.len() as u64 + 1;
        known.insert(text.into(), iid);
        self.interned_bytes += text.len() + 96;
        let entry = |out: &mut Message| {
            out.number(1, iid);
            out.text(2, text);
        };
        self.packet(|out| out.nested(packet::INTERNED_DATA, |out| out.nested(pool as u32, entry)));
        iid
    }

    /// The same, without reading the text again.
    #[inline]
    pub(super) fn intern_static(&mut self, pool: Pool, text: &'static str) -> u64 {
        let key = (text.as_ptr().addr(), text.len(), pool as u8);
        self.by_address.get(&key).copied().unwrap_or_else(|| {
            let iid = self.intern(pool, text);
            *self.by_address.entry(key).or_insert(iid)
        })
    }

    /// Likewise, for a slice's name that has a key.
    #[inline]
    pub(super) fn intern_name(&mut self, key: Option<u64>, text: &str) -> u64 {
        let Some(key) = key else { return self.intern(Pool::Name, text) };
        self.by_key.get(&key).copied().unwrap_or_else(|| {
            let iid = self.intern(Pool::Name, text);
            *self.by_key.entry(key).or_insert(iid)
        })
    }

    /// Returns its uuid.
    pub(super) fn new_track(&mut self, track: Descriptor<'_>) -> u64 {
        self.last_track += 1;
        self.describe(self.last_track, track);
        self.last_track
    }

    pub(super) fn describe(&mut self, uuid: u64, track: Descriptor<'_>) {
        use descriptor::*;
        let fill = |out: &mut Message| {
            out.number(UUID, uuid);
            match track {
                Descriptor::Process { pid, name } => out.nested(PROCESS, |out| {
                    out.number(PID, pid);
                    out.text(PROCESS_NAME, name);
                }),
                Descriptor::Thread { pid, tid, name } => out.nested(THREAD, |out| {
                    out.number(PID, pid);
                    out.number(TID, tid);
                    if !name.is_empty() {
                        out.text(THREAD_NAME, name);
                    }
                }),
                Descriptor::Slices { parent, name } | Descriptor::Counter { parent, name, .. } => {
                    out.number(PARENT, parent);
                    out.text(NAME, name);
                }
            }
            if let Descriptor::Counter { is_bytes, .. } = track {
                out.nested(COUNTER, |out| out.number(UNIT, if is_bytes { UNIT_BYTES } else { 0 }));
            }
        };
        self.packet(|out| out.nested(packet::TRACK_DESCRIPTOR, fill));
    }

    /// Adds to the next slice. `name` is interned.
    #[inline]
    pub(super) fn annotate(&mut self, name: u64, value: &Cell<'_>) {
        use annotation::*;
        self.annotations.nested(event::ANNOTATION, |out| {
            out.number(NAME_IID, name);
            match *value {
                Cell::Null => {}
                Cell::Unsigned(number) => out.number(UNSIGNED, number),
                Cell::Agent(node) => out.number(UNSIGNED, node.into()),
                Cell::Signed(number) => out.number(SIGNED, number as u64),
                Cell::Real(number) => out.fixed(DOUBLE, number.to_bits()),
                Cell::Text(ref text) => out.text(STRING, text),
                Cell::Address(address) => out.number(POINTER, address),
            }
        });
    }

    /// The same for a text that many slices have.
    pub(super) fn annotate_shared(&mut self, name: u64, text: &str) {
        let value = self.intern(Pool::AnnotationValue, text);
        self.annotations.nested(event::ANNOTATION, |out| {
            out.number(annotation::NAME_IID, name);
            out.number(annotation::STRING_IID, value);
        });
    }

    pub(super) fn slice(&mut self, slice: &Slice) {
        let (start_ns, end_ns) = slice.times_ns;
        let kind = if start_ns == end_ns { event::INSTANT } else { event::BEGIN };
        let mut annotations = std::mem::take(&mut self.annotations);
        self.event(slice.track, start_ns, kind, |out| {
            out.number(event::CATEGORY_IID, slice.category);
            out.number(event::NAME_IID, slice.name);
            out.0.append(&mut annotations.0);
            match slice.arrow {
                Arrow::None => {}
                Arrow::From(flow) => out.fixed(event::FLOW, flow),
                Arrow::To(flow) => out.fixed(event::TERMINATING_FLOW, flow),
            }
        });
        self.annotations = annotations;
        if kind == event::BEGIN {
            self.event(slice.track, end_ns, event::END, |_| {});
        }
    }

    pub(super) fn value(&mut self, track: u64, ns: u64, value: f64) {
        self.event(track, ns, event::COUNTER, |out| {
            out.fixed(event::DOUBLE_VALUE, value.to_bits())
        });
    }

    #[inline]
    fn event(&mut self, track: u64, ns: u64, kind: u64, fill: impl FnOnce(&mut Message)) {
        self.packet(|out| {
            out.number(packet::TIMESTAMP, ns);
            if matches!(kind, event::BEGIN | event::INSTANT) {
                out.number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
            }
            out.nested(packet::TRACK_EVENT, |out| {
                out.number(event::TYPE, kind);
                out.number(event::TRACK, track);
                fill(out);
            });
        });
    }

    #[inline]
    fn packet(&mut self, fill: impl FnOnce(&mut Message)) {
        self.out.nested(TRACE_PACKET, |out| {
            // Sequence 1 is that of Perfetto's own service.
            out.number(packet::SEQUENCE, 2);
            fill(out);
        });
    }
}
