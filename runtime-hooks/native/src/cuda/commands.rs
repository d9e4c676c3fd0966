//! Records copies, memsets and synchronisations.

use launchtrace_recorder::{self as recorder, Api, Command, CommandKind, Drained, Ending, QueueId, WorkId};

use super::calls::{Awaited, Site, Transfer};
use super::timings::Expected;
use super::{names, state};

/// Gives `None` for a transfer that is only captured.
pub fn transfer(site: Site, transfer: &Transfer) -> Option<WorkId> {
    let state = state();
    if state.streams.is_capturing(transfer.stream) {
        return None;
    }
    let work = state.streams.with(site.context, transfer.stream, |stream| {
        stream.enqueue(|waits_for| {
            crate::stack::command(&Command {
                name: names::intern(site.name),
                bytes: transfer.bytes,
                blocking: transfer.blocking,
                source: state.memory.place(transfer.source),
                destination: state.memory.place(transfer.destination),
                waits_for,
                ..Command::new(Api::Cuda, transfer.kind, stream.queue)
            })
        })
    });
    // CUPTI times no migration or host function, so a later synchronisation ends those.
    if let (Some(bytes), false) = (transfer.bytes, transfer.kind == CommandKind::Migrate) {
        state.session.expect(site.correlation, work, Expected::Bytes(bytes));
    }
    Some(work)
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub work: WorkId,
    began_ns: u64,
    drained: Option<Drained>,
}

pub fn wait(site: Site, awaited: Awaited) -> Wait {
    let streams = &state().streams;
    let (queue, drained, waits_for) = match awaited {
        Awaited::Stream(stream) => {
            let queue = streams.with(site.context, stream, |stream| stream.queue);
            (queue, Some(Drained::Queue(queue)), None)
        }
        Awaited::Context(context) => {
            let context = streams.context(if context == 0 { site.context } else { context });
            (QueueId::NONE, Some(Drained::Context(context.id)), None)
        }
        Awaited::Event(event) => (QueueId::NONE, None, streams.work_before(event)),
    };
    let began_ns = recorder::now_ns();
    let work = crate::stack::command(&Command {
        name: names::intern(site.name),
        blocking: Some(true),
        waits_for: waits_for.as_slice(),
        ..Command::new(Api::Cuda, CommandKind::Wait, queue)
    });
    Wait { work, began_ns, drained }
}

impl Wait {
    pub fn succeed(self) {
        recorder::end(self.work, &Ending::on_host(self.began_ns));
        if let Some(drained) = self.drained {
            recorder::synchronized(drained, self.began_ns);
        }
    }
}
