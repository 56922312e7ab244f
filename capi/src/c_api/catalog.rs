//! The catalog: the names behind the numbers in records.

use super::context::ringtrace_context_t;
use super::field::ringtrace_field_t;
use super::kinds::{ringtrace_kind_t, ringtrace_operation_t};
use super::names::{self, Name};
use super::pointers::{UserData, output, required, write_sized};
use super::process::ringtrace_handler_t;
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{ArgumentType, Definition, Error, Kind, KindInfo};
use std::ffi::{c_char, c_void};

/// A kind of record. It has `id` and `name`; `bytes` is the payload of a tracer's own.
pub const RINGTRACE_DEFINITION_KIND: u32 = 1;
/// A CPU or a GPU. It has `id` and `name`, and ringtrace_agent_info gives the rest.
pub const RINGTRACE_DEFINITION_AGENT: u32 = 2;
/// A queue. It has `id`, `agent`, `hsa_queue_id` and `packets`.
pub const RINGTRACE_DEFINITION_QUEUE: u32 = 3;
/// A kernel. It has `id`, `name`, `code_object` and registers; `bytes` are those of its arguments.
pub const RINGTRACE_DEFINITION_KERNEL: u32 = 4;
/// A runtime that was hooked. It has a `name`, such as HSA, and a `text` that says how.
pub const RINGTRACE_DEFINITION_RUNTIME: u32 = 5;
/// A warning. It has `text`.
pub const RINGTRACE_DEFINITION_WARNING: u32 = 6;
/// An ELF file of GPU code. It has `id`, `bytes` and `hash`; `name` is its file's URI, if it has one.
pub const RINGTRACE_DEFINITION_CODE_OBJECT: u32 = 7;
/// A counter. It has `id`, `name`, `expression`, `doubt` and instances; `text` says what it counts.
pub const RINGTRACE_DEFINITION_COUNTER: u32 = 8;
/// A kind that will have no records. `id` is the kind, and `text` says why.
pub const RINGTRACE_DEFINITION_UNAVAILABLE: u32 = 9;
/// A call stack. It has `id`, and ringtrace_record_stack gives the rest.
pub const RINGTRACE_DEFINITION_STACK: u32 = 10;
/// A frame of call stacks. It has `id`, and ringtrace_record_frame gives the rest.
pub const RINGTRACE_DEFINITION_FRAME: u32 = 11;
/// A program or library that frames lie in. It has `id`, and `name` is its path.
pub const RINGTRACE_DEFINITION_MODULE: u32 = 12;

/// An entry of the catalog. What its type does not have is 0 or empty.
#[repr(C)]
pub struct ringtrace_definition_t {
    /// The sizeof this struct.
    pub size: usize,
    /// A RINGTRACE_DEFINITION_*, or 0 for one that this header lacks.
    pub defines: u32,
    /// Its number in records.
    pub id: u32,
    /// Its name.
    pub name: *const c_char,
    /// Words for people.
    pub text: *const c_char,
    /// A size.
    pub bytes: u64,
    /// The XXH3-128 hash of a code object, the high byte first.
    pub hash: [u8; 16],
    /// The `id` field of a queue's hsa_queue_t.
    pub hsa_queue_id: u64,
    /// How many packets a queue holds.
    pub packets: u32,
    /// The agent that a queue feeds.
    pub agent: u32,
    /// The code object that a kernel is in.
    pub code_object: u32,
    /// Vector registers that a work-item asks for, without the accumulators.
    pub vgprs: u32,
    /// Accumulation registers that a work-item asks for.
    pub accum_vgprs: u32,
    /// Scalar registers that a wave asks for.
    pub sgprs: u32,
    /// How a counter is derived.
    pub expression: *const c_char,
    /// Why its values may be wrong.
    pub doubt: *const c_char,
    /// The length of the next array.
    pub instance_count: usize,
    /// Where each of its values comes from.
    pub instance_names: *const *const c_char,
}

/// How many entries the catalog has. It names all that records refer to by number. Entries are added,
/// and never changed or removed.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_definition_count() -> usize {
    let mut count = 0;
    boundary(|| {
        count = names::current().catalog().definitions(0).count();
        Ok(())
    });
    count
}

