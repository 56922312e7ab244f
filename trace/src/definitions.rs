//! Entries of the catalog as bytes: a tag, a length, then fields, which only ever grow at the end.

use crate::varint::{Input, Put};
use ringtrace_records::Kind;
use ringtrace_records::catalog::{
    Agent, CodeObject, Counter, Definition, Frame, Kernel, KindInfo, MAX_NATIVE_DEPTH,
    MAX_PYTHON_DEPTH, Module, OperationInfo, Queue, Runtime, Stack, Unavailable,
};
use ringtrace_records::field::{FieldInfo, FieldType, MAX_FIELDS};

const KIND: u64 = 1;
const AGENT: u64 = 2;
const QUEUE: u64 = 3;
const KERNEL: u64 = 4;
const RUNTIME: u64 = 5;
const WARNING: u64 = 6;
const CODE_OBJECT: u64 = 7;
const COUNTER: u64 = 8;
const UNAVAILABLE: u64 = 9;
const STACK: u64 = 40;
const FRAME: u64 = 41;
const MODULE: u64 = 42;

const MAX_OPERATIONS: usize = 1024;
const MAX_ARGUMENTS: usize = 64;
const MAX_INSTANCES: usize = 1024;
const MAX_STACK_FRAMES: usize = 192;

// These limits are the format's. Released readers take an entry that breaks one for damage.
const _: () = assert!(ringtrace_records::kind::MAX_OPERATIONS <= MAX_OPERATIONS);
const _: () = assert!(MAX_NATIVE_DEPTH + MAX_PYTHON_DEPTH <= MAX_STACK_FRAMES);
const _: () = assert!(MAX_FIELDS == 64);

/// These entries as bytes, for another copy of ringtrace in this process.
pub fn encode_definitions<'a>(definitions: impl Iterator<Item = &'a Definition>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for definition in definitions {
        encode(definition, &mut bytes);
    }
    bytes
}

/// The reverse, with `None` for each entry of a type that we do not know.
pub fn decode_definitions(bytes: &[u8]) -> Vec<Option<Definition>> {
    let mut input = Input(bytes);
    std::iter::from_fn(|| decode(&mut input)).collect()
}

pub(crate) fn encode(definition: &Definition, out: &mut Vec<u8>) {
    let mut fields = Vec::new();
    let mut numbers = |values: &[u32]| values.iter().for_each(|&value| fields.number(value.into()));
    let tag = match definition {
        Definition::Kind(info) => {
            numbers(&[info.kind.0.into(), info.payload_bytes]);
            fields.text(&info.name);
            fields.number(info.operations.len() as u64);
            for operation in &info.operations {
                fields.text(&operation.name);
                fields.texts(&operation.recorded_arguments);
            }
            fields.number(info.fields.len() as u64);
            for field in &info.fields {
                fields.text(&field.name);
                for number in [field.holds as usize, field.offset, field.bytes] {
                    fields.number(number as u64);
                }
            }
            KIND
        }
        Definition::Agent(agent) => {
            let Agent { id, node, compute_units, wavefront_size, simulated, .. } = *agent;
            numbers(&[id, node, compute_units, wavefront_size, simulated.into()]);
            fields.optional(agent.gpu_index);
            fields.text(&agent.name);
            fields.text(&agent.product);
            fields.text(&agent.topology);
            AGENT
        }
        Definition::Queue(queue) => {
            numbers(&[queue.id, queue.agent, queue.size]);
            fields.number(queue.hsa_id);
            QUEUE
        }
        Definition::Kernel(kernel) => {
            let Kernel { id, kernarg_bytes, vgprs, accum_vgprs, sgprs, .. } = *kernel;
            numbers(&[id, kernarg_bytes, vgprs, accum_vgprs, sgprs]);
            fields.text(&kernel.name);
            fields.number(kernel.code_object.into());
            fields.number(kernel.static_lds_bytes.into());
            fields.number(kernel.static_scratch_bytes.into());
            KERNEL
        }
        Definition::Counter(counter) => {
            numbers(&[counter.id]);
            fields.text(&counter.name);
            fields.text(&counter.description);
            fields.text(&counter.expression);
            fields.texts(&counter.instances);
            fields.text(&counter.doubt);
            COUNTER
        }
        Definition::CodeObject(object) => {
            let CodeObject { id, hash, bytes, .. } = *object;
            for number in [id.into(), hash as u64, (hash >> 64) as u64, bytes] {
                fields.number(number);
            }
            fields.text(object.file.as_deref().unwrap_or_default());
            CODE_OBJECT
        }
        Definition::Runtime(runtime) => {
            fields.text(&runtime.name);
            fields.text(&runtime.detail);
            RUNTIME
        }
        Definition::Warning(text) => {
            fields.text(text);
            WARNING
        }
        Definition::Unavailable(unavailable) => {
            numbers(&[unavailable.kind.0.into()]);
            fields.text(&unavailable.reason);
            UNAVAILABLE
        }
        Definition::Stack(stack) => {
            numbers(&[stack.id, stack.truncated.into(), stack.frames.len() as u32]);
            numbers(&stack.frames);
            STACK
        }
        Definition::Frame(frame) => {
            numbers(&[frame.id, frame.module, frame.line]);
            fields.number(frame.address);
            fields.text(&frame.function);
            fields.text(&frame.file);
            FRAME
        }
        Definition::Module(module) => {
            numbers(&[module.id, module.is_interpreter.into()]);
            fields.number(module.bytes);
            fields.number(module.modified_ns);
            fields.text(&module.path);
            fields.bytes(&module.build_id);
            MODULE
        }
        // It keeps its place in the catalog's order, and readers skip it.
        _ => 0,
    };
    out.number(tag);
    out.bytes(&fields);
}

