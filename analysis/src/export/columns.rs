//! Each column that a table may have: its names, its type and its value for an event.

use super::event::Event;
use crate::schema::Line;
use ringtrace_trace::View;
use ringtrace_trace::catalog::{Agent, Kernel};
use ringtrace_trace::field::{FieldInfo, FieldType, Value};
use std::borrow::Cow;
use std::fmt::{Display, Write};

#[derive(Clone, Debug)]
pub(super) enum Cell<'a> {
    Null,
    Unsigned(u64),
    Signed(i64),
    Real(f64),
    Text(Cow<'a, str>),
    /// The driver's node number.
    Agent(u32),
    Address(u64),
}

impl Cell<'_> {
    /// A number that is not finite is null.
    fn to_json(&self) -> serde_json::Value {
        match *self {
            Self::Null => serde_json::Value::Null,
            Self::Unsigned(number) | Self::Address(number) => number.into(),
            Self::Signed(number) => number.into(),
            Self::Real(number) => number.into(),
            Self::Text(ref text) => text.as_ref().into(),
            Self::Agent(node) => node.into(),
        }
    }

    /// For formats with no unsigned type. The bits are kept.
    pub(super) fn integer(&self) -> Option<i64> {
        match *self {
            Self::Unsigned(number) | Self::Address(number) => Some(number as i64),
            Self::Signed(number) => Some(number),
            Self::Agent(node) => Some(node.into()),
            Self::Null | Self::Real(_) | Self::Text(_) => None,
        }
    }
}

impl<'a> From<Value<'a>> for Cell<'a> {
    fn from(value: Value<'a>) -> Self {
        match value {
            Value::Unsigned(number) => Self::Unsigned(number),
            Value::Signed(number) => Self::Signed(number),
            Value::Float(number) => Self::Real(number),
            Value::Address(address) => Self::Address(address),
            Value::Agent(found) => agent(found),
            Value::Text(bytes) => Self::Text(String::from_utf8_lossy(bytes)),
            _ => Self::Null,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Integer,
    Real,
    Text,
}

type Getter = for<'a> fn(&Event<'a>) -> Cell<'a>;

/// Where a column's values come from.
#[derive(Clone, Copy)]
enum Source {
    Getter(Getter),
    Field(&'static FieldInfo),
}

#[derive(Clone, Copy)]
pub(super) struct Column {
    /// Empty if only CSV has it.
    pub(super) name: &'static str,
    /// Empty if CSV lacks it.
    pub(super) heading: &'static str,
    pub(super) holds: Type,
    source: Source,
}

impl Column {
    /// The column of a field in the table of kinds. In CSV, `free_bytes` is `Free_Bytes`.
    pub(super) fn of_field(field: &'static FieldInfo) -> Self {
        let capitalise = |word: &str| {
            let (first, rest) = word.split_at(word.len().min(1));
            first.to_uppercase() + rest
        };
        let heading = field.name.split('_').map(capitalise).collect::<Vec<_>>().join("_").leak();
        let holds = match field.holds {
            FieldType::Float => Type::Real,
            FieldType::Text => Type::Text,
            _ => Type::Integer,
        };
        Self { name: &field.name, heading, holds, source: Source::Field(field) }
    }

    pub(super) fn is_field(&self) -> bool {
        matches!(self.source, Source::Field(_))
    }

    #[inline]
    pub(super) fn get<'a>(&self, event: &Event<'a>) -> Cell<'a> {
        match (self.source, &event.record) {
            (Source::Getter(get), _) => get(event),
            (Source::Field(field), Some(record)) => field.read(record).into(),
            (Source::Field(_), None) => Cell::Null,
        }
    }

    pub(super) const fn headed(self, heading: &'static str) -> Self {
        Self { heading, ..self }
    }

    pub(super) const fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }
}

const fn integer(name: &'static str, heading: &'static str, get: Getter) -> Column {
    Column { name, heading, holds: Type::Integer, source: Source::Getter(get) }
}

const fn textual(name: &'static str, heading: &'static str, get: Getter) -> Column {
    Column { name, heading, holds: Type::Text, source: Source::Getter(get) }
}

fn number<'a>(value: impl Into<u64>) -> Cell<'a> {
    Cell::Unsigned(value.into())
}

fn optional<'a>(value: Option<impl Into<u64>>) -> Cell<'a> {
    value.map_or(Cell::Null, number)
}

fn nonzero<'a>(value: impl Into<u64>) -> Cell<'a> {
    optional(Some(value.into()).filter(|&value| value != 0))
}

fn text<'a>(value: impl Into<Cow<'a, str>>) -> Cell<'a> {
    Cell::Text(value.into())
}