/// Fills `definition` with entry number `index`, from 0, in the order of their making.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_definition_get(
    index: usize,
    definition: *mut ringtrace_definition_t,
) -> ringtrace_status_t {
    boundary(|| {
        let past_the_last = Error::InvalidArgument("the catalog has no entry of this index");
        let index = u32::try_from(index).or(Err(past_the_last))?;
        let found =
            names::current().catalog().definitions(index as usize).next().ok_or(past_the_last)?;
        // SAFETY: `definition` is null or has the bytes that its size says.
        unsafe { write_sized(definition, describe(index, found)) }
    })
}

/// Its name, text, expression and doubt, and then its instances.
fn texts(definition: &Definition) -> Vec<&str> {
    let mut texts = vec![""; 4];
    match definition {
        Definition::Kind(it) => texts[0] = &it.name,
        Definition::Agent(it) => texts[0] = &it.name,
        Definition::Kernel(it) => texts[0] = &it.name,
        Definition::CodeObject(it) => texts[0] = it.file.as_deref().unwrap_or_default(),
        Definition::Module(it) => texts[0] = &it.path,
        Definition::Runtime(it) => texts = vec![&it.name, &it.detail, "", ""],
        Definition::Warning(text) => texts[1] = text,
        Definition::Unavailable(it) => texts[1] = &it.reason,
        Definition::Counter(it) => {
            texts = vec![&it.name, &it.description, &it.expression, &it.doubt];
            texts.extend(it.instances.iter().map(String::as_str));
        }
        _ => {}
    }
    texts
}

fn describe(index: u32, definition: &Definition) -> ringtrace_definition_t {
    let texts = names::current()
        .definitions
        .get(index, || texts(definition).into_iter().map(Name::new).collect());
    let blank = ringtrace_definition_t {
        size: 0,
        defines: 0,
        id: 0,
        name: texts[0].0,
        text: texts[1].0,
        bytes: 0,
        hash: [0; 16],
        hsa_queue_id: 0,
        packets: 0,
        agent: 0,
        code_object: 0,
        vgprs: 0,
        accum_vgprs: 0,
        sgprs: 0,
        expression: texts[2].0,
        doubt: texts[3].0,
        instance_count: texts[4..].len(),
        instance_names: texts[4..].as_ptr().cast(),
    };
    let of = |defines, id| ringtrace_definition_t { defines, id, ..blank };
    match definition {
        Definition::Kind(it) => ringtrace_definition_t {
            bytes: it.payload_bytes.into(),
            ..of(RINGTRACE_DEFINITION_KIND, it.kind.0.into())
        },
        Definition::Agent(it) => of(RINGTRACE_DEFINITION_AGENT, it.id),
        Definition::Queue(it) => ringtrace_definition_t {
            agent: it.agent,
            hsa_queue_id: it.hsa_id,
            packets: it.size,
            ..of(RINGTRACE_DEFINITION_QUEUE, it.id)
        },
        Definition::Kernel(it) => ringtrace_definition_t {
            bytes: it.kernarg_bytes.into(),
            code_object: it.code_object,
            vgprs: it.vgprs,
            accum_vgprs: it.accum_vgprs,
            sgprs: it.sgprs,
            ..of(RINGTRACE_DEFINITION_KERNEL, it.id)
        },
        Definition::CodeObject(it) => ringtrace_definition_t {
            bytes: it.bytes,
            hash: it.hash.to_be_bytes(),
            ..of(RINGTRACE_DEFINITION_CODE_OBJECT, it.id)
        },
        Definition::Counter(it) => of(RINGTRACE_DEFINITION_COUNTER, it.id),
        Definition::Runtime(_) => of(RINGTRACE_DEFINITION_RUNTIME, 0),
        Definition::Warning(_) => of(RINGTRACE_DEFINITION_WARNING, 0),
        Definition::Unavailable(it) => of(RINGTRACE_DEFINITION_UNAVAILABLE, it.kind.0.into()),
        Definition::Stack(it) => of(RINGTRACE_DEFINITION_STACK, it.id),
        Definition::Frame(it) => of(RINGTRACE_DEFINITION_FRAME, it.id),
        Definition::Module(it) => of(RINGTRACE_DEFINITION_MODULE, it.id),
        _ => blank,
    }
}

