//! Records a kernel launch.

use launchtrace_recorder::{Launch, WorkId};

use super::calls::{Handle, KernelCall, Site};
use super::timings::Expected;
use super::{functions, state};

/// Gives `None` for a launch that is only captured.
#[inline]
pub fn launch(site: Site, stream: Handle, call: &KernelCall<'_>) -> Option<WorkId> {
    let state = state();
    if state.streams.is_capturing(stream) {
        return None;
    }
    let work = state.functions.with(site.context, call.function, |function| {
        state.streams.with(site.context, stream, |stream| {
            stream.enqueue(|waits_for| {
                let launch = Launch {
                    resources: Some(function.resources(call)),
                    waits_for,
                    ..Launch::new(function.id, stream.queue, functions::geometry(call))
                };
                crate::stack::launch(&launch, call.values.arguments(&function.description.slots))
            })
        })
    });
    state.session.expect(site.correlation, work, Expected::Kernel);
    Some(work)
}