fn agent<'a>(agent: Option<&Agent>) -> Cell<'a> {
    agent.map_or(Cell::Null, |agent| Cell::Agent(agent.node))
}

fn symbol<'a>(event: &Event<'_>, field: fn(&Kernel) -> u32) -> Cell<'a> {
    number(event.kernel().and_then(|kernel| kernel.kernel).map_or(0, field))
}

fn volume<'a>(sides: Option<[impl Into<u64>; 3]>) -> Cell<'a> {
    optional(sides.map(|sides| sides.into_iter().map(Into::into).fold(1, u64::saturating_mul)))
}

fn site<'a>(event: &Event<'a>) -> Option<&'a Line> {
    event.stack?.site.as_deref()
}

/// A JSON object, with its keys in the order given.
fn object<'a>(pairs: impl Iterator<Item = (&'a str, impl Display)>) -> Cell<'a> {
    let mut json = String::new();
    for (key, value) in pairs {
        let (opening, key) = (if json.is_empty() { '{' } else { ',' }, serde_json::json!(key));
        write!(json, "{opening}{key}:{value}").expect("a string takes anything");
    }
    if json.is_empty() { Cell::Null } else { text(json + "}") }
}

/// A getter for a field that only one view has.
macro_rules! of {
    ($view:ident($fields:ident) => $cell:expr) => {
        |event| if let View::$view($fields) = &event.view { $cell } else { Cell::Null }
    };
}

macro_rules! columns {
    ($($constant:ident = $column:expr;)*) => { $(pub(super) const $constant: Column = $column;)* };
}

