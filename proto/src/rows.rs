//! Reads a batch's columns row by row, without allocating.

use crate::v1::*;

/// A column's entry, where the column may be empty.
#[inline]
pub fn cell<T: Copy + Default>(column: &[T], row: usize) -> T {
    column.get(row).copied().unwrap_or_default()
}

/// What a reference points to.
#[inline]
pub fn referred<T>(list: &[T], reference: u32) -> Option<&T> {
    list.get((reference as usize).wrapping_sub(1))
}

/// The five times, in Unix nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub queued: Option<u64>,
    pub submitted: Option<u64>,
    pub started: Option<u64>,
    pub ended: Option<u64>,
    pub completed: Option<u64>,
}

impl Times {
    /// From times in that order, with 0 for unknown. Those out of order become unknown: start and
    /// end are trusted most, and if they contradict each other neither is.
    #[inline]
    pub fn ordered(times: [u64; 5]) -> Self {
        let [queued, submitted, mut started, mut ended, completed] = times.map(|time| (time != 0).then_some(time));
        if started.zip(ended).is_some_and(|(started, ended)| ended < started) {
            (started, ended) = (None, None);
        }
        let not_after =
            |time: Option<u64>, next: Option<u64>| time.filter(|time| next.is_none_or(|next| *time <= next));
        let queued = not_after(queued, started.or(ended));
        let submitted = not_after(submitted, started.or(ended)).filter(|time| Some(*time) >= queued);
        let completed = completed.filter(|time| Some(*time) >= ended.or(started).or(submitted).or(queued));
        Self { queued, submitted, started, ended, completed }
    }

    pub fn to_array(self) -> [Option<u64>; 5] {
        [self.queued, self.submitted, self.started, self.ended, self.completed]
    }

    pub fn duration_ns(self) -> Option<u64> {
        self.ended?.checked_sub(self.started?)
    }
}

impl Outcome {
    /// How many pieces of work its duration stands for.
    #[inline]
    pub fn weight(&self) -> u64 {
        self.timing_weight.map_or(1, u64::from)
    }
}

/// A row of [`Executions`], with its references followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Execution {
    pub id: u64,
    pub origin: Origin,
    pub outcome: Outcome,
    pub times: Times,
}

/// A row of [`Arguments`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Argument<'a> {
    pub parameter: &'a Parameter,
    pub size: Option<u64>,
    pub value: Option<&'a str>,
    pub address: Option<u64>,
    /// The allocation's id, and the offset in it.
    pub allocation: Option<(u64, u64)>,
    pub dynamic_offset: Option<u64>,
}

static NO_EXECUTIONS: Executions = Executions {
    id: Vec::new(),
    origin: Vec::new(),
    outcome: Vec::new(),
    queued_ns: Vec::new(),
    submitted_ns: Vec::new(),
    started_ns: Vec::new(),
    ended_ns: Vec::new(),
    completed_ns: Vec::new(),
};

impl Executions {
    pub fn time_columns(&self) -> [&Vec<u64>; 5] {
        [&self.queued_ns, &self.submitted_ns, &self.started_ns, &self.ended_ns, &self.completed_ns]
    }

    pub fn time_columns_mut(&mut self) -> [&mut Vec<u64>; 5] {
        [&mut self.queued_ns, &mut self.submitted_ns, &mut self.started_ns, &mut self.ended_ns, &mut self.completed_ns]
    }

    #[inline]
    pub fn times(&self, row: usize, epoch_ns: u64) -> Times {
        let absolute = |since_epoch: u64| if since_epoch == 0 { 0 } else { since_epoch.saturating_add(epoch_ns) };
        Times::ordered(self.time_columns().map(|column| absolute(cell(column, row))))
    }
}

