//! The hook's own events, and the times that a pair of them gives.

use std::sync::Mutex;

use launchtrace_recorder::Times;

use super::backlog::Replay;
use crate::cuda::Map;
use crate::cuda::calls::Handle;
use crate::cuda::ffi::driver;
use crate::guard::lock;

/// By context. The lock is never held across a driver call.
#[derive(Default)]
pub struct Events(Mutex<Map<Handle, Pool>>);

#[derive(Default)]
struct Pool {
    idle: Vec<Handle>,
    /// The start of the last replay that was timed, and its time on the host's clock.
    reference: Option<(Handle, u64)>,
}

impl Events {
    /// `context` is the calling thread's, and the stream's.
    pub fn record(&self, context: Handle, stream: Handle) -> Option<Handle> {
        let idle = lock(&self.0).get_mut(&context).and_then(|pool| pool.idle.pop());
        let event = idle.or_else(|| driver().create_event())?;
        if driver().record_event(event, stream) {
            return Some(event);
        }
        self.give_back(context, event);
        None
    }

    pub fn give_back(&self, context: Handle, event: Handle) {
        lock(&self.0).entry(context).or_default().idle.push(event);
    }

    /// The device had passed `end` at `seen_ns`. This takes over the replay's starting event.
    pub fn times(&self, context: Handle, replay: Replay, end: Handle, seen_ns: u64) -> Option<Times> {
        let duration_ns = driver().elapsed_ns(replay.start, end).and_then(|elapsed| u64::try_from(elapsed).ok());
        let Some(duration_ns) = duration_ns else {
            self.give_back(context, replay.start);
            return None;
        };
        let reference = lock(&self.0).get_mut(&context).and_then(|pool| pool.reference.take());
        let by_device = reference.and_then(|(event, at_ns)| {
            let elapsed_ns = driver().elapsed_ns(event, replay.start);
            self.give_back(context, event);
            at_ns.checked_add_signed(elapsed_ns?)
        });
        let started = within_bounds(by_device, replay.queued_ns, seen_ns.saturating_sub(duration_ns));
        lock(&self.0).entry(context).or_default().reference = Some((replay.start, started));
        Some(Times { started, ended: started + duration_ns, ..Times::default() })
    }

    pub fn destroy_all(&self) {
        let pools = std::mem::take(&mut *lock(&self.0));
        for Pool { idle, reference } in pools.into_values() {
            idle.into_iter().chain(reference.map(|(event, _)| event)).for_each(|event| driver().destroy_event(event));
        }
    }
}

/// Events tell only the time between them. So a start is counted from the one before, and moved as
/// far as it must be to come after its queueing and before it was seen. That follows the clocks' drift.
fn within_bounds(by_device: Option<u64>, earliest_ns: u64, latest_ns: u64) -> u64 {
    by_device.unwrap_or(earliest_ns).min(latest_ns).max(earliest_ns)
}
