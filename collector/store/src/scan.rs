//! Reads a public table out of one segment, and only the columns that are asked for.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow_schema::{ArrowError, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::take::take;
use foldhash::HashMap;

use crate::error::Result;
use crate::schema::{File, STORED_TIMES, Table};
use crate::segment::{Batches, Source};

/// The most rows in a batch that is expanded from groups.
const EXPANDED_ROWS: usize = 8192;

/// A part of a table, which can be read on any thread.
#[derive(Clone)]
pub struct Scan(pub(crate) Part);

#[derive(Clone)]
pub(crate) enum Part {
    Ready(RecordBatch),
    Stored { table: Table, file: File, source: Source, rows: Vec<Range<usize>> },
}

impl Scan {
    /// Reads the columns of `wanted`, which must be some of the table's.
    pub fn read(&self, wanted: SchemaRef) -> Result<Batches> {
        match &self.0 {
            Part::Ready(rows) => {
                Ok(Box::new(std::iter::once(assemble(&wanted, rows.num_rows(), |name| column(rows, name)))))
            }
            Part::Stored { table: Table::Arguments, file, source, rows } => read_arguments(source, *file, rows, wanted),
            Part::Stored { file, source, rows, .. } => {
                let (plan, batches) = read_facts(source, *file, rows, names(&wanted))?;
                Ok(Box::new(batches.map(move |stored| {
                    let stored = stored?;
                    assemble(&wanted, stored.num_rows(), |name| plan.column(&stored, name))
                })))
            }
        }
    }
}

fn names(schema: &SchemaRef) -> impl Iterator<Item = &str> {
    schema.fields().iter().map(|field| field.name().as_str())
}

fn column(rows: &RecordBatch, name: &str) -> Result<ArrayRef> {
    Ok(rows.column(rows.schema_ref().index_of(name)?).clone())
}

fn numbers<T: arrow_array::ArrowPrimitiveType>(
    rows: &RecordBatch,
    name: &str,
) -> Result<arrow_array::PrimitiveArray<T>> {
    let wrong_type = || ArrowError::SchemaError(format!("the stored column {name} has the wrong type"));
    Ok(column(rows, name)?.as_primitive_opt().ok_or_else(wrong_type)?.clone())
}

fn follow(values: &ArrayRef, references: &UInt32Array) -> Result<ArrayRef> {
    Ok(take(values, references, Some(arrow_select::take::TakeOptions { check_bounds: true }))?)
}

fn assemble(schema: &SchemaRef, rows: usize, column: impl FnMut(&str) -> Result<ArrayRef>) -> Result<RecordBatch> {
    let columns = names(schema).map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// How to get some columns from a file's rows.
struct Plan {
    /// The file's own columns that it takes.
    stored: Vec<String>,
    /// For a column of another file: the column that refers there, and the value for each reference.
    referred: HashMap<String, (String, ArrayRef)>,
}

impl Plan {
    fn new<'a>(source: &Source, file: File, wanted: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut plan = Self { stored: Vec::new(), referred: HashMap::default() };
        let mut by_file: HashMap<File, Vec<&str>> = HashMap::default();
        for name in wanted {
            match file.route_to(name).map(|route| route.first().copied()) {
                Some(Some(next)) => by_file.entry(next).or_default().push(name),
                Some(None) => plan.stored.push(name.into()),
                None => plan.stored.extend(STORED_TIMES.split_whitespace().map(String::from)),
            }
        }
        for (next, wanted) in by_file {
            plan.stored.push(next.name());
            for (name, values) in wanted.iter().zip(read_whole(source, next, &wanted)?) {
                plan.referred.insert(name.to_string(), (next.name(), values));
            }
        }
        Ok(plan)
    }

    fn column(&self, stored: &RecordBatch, name: &str) -> Result<ArrayRef> {
        match self.referred.get(name) {
            Some((reference, values)) => follow(values, &numbers::<UInt32Type>(stored, reference)?),
            None if stored.schema_ref().index_of(name).is_ok() => column(stored, name),
            None => Ok(Arc::new(absolute_time(stored, name)?)),
        }
    }
}

fn read_whole(source: &Source, file: File, wanted: &[&str]) -> Result<Vec<ArrayRef>> {
    let plan = Plan::new(source, file, wanted.iter().copied())?;
    let batches = source.read(file, &plan.stored, None)?.collect::<Result<Vec<_>>>()?;
    let stored = concat_batches(&batches.first().map_or_else(|| file.schema(), RecordBatch::schema), &batches)?;
    wanted.iter().map(|name| plan.column(&stored, name)).collect()
}

/// One of the five times, from [`STORED_TIMES`].
fn absolute_time(stored: &RecordBatch, name: &str) -> Result<Int64Array> {
    let get = |name: &str| numbers::<Int64Type>(stored, name);
    let combine = |a: Int64Array, b: Int64Array, with: fn(Option<i64>, Option<i64>) -> Option<i64>| -> Int64Array {
        a.iter().zip(&b).map(|(a, b)| with(a, b)).collect()
    };
    let sum = |a, b| combine(a, b, |a, b| a?.checked_add(b?));
    let either = |a, b| combine(a, b, Option::or);
    let (anchor, since) = (get("anchor_ns")?, get(&format!("to_{name}"))?);
    Ok(match name {
        "ended_ns" => sum(anchor, either(since, sum(get("to_started_ns")?, get("duration_ns")?))),
        "completed_ns" => sum(either(absolute_time(stored, "ended_ns")?, anchor), since),
        _ => sum(anchor, since),
    })
}