impl Arguments {
    /// Appends a row. `parameter` is the reference to the argument's parameter.
    pub fn push(&mut self, parameter: u32, argument: &Argument<'_>) {
        let plus_one = |number: Option<u64>| number.map_or(0, |number| number.saturating_add(1));
        let (allocation_id, allocation_offset) = argument.allocation.unwrap_or_default();
        self.parameter.push(parameter);
        self.size_plus_one.push(plus_one(argument.size));
        self.address.push(argument.address.unwrap_or(0));
        self.allocation_id.push(allocation_id);
        self.allocation_offset.push(allocation_offset);
        self.dynamic_offset_plus_one.push(plus_one(argument.dynamic_offset));
        self.values.push_str(argument.value.unwrap_or_default());
        self.value_end.push(self.values.len() as u32);
    }
}

/// The stretch that entry `index` of a column of ends stands for.
fn stretch(ends: &[u32], index: usize) -> std::ops::Range<usize> {
    cell(ends, index.wrapping_sub(1)) as usize..cell(ends, index) as usize
}

impl Batch {
    pub fn process_id(&self) -> [u8; 16] {
        self.process.as_ref().and_then(|process| process.id.as_slice().try_into().ok()).unwrap_or_default()
    }

    pub fn launch_columns(&self) -> &Executions {
        self.launches.as_ref().and_then(|launches| launches.executions.as_ref()).unwrap_or(&NO_EXECUTIONS)
    }

    pub fn command_columns(&self) -> &Executions {
        self.commands.as_ref().and_then(|commands| commands.executions.as_ref()).unwrap_or(&NO_EXECUTIONS)
    }

    pub fn launch_count(&self) -> usize {
        self.launch_columns().id.len()
    }

    pub fn command_count(&self) -> usize {
        self.command_columns().id.len()
    }

    /// Whether it has no rows of any kind.
    pub fn is_empty(&self) -> bool {
        self.launch_count() + self.command_count() + self.plain_row_count() == 0
    }

    /// A row of [`launch_columns`](Self::launch_columns) or [`command_columns`](Self::command_columns).
    #[inline]
    pub fn execution(&self, columns: &Executions, row: usize) -> Execution {
        Execution {
            id: cell(&columns.id, row),
            origin: referred(&self.origins, cell(&columns.origin, row)).copied().unwrap_or_default(),
            outcome: self.outcome(columns, row),
            times: columns.times(row, self.epoch_ns),
        }
    }

    #[inline]
    pub fn outcome(&self, columns: &Executions, row: usize) -> Outcome {
        referred(&self.outcomes, cell(&columns.outcome, row)).copied().unwrap_or_default()
    }

    /// A launch's references to its shape and its set of arguments.
    #[inline]
    pub fn launch_references(&self, row: usize) -> (u32, u32) {
        self.launches.as_ref().map_or((0, 0), |all| (cell(&all.shape, row), cell(&all.argument_set, row)))
    }

    pub fn shape(&self, launch_row: usize) -> Shape {
        referred(&self.shapes, self.launch_references(launch_row).0).copied().unwrap_or_default()
    }

    pub fn action_reference(&self, command_row: usize) -> u32 {
        self.commands.as_ref().map_or(0, |commands| cell(&commands.action, command_row))
    }

    pub fn action(&self, command_row: usize) -> Action {
        referred(&self.actions, self.action_reference(command_row)).copied().unwrap_or_default()
    }

    /// How many launches a command stands for.
    pub fn node_count(&self, command_row: usize) -> usize {
        referred(&self.graphs, self.action(command_row).graph).map_or(0, |graph| graph.shape.len())
    }

    pub fn text(&self, reference: u32) -> Option<&str> {
        referred(&self.texts, reference).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// The arguments of the set that `reference` points to.
    pub fn argument_set(&self, reference: u32) -> impl Iterator<Item = Argument<'_>> {
        let rows = if reference == 0 { 0..0 } else { stretch(&self.argument_set_ends, reference as usize - 1) };
        rows.filter_map(|row| {
            let columns = self.arguments.as_ref()?;
            let parameter = referred(&self.parameters, cell(&columns.parameter, row))?;
            let (address, allocation_id) = (cell(&columns.address, row), cell(&columns.allocation_id, row));
            Some(Argument {
                parameter,
                size: cell(&columns.size_plus_one, row).checked_sub(1),
                value: columns.values.get(stretch(&columns.value_end, row)).filter(|value| !value.is_empty()),
                address: (address != 0 || parameter.kind == ArgumentKind::Pointer as i32).then_some(address),
                allocation: (allocation_id != 0).then(|| (allocation_id, cell(&columns.allocation_offset, row))),
                dynamic_offset: cell(&columns.dynamic_offset_plus_one, row).checked_sub(1),
            })
        })
    }
}

