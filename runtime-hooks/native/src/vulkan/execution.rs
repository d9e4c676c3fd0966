//! One run of a command buffer: its launches and commands, and then how each ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use launchtrace_recorder::names::text;
use launchtrace_recorder::{
    self as recorder, Api, Argument, Command, CommandKind, Ending, Geometry, Launch, QueueId, RangeId, TextId, Times,
    WorkId, work_items,
};
use smallvec::SmallVec;

use super::clock::Clock;
use super::queues::Labels;
use super::recording::{Action, Groups, Recording, Spot, Step, Transfer, Untimed};
use super::sheets::Written;

pub struct Execution {
    pub recording: Arc<Recording>,
    /// A copy of each of the recording's sheets, as this run left it. Empty until they are made.
    pub copies: Vec<Option<Written>>,
    /// Another run may have written to the sheets before they were copied.
    pub is_spoilt: bool,
    /// By step.
    work: Vec<WorkId>,
    /// A label's range stays open until its work has ended.
    ended_labels: Vec<RangeId>,
}

impl Execution {
    pub fn record(recording: Arc<Recording>, queue: QueueId, labels: &mut Labels) -> Self {
        recording.runs.fetch_add(1, Relaxed);
        let (mut scope, mut ended_labels) = (labels.scope(), Vec::new());
        let mut arguments = SmallVec::<[Argument<'_>; 16]>::new();
        let record_step = |step: &Step| {
            let command = |kind, name| Command { name, scope, ..Command::new(Api::Vulkan, kind, queue) };
            let record = |command: Command<'_>| recorder::command_with(&command, || step.details);
            match step.action {
                Action::Dispatch { kernel, groups, arguments: ref saved } => {
                    let kernel = &recording.kernels[kernel as usize];
                    if kernel.is_internal() {
                        return record(command(CommandKind::Other, text("wgpu internal dispatch")));
                    }
                    let saved = &recording.arguments[saved.start as usize..saved.end as usize];
                    arguments.clear();
                    arguments.extend(saved.iter().map(|saved| saved.argument(&recording.argument_bytes)));
                    let launch =
                        Launch { scope, ..Launch::new(kernel.id(), queue, geometry(groups, kernel.local_size)) };
                    return recorder::launch_with(&launch, || step.details, arguments.iter().copied());
                }
                Action::Transfer(index) => {
                    let Transfer { kind, name, bytes, source, destination } = recording.transfers[index as usize];
                    let blocking = Some(false);
                    return record(Command { bytes, blocking, source, destination, ..command(kind, name) });
                }
                Action::Barrier { name } => return record(command(CommandKind::Barrier, name)),
                Action::BeginLabel(index) => labels.of_commands.begin(&recording.labels[index as usize], scope),
                Action::EndLabel => ended_labels.extend(labels.of_commands.end()),
            }
            scope = labels.scope();
            WorkId::NONE
        };
        let work = recording.steps.iter().map(record_step).collect();
        drop(arguments);
        Self { recording, copies: Vec::new(), is_spoilt: false, work, ended_labels }
    }

    /// Whether it writes results, and some of its work was recorded to take them.
    pub fn has_results(&self) -> bool {
        !self.recording.sheets.is_empty() && self.work.iter().any(|work| work.has_row())
    }

    pub fn last_work(&self) -> Option<WorkId> {
        self.work.iter().copied().rfind(|work| *work != WorkId::NONE)
    }

    /// For a run that has ended, and whose copies have been made.
    pub fn complete(&self, clock: &mut Clock) {
        let now_ns = recorder::now_ns();
        let read = |spot: Spot, next: u32| {
            self.copies.get(spot.sheet as usize).filter(|_| !self.is_spoilt)?.as_ref()?.read(spot.cell + next)
        };
        self.end_each(|step, work| {
            if let Action::Dispatch { kernel, groups: Groups::Indirect(Some(spot)), .. } = step.action
                && let kernel = &self.recording.kernels[kernel as usize]
                && let (Some(cell), Some(local), false) = (read(spot, 0), kernel.local_size, kernel.is_internal())
            {
                recorder::resize(work, work_items(cell.group_counts(), local));
            }
            let timed = step.stamps.and_then(|spot| {
                let mut time = |next| Some(clock.nanoseconds(read(spot, next)?.timestamp()?, now_ns));
                time(0).zip(time(1)).filter(|(started, ended)| started <= ended).ok_or(Untimed::LOST)
            });
            timed.map_or_else(Untimed::ending, |(started, ended)| {
                Ending::timed(Times { started, ended, ..Times::default() })
            })
        });
    }

    /// For a run that is known to have ended, but whose results cannot be read.
    pub fn complete_unread(&self) {
        self.end_each(|step, _| step.stamps.err().unwrap_or(Untimed::LOST).ending());
    }

    pub fn fail(&self, error: TextId) {
        self.end_each(|_, _| Ending::failed(error));
    }

    fn end_each(&self, mut ending: impl FnMut(&Step, WorkId) -> Ending) {
        let seen_ns = recorder::now_ns();
        for (step, &work) in self.recording.steps.iter().zip(&self.work).filter(|(_, work)| **work != WorkId::NONE) {
            recorder::end_seen_at(work, &ending(step, work), seen_ns);
        }
        self.ended_labels.iter().copied().for_each(recorder::close_range);
    }
}

#[inline]
fn geometry(groups: Groups, local: Option<[u32; 3]>) -> Geometry {
    let (Groups::Direct { base, count }, Some(size)) = (groups, local) else {
        return Geometry { local, ..Geometry::default() };
    };
    Geometry::from_sizes(work_items(count, size), size, work_items(base, size))
}
