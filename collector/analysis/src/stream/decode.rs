//! Reads one part of the store as [`Work`]. It needs no catalog, so parts are read in parallel.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use foldhash::HashMap;
use launchtrace_store::{Result, Scan, Shared, Table};

use super::calls::Calls;
use super::order::Part;
use super::{Class, Work, sorting};
use crate::Window;
use crate::columns::{Row, integer_at, integers, projection};
use crate::name_limit::Load;

const SHAPE: &str = "api kernel kernel_label global_x global_y global_z local_x local_y local_z";
const ACTION: &str = "kind name blocking bytes";
const ORIGIN: &str = "process_id device_id queue_id range_id request trace_id";
const OUTCOME: &str = "status timing error throttled throttle_reasons under_way timing_weight";
const COUNTERS: &str = "tensor_activity memory_activity";

/// A part's rows. Their numbers are still rows of the part's own shared values.
pub struct Decoded {
    pub works: Vec<Work>,
    /// The places in `works`, earliest first.
    pub order: Vec<u32>,
    pub table: Table,
    pub scan: Scan,
    pub shapes_or_actions: Used,
    pub calls: Calls,
    pub origins: Used,
    pub outcomes: Used,
    pub settles_before_ns: Option<i64>,
}

/// Shared values, and what the part's rows did with each.
pub struct Used {
    pub values: RecordBatch,
    /// The keys that a row has, in the order of their first use.
    pub keys: Vec<u32>,
    pub loads: Vec<Option<Load>>,
}

impl Used {
    fn read(scan: &Scan, shared: Shared, columns: SchemaRef) -> Result<Self> {
        let values = scan.read_shared(shared, columns)?;
        Ok(Self { keys: Vec::new(), loads: vec![None; values.num_rows()], values })
    }

    fn note(&mut self, key: u32, work: &Work) {
        let load = self.loads[key as usize].get_or_insert_with(|| {
            self.keys.push(key);
            Load::default()
        });
        load.add(work.launches(), work.duration_ns());
    }

    pub fn row(&self, key: u32) -> Row<'_> {
        Row { batch: &self.values, index: key as usize }
    }
}

/// Some of a table's columns, and after them the keys of shared values.
pub fn with_keys(table: Table, names: &str, shared: &[Shared]) -> SchemaRef {
    let (columns, keys) = (projection(table, names), shared.iter().map(|shared| Arc::new(shared.key())));
    Arc::new(Schema::new(Vec::from_iter(columns.fields().iter().cloned().chain(keys))))
}

pub fn keys(batch: &RecordBatch, shared: Shared) -> &[u32] {
    batch.column_by_name(shared.key().name()).map_or(&[], |keys| keys.as_primitive::<UInt32Type>().values())
}

impl Decoded {
    pub fn read(&Part { ref scan, table, rows, settles_before_ns }: &Part, window: Window) -> Result<Self> {
        let is_launch = table == Table::Launches;
        let (id, what, described) =
            if is_launch { ("launch_id", Shared::Shapes, SHAPE) } else { ("command_id", Shared::Actions, ACTION) };
        let (mut names, mut shared) = (format!("{id} queued_ns started_ns duration_ns"), vec![what]);
        shared.extend([Shared::Origins, Shared::Outcomes]);
        if is_launch {
            names += " replay_id";
            shared.push(Shared::Arguments);
        }
        let counters = if table == Table::Launches { COUNTERS } else { "" };
        let mut decoded = Self {
            works: Vec::with_capacity(if scan.is_of_untimed_nodes() { 0 } else { rows }),
            order: Vec::new(),
            table,
            scan: scan.clone(),
            calls: Calls::read(scan, table, what)?,
            shapes_or_actions: Used::read(scan, what, projection(table, described))?,
            origins: Used::read(scan, Shared::Origins, projection(table, ORIGIN))?,
            outcomes: Used::read(scan, Shared::Outcomes, projection(table, &format!("{OUTCOME} {counters}")))?,
            settles_before_ns,
        };
        let mut merged_nodes = HashMap::default();
        for batch in scan.read(with_keys(table, &names, &shared))? {
            decoded.add(&batch?, id, what, window, &mut merged_nodes)?;
        }
        decoded.order = sorting::order(&decoded.works);
        for work in decoded.order.iter().map(|place| &decoded.works[*place as usize]) {
            decoded.shapes_or_actions.note(work.what, work);
            decoded.origins.note(work.place, work);
            decoded.outcomes.note(work.outcome, work);
        }
        Ok(decoded)
    }

    fn add(
        &mut self,
        batch: &RecordBatch,
        id: &str,
        what: Shared,
        window: Window,
        merged_nodes: &mut HashMap<[u32; 3], usize>,
    ) -> Result<()> {
        let [ids, queued, started, durations] =
            [id, "queued_ns", "started_ns", "duration_ns"].map(|name| integers(batch, name));
        let [whats, origins, outcomes, sets] =
            [what, Shared::Origins, Shared::Outcomes, Shared::Arguments].map(|shared| keys(batch, shared));
        let lists = [(whats, &self.shapes_or_actions), (origins, &self.origins), (outcomes, &self.outcomes)];
        if lists.iter().any(|(keys, used)| keys.iter().max().is_some_and(|key| *key as usize >= used.loads.len())) {
            return Err(ArrowError::ComputeError("a stored row refers to a value that is not there".into()).into());
        }
        let replays = batch.column_by_name("replay_id").map(|_| integers(batch, "replay_id"));
        for row in 0..batch.num_rows() {
            let (queued_ns, started_ns) = (integer_at(queued, row), integer_at(started, row));
            if !window.contains(queued_ns.or(started_ns)) {
                continue;
            }
            let work = Work {
                id: ids.value(row),
                at_ns: started_ns.or(queued_ns).unwrap_or(0).max(0),
                queued_ns: queued_ns.unwrap_or(-1),
                duration_ns: integer_at(durations, row).unwrap_or(-1),
                amount: 1,
                class: match replays {
                    Some(replays) if replays.is_valid(row) => Class::Node,
                    Some(_) => Class::Launch,
                    None => Class::Other,
                },
                what: whats[row],
                place: origins[row],
                outcome: outcomes[row],
                call: 0,
                trace: 0,
                scan: 0,
                argument_set: sets.get(row).copied().unwrap_or(0),
            };
            if work.class == Class::Node && started_ns.is_none() {
                self.merge_node(work, merged_nodes);
            } else {
                self.works.push(work);
            }
        }
        Ok(())
    }

    /// A part of a few megabytes can stand for hundreds of millions of these.
    fn merge_node(&mut self, node: Work, merged_nodes: &mut HashMap<[u32; 3], usize>) {
        let next = self.works.len();
        let Some(merged) =
            self.works.get_mut(*merged_nodes.entry([node.what, node.place, node.outcome]).or_insert(next))
        else {
            return self.works.push(node);
        };
        let is_complete = self.outcomes.row(node.outcome).text("status") == Some("complete");
        let is_later = node.order() > merged.order();
        *merged = Work { amount: merged.amount + 1, ..if is_later == is_complete { node } else { *merged } };
    }
}