impl Action {
    /// The kinds of command that move bytes.
    pub const TRANSFERS: [&str; 5] = ["read", "write", "copy", "fill", "map"];
}

impl Process {
    /// The attribute with the id of the user whose process it is.
    pub const OWNER: &str = "process.user.id";
    /// The attribute that is `sampled` if only some of its work is timed.
    pub const TIMING: &str = "launchtrace.timing";
    /// The attribute that is `exact` if the hook puts a mark between any two CUDA launches.
    pub const FAULTS: &str = "launchtrace.faults";

    pub fn samples_timing(&self) -> bool {
        self.attributes.get(Self::TIMING).is_some_and(|timing| timing == "sampled")
    }

    /// Its run's id, which is its own if it names none.
    pub fn effective_run_id(&self) -> &[u8] {
        if self.run_id.is_empty() { &self.id } else { &self.run_id }
    }
}

impl Size {
    pub fn to_array(self) -> [u64; 3] {
        [self.x, self.y, self.z]
    }
}

impl From<[u64; 3]> for Size {
    fn from([x, y, z]: [u64; 3]) -> Self {
        Self { x, y, z }
    }
}

impl Status {
    /// As the tables show it.
    pub fn name(self) -> &'static str {
        ["unfinished", "complete", "failed"][self as usize]
    }
}

impl Timing {
    /// As the tables show it.
    pub fn name(self) -> Option<&'static str> {
        referred(&["device", "pass", "unsupported", "skipped", "lost", "host"], self as u32).copied()
    }
}

impl crate::v1::DeviceSample {
    /// A GPU's activity counters are not valid over a shorter time, so a sample that follows sooner lacks them.
    pub const SHORTEST_ACTIVITY_NS: u64 = 100_000_000;
}

impl ThrottleReason {
    /// As the tables show them, by bit.
    pub const NAMES: [&str; 7] = [
        "power_cap",
        "current_limit",
        "thermal_limit",
        "power_supply_alert",
        "software_range",
        "hardware_range",
        "other",
    ];

    /// The names of those in a sum of reasons.
    pub fn names(sum: u32) -> impl Iterator<Item = &'static str> {
        (0..).zip(Self::NAMES).filter(move |(bit, _)| sum >> bit & 1 == 1).map(|(_, name)| name)
    }

    /// Those names, separated by commas.
    pub fn listed(sum: u32) -> String {
        Vec::from_iter(Self::names(sum)).join(",")
    }
}

impl ArgumentKind {
    /// As the tables show it.
    pub fn name(self) -> Option<&'static str> {
        referred(&["scalar", "buffer", "pointer", "local", "image", "sampler", "struct"], self as u32).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordered_times_never_run_backwards_and_are_never_invented() {
        for code in 0..4u64.pow(5) {
            let given: [u64; 5] = std::array::from_fn(|place| code >> (2 * place) & 3);
            let kept = Times::ordered(given).to_array();
            assert!(kept.iter().flatten().is_sorted(), "{given:?}");
            assert!(kept.iter().zip(given).all(|(kept, given)| kept.is_none_or(|time| time == given && time != 0)));
            if given.iter().filter(|time| **time != 0).is_sorted() {
                assert_eq!(kept.map(|time| time.unwrap_or(0)), given);
            }
        }
    }

    #[test]
    fn equal_times_give_a_zero_duration_and_reversed_ones_none() {
        assert_eq!(Times::ordered([5; 5]).duration_ns(), Some(0));
        assert_eq!(Times::ordered([1, 2, 9, 8, 10]).duration_ns(), None);
        assert_eq!(Times::ordered([1, 7, 3, 8, 0]).to_array(), [Some(1), None, Some(3), Some(8), None]);
    }
}
