//! The tracks of processes, and of their queues and threads. Each is written when it is first used.

use std::collections::hash_map::Entry;
use std::io::Write;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use launchtrace_analysis::columns::Row;
use launchtrace_analysis::text::shortened;
use launchtrace_store::Table;

use super::lanes::Lanes;
use super::packets::Packets;
use super::protos::{ProcessDescriptor, TrackDescriptor};
use crate::Source;

const MAX_NAME_CHARS: usize = 100;
/// Above any that Linux gives.
const FIRST_MADE_UP_PID: i64 = 10_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Queue(Option<i64>),
    Thread(Option<i64>),
    Gaps,
}

#[derive(Default)]
struct Process {
    pid: Option<i64>,
    name: String,
    queue_names: HashMap<Option<i64>, String>,
    track: Option<u64>,
    lanes: HashMap<Place, Lanes>,
    /// Instants come in any order, so they have a lane of their own.
    instants: HashMap<Place, u64>,
}

pub struct Tracks(HashMap<String, Process>);

impl Tracks {
    pub fn read(source: Source<'_>) -> Result<Self> {
        let id = |row: Row<'_>| row.string("process_id").unwrap_or_default();
        let (mut processes, mut pids) = (HashMap::<String, Process>::default(), HashSet::default());
        source.rows(Table::Processes, "process_id pid rank command", |row| {
            let mut name = shortened(row.text("command").unwrap_or("process"), MAX_NAME_CHARS);
            name.extend(row.integer("rank").map(|rank| format!(", rank {rank}")));
            // Perfetto would merge processes with the same pid, as on two hosts or after an exec.
            let real = row.integer("pid");
            let pid = real.filter(|pid| pids.insert(*pid));
            name.extend(real.filter(|_| pid.is_none()).map(|real| format!(", pid {real}")));
            let pid = pid.or(Some(FIRST_MADE_UP_PID + processes.len() as i64));
            processes.insert(id(row), Process { pid, name, ..Process::default() });
            Ok(())
        })?;
        let mut devices = HashMap::default();
        source.rows(Table::Devices, "process_id device_id name", |row| {
            devices.insert((id(row), row.integer("device_id")), row.string("name"));
            Ok(())
        })?;
        source.rows(Table::Queues, "process_id queue_id device_id label", |row| {
            let device = devices.get(&(id(row), row.integer("device_id"))).and_then(Option::as_deref);
            let details = [row.text("label"), device].into_iter().flatten();
            let details = details.map(|detail| format!(", {}", shortened(detail, MAX_NAME_CHARS)));
            processes.entry(id(row)).or_default().queue_names.insert(row.integer("queue_id"), details.collect());
            Ok(())
        })?;
        Ok(Self(processes))
    }

    /// For a slice of `row`'s process. With no end, it keeps its lane for good.
    pub fn for_slice(
        &mut self,
        out: &mut Packets<impl Write>,
        row: Row<'_>,
        place: Place,
        (start_ns, end_ns): (i64, Option<i64>),
    ) -> Result<u64> {
        let Process { track, queue_names, lanes, .. } = self.process(out, row)?;
        let new_track = || out.track(describe(*track, place, queue_names));
        Ok(lanes.entry(place).or_default().place(start_ns, end_ns.unwrap_or(i64::MAX), new_track)?)
    }

    pub fn for_instant(&mut self, out: &mut Packets<impl Write>, row: Row<'_>, place: Place) -> Result<u64> {
        let Process { track, queue_names, instants, .. } = self.process(out, row)?;
        Ok(match instants.entry(place) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(out.track(describe(*track, place, queue_names))?),
        })
    }

    fn process(&mut self, out: &mut Packets<impl Write>, row: Row<'_>) -> Result<&mut Process> {
        let process = row.text("process_id").and_then(|id| self.0.get_mut(id)).context("a row has no process")?;
        if process.track.is_none() {
            let (pid, process_name) = (process.pid.map(|pid| pid as i32), Some(process.name.clone()));
            let described = Some(ProcessDescriptor { pid, process_name });
            process.track = Some(out.track(TrackDescriptor { process: described, ..TrackDescriptor::default() })?);
        }
        Ok(process)
    }
}

fn describe(parent_uuid: Option<u64>, place: Place, queue_names: &HashMap<Option<i64>, String>) -> TrackDescriptor {
    let numbered = |what, id: Option<i64>| id.map_or(format!("unknown {what}"), |id| format!("{what} {id}"));
    let name = match place {
        Place::Queue(id) => numbered("queue", id) + queue_names.get(&id).map_or("", String::as_str),
        Place::Thread(id) => numbered("thread", id),
        Place::Gaps => "not recorded".into(),
    };
    TrackDescriptor { name: Some(name), parent_uuid, ..TrackDescriptor::default() }
}
