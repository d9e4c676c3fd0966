//! Merges batches into one segment, storing once what their rows repeat.

use std::hash::Hash;

use arrow_array::RecordBatch;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use launchtrace_proto::v1::*;
use launchtrace_proto::{Times, cell, referred};

use super::argument_sets::ArgumentSets;
use super::executions::Chosen;
use super::{BatchEntry, Built, Index, ProcessEntry};
use crate::error::Result;
use crate::rows::{Cell, NULL, Rows, cells};
use crate::schema::File;

/// Which revisions a segment takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Final,
    Open,
}

/// Numbers the distinct values of a kind from 0, as their rows are numbered.
struct Distinct<K>(HashMap<K, u32>);

impl<K> Default for Distinct<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq> Distinct<K> {
    fn number<Q>(&mut self, key: &Q, add_row: impl FnOnce()) -> u32
    where
        K: std::borrow::Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.0.get(key).copied().unwrap_or_else(|| {
            add_row();
            self.0.insert(key.to_owned(), self.0.len() as u32);
            self.0.len() as u32 - 1
        })
    }
}

/// Numbers each entry of a batch's list, after a default one for reference 0.
fn renumber<T: Default>(list: &[T], number: impl FnMut(&T) -> u32) -> Vec<u32> {
    std::iter::once(&T::default()).chain(list).map(number).collect()
}

pub struct SegmentBuilder {
    keeps_open: bool,
    files: Vec<Rows>,
    processes: IndexMap<[u8; 16], ProcessEntry, RandomState>,
    batches: Vec<BatchEntry>,
    texts: Distinct<String>,
    kernels: Distinct<Kernel>,
    shapes: Distinct<Shape>,
    actions: Distinct<Action>,
    contexts: Distinct<TraceContext>,
    origins: Distinct<(u32, Origin)>,
    outcomes: Distinct<Outcome>,
    parameters: Distinct<Parameter>,
    argument_sets: ArgumentSets,
    graphs: Distinct<Vec<(u32, u32)>>,
}