/// `None` if the bytes are damaged, and `Some(None)` for a type of field that we do not know.
fn decode_field(input: &mut Input<'_>) -> Option<Option<FieldInfo>> {
    let name = input.text()?;
    let holds = input.small()?;
    let offset = input.small()?;
    let bytes = input.small()?;
    let field = FieldType::from_raw(holds).map(|holds| FieldInfo::new(&name, holds, offset, bytes));
    Some(field.filter(FieldInfo::has_valid_size))
}

/// `None` if the bytes are damaged, and `Some(None)` for a type of entry that we do not know.
pub(crate) fn decode(input: &mut Input<'_>) -> Option<Option<Definition>> {
    let tag = input.number()?;
    let fields = &mut Input(input.bytes()?);
    Some(Some(match tag {
        KIND => {
            let mut info = KindInfo::default();
            info.kind = Kind(fields.small()?);
            info.payload_bytes = fields.small()?;
            info.name = fields.text()?;
            info.operations = fields.list(MAX_OPERATIONS, |fields| {
                let mut operation = OperationInfo::named(&fields.text()?);
                operation.recorded_arguments = fields.list(MAX_ARGUMENTS, Input::text)?;
                Some(operation)
            })?;
            if !fields.0.is_empty() {
                info.fields =
                    fields.list(MAX_FIELDS, decode_field)?.into_iter().flatten().collect();
            }
            Definition::Kind(info)
        }
        AGENT => {
            let mut agent = Agent::default();
            agent.id = fields.small()?;
            agent.node = fields.small()?;
            agent.compute_units = fields.small()?;
            agent.wavefront_size = fields.small()?;
            agent.simulated = fields.number()? != 0;
            agent.gpu_index = fields.optional()?;
            agent.name = fields.text()?;
            agent.product = fields.text()?;
            agent.topology = fields.text().unwrap_or_default();
            Definition::Agent(agent)
        }
        QUEUE => {
            let mut queue = Queue::default();
            queue.id = fields.small()?;
            queue.agent = fields.small()?;
            queue.size = fields.small()?;
            queue.hsa_id = fields.number()?;
            Definition::Queue(queue)
        }
        KERNEL => {
            let mut kernel = Kernel::default();
            kernel.id = fields.small()?;
            kernel.kernarg_bytes = fields.small()?;
            kernel.vgprs = fields.small()?;
            kernel.accum_vgprs = fields.small()?;
            kernel.sgprs = fields.small()?;
            kernel.name = fields.text()?;
            kernel.code_object = fields.small().unwrap_or(0);
            kernel.static_lds_bytes = fields.small().unwrap_or(0);
            kernel.static_scratch_bytes = fields.small().unwrap_or(0);
            Definition::Kernel(kernel)
        }
        COUNTER => {
            let mut counter = Counter::default();
            counter.id = fields.small()?;
            counter.name = fields.text()?;
            counter.description = fields.text()?;
            counter.expression = fields.text()?;
            counter.instances = fields.list(MAX_INSTANCES, Input::text)?;
            counter.doubt = fields.text().unwrap_or_default();
            Definition::Counter(counter)
        }
        CODE_OBJECT => {
            let mut object = CodeObject::default();
            object.id = fields.small()?;
            object.hash = u128::from(fields.number()?) | u128::from(fields.number()?) << 64;
            object.bytes = fields.number()?;
            object.file = Some(fields.text()?).filter(|uri| !uri.is_empty());
            Definition::CodeObject(object)
        }
        RUNTIME => {
            let mut runtime = Runtime::default();
            runtime.name = fields.text()?;
            runtime.detail = fields.text()?;
            Definition::Runtime(runtime)
        }
        WARNING => Definition::Warning(fields.text()?),
        UNAVAILABLE => {
            let mut unavailable = Unavailable::default();
            unavailable.kind = Kind(fields.small()?);
            unavailable.reason = fields.text()?;
            Definition::Unavailable(unavailable)
        }
        STACK => {
            let mut stack = Stack::default();
            stack.id = fields.small()?;
            stack.truncated = fields.number()? != 0;
            stack.frames = fields.list(MAX_STACK_FRAMES, Input::small)?;
            Definition::Stack(stack)
        }
        FRAME => {
            let mut frame = Frame::default();
            frame.id = fields.small()?;
            frame.module = fields.small()?;
            frame.line = fields.small()?;
            frame.address = fields.number()?;
            frame.function = fields.text()?;
            frame.file = fields.text()?;
            Definition::Frame(frame)
        }
        MODULE => {
            let mut module = Module::default();
            module.id = fields.small()?;
            module.is_interpreter = fields.number()? != 0;
            module.bytes = fields.number()?;
            module.modified_ns = fields.number()?;
            module.path = fields.text()?;
            module.build_id = fields.bytes()?.into();
            Definition::Module(module)
        }
        _ => return Some(None),
    }))
}

