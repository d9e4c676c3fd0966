//! The store as it is at one moment: all writers' segments and logs, with each key counted once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use foldhash::{HashMap, HashSet};
use launchtrace_proto::v1::{Device, Process, Queue};
use launchtrace_proto::{Row, cell};

use crate::error::{Error, Result};
use crate::layout::{Root, WriterDir};
use crate::log::LogReader;
use crate::open_rows::OpenRows;
use crate::rows::{Cell, Rows, cells};
use crate::scan::{Part, Scan};
use crate::schema::{File, Table};
use crate::segment::{Index, Keep, SegmentBuilder, Source};

type ProcessId = [u8; 16];

#[derive(Default)]
struct Known {
    process: Process,
    sequence: u64,
    devices: BTreeMap<u64, Device>,
    queues: BTreeMap<u64, Queue>,
    sequences: HashSet<u64>,
    writer: Option<usize>,
    /// Its batches went to several writers, or came twice, so no writer knows which rows are still open.
    is_scattered: bool,
}

/// A segment, and for each of its files the rows that count, by process.
struct Segment {
    source: Source,
    rows: [Vec<(ProcessId, Range<usize>)>; File::FACTS],
}

pub struct Snapshot {
    processes: HashMap<ProcessId, Known>,
    segments: Vec<Segment>,
    _files_held: std::fs::File,
}

impl Snapshot {
    pub fn open(store: &Path) -> Result<Self> {
        let root = Root::open(store)?;
        let mut snapshot =
            Self { processes: HashMap::default(), segments: Vec::new(), _files_held: root.hold_files()? };
        let mut open = OpenRows::default();
        for (writer, dir) in root.writers()?.iter().enumerate() {
            snapshot.add_writer(writer, dir)?.into_batches().iter().for_each(|batch| open.absorb(batch));
        }
        snapshot.close_scattered_rows(&mut open)?;
        let mut still_open = SegmentBuilder::new(Keep::Open);
        open.into_batches().iter().for_each(|batch| still_open.add(batch));
        if !still_open.is_empty() {
            let (index, source) = still_open.finish()?.into_parts();
            snapshot.segments.push(Segment::new(&index, source, |_, _| true));
        }
        Ok(snapshot)
    }

    fn add_writer(&mut self, writer: usize, dir: &WriterDir) -> Result<OpenRows> {
        let (manifest, mut open) = (dir.manifest()?, OpenRows::default());
        manifest.open.iter().for_each(|batch| open.absorb(batch));
        for number in manifest.segments {
            self.add_segment(writer, Source::open(dir.segment(number))?);
        }
        for number in dir.logs()?.into_iter().filter(|number| *number >= manifest.next_log) {
            let (mut log, mut segment) = (LogReader::open(&dir.log(number), 0)?, SegmentBuilder::new(Keep::Final));
            while let Some(batch) = log.next_batch()? {
                open.absorb(&batch);
                segment.add(&batch);
            }
            self.add_segment(writer, segment.finish()?.into_parts());
        }
        Ok(open)
    }

    fn add_segment(&mut self, writer: usize, (index, source): (Index, Source)) {
        self.segments.push(Segment::new(&index, source, |process, sequence| {
            let known = self.processes.entry(process).or_default();
            let is_first = known.sequences.insert(sequence);
            known.is_scattered |= !is_first || *known.writer.get_or_insert(writer) != writer;
            is_first
        }));
        for entry in index.processes {
            let known = self.processes.entry(id_of(&entry.process)).or_default();
            known.devices.extend(entry.devices.into_iter().map(|device| (device.id, device)));
            known.queues.extend(entry.queues.into_iter().map(|queue| (queue.id, queue)));
            if entry.sequence >= known.sequence {
                (known.process, known.sequence) = (entry.process, entry.sequence);
            }
        }
    }

    /// After a failover, a row that is open at one writer may be final at another.
    fn close_scattered_rows(&self, open: &mut OpenRows) -> Result<()> {
        let revisable = [
            (Table::Launches, Row::Work as fn(u64) -> Row),
            (Table::Commands, Row::Work),
            (Table::Allocations, Row::Allocation),
            (Table::Ranges, Row::Range),
        ];
        let scattered = self.processes.iter().filter(|(id, known)| known.is_scattered && open.has(id));
        for id in scattered.map(|(id, _)| *id).collect::<Vec<_>>() {
            for (table, row) in revisable {
                let key = Arc::new(table.schema().project(&[1])?);
                for scan in self.stored_scans(table, |process| *process == id) {
                    for rows in scan.read(key.clone())? {
                        let rows = rows?;
                        let keys = rows.column(0).as_primitive::<Int64Type>().values();
                        keys.iter().for_each(|key| open.close(&id, row(*key as u64)));
                    }
                }
            }
        }
        Ok(())
    }

