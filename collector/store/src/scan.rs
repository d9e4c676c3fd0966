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

/// The most rows of `arguments` in one batch.
const ARGUMENT_ROWS: usize = 8192;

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
            Part::Stored { table: Table::Arguments, source, rows, .. } => read_arguments(source, rows, wanted),
            Part::Stored { file, source, rows, .. } => {
                let plan = Plan::new(source, *file, names(&wanted))?;
                let batches = source.read(*file, &plan.stored, Some(rows))?;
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

/// Gives each launch the rows of its set of arguments.
fn read_arguments(source: &Source, rows: &[Range<usize>], wanted: SchemaRef) -> Result<Batches> {
    let (of_launch, of_argument): (Vec<_>, Vec<_>) =
        names(&wanted).partition(|name| matches!(*name, "process_id" | "launch_id"));
    let launch_plan = Arc::new(Plan::new(source, File::Launches, of_launch.into_iter().chain(["argument_set"]))?);
    let argument_names: Vec<_> = std::iter::once("argument_set").chain(of_argument).collect();
    let arguments = read_whole(source, File::Arguments, &argument_names)?;
    let arguments = RecordBatch::try_from_iter(argument_names.into_iter().zip(arguments))?;
    let sets = numbers::<UInt32Type>(&arguments, "argument_set")?;
    let ends = sets.values().chunk_by(|a, b| a == b).scan(0, |end, set| {
        *end += set.len() as u32;
        Some(*end)
    });
    // Set 0 is the empty one.
    let starts: Arc<[u32]> = [0, 0].into_iter().chain(ends).collect();

    let launches = source.read(File::Launches, &launch_plan.stored, Some(rows))?;
    Ok(Box::new(launches.flat_map(move |launches| -> Batches {
        let read = launches.and_then(|launches| Ok((numbers::<UInt32Type>(&launches, "argument_set")?, launches)));
        let (sets, launches) = match read {
            Ok(read) => read,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let (plan, starts, arguments, wanted) =
            (launch_plan.clone(), starts.clone(), arguments.clone(), wanted.clone());
        let mut pairs = (0..sets.len()).flat_map(move |launch| {
            let set = sets.value(launch) as usize;
            starts.get(set..set + 2).map_or(0..0, |ends| ends[0]..ends[1]).map(move |row| (launch as u32, row))
        });
        Box::new(std::iter::from_fn(move || {
            let (launch_rows, argument_rows): (Vec<_>, Vec<_>) = pairs.by_ref().take(ARGUMENT_ROWS).unzip();
            let (launch_rows, argument_rows) = (UInt32Array::from(launch_rows), UInt32Array::from(argument_rows));
            (!launch_rows.is_empty()).then(|| {
                assemble(&wanted, launch_rows.len(), |name| match arguments.column_by_name(name) {
                    Some(values) => follow(values, &argument_rows),
                    None => follow(&plan.column(&launches, name)?, &launch_rows),
                })
            })
        }))
    })))
}
