//! Copies some of a batch's rows into a new one, with just what they refer to.

use crate::rows::{cell, referred};
use crate::v1::*;

/// A row that can be revised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Row {
    /// A launch or a command.
    Work(u64),
    Allocation(u64),
    Range(u64),
}

impl Batch {
    /// Each row that can be revised, and whether it is open.
    pub fn rows(&self) -> impl Iterator<Item = (Row, bool)> {
        let work = [self.launch_columns(), self.command_columns()].into_iter().flat_map(move |columns| {
            columns.id.iter().enumerate().map(move |(row, id)| (Row::Work(*id), self.outcome(columns, row).open))
        });
        work.chain(self.allocations.iter().map(|allocation| (Row::Allocation(allocation.id), allocation.open)))
            .chain(self.ranges.iter().map(|range| (Row::Range(range.id), range.open)))
    }

    pub fn has_open_rows(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.open)
            || self.allocations.iter().any(|allocation| allocation.open)
            || self.ranges.iter().any(|range| range.open)
    }

    /// A batch of the same identity with the [`rows`](Self::rows) that `keep` picks, and no others.
    pub fn select(&self, mut keep: impl FnMut(Row, bool) -> bool) -> Batch {
        let mut copier = Copier { from: self, to: Batch::default(), copied: Default::default() };
        let (mut launches, mut commands) = (Launches::default(), Commands::default());
        launches.executions = copier.executions(self.launch_columns(), &mut keep, |copier, row| {
            let (shape, argument_set) = self.launch_references(row);
            launches.shape.push(copier.shape(shape));
            launches.argument_set.push(copier.argument_set(argument_set));
        });
        commands.executions = copier.executions(self.command_columns(), &mut keep, |copier, row| {
            commands.action.push(copier.action(self.action_reference(row)));
        });
        let allocations = (self.allocations.iter().filter(|row| keep(Row::Allocation(row.id), row.open)))
            .map(|row| Allocation { kind: copier.text(row.kind), label: copier.text(row.label), ..*row })
            .collect();
        let ranges = (self.ranges.iter().filter(|row| keep(Row::Range(row.id), row.open)))
            .map(|row| Range { name: copier.text(row.name), origin: copier.origin(row.origin), ..*row })
            .collect();
        Batch {
            process: self.process.clone(),
            sequence: self.sequence,
            epoch_ns: self.epoch_ns,
            launches: launches.executions.is_some().then_some(launches),
            commands: commands.executions.is_some().then_some(commands),
            allocations,
            ranges,
            ..copier.to
        }
    }
}

/// For each list, the new reference of every entry copied so far.
#[derive(Default)]
struct Copied {
    shapes: Vec<u32>,
    kernels: Vec<u32>,
    actions: Vec<u32>,
    origins: Vec<u32>,
    outcomes: Vec<u32>,
    contexts: Vec<u32>,
    texts: Vec<u32>,
    argument_set_ends: Vec<u32>,
    parameters: Vec<u32>,
    graphs: Vec<u32>,
}

struct Copier<'a> {
    from: &'a Batch,
    to: Batch,
    copied: Copied,
}

/// Defines a method that copies an entry of `$list` the first time that it is referred to.
macro_rules! copy_once {
    ($method:ident, $list:ident, |$this:ident, $reference:ident, $entry:ident| $copy:expr) => {
        #[inline]
        fn $method(&mut self, $reference: u32) -> u32 {
            let known = cell(&self.copied.$list, $reference as usize);
            let $this = self;
            let Some($entry) = referred(&$this.from.$list, $reference).filter(|_| known == 0) else { return known };
            let copy = $copy;
            $this.to.$list.push(copy);
            $this.copied.$list.resize($this.from.$list.len() + 1, 0);
            $this.copied.$list[$reference as usize] = $this.to.$list.len() as u32;
            $this.to.$list.len() as u32
        }
    };
}

impl Copier<'_> {
    copy_once!(text, texts, |this, reference, text| text.clone());
    copy_once!(kernel, kernels, |this, reference, kernel| kernel.clone());
    copy_once!(context, contexts, |this, reference, context| context.clone());
    copy_once!(parameter, parameters, |this, reference, parameter| parameter.clone());
    copy_once!(origin, origins, |this, reference, old| Origin {
        trace: this.context(old.trace),
        links: this.text(old.links),
        ..*old
    });
    copy_once!(outcome, outcomes, |this, reference, old| Outcome { error: this.text(old.error), ..*old });
    copy_once!(shape, shapes, |this, reference, old| {
        Shape { kernel: this.kernel(old.kernel), label: this.text(old.label), ..*old }
    });
    copy_once!(action, actions, |this, reference, old| {
        Action {
            kind: this.text(old.kind),
            api: this.text(old.api),
            name: this.text(old.name),
            graph: this.graph(old.graph),
            ..*old
        }
    });
    copy_once!(graph, graphs, |this, reference, old| Graph {
        shape: old.shape.iter().map(|shape| this.shape(*shape)).collect(),
        argument_set: old.argument_set.iter().map(|set| this.argument_set(*set)).collect(),
    });
    copy_once!(argument_set, argument_set_ends, |this, reference, end| this.arguments(reference, *end));

    /// Copies a set's arguments, and gives their new end.
    fn arguments(&mut self, set: u32, end: u32) -> u32 {
        let from = self.from;
        let start = cell(&from.argument_set_ends, (set as usize).wrapping_sub(2));
        for (row, argument) in (start..end).zip(from.argument_set(set)) {
            let parameter = self.parameter(from.arguments.as_ref().map_or(0, |all| cell(&all.parameter, row as usize)));
            self.to.arguments.get_or_insert_default().push(parameter, &argument);
        }
        self.to.arguments.as_ref().map_or(0, |all| all.parameter.len() as u32)
    }

    fn executions(
        &mut self,
        from: &Executions,
        keep: &mut impl FnMut(Row, bool) -> bool,
        mut copy_rest: impl FnMut(&mut Self, usize),
    ) -> Option<Executions> {
        let is_kept = |row: &usize| keep(Row::Work(from.id[*row]), self.from.outcome(from, *row).open);
        let rows: Vec<_> = (0..from.id.len()).filter(is_kept).collect();
        let mut to = Executions {
            id: rows.iter().map(|row| from.id[*row]).collect(),
            origin: rows.iter().map(|row| self.origin(cell(&from.origin, *row))).collect(),
            outcome: rows.iter().map(|row| self.outcome(cell(&from.outcome, *row))).collect(),
            ..Executions::default()
        };
        for (to, from) in to.time_columns_mut().into_iter().zip(from.time_columns()) {
            *to = rows.iter().map(|row| cell(from, *row)).collect();
        }
        rows.iter().for_each(|row| copy_rest(self, *row));
        (!rows.is_empty()).then_some(to)
    }
}
