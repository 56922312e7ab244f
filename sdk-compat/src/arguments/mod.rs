//! A call's arguments as the SDK holds them: a C structure with a member for each.

mod iterate;

use crate::abi::address;
use crate::boundary::intern;
use ringtrace::{ArgumentType, OperationInfo};
use std::ffi::CStr;

pub(crate) struct Argument {
    pub(crate) name: &'static CStr,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
    of_type: ArgumentType,
    kept: Kept,
}

/// What a buffered record has of an argument, by indices among the record's values.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kept {
    Nothing,
    Value(usize),
    /// What the call stored through it.
    Target(usize),
    /// The leading members of a structure that is passed by value, all of one size.
    Members {
        first: usize,
        count: usize,
    },
    /// Some members of what it points to, which are too few to rebuild that.
    Pieces,
}

/// Where the SDK's name for an argument is not ours.
fn sdk_name<'a>(function: &str, argument: &'a str) -> &'a str {
    match (function, argument) {
        (
            "hipCreateChannelDesc"
            | "hipDrvLaunchKernelEx"
            | "hipOccupancyAvailableDynamicSMemPerBlock",
            _,
        ) => argument,
        (_, "kind") if function.starts_with("hsa_") => "type",
        (_, "va") if function.starts_with("hsa_amd_vmem_address_") => "ptr",
        ("hsa_amd_queue_intercept_create" | "hsa_amd_vmem_get_access", "agent") => "agent_handle",
        ("hsa_amd_vmem_retain_alloc_handle", "memory_handle") => "handle",
        ("hsa_amd_vmem_get_alloc_properties_from_handle", "memory_handle") => "alloc_handle",
        (_, "f") => "func",
        (_, "hStream") if function.contains("Launch") => "stream",
        ("hipChooseDeviceR0000", "properties") => "prop",
        ("hipGetDevicePropertiesR0000" | "hipGetDevicePropertiesR0600", "device") => "deviceId",
        ("hipModuleGetFunctionCount", "module") => "mod",
        ("hipGetDriverEntryPoint" | "hipGetDriverEntryPoint_spt", "status") => "driverStatus",
        ("hipMemAdvise_v2", "device") => "location",
        _ => argument,
    }
}

fn size_and_alignment(of_type: ArgumentType) -> (usize, usize) {
    match of_type {
        ArgumentType::Unsigned(bytes) | ArgumentType::Signed(bytes) => (bytes.into(), bytes.into()),
        ArgumentType::Float => (4, 4),
        ArgumentType::Structure { bytes, alignment } => (bytes.into(), alignment.into()),
        _ => (8, 8),
    }
}

fn kept(recorded: &[String], name: &str, of_type: ArgumentType) -> Kept {
    let is_member = |it: &String| it.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
    if let Some(at) = recorded.iter().position(|it| it == name) {
        return Kept::Value(at);
    }
    if let Some(at) = recorded.iter().position(|it| it.strip_prefix('*') == Some(name)) {
        return Kept::Target(at);
    }
    match (recorded.iter().position(is_member), of_type) {
        (None, _) => Kept::Nothing,
        (Some(first), ArgumentType::Structure { .. }) => {
            Kept::Members { first, count: recorded.iter().filter(|it| is_member(it)).count() }
        }
        (Some(_), _) => Kept::Pieces,
    }
}

/// Lays out an operation's arguments as a C compiler would.
pub(crate) fn lay_out(info: &OperationInfo) -> Vec<Argument> {
    let mut end = 0usize;
    let describe = |(&name, &of_type): (&&str, &ArgumentType)| {
        let (bytes, alignment) = size_and_alignment(of_type);
        let offset = end.next_multiple_of(alignment);
        end = offset + bytes;
        let kept = kept(&info.recorded_arguments, name, of_type);
        let name = sdk_name(&info.name, name);
        Argument { name: intern(name), offset, bytes, of_type, kept }
    };
    info.arguments.iter().zip(&info.argument_types).map(describe).collect()
}

/// Stores the low `bytes` of `value`.
fn put(union: &mut [u8], offset: usize, bytes: usize, value: u64) {
    union[offset..offset + bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
}

/// Fills the union from what a callback gets.
///
/// # Safety
/// `values` are those of a call that is under way, whose arguments are `arguments`.
pub(crate) unsafe fn pack_live(arguments: &[Argument], values: &[u64], union: &mut [u64]) {
    let union: &mut [u8] = bytemuck::cast_slice_mut(union);
    for (&Argument { offset, bytes, of_type, .. }, &value) in arguments.iter().zip(values) {
        if let ArgumentType::Structure { .. } = of_type {
            let start = std::ptr::with_exposed_provenance::<u8>(value as usize);
            // SAFETY: during the call, the value is the address of a structure of `bytes` bytes.
            unsafe { start.copy_to(union[offset..offset + bytes].as_mut_ptr(), bytes) };
        } else {
            put(union, offset, bytes, value);
        }
    }
}

/// Fills the union from what a record keeps. A pointer to a result points into `values`.
pub(crate) fn pack_recorded(arguments: &[Argument], values: &[u64], union: &mut [u64]) {
    let union: &mut [u8] = bytemuck::cast_slice_mut(union);
    let value = |at: usize| values.get(at).copied().unwrap_or(0);
    for &Argument { offset, bytes, of_type, kept, .. } in arguments {
        match kept {
            Kept::Nothing | Kept::Pieces => {}
            Kept::Value(at) => put(union, offset, bytes.min(8), value(at)),
            Kept::Target(at) => {
                put(union, offset, bytes, values.get(at).map_or(0, |target| address(target)));
            }
            Kept::Members { first, count } => {
                let (_, each) = size_and_alignment(of_type);
                for n in 0..count {
                    put(union, offset + n * each, each, value(first + n));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::domain::{KINDS, select, translate};
    use ringtrace::Kind;

    #[test]
    fn all_arguments_fit_their_union() {
        for kind in KINDS.into_iter().filter(|kind| kind.is_api()) {
            let union_bytes = match kind {
                Kind::HSA_API => 192,
                Kind::HIP_API => 88,
                Kind::RCCL_API => 152,
                _ => 16,
            };
            let arguments = |at| translate(kind, at).unwrap().arguments();
            let all = select(kind, |_| true).into_iter().flat_map(arguments);
            let ends = all.map(|argument| (argument.offset + argument.bytes).next_multiple_of(8));
            assert_eq!(ends.max(), Some(union_bytes));
        }
    }
}