impl SegmentBuilder {
    pub fn new(keep: Keep) -> Self {
        let mut graphs = Distinct::default();
        // Number 0 is the empty one.
        graphs.number(&[][..], || ());
        Self {
            keeps_open: keep == Keep::Open,
            files: File::ALL.iter().map(|file| Rows::new(file.schema())).collect(),
            processes: IndexMap::default(),
            batches: Vec::new(),
            texts: Distinct::default(),
            kernels: Distinct::default(),
            shapes: Distinct::default(),
            actions: Distinct::default(),
            contexts: Distinct::default(),
            origins: Distinct::default(),
            outcomes: Distinct::default(),
            parameters: Distinct::default(),
            argument_sets: ArgumentSets::default(),
            graphs,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn add(&mut self, batch: &Batch) {
        let process = self.add_process(batch);
        let process_id = hex::encode(batch.process_id());
        let before: [usize; File::FACTS] = std::array::from_fn(|file| self.files[file].len());
        let texts = renumber(&batch.texts, |text| self.texts.number(text.as_str(), || ()));
        let origins = self.add_origins(batch, process, &process_id, &texts);
        let outcomes = self.add_outcomes(batch, &texts, |outcome| outcome);
        let (shapes, argument_sets) = (self.add_shapes(batch, &texts), self.add_argument_sets(batch));
        let actions = self.add_actions(batch, &texts);

        let graphs = self.add_graphs(batch, &shapes, &argument_sets);
        let untimed =
            |outcome: Outcome| Outcome { timing: if outcome.open { 0 } else { Timing::Skipped as i32 }, ..outcome };
        let node_outcomes =
            if batch.graphs.is_empty() { Vec::new() } else { self.add_outcomes(batch, &texts, untimed) };

        if let Some(all) = &batch.launches {
            let launches = Chosen::new(batch, batch.launch_columns(), self.keeps_open);
            let replay_of = |origin: &Origin| if origin.replay_id == 0 { NULL } else { origin.replay_id };
            let replays = Vec::from_iter([NULL].into_iter().chain(batch.origins.iter().map(replay_of)));
            let own = vec![
                launches.look_up(&all.shape, &shapes),
                launches.look_up(&all.argument_set, &argument_sets),
                launches.look_up(&launches.columns.origin, &replays),
            ];
            launches.append_to(&mut self.files[File::Launches as usize], &origins, &outcomes, |times| times, own);
        }
        if let Some(all) = &batch.commands {
            let mut commands = Chosen::new(batch, batch.command_columns(), self.keeps_open);
            let own = vec![commands.look_up(&all.action, &actions)];
            commands.append_to(&mut self.files[File::Commands as usize], &origins, &outcomes, |times| times, own);
            let graphs = renumber(&batch.actions, |action| cell(&graphs, action.graph as usize));
            commands.rows.retain(|row| cell(&graphs, cell(&all.action, *row) as usize) != 0);
            let (own, queued) = (vec![commands.look_up(&all.action, &graphs)], |times: Times| Times {
                queued: times.queued,
                ..Times::default()
            });
            commands.append_to(&mut self.files[File::Replays as usize], &origins, &node_outcomes, queued, own);
        }
        self.add_plain_rows(batch, &process_id);
        let rows = (0..File::FACTS).map(|file| (self.files[file].len() - before[file]) as u32).collect();
        let (first_ns, last_ns) = time_span(batch).unwrap_or_default();
        self.batches.push(BatchEntry { process, sequence: batch.sequence, rows, first_ns, last_ns });
    }

    /// Takes out the rows of each file that has gathered `least`. Later ones are numbered on from them.
    pub(super) fn take_rows(&mut self, least: usize) -> impl Iterator<Item = (File, Result<RecordBatch>)> {
        let full = File::ALL.into_iter().zip(&mut self.files).filter(move |(_, rows)| rows.len() >= least);
        full.map(|(file, rows)| (file, std::mem::replace(rows, Rows::new(file.schema())).finish()))
    }

    pub fn finish(self) -> Result<Built> {
        let mut files = HashMap::default();
        for (file, rows) in File::ALL.into_iter().zip(self.files) {
            // Scans read the arguments without asking whether there are any.
            if rows.len() > 0 || matches!(file, File::Arguments | File::Parameters) {
                files.insert(file, rows.finish()?);
            }
        }
        let processes = self.processes.into_values().collect();
        Ok(Built { index: Index { processes, batches: self.batches, ..Index::default() }, files })
    }

    fn add_process(&mut self, batch: &Batch) -> u32 {
        let entry = self.processes.entry(batch.process_id());
        let (number, entry) = (entry.index() as u32, entry.or_default());
        entry.update(ProcessEntry {
            process: batch.process.clone().unwrap_or_default(),
            sequence: batch.sequence,
            devices: batch.devices.clone(),
            queues: batch.queues.clone(),
            gpus: batch.gpus.clone(),
        });
        number
    }

    fn add_origins(&mut self, batch: &Batch, process: u32, process_id: &str, texts: &[u32]) -> Vec<u32> {
        let contexts = renumber(&batch.contexts, |context| self.contexts.number(context, || ()));
        renumber(&batch.origins, |origin| {
            let (trace, links) = (cell(&contexts, origin.trace as usize), cell(texts, origin.links as usize));
            self.origins.number(&(process, Origin { trace, links, replay_id: 0, ..*origin }), || {
                let ([trace_id, span_id], links) = (&trace_ids(batch, origin), batch.text(origin.links));
                let ids = [origin.device_id, origin.queue_id, origin.context_id, origin.thread_id, origin.range_id];
                let [a, b, c, d, e] = ids.map(Cell::non_zero);
                self.files[File::Origins as usize].push(&cells![process_id, a, b, c, d, e, trace_id, span_id, links]);
            })
        })
    }

    fn add_outcomes(&mut self, batch: &Batch, texts: &[u32], adjust: impl Fn(Outcome) -> Outcome) -> Vec<u32> {
        renumber(&batch.outcomes, |outcome| {
            let outcome = adjust(*outcome);
            self.outcomes.number(&Outcome { error: cell(texts, outcome.error as usize), ..outcome }, || {
                let (throttled, reasons) = throttling(outcome.throttle_reasons);
                let row = cells![
                    outcome.timing().name(),
                    outcome.status().name(),
                    batch.text(outcome.error),
                    throttled,
                    &reasons
                ];
                self.files[File::Outcomes as usize].push(&row);
            })
        })
    }

    fn add_graphs(&mut self, batch: &Batch, shapes: &[u32], argument_sets: &[u32]) -> Vec<u32> {
        renumber(&batch.graphs, |graph| {
            let node = |at: usize| {
                (cell(shapes, graph.shape[at] as usize), cell(argument_sets, cell(&graph.argument_set, at) as usize))
            };
            let (nodes, fresh) = (Vec::from_iter((0..graph.shape.len()).map(node)), self.graphs.0.len() as u32);
            self.graphs.number(nodes.as_slice(), || {
                nodes
                    .iter()
                    .for_each(|(shape, set)| self.files[File::Nodes as usize].push(&cells![fresh, *shape, *set]))
            })
        })
    }

    fn add_shapes(&mut self, batch: &Batch, texts: &[u32]) -> Vec<u32> {
        let kernels = renumber(&batch.kernels, |kernel| {
            let row = cells![&kernel.name, &kernel.api, &kernel.backend, &kernel.label, &kernel.source];
            self.kernels.number(kernel, || self.files[File::Kernels as usize].push(&row))
        });
        renumber(&batch.shapes, |shape| {
            let kernel = cell(&kernels, shape.kernel as usize);
            self.shapes.number(&Shape { kernel, label: cell(texts, shape.label as usize), ..*shape }, || {
                let size = |size: Option<Size>| size.map_or([Cell::Null; 3], |size| size.to_array().map(Cell::from));
                let row = [
                    &cells![kernel, Cell::non_zero(shape.dimensions.into()), shape.argument_count][..],
                    &size(shape.global),
                    &size(shape.local),
                    &size(Some(shape.offset.unwrap_or_default())),
                    &cells![
                        Cell::non_zero(shape.node_id),
                        batch.text(shape.label),
                        shape.registers,
                        shape.shared_memory_bytes
                    ],
                    &size(shape.cluster),
                ];
                self.files[File::Shapes as usize].push(&row.concat());
            })
        })
    }

    fn add_actions(&mut self, batch: &Batch, texts: &[u32]) -> Vec<u32> {
        renumber(&batch.actions, |action| {
            let [kind, api, name] = [action.kind, action.api, action.name].map(|text| cell(texts, text as usize));
            self.actions.number(&Action { kind, api, name, graph: 0, ..*action }, || {
                self.files[File::Actions as usize].push(&cells![
                    batch.text(action.api),
                    batch.text(action.kind),
                    batch.text(action.name),
                    action.bytes,
                    action.blocking,
                    Cell::non_zero(action.source_allocation_id),
                    action.source_offset,
                    Cell::non_zero(action.destination_allocation_id),
                    action.destination_offset,
                ]);
            })
        })
    }

    fn add_argument_sets(&mut self, batch: &Batch) -> Vec<u32> {
        let parameters = renumber(&batch.parameters, |parameter| {
            let Parameter { position, member, name, type_name, group, binding, .. } = parameter;
            let row = cells![*position, *member, name, type_name, *group, *binding, parameter.kind().name()];
            self.parameters.number(parameter, || self.files[File::Parameters as usize].push(&row))
        });
        self.argument_sets.add(batch, &parameters, &mut self.files[File::Arguments as usize])
    }

    fn add_plain_rows(&mut self, batch: &Batch, process_id: &str) {
        let known = Cell::non_zero;
        for row in batch.allocations.iter().filter(|row| row.open == self.keeps_open) {
            let (kind, label) = (batch.text(row.kind), batch.text(row.label));
            let [a, b, c, d] = [row.allocated_ns, row.freed_ns, row.address, row.device_id].map(known);
            self.files[File::Allocations as usize].push(&cells![process_id, row.id, row.size, kind, label, a, b, c, d]);
        }
        for row in batch.ranges.iter().filter(|row| row.open == self.keeps_open) {
            let origin = referred(&batch.origins, row.origin).copied().unwrap_or_default();
            let (name, [trace_id, span_id]) = (batch.text(row.name), &trace_ids(batch, &origin));
            let [a, b, c, d] = [origin.range_id, row.started_ns, row.ended_ns, origin.thread_id].map(known);
            self.files[File::Ranges as usize].push(&cells![process_id, row.id, name, a, b, c, d, trace_id, span_id]);
        }
        for row in &batch.dependencies {
            self.files[File::Dependencies as usize].push(&cells![process_id, known(row.id), known(row.waits_for_id)]);
        }
        let host = batch.process.as_ref().map(|process| &process.host);
        for row in &batch.samples {
            let (throttled, reasons) = throttling(row.throttle_reasons);
            self.files[File::Samples as usize].push(&cells![
                &row.gpu_id,
                host,
                row.sampled_ns,
                throttled,
                &reasons,
                row.power_watts,
                row.power_limit_watts,
                row.power_limit_min_watts,
                row.power_limit_max_watts,
                row.clock_hz,
                row.memory_clock_hz,
                row.temperature_celsius,
                row.utilization,
                row.fan_speed_ratio,
                row.fan_speed_rpm,
                row.memory_free_bytes,
            ]);
        }
        for row in &batch.gaps {
            let (started, ended) = (known(row.started_ns), known(row.ended_ns));
            self.files[File::Gaps as usize].push(&cells![
                process_id,
                started,
                ended,
                &row.reason,
                &row.what,
                row.count
            ]);
        }
    }
}

/// The columns `throttled` and `throttle_reasons`.
fn throttling(reasons: Option<u32>) -> (Option<bool>, String) {
    (reasons.map(|sum| sum != 0), ThrottleReason::listed(reasons.unwrap_or(0)))
}

/// From the first queueing or sample to the last end or sample.
fn time_span(batch: &Batch) -> Option<(u64, u64)> {
    let columns =
        [batch.launch_columns(), batch.command_columns()].map(|columns| [&columns.queued_ns, &columns.ended_ns]);
    let work = columns.into_iter().flatten().flatten().filter(|time| **time != 0).map(|time| time + batch.epoch_ns);
    let times = work.chain(batch.samples.iter().map(|sample| sample.sampled_ns));
    times.map(|time| (time, time)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The trace's id and the parent span's, in hex; empty without a context.
fn trace_ids(batch: &Batch, origin: &Origin) -> [String; 2] {
    referred(&batch.contexts, origin.trace)
        .map(|context| [hex::encode(&context.trace_id), hex::encode(&context.span_id)])
        .unwrap_or_default()
}