/// Calls `callback` whenever the catalog may have grown, before any record refers to the new
/// entries. It runs on whichever thread made them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_context_on_definitions(
    context: ringtrace_context_t,
    callback: ringtrace_handler_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let callback = required(callback)?;
        let data = UserData(data);
        // SAFETY: the tracer keeps its callback good until it has been removed.
        context.get().on_definitions(move || unsafe { callback(data.get()) })
    })
}

/// Removes that callback, as ringtrace_context_remove_callback does others.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_remove_definitions_callback(
    context: ringtrace_context_t,
) -> ringtrace_status_t {
    boundary(|| context.get().remove_definitions_callback())
}

fn kind_info(kind: ringtrace_kind_t) -> Result<&'static KindInfo, Error> {
    names::current().catalog().kind(Kind(kind)).ok_or(Error::KindNotFound)
}

/// Gives field number `index`, from 0, of a kind that names its fields.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_kind_field(
    kind: ringtrace_kind_t,
    index: usize,
    field: *mut ringtrace_field_t,
) -> ringtrace_status_t {
    boundary(|| {
        let fields = &kind_info(kind)?.fields;
        let it = fields
            .get(index)
            .ok_or(Error::InvalidArgument("the kind has no field of this index"))?;
        let names = &names::current().kind(Kind(kind))?.fields;
        let found = ringtrace_field_t {
            name: names[index].0,
            holds: it.holds as u32,
            offset: it.offset,
            bytes: it.bytes,
        };
        // SAFETY: `field` is null or may be written.
        unsafe { output(field) }?.write(found);
        Ok(())
    })
}

/// As the type of an argument: a structure that is passed by value, and is shown as its address.
pub const RINGTRACE_ARGUMENT_STRUCTURE: u32 = 100;

/// An argument of a function, as callbacks get it.
#[repr(C)]
pub struct ringtrace_argument_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Its name.
    pub name: *const c_char,
    /// RINGTRACE_ARGUMENT_STRUCTURE or a RINGTRACE_FIELD_*. A float is shown as its bits, a pointer
    /// is an address, and text is null or a C string.
    pub holds: u32,
    /// The size of its C type.
    pub bytes: u32,
    /// The alignment of its C type.
    pub alignment: u32,
}

/// Fills `argument` with argument number `index`, from 0, of an API's function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_operation_argument(
    kind: ringtrace_kind_t,
    operation: ringtrace_operation_t,
    index: usize,
    argument: *mut ringtrace_argument_t,
) -> ringtrace_status_t {
    use super::field::*;
    boundary(|| {
        let function = kind_info(kind)?.operations.get(usize::from(operation));
        let types = &function.ok_or(Error::OperationNotFound)?.argument_types;
        let past_the_last = Error::InvalidArgument("the function has no argument of this index");
        let (holds, bytes, alignment) = match *types.get(index).ok_or(past_the_last)? {
            ArgumentType::Unsigned(bytes) => (RINGTRACE_FIELD_UNSIGNED, bytes, bytes),
            ArgumentType::Signed(bytes) => (RINGTRACE_FIELD_SIGNED, bytes, bytes),
            ArgumentType::Float => (RINGTRACE_FIELD_FLOAT, 4, 4),
            ArgumentType::Pointer => (RINGTRACE_FIELD_ADDRESS, 8, 8),
            ArgumentType::Text => (RINGTRACE_FIELD_TEXT, 8, 8),
            ArgumentType::Structure { bytes, alignment } => {
                (RINGTRACE_ARGUMENT_STRUCTURE, bytes, alignment)
            }
            _ => (0, 0, 0),
        };
        let name = names::current().operation(Kind(kind), operation)?.arguments[index].0;
        let found = ringtrace_argument_t {
            size: 0,
            name,
            holds,
            bytes: bytes.into(),
            alignment: alignment.into(),
        };
        // SAFETY: `argument` is null or has the bytes that its size says.
        unsafe { write_sized(argument, found) }
    })
}
