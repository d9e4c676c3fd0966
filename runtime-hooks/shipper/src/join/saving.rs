//! Puts a joiner's state in a checkpoint's terms, and takes it back.

use std::io;

use launchtrace_proto::v1::{self, Batch};
use launchtrace_recorder::record::Counters;
use prost::Message;

use super::Joiner;
use super::clocks::Clocks;
use super::updates::Update;
use super::waiting::Waiting;
use crate::checkpoint::Tables;
use crate::checkpoint::format::{Early, Ending, Frame, Name, News, Pending};

/// So that saving a large table does not double its memory.
const ENTRIES_IN_A_FRAME: usize = 1024;

impl Tables for Joiner {
    fn save(&mut self, only_changes: bool, write: &mut dyn FnMut(Frame) -> io::Result<()>) -> io::Result<()> {
        let names = self.names.table.take_unsaved(only_changes);
        in_frames(names, write, |frame, (id, named)| match named {
            Some(named) => frame.names.push(Name { id: id as u32, named: Some(named.clone()) }),
            None => frame.removed_names.push(id as u32),
        })?;
        in_frames(self.allocations.live.take_unsaved(only_changes), write, |frame, (id, live)| match live {
            Some(live) => frame.allocations.push(live.clone()),
            None => frame.removed_allocations.push(id),
        })
    }

    fn apply(&mut self, changes: Frame) {
        for Name { id, named } in changes.names {
            named.into_iter().for_each(|named| self.names.define(id, named));
        }
        changes.removed_names.into_iter().for_each(|id| self.names.retire(id));
        changes.allocations.into_iter().for_each(|live| self.allocations.live.insert(live.id, live));
        changes.removed_allocations.into_iter().for_each(|id| _ = self.allocations.live.remove(id));
    }
}

fn in_frames<T>(
    entries: impl Iterator<Item = T>,
    write: &mut dyn FnMut(Frame) -> io::Result<()>,
    add: impl Fn(&mut Frame, T),
) -> io::Result<()> {
    let mut entries = entries.peekable();
    while entries.peek().is_some() {
        let mut frame = Frame::default();
        entries.by_ref().take(ENTRIES_IN_A_FRAME).for_each(|entry| add(&mut frame, entry));
        write(frame)?;
    }
    Ok(())
}

impl Joiner {
    pub fn pending(&self) -> Pending {
        let offsets = self.clocks.offsets.iter().map(|(device, offset)| (*device, offset.to_le_bytes().into()));
        Pending {
            open_rows: self.open_rows.encode_to_vec(),
            sent: self.waiting.sent.iter().copied().collect(),
            proved_ns: self.waiting.proved_ns.iter().map(|(id, ns)| (*id, *ns)).collect(),
            next_due_ns: self.waiting.next_due_ns,
            early: self.early.iter().map(|(update, passes)| saved_update(*update, *passes)).collect(),
            clock_offsets: offsets.collect(),
            retired: self.retired.clone(),
            ended_tenancies: self.allocations.addresses.ended().collect(),
            latest_ns: self.latest_ns,
            lost_state: self.lost_state,
            has_forgotten_names: self.names.has_forgotten,
        }
    }

    /// Completes a joiner that has its tables. `None` if the rest makes no sense.
    pub fn resume(mut self, pending: Pending) -> Option<Self> {
        let offset = |(device, bytes): (u64, Vec<u8>)| Some((device, i128::from_le_bytes(bytes.try_into().ok()?)));
        self.allocations.restore(pending.ended_tenancies);
        self.names.has_forgotten = pending.has_forgotten_names;
        Some(Self {
            open_rows: Batch::decode(&*pending.open_rows).ok().filter(has_every_cell)?,
            waiting: Waiting {
                sent: pending.sent.into_iter().collect(),
                proved_ns: pending.proved_ns.into_iter().collect(),
                next_due_ns: pending.next_due_ns,
                ..Waiting::default()
            },
            early: pending.early.into_iter().filter_map(loaded_update).collect(),
            clocks: Clocks { offsets: pending.clock_offsets.into_iter().filter_map(offset).collect() },
            retired: pending.retired,
            latest_ns: pending.latest_ns,
            lost_state: pending.lost_state,
            ..self
        })
    }
}

/// A join reaches for each cell of the open rows.
fn has_every_cell(rows: &Batch) -> bool {
    let (launches, commands) = (rows.launch_columns(), rows.command_columns());
    let is_full = |columns: &v1::Executions| {
        let times = columns.time_columns().map(Vec::len);
        times.into_iter().chain([columns.origin.len(), columns.outcome.len()]).all(|len| len == columns.id.len())
    };
    let mut references = rows.launches.iter().flat_map(|all| [&all.shape, &all.argument_set]);
    is_full(launches) && is_full(commands) && references.all(|column| column.len() == launches.id.len())
}

fn saved_update(update: Update, passes: u8) -> Early {
    let (row, news) = match update {
        Update::End { work, seen_ns, source, on_device, times, error } => {
            (work, News::Ended(Ending { seen_ns, source: source.into(), on_device, times: times.into(), error }))
        }
        Update::Resize { work, global } => (work, News::Resized(global.into())),
        Update::CloseRange { range, now_ns } => (range, News::Closed(now_ns)),
        Update::Standing { work, is_over } => (work, News::IsOver(is_over)),
        Update::Counters(work, it) => (work, News::Counters(vec![it.tensor_percent, it.memory_percent])),
    };
    Early { row, passes_waited: passes.into(), news: Some(news) }
}

fn loaded_update(Early { row, passes_waited, news }: Early) -> Option<(Update, u8)> {
    let update = match news? {
        News::Ended(Ending { seen_ns, source, on_device, times, error }) => {
            let (source, times) = (source.try_into().ok()?, times.try_into().ok()?);
            Update::End { work: row, seen_ns, source, on_device, times, error }
        }
        News::Resized(global) => Update::Resize { work: row, global: global.to_array() },
        News::Closed(now_ns) => Update::CloseRange { range: row, now_ns },
        News::IsOver(is_over) => Update::Standing { work: row, is_over },
        News::Counters(percents) => {
            let [tensor_percent, memory_percent] = percents.try_into().ok()?;
            Update::Counters(row, Counters { tensor_percent, memory_percent })
        }
    };
    Some((update, passes_waited.try_into().ok()?))
}