    /// Narrows it to one run, named by its id, its name, or `latest`. Of several with the name, the latest.
    pub fn keep_run(&mut self, run: &str) -> Result<()> {
        let is_named =
            |id: &[u8], name: &str| run == "latest" || run == name || run.eq_ignore_ascii_case(&hex::encode(id));
        let runs = self.runs().into_iter().filter(|(id, (name, _))| is_named(id, name));
        let id = runs.max_by_key(|(_, (_, started))| *started).ok_or_else(|| Error::NoSuchRun(run.into()))?.0.to_vec();
        self.processes.retain(|_, known| known.process.effective_run_id() == id);
        Ok(())
    }

    /// Each run's name and start.
    fn runs(&self) -> BTreeMap<&[u8], (&str, Option<u64>)> {
        let mut runs = BTreeMap::new();
        for Known { process, .. } in self.processes.values() {
            let (name, started): &mut (&str, Option<u64>) = runs.entry(process.effective_run_id()).or_default();
            *name = process.run_name.as_str().max(name);
            *started = started.iter().copied().chain(Some(process.started_ns).filter(|time| *time != 0)).min();
        }
        runs
    }

    /// The parts of a table. They can be read for as long as the snapshot lives.
    pub fn scans(&self, table: Table) -> Result<Vec<Scan>> {
        Ok(match table.files() {
            [_, ..] => self.stored_scans(table, |process| self.processes.contains_key(process)),
            [] => vec![Scan(Part::Ready(self.described(table).finish()?))],
        })
    }

    fn stored_scans(&self, table: Table, is_wanted: impl Fn(&ProcessId) -> bool) -> Vec<Scan> {
        let scan = |segment: &Segment, file: File| {
            let mut rows = Vec::<Range<usize>>::new();
            for (_, next) in segment.rows[file as usize].iter().filter(|(process, _)| is_wanted(process)) {
                match rows.last_mut() {
                    Some(last) if last.end == next.start => last.end = next.end,
                    _ => rows.push(next.clone()),
                }
            }
            (!rows.is_empty()).then(|| Scan(Part::Stored { table, file, source: segment.source.clone(), rows }))
        };
        self.segments.iter().flat_map(|segment| table.files().iter().filter_map(|file| scan(segment, *file))).collect()
    }

    /// A table that the segments' indexes hold.
    fn described(&self, table: Table) -> Rows {
        let (mut rows, known) = (Rows::new(table.schema()), Cell::non_zero);
        if table == Table::Runs {
            self.runs()
                .into_iter()
                .for_each(|(id, (name, started))| rows.push(&cells![&hex::encode(id), name, started]));
            return rows;
        }
        let mut processes: Vec<_> = self.processes.values().collect();
        processes.sort_by_key(|known| (known.process.started_ns, &known.process.id));
        for Known { process, devices, queues, .. } in processes {
            let id = &hex::encode(&process.id);
            match table {
                Table::Queues => queues.values().for_each(|queue| {
                    let (device, context) = (known(queue.device_id), known(queue.context_id));
                    rows.push(&cells![id, queue.id, &queue.api, device, context, queue.in_order, &queue.label]);
                }),
                Table::Devices => devices.values().for_each(|device| {
                    let Device { api, name, vendor, driver, pci_address, compute_units, memory_bytes, .. } = device;
                    let (uuid, units, memory) = (&hex::encode(&device.uuid), *compute_units, *memory_bytes);
                    rows.push(&cells![id, device.id, api, name, vendor, driver, uuid, pci_address, units, memory]);
                }),
                _ => rows.push(&cells![
                    id,
                    &hex::encode(process.effective_run_id()),
                    &hex::encode(&process.parent_id),
                    process.pid,
                    process.rank,
                    &process.command.join(" "),
                    &process.host,
                    &process.service,
                    &serde_json::json!(process.attributes).to_string(),
                    known(process.started_ns),
                    process.ended,
                    known(process.ended_ns),
                    process.exit_code,
                    process.exit_signal,
                ]),
            }
        }
        rows
    }
}

fn id_of(process: &Process) -> ProcessId {
    process.id.as_slice().try_into().unwrap_or_default()
}

impl Segment {
    fn new(index: &Index, source: Source, mut counts: impl FnMut(ProcessId, u64) -> bool) -> Self {
        let (mut segment, mut ends) = (Self { source, rows: Default::default() }, [0; File::FACTS]);
        for batch in &index.batches {
            let process = index.processes.get(batch.process as usize).map(|entry| id_of(&entry.process));
            let process = process.filter(|process| counts(*process, batch.sequence));
            for (file, end) in ends.iter_mut().enumerate() {
                let rows = *end..*end + cell(&batch.rows, file) as usize;
                *end = rows.end;
                segment.rows[file].extend(process.filter(|_| !rows.is_empty()).map(|process| (process, rows)));
            }
        }
        segment
    }
}
