//! What we know of each HIP function. A function's number is its operation in records; the
//! runtimes' own numbers move between releases, and are mapped to ours by name.

use super::abi::{Type, types};
use super::functions::hip_functions;
use crate::api::rccl::graphs::Step;
use ringtrace_core::Kind;
use ringtrace_core::catalog::{KindInfo, OperationInfo};
use std::fmt;

/// The most arguments that a function has, and the most words that a record keeps of them.
pub(super) const MAX_WORDS: usize = 16;

/// A release of HIP, as ten times its major version plus its minor one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Release(pub(super) u8);

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "HIP {}.{}", self.0 / 10, self.0 % 10)
    }
}

/// The table that a function has a slot in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
    Runtime,
    /// The calls that `<<<>>>` is compiled to.
    Compiler,
    /// Only callbacks know it by this name.
    Unslotted,
}

/// What a function means to a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// It launches, copies or fills: on the default stream, if it names none.
    Work,
    /// The same, where the work is one copy, in however many pieces.
    Copy,
    /// It sets up the next [`Role::Configured`] launch of its thread.
    Configure,
    /// It launches what was set up.
    Configured,
    /// It allocates or frees, or launches on several streams at once.
    Kept,
    /// It waits for work to finish.
    Wait,
    /// It creates a stream, and stores its handle through its first argument.
    Create,
    /// It destroys a stream or an executable graph.
    Destroy,
    Other,
}

impl Role {
    /// Whether its calls, and the work that they start, get the caller's stack.
    #[inline(always)]
    pub(super) fn takes_stack(self) -> bool {
        matches!(self, Self::Work | Self::Copy | Self::Configured | Self::Kept | Self::Wait)
    }
}

pub(super) struct Info {
    pub(super) name: &'static str,
    pub(super) table: Table,
    pub(super) role: Role,
    pub(super) graph_step: Option<Step>,
    keeps_arguments: bool,
    pub(super) arguments: &'static [&'static Type],
    /// Each followed by a space. One string spares the loader two thousand relocations.
    argument_names: &'static str,
    /// As in the list of functions: each set of offsets, after the first release that has it.
    layouts: &'static [(u8, &'static [u16])],
}

/// Calls that start work or manage memory keep theirs, and so do those of events and streams.
const fn keeps_arguments(role: Role, name: &str) -> bool {
    matches!(
        role,
        Role::Work | Role::Copy | Role::Configure | Role::Configured | Role::Kept | Role::Create
    ) || matches!(
        name.as_bytes(),
        [b'h', b'i', b'p', b'E', b'v', b'e', b'n', b't', ..]
            | [b'h', b'i', b'p', b'S', b't', b'r', b'e', b'a', b'm', ..]
    )
}

macro_rules! catalog {
    ($($table:ident $role:ident fn $name:ident($($argument:ident: $type:ident),*) -> $result:ident
        $(where $($(since $release:literal)? [$($offset:literal)*])+)?;)*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        #[derive(Clone, Copy)]
        #[repr(u16)]
        pub(super) enum Function { $($name),* }

        /// By operation number.
        pub(super) static FUNCTIONS: &[Info] = &[$(Info {
            name: stringify!($name),
            table: Table::$table,
            role: Role::$role,
            graph_step: Step::of(stringify!($name)),
            keeps_arguments: keeps_arguments(Role::$role, stringify!($name)),
            arguments: &[$(&types::$type),*],
            argument_names: concat!($(stringify!($argument), " "),*),
            layouts: &[$($((0 $(+ $release)?, &[$($offset),*])),+)?],
        }),*];
    };
}

hip_functions!(catalog);

/// The calls that launch a kernel, which are most of what a busy program makes. Each gets its own
/// copy of the traced path, in which the compiler knows its [`Info`].
pub(super) const LAUNCHES: [u16; 6] = [
    Function::hipLaunchKernel as u16,
    Function::hipExtLaunchKernel as u16,
    Function::hipModuleLaunchKernel as u16,
    Function::hipExtModuleLaunchKernel as u16,
    Function::__hipPushCallConfiguration as u16,
    Function::__hipPopCallConfiguration as u16,
];

/// A function's position among the [`LAUNCHES`].
pub(super) const fn launch_index(operation: u16) -> Option<usize> {
    let mut index = 0;
    while index < LAUNCHES.len() {
        if LAUNCHES[index] == operation {
            return Some(index);
        }
        index += 1;
    }
    None
}

impl Info {
    /// Calls `visit` with each argument's index and type. It is not written as a loop, so that for
    /// a known function it compiles to straight code.
    #[inline(always)]
    pub(super) fn for_each_argument(&self, mut visit: impl FnMut(usize, &Type)) {
        macro_rules! unroll {
            ($($index:literal)*) => {
                const { assert!([$($index),*].len() == MAX_WORDS) };
                $(
                    let Some(argument) = self.arguments.get($index) else { return };
                    visit($index, argument);
                )*
            };
        }
        unroll!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    }

    /// Whether its calls are followed even while nothing is traced.
    pub(super) const fn is_always_followed(&self) -> bool {
        matches!(self.role, Role::Destroy) || self.graph_step.is_some()
    }

    /// Whether its records keep its arguments.
    #[inline]
    pub(super) fn keeps_arguments(&self) -> bool {
        self.keeps_arguments
    }

    /// Where a release's callbacks find the arguments. Empty if they get none.
    pub(super) fn offsets(&self, release: Release) -> &'static [u16] {
        let layout = self.layouts.iter().rfind(|(since, _)| *since <= release.0);
        layout.map_or(&[], |(_, offsets)| offsets)
    }

    fn describe(&self) -> OperationInfo {
        let mut operation = OperationInfo::named(self.name);
        for (argument, name) in self.arguments.iter().zip(self.argument_names.split(' ')) {
            let name = name.trim_start_matches("r#");
            operation.arguments.push(name);
            operation.argument_types.push(argument.c_type);
            if !self.keeps_arguments() {
                continue;
            }
            let (fields, recorded) = (argument.fields, &mut operation.recorded_arguments);
            if fields.is_empty() {
                recorded.push(name.to_owned());
            }
            recorded.extend(fields.iter().map(|field| match field.name {
                "" => format!("*{name}"),
                field => format!("{name}.{field}"),
            }));
        }
        operation
    }
}

/// The HIP_API kind, for the catalog.
pub(crate) fn kind() -> KindInfo {
    ringtrace_core::kind::api_domain(Kind::HIP_API, FUNCTIONS.iter().map(Info::describe).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operation_numbers_stay_as_they_are() {
        let kind = kind();
        let number = |name| kind.operation(name);
        assert_eq!(number("hipApiName"), Some(0));
        assert_eq!(number("hipLaunchKernel"), Some(214));
        assert_eq!(number("hipKernelGetFunction"), Some(516));
        assert_eq!(number("hipChooseDeviceR0600"), Some(520));
    }

    #[test]
    fn every_call_fits_the_hooks_arrays_and_has_all_its_offsets_or_none() {
        for (info, operation) in FUNCTIONS.iter().zip(kind().operations) {
            let count = info.arguments.len();
            assert!(count.max(operation.recorded_arguments.len()) <= MAX_WORDS, "{}", info.name);
            for (_, offsets) in info.layouts {
                assert!([0, count].contains(&offsets.len()), "{}", info.name);
            }
            assert!(info.layouts.is_sorted_by_key(|(since, _)| since), "{}", info.name);
        }
    }
}