/// The stored columns that `wanted` needs, with replays turned into their nodes' launches.
fn read_facts<'a>(
    source: &Source,
    file: File,
    rows: &[Range<usize>],
    wanted: impl IntoIterator<Item = &'a str>,
) -> Result<(Plan, Batches)> {
    if file != File::Replays {
        let plan = Plan::new(source, file, wanted)?;
        return source.read(file, &plan.stored, Some(rows)).map(|batches| (plan, batches));
    }
    let (plan, launches) = (Plan::new(source, File::Launches, wanted)?, File::Launches.schema());
    let is_needed = |at: &usize| plan.stored.contains(launches.field(*at).name());
    let stored = Arc::new(launches.project(&Vec::from_iter((0..launches.fields().len()).filter(is_needed)))?);
    let nodes = Groups::read(source, File::Nodes, "graph", vec!["shapes", "argument_set"])?;
    let replays = source.read(file, &Vec::from_iter(names(&file.schema()).map(String::from)), Some(rows))?;
    let batches = nodes.expand(replays, stored, |name, replays, replay_rows, places| {
        if name != "launch_id" {
            return follow(&column(replays, name)?, replay_rows);
        }
        let ids = numbers::<Int64Type>(replays, "replay_id")?;
        let id = |(row, place): (&u32, &u32)| ids.value(*row as usize) + 1 + i64::from(*place);
        Ok(Arc::new(Int64Array::from_iter_values(replay_rows.values().iter().zip(places).map(id))))
    });
    Ok((plan, batches))
}

/// Gives each launch the rows of its set of arguments.
fn read_arguments(source: &Source, file: File, rows: &[Range<usize>], wanted: SchemaRef) -> Result<Batches> {
    let (of_launch, of_argument): (Vec<_>, Vec<_>) =
        names(&wanted).partition(|name| matches!(*name, "process_id" | "launch_id"));
    let (plan, launches) = read_facts(source, file, rows, of_launch.into_iter().chain(["argument_set"]))?;
    let sets = Groups::read(source, File::Arguments, "argument_set", of_argument)?;
    Ok(sets.expand(launches, wanted, move |name, launches, launch_rows, _| {
        follow(&plan.column(launches, name)?, launch_rows)
    }))
}

/// A file whose rows form numbered groups, such as sets of arguments.
struct Groups {
    /// The column with the group's number, here and in the rows that refer to one.
    key: &'static str,
    members: RecordBatch,
    starts: Arc<[u32]>,
}

impl Groups {
    fn read(source: &Source, file: File, key: &'static str, mut columns: Vec<&str>) -> Result<Self> {
        columns.push(key);
        let members = RecordBatch::try_from_iter(columns.iter().zip(read_whole(source, file, &columns)?))?;
        let numbers = numbers::<UInt32Type>(&members, key)?;
        let ends = numbers.values().chunk_by(|a, b| a == b).scan(0, |end, group| {
            *end += group.len() as u32;
            Some(*end)
        });
        // Group 0 is the empty one.
        Ok(Self { key, starts: [0, 0].into_iter().chain(ends).collect(), members })
    }

    /// Gives a row for each member of each owner's group. A column that members lack comes from
    /// `of_owner`, given the owners, each row's owner, and each row's place in its group.
    fn expand(
        self,
        owners: Batches,
        wanted: SchemaRef,
        of_owner: impl Fn(&str, &RecordBatch, &UInt32Array, &[u32]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Batches {
        let shared = Arc::new((self, wanted, of_owner));
        Box::new(owners.flat_map(move |owners| -> Batches {
            let (shared, starts) = (shared.clone(), shared.0.starts.clone());
            let (groups, owners) = match owners.and_then(|rows| Ok((numbers::<UInt32Type>(&rows, shared.0.key)?, rows)))
            {
                Ok(read) => read,
                Err(error) => return Box::new(std::iter::once(Err(error))),
            };
            let mut rows = (0..groups.len()).flat_map(move |owner| {
                let group = groups.value(owner) as usize;
                let members = starts.get(group..group + 2).map_or(0..0, |ends| ends[0]..ends[1]);
                members.zip(0..).map(move |(member, place)| (owner as u32, member, place))
            });
            Box::new(std::iter::from_fn(move || {
                let (owner_rows, member_rows, places): (Vec<u32>, Vec<u32>, Vec<u32>) =
                    rows.by_ref().take(EXPANDED_ROWS).collect();
                let (owner_rows, member_rows) = (UInt32Array::from(owner_rows), UInt32Array::from(member_rows));
                let (groups, wanted, of_owner) = &*shared;
                (!places.is_empty()).then(|| {
                    assemble(wanted, places.len(), |name| match groups.members.column_by_name(name) {
                        Some(values) => follow(values, &member_rows),
                        None => of_owner(name, &owners, &owner_rows, &places),
                    })
                })
            }))
        }))
    }
}