columns! {
    NAME = textual("name", "Name", |it| text(it.name));
    OPERATION = textual("operation", "Operation", |it| text(it.operation));
    DOMAIN = textual("", "Kind", |it| text(it.domain()));
    PID = integer("", "Process_Id", |it| number(it.process.pid));
    RANK = integer("rank", "", |it| optional(it.process.rank));
    SIMULATED = integer("simulated", "", |it| number(it.simulated));
    THREAD = integer("thread", "Thread_Id", |it| number(it.thread));
    CORRELATION = integer("correlation_id", "Correlation_Id", |it| number(it.correlation));
    EXTERNAL = integer("external_id", "External_Correlation_Id", |it| nonzero(it.external));
    START = integer("start_ns", "Start_Timestamp", |it| optional(it.start_ns));
    END = integer("end_ns", "End_Timestamp", |it| optional(it.end_ns));
    DURATION = integer("duration_ns", "", |it| optional(it.duration_ns()));
    SUBMITTED = integer("submitted_ns", "Submit_Timestamp", |it| optional(it.submitted_ns));
    TIMING = textual("timing", "Timing", |it| it.timing.map_or(Cell::Null, text));

    AGENT = integer("agent", "Agent_Id", |it| agent(it.agent));
    SOURCE = integer("source_agent", "Source_Agent_Id", |it| agent(it.source));
    GPU = integer("gpu", "", |it| optional(it.agent.and_then(|agent| agent.gpu_index)));
    QUEUE = integer("queue", "Queue_Id", |it| number(it.queue));
    STREAM = integer("stream", "Stream_Id", |it| number(it.stream));
    GRAPH = integer("graph", "Graph_Id", |it| nonzero(it.graph));
    GRAPH_NODE = integer("graph_node", "Graph_Node_Id", |it| {
        optional((it.graph != 0).then_some(it.graph_node))
    });
    RANGE = integer("range_id", "Range_Id", |it| nonzero(it.range));
    OUTER_RANGE = integer("outer_range_id", "Outer_Range_Id", |it| nonzero(it.parent));

    DISPATCH = integer("dispatch_id", "Dispatch_Id", |it| number(it.dispatch_id));
    KERNEL = integer("kernel_id", "Kernel_Id", |it| symbol(it, |kernel| kernel.id));
    SYMBOL = textual("symbol", "", |it| it.kernel().map_or(Cell::Null, |it| text(it.name)));
    VGPRS = integer("vgprs", "VGPR_Count", |it| symbol(it, |kernel| kernel.vgprs));
    ACCUM_VGPRS = integer("accum_vgprs", "Accum_VGPR_Count", |it| symbol(it, |it| it.accum_vgprs));
    SGPRS = integer("sgprs", "SGPR_Count", |it| symbol(it, |kernel| kernel.sgprs));
    LDS = integer("lds_bytes", "LDS_Block_Size", |it| optional(it.kernel().map(|it| it.lds_bytes)));
    SCRATCH = integer("scratch_bytes", "Scratch_Size", |it| {
        optional(it.kernel().map(|kernel| kernel.scratch_bytes))
    });
    GRID = integer("grid", "Grid_Size", |it| volume(it.kernel().map(|it| it.grid)));
    GRID_X = integer("grid_x", "Grid_Size_X", of!(Dispatch(it) => number(it.grid[0])));
    GRID_Y = integer("grid_y", "Grid_Size_Y", of!(Dispatch(it) => number(it.grid[1])));
    GRID_Z = integer("grid_z", "Grid_Size_Z", of!(Dispatch(it) => number(it.grid[2])));
    GROUP = integer("workgroup", "Workgroup_Size", |it| volume(it.kernel().map(|it| it.workgroup)));
    GROUP_X = integer("workgroup_x", "Workgroup_Size_X", of!(Dispatch(it) => number(it.workgroup[0])));
    GROUP_Y = integer("workgroup_y", "Workgroup_Size_Y", of!(Dispatch(it) => number(it.workgroup[1])));
    GROUP_Z = integer("workgroup_z", "Workgroup_Size_Z", of!(Dispatch(it) => number(it.workgroup[2])));

    COUNTER = textual("counter", "Counter_Name", of!(Counter(it) => text(it.name)));
    VALUE = Column {
        name: "value",
        heading: "Counter_Value",
        holds: Type::Real,
        source: Source::Getter(of!(Counter(it) => Cell::Real(it.value))),
    };
    DOUBT = textual("doubt", "Doubt", of!(Counter(it) => it.doubt().map_or(Cell::Null, text)));
    INSTANCES = textual("instances", "Instances", of!(Counter(it) => {
        object(it.instances().map(|(name, value)| (name, serde_json::json!(value))))
    }));

    RESULT = integer("result", "Result", of!(Call(it) => it.result.map_or(Cell::Null, Cell::Signed)));
    PARENT = integer("parent_id", "Parent_Correlation_Id", |it| number(it.parent));
    ARGUMENTS = textual("arguments", "Arguments", of!(Call(it) => object(it.arguments())));
    SUBJECT = integer("subject", "Subject", of!(Marker(it) => nonzero(it.subject)));

    BYTES = integer("bytes", "Bytes", |it| number(it.amount));
    ADDRESS = integer("address", "Address", |it| Cell::Address(it.address));
    SOURCE_ADDRESS = integer("source_address", "Source_Address", of!(Copy(it) => {
        Cell::Address(it.source_address)
    }));
    BY_KERNEL = integer("by_kernel", "By_Kernel", of!(Copy(it) => number(it.by_kernel)));
    CONTINUED = integer("continued", "Continued", of!(Copy(it) => number(it.continued)));
    SCRATCH_FLAGS = integer("flags", "Alloc_Flags", of!(Scratch(it) => {
        number(u8::from(it.use_once) | (u8::from(it.alternate) << 1))
    }));
    TRIGGER = textual("cause", "Trigger", of!(Migration(it) => text(it.trigger)));
    ERROR = integer("error", "Error", of!(Migration(it) => Cell::Signed(it.error.into())));
    WRITE = integer("is_write", "Write", of!(Migration(it) => number(it.write)));
    MIGRATED = integer("migrated", "Migrated", of!(Migration(it) => number(it.migrated)));
    INCOMPLETE = integer("incomplete", "Incomplete", of!(Migration(it) => number(it.incomplete)));
    LOST_EVENTS = integer("lost_events", "Lost_Events", of!(Migration(it) => nonzero(it.dropped)));

    CODE_OBJECT = integer("code_object_id", "Code_Object_Id", of!(CodeObject(it) => {
        optional(it.code_object.map(|object| object.id))
    }));
    URI = textual("uri", "URI", of!(CodeObject(it) => {
        it.code_object.and_then(|object| object.file.as_deref()).map_or(Cell::Null, text)
    }));
    SOURCE_FILE = textual("source_file", "", |it| site(it).map_or(Cell::Null, |it| text(&*it.file)));
    SOURCE_LINE = integer("source_line", "", |it| optional(site(it).and_then(|it| it.line)));
    SOURCE_FUNCTION = textual("source_function", "", |it| {
        site(it).map_or(Cell::Null, |it| text(&*it.function))
    });
    CALL_STACK = textual("call_stack", "", |it| it.stack.map_or(Cell::Null, |it| text(&*it.frames)));

    RECORDS = integer("records", "Records", |it| number(it.amount));
    FIELDS = textual("fields", "Fields", |it| {
        let fields = it.record.iter().flat_map(|record| record.fields());
        object(fields.map(|(name, value)| (name, Cell::from(value).to_json())))
    });
    PAYLOAD = textual("payload", "Payload", |it| {
        let payload = it.record.map_or(&[][..], |record| record.payload());
        text(payload.iter().fold("0x".to_owned(), |hex, byte| hex + &format!("{byte:02x}")))
    });
}
