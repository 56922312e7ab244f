//! The functions that we put in the runtime's tables: each traces its call, if anybody wants it,
//! around its [`overrides`].

use super::overrides;
use crate::hook_table::hook_table;
use crate::stacks::StackScope;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::*;
use ringtrace_core::catalog::ArgumentType::{self, Pointer, Signed, Unsigned};
use ringtrace_core::{ActiveCall, Interest, Kind, PlainCall, interest};

/// An argument or result as callbacks and records show it.
pub(crate) trait Word {
    const TYPE: ArgumentType;

    fn word(&self) -> u64;

    fn as_result(&self) -> Option<i64> {
        Some(self.word() as i64)
    }
}

macro_rules! words {
    ($($($type:ty),* => $c_type:expr, |$value:ident| $word:expr;)*) => {$($(
        impl Word for $type {
            const TYPE: ArgumentType = $c_type;

            #[inline]
            #[allow(clippy::unnecessary_cast)]
            fn word(&self) -> u64 {
                let $value = self;
                $word as u64
            }
        }
    )*)*};
}

words! {
    bool, u16, u32, u64, usize => Unsigned(size_of::<Self>() as u8), |value| *value;
    i32, i64 => Signed(size_of::<Self>() as u8), |value| *value;
    Ptr, QueuePtr, *const u8, *const i8 => Pointer, |value| *value;
    Status, Agent, Signal, Executable, Handle => Unsigned(size_of::<Self>() as u8), |value| value.0;
    ControlDirectives, FabricHandle => ArgumentType::structure::<Self>(), |value| std::ptr::from_ref(value);
}

impl Word for () {
    const TYPE: ArgumentType = Unsigned(0);

    fn word(&self) -> u64 {
        0
    }

    fn as_result(&self) -> Option<i64> {
        None
    }
}

/// The traced path that all wrappers share. It makes `call` exactly once.
#[inline(never)]
fn trace(function: Function, arguments: &[u64], call: &mut dyn FnMut() -> Option<i64>) {
    let stack = if waits(function) { StackScope::enter() } else { None };
    match ActiveCall::begin(Kind::HSA_API, function as u16, arguments) {
        Some(active) if stack.is_some() => active.end_with_stack(arguments, call(), &[]),
        Some(active) => active.end(arguments, call(), &[]),
        None => drop(call()),
    }
}

fn waits(function: Function) -> bool {
    use Function::*;
    matches!(
        function,
        hsa_signal_wait_relaxed
            | hsa_signal_wait_scacquire
            | hsa_signal_group_wait_any_relaxed
            | hsa_signal_group_wait_any_scacquire
            | hsa_amd_signal_wait_any
            | hsa_amd_signal_wait_all
    )
}

/// Calls on signals and queues are nearly all that a program makes, and take only nanoseconds
/// themselves. They get a copy of the traced path each, which saves five more for 600 bytes.
const fn is_frequent(name: &str) -> bool {
    matches!(
        name.as_bytes(),
        [b'h', b's', b'a', b'_', b's', b'i', b'g', ..] | [b'h', b's', b'a', b'_', b'q', ..]
    )
}

macro_rules! wrappers {
    ($($table:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        // The two traced paths are apart so that an untraced call builds no stack frame.
        hook_table! { $(fn $name($($argument: $type),*) $(-> $result)? {
            const OPERATION: u16 = Function::$name as u16;

            #[inline(never)]
            unsafe extern "C-unwind" fn shared($($argument: $type),*) $(-> $result)? {
                let mut result = std::mem::MaybeUninit::uninit();
                trace(Function::$name, &[$($argument.word()),*], &mut || {
                    // SAFETY: these are the program's own arguments to this function.
                    result.write(unsafe { overrides::$name($($argument),*) }).as_result()
                });
                // SAFETY: `trace` returns only after the closure has.
                unsafe { result.assume_init() }
            }

            #[inline(never)]
            #[allow(clippy::too_many_arguments)]
            unsafe fn own($($argument: $type,)* wanted: Interest) $(-> $result)? {
                // SAFETY: these are the program's own arguments to this function.
                unsafe {
                    let Some(call) = PlainCall::begin(wanted) else {
                        return shared($($argument),*);
                    };
                    let result = overrides::$name($($argument),*);
                    call.end(Kind::HSA_API, OPERATION, result.as_result());
                    result
                }
            }

            // SAFETY: each path gets the arguments that the program gave to this function.
            unsafe {
                match interest(Kind::HSA_API, OPERATION) {
                    None => overrides::$name($($argument),*),
                    Some(wanted) if const { is_frequent(stringify!($name)) } => own($($argument,)* wanted),
                    Some(_) => shared($($argument),*),
                }
            }
        })* }

        /// By operation number.
        pub(crate) const ARGUMENT_TYPES: &[&[ArgumentType]] = &[$(&[$(<$type>::TYPE),*]),*];
    };
}

ringtrace_aql::hsa_functions!(wrappers);

/// Our wrapper of `function`.
pub(crate) fn address(function: Function) -> Ptr {
    WRAPPERS[function as usize].0
}
