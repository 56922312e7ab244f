//! What a context asks for: kinds that go to a buffer, and kinds that go to a callback.

use crate::abi::{self, CallbackRecord, Correlation, Data, Status, callback_kind, status};
use crate::boundary::{Outcome, entry, list, required};
use crate::buffer::{self, Buffer};
use crate::context::{self, Context};
use crate::domain::Numbering;
use crate::{registration, unsupported};
use bytemuck::Pod;

type Callback = unsafe extern "C-unwind" fn(CallbackRecord, *mut u64, Data);

/// A client built for a later release may name operations that we do not know, up to this many.
const OPERATION_LIMIT: usize = 1024;

/// Some operations of a kind, as a bit for each.
pub(crate) struct Selection([u64; OPERATION_LIMIT / 64]);

impl Selection {
    /// An empty list means all.
    fn of(operations: &[u32]) -> Outcome<Self> {
        let mut bits = [if operations.is_empty() { u64::MAX } else { 0 }; OPERATION_LIMIT / 64];
        for &operation in operations {
            let word = bits.get_mut(operation as usize / 64);
            *word.ok_or(status::ERROR_OPERATION_NOT_FOUND)? |= 1 << (operation % 64);
        }
        Ok(Self(bits))
    }

    #[inline]
    pub(crate) fn has(&self, operation: u32) -> bool {
        self.0[operation as usize / 64] >> (operation % 64) & 1 != 0
    }
}

pub(crate) struct BufferService {
    operations: Selection,
    pub(crate) buffer: &'static Buffer,
}

pub(crate) struct CallbackService {
    context: u64,
    kind: u32,
    pub(crate) operations: Selection,
    callback: Callback,
    data: Data,
}

/// What all the callbacks about one thing are told.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    pub(crate) thread: u64,
    pub(crate) correlation: Correlation,
}

impl CallbackService {
    /// Calls the client, if it wants this operation. `payload` must have the type for the kind.
    pub(crate) fn call(
        &self,
        subject: Subject,
        (operation, phase): (u32, u32),
        mut payload: impl Pod,
        user_data: &mut u64,
    ) {
        if !self.operations.has(operation) {
            return;
        }
        let record = CallbackRecord {
            context_id: self.context,
            thread_id: subject.thread,
            correlation_id: subject.correlation,
            kind: self.kind,
            operation,
            phase,
            _padding: 0,
            payload: abi::address(&raw mut payload),
        };
        // SAFETY: it is the client's function, with its own data, and the payload outlives it.
        unsafe { (self.callback)(record, user_data, self.data) }
    }
}

impl Context {
    /// The buffer that this operation goes to.
    #[inline]
    pub(crate) fn buffer_for(&self, kind: u32, operation: u32) -> Option<&'static Buffer> {
        let service = self.buffered[kind as usize].get()?;
        service.operations.has(operation).then_some(service.buffer)
    }

    #[inline]
    pub(crate) fn callback_for(&self, kind: u32) -> Option<&CallbackService> {
        self.callbacks[kind as usize].get()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_buffer_tracing_service(
    context: u64,
    kind: u32,
    operations: *const u32,
    count: usize,
    buffer: u64,
) -> Status {
    entry(|| {
        registration::unlocked()?;
        let context = context::find(context)?;
        let buffer = buffer::find(buffer)?;
        unsupported::supported_domain(Numbering::Buffered, kind)?;
        // SAFETY: the client lends that many.
        let operations = Selection::of(unsafe { list(operations, count) }?)?;
        let stored = context.buffered[kind as usize].set(BufferService { operations, buffer });
        stored.map_err(|_| status::ERROR_SERVICE_ALREADY_CONFIGURED)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_callback_tracing_service(
    id: u64,
    kind: u32,
    operations: *const u32,
    count: usize,
    callback: Option<Callback>,
    data: Data,
) -> Status {
    entry(|| {
        registration::unlocked()?;
        let context = context::find(id)?;
        let callback = required(callback)?;
        unsupported::supported_domain(Numbering::Callback, kind)?;
        // SAFETY: the client lends that many.
        let listed = unsafe { list(operations, count) }?;
        let host_symbols = abi::code_object::HOST_KERNEL_SYMBOL_REGISTER;
        if kind == callback_kind::CODE_OBJECT && listed.contains(&host_symbols) {
            let refusal =
                unsupported::refuse("ROCPROFILER_CODE_OBJECT_HOST_KERNEL_SYMBOL_REGISTER");
            // Beside other operations it only warns, so that the client still gets those.
            if listed.len() == 1 {
                return Err(refusal);
            }
        }
        let operations = Selection::of(listed)?;
        let service = CallbackService { context: id, kind, operations, callback, data };
        let stored = context.callbacks[kind as usize].set(service);
        stored.map_err(|_| status::ERROR_SERVICE_ALREADY_CONFIGURED)
    })
}