/// For an entry that records name by number: that number, and an entry of the same type to stand
/// in for earlier ones that were lost.
pub(crate) fn numbered(definition: &Definition) -> Option<(u32, fn() -> Definition)> {
    Some(match definition {
        Definition::Agent(agent) => (agent.id, || Definition::Agent(Agent::default())),
        Definition::Queue(queue) => (queue.id, || Definition::Queue(Queue::default())),
        Definition::Kernel(kernel) => (kernel.id, || {
            let mut unknown = Kernel::default();
            unknown.name = "<unknown kernel>".into();
            Definition::Kernel(unknown)
        }),
        Definition::Counter(counter) => (counter.id, || {
            let mut unknown = Counter::default();
            unknown.name = "<unknown counter>".into();
            Definition::Counter(unknown)
        }),
        Definition::CodeObject(object) => {
            (object.id, || Definition::CodeObject(CodeObject::default()))
        }
        Definition::Stack(stack) => (stack.id, || Definition::Stack(Stack::default())),
        Definition::Frame(frame) => (frame.id, || Definition::Frame(Frame::default())),
        Definition::Module(module) => (module.id, || Definition::Module(Module::default())),
        _ => return None,
    })
}

/// About the memory that an entry takes beyond the bytes of its strings.
pub(crate) fn overhead(definition: Option<&Definition>) -> usize {
    let operation = |operation: &OperationInfo| 128 + 64 * operation.recorded_arguments.len();
    let lists = match definition {
        Some(Definition::Kind(info)) => {
            info.operations.iter().map(operation).sum::<usize>() + 64 * info.fields.len()
        }
        Some(Definition::Counter(counter)) => 64 * counter.instances.len(),
        Some(Definition::Stack(stack)) => 4 * stack.frames.len(),
        _ => 0,
    };
    3 * size_of::<Definition>() + lists
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_entries_and_trailing_fields_are_skipped() {
        let mut bytes = Vec::new();
        bytes.number(999);
        bytes.bytes(b"from a later release");
        bytes.number(WARNING);
        bytes.bytes(b"\x02hi and a later field");
        let mut input = Input(&bytes);
        assert_eq!(decode(&mut input), Some(None));
        assert_eq!(decode(&mut input), Some(Some(Definition::Warning("hi".into()))));
        assert!(input.0.is_empty());
    }

    #[test]
    fn a_kind_that_claims_too_many_operations_is_refused() {
        let kind_with = |operations: usize| {
            let mut fields = vec![1, 0, 0];
            fields.number(operations as u64);
            fields.resize(fields.len() + 2 * operations, 0);
            let mut bytes = vec![KIND as u8];
            bytes.bytes(&fields);
            decode(&mut Input(&bytes))
        };
        assert!(kind_with(MAX_OPERATIONS).is_some());
        assert!(kind_with(MAX_OPERATIONS + 1).is_none());
    }
}
