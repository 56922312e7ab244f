//! What a context does on the program's thread, at each end of a call.

use crate::abi::{
    Correlation, HipCallData, HsaCallData, MarkerCallData, RcclCallData, callback_kind, phase,
    sized,
};
use crate::arguments::pack_live;
use crate::context::Context;
use crate::domain::{Api, Traced, translate};
use crate::external::Key;
use crate::services::{CallbackService, Subject};
use ringtrace::{Call, Phase};

impl Context {
    fn call_callback(&self, traced: Traced) -> Option<&CallbackService> {
        self.callback_for(traced.domain.callback).filter(|it| it.operations.has(traced.operation))
    }

    fn buffers(&self, traced: Traced) -> bool {
        self.channels().any(|channel| channel.wants(traced))
    }

    /// Whether [`Context::on_call`] has anything to do for this operation.
    pub(crate) fn follows(&self, traced: Traced) -> bool {
        let retires = self.retirement_buffer().is_some();
        // All the work of a HIP call shares its id, whether or not this context traces the call.
        self.call_callback(traced).is_some()
            || retires && traced.domain.callback == callback_kind::HIP_RUNTIME_API
            || (retires || self.external.is_requested(traced)) && self.buffers(traced)
    }

    pub(crate) fn on_call(&self, call: &mut Call<'_>) {
        let Some(traced) = translate(call.kind, call.operation) else { return };
        let service = self.call_callback(traced);
        let retires = self.retirement_buffer().is_some();
        let thread = u64::from(call.thread);
        let correlation = call.correlation;
        if retires && call.phase == Phase::Enter {
            self.holds.hold(correlation);
            for channel in self.channels().filter(|channel| channel.wants(traced)) {
                self.holds.hold(correlation);
                channel.await_call(correlation);
            }
        }
        let requested = self.external.is_requested(traced).then(|| self.requested(traced, call));
        if let Some(service) = service {
            let external = requested.unwrap_or_else(|| self.external.pushed(thread));
            let correlation =
                Correlation { internal: correlation, external, ancestor: call.parent };
            call_back(service, Subject { thread, correlation }, traced, call);
        }
        if retires && call.phase == Phase::Exit {
            self.end_call(correlation, service.is_some());
        }
    }

    /// Asks the client for a call's external id on entry, and keeps it for the exit and the record.
    fn requested(&self, traced: Traced, call: &Call<'_>) -> u64 {
        let key = Key::Call { correlation: call.correlation };
        let has_exit = self.call_callback(traced).is_some();
        if call.phase == Phase::Exit || !has_exit && !self.buffers(traced) {
            return self.external.for_exits.take(key);
        }
        let id = self.choose_external(traced, call.thread.into(), call.correlation);
        let channels = self.channels().filter(|channel| channel.wants(traced));
        for channel in channels {
            channel.external.keep(key, id);
        }
        if has_exit {
            self.external.for_exits.keep(key, id);
        }
        id
    }
}

fn call_back(service: &CallbackService, subject: Subject, traced: Traced, call: &mut Call<'_>) {
    let phase = if call.phase == Phase::Enter { phase::ENTER } else { phase::EXIT };
    let step = (traced.operation, phase);
    let result = call.result.unwrap_or(0) as u64;
    // SAFETY: the call is under way, and these are its arguments.
    let pack = |union: &mut [u64]| unsafe { pack_live(traced.arguments(), call.arguments, union) };
    let Some(api) = traced.domain.api else { return };
    match api {
        Api::Hsa => {
            let mut data = HsaCallData { retval: result, ..sized() };
            pack(&mut data.args);
            service.call(subject, step, data, &mut call.user_data);
        }
        Api::Hip => {
            let mut data = HipCallData { retval: [result, 0, 0], ..sized() };
            pack(&mut data.args);
            service.call(subject, step, data, &mut call.user_data);
        }
        Api::Rccl => {
            let mut data = RcclCallData { retval: result, ..sized() };
            pack(&mut data.args);
            service.call(subject, step, data, &mut call.user_data);
        }
        Api::Marker => {
            let mut data = MarkerCallData { retval: result, ..sized() };
            pack(&mut data.args);
            service.call(subject, step, data, &mut call.user_data);
        }
    }
}
