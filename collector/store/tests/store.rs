//! Whatever way batches reach a store, its tables show each key once, as last revised.

use std::collections::BTreeMap;
use std::path::Path;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use launchtrace_proto::Times;
use launchtrace_proto::v1::*;
use launchtrace_store::{Retention, Snapshot, Table, Tail, Writer};

/// Some integer columns of a table, sorted.
fn read(snapshot: &Snapshot, table: Table, columns: &[&str]) -> Vec<Vec<Option<u64>>> {
    let schema = table.schema();
    let wanted =
        schema.project(&columns.iter().map(|name| schema.index_of(name).unwrap()).collect::<Vec<_>>()).unwrap();
    let mut rows = Vec::new();
    for batch in snapshot.scans(table).unwrap().iter().flat_map(|scan| scan.read(wanted.clone().into()).unwrap()) {
        let batch = batch.unwrap();
        let cell = |column: &dyn Array, row| {
            column.is_valid(row).then(|| column.as_primitive::<Int64Type>().value(row) as u64)
        };
        rows.extend(
            (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| cell(column, row)).collect::<Vec<_>>()),
        );
    }
    rows.sort();
    rows
}

fn launch_ids(store: &Path) -> Vec<u64> {
    read(&Snapshot::open(store).unwrap(), Table::Launches, &["launch_id"]).concat().into_iter().flatten().collect()
}

/// Launch `id` has `id % 3` arguments of size `id % 5`, and a global size of `id % 7`.
fn batch(process: u8, sequence: u64, rows: &[(u64, bool, [u64; 5])]) -> Batch {
    let (mut launches, mut columns, mut arguments) = (Launches::default(), Executions::default(), Arguments::default());
    let mut argument_set_ends = Vec::new();
    for (id, is_open, times) in rows {
        columns.id.push(*id);
        columns.outcome.push(1 + u32::from(*is_open));
        columns.time_columns_mut().into_iter().zip(times).for_each(|(column, time)| column.push(*time));
        arguments.parameter.extend(1..=(id % 3) as u32);
        arguments.size_plus_one.resize(arguments.parameter.len(), id % 5 + 1);
        argument_set_ends.push(arguments.parameter.len() as u32);
        launches.argument_set.push(argument_set_ends.len() as u32);
        launches.shape.push(1 + (id % 7) as u32);
    }
    let batch = Batch {
        process: Some(Process { id: vec![process; 16], started_ns: process.into(), ..Process::default() }),
        sequence,
        launches: Some(Launches { executions: Some(columns), ..launches }),
        shapes: (0..7).map(|x| Shape { global: Some([x, 1, 1].into()), ..Shape::default() }).collect(),
        outcomes: [false, true].map(|open| Outcome { open, ..Outcome::default() }).into(),
        parameters: (0..2).map(|position| Parameter { position, ..Parameter::default() }).collect(),
        arguments: Some(arguments),
        argument_set_ends,
        ..Batch::default()
    };
    batch.check().unwrap();
    batch
}

fn final_rows(process: u8, sequence: u64, ids: &[u64]) -> Batch {
    batch(process, sequence, &ids.iter().map(|id| (*id, false, [1; 5])).collect::<Vec<_>>())
}

fn flush(writer: &mut Writer) {
    writer.flusher().flush_before(writer.seal()).unwrap()
}

#[test]
fn resends_failovers_flushes_merges_and_restarts_change_no_row() {
    let mut merged = 0;
    for seed in 0..8 {
        let (mut rng, store) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let open_writer = || Writer::open(store.path(), None).unwrap();
        let mut writers = vec![open_writer(), open_writer()];
        let (mut expected, mut open, mut next_id) = (BTreeMap::new(), [Vec::new(), Vec::new()], 0);
        for sequence in 1..=48 {
            let process = rng.usize(..2);
            let mut ids: Vec<u64> = open[process].extract_if(.., |_| rng.bool()).collect();
            ids.extend((0..rng.u64(..5)).map(|_| (next_id += 1, next_id).1));
            let rows: Vec<_> = ids.iter().map(|id| (*id, rng.bool(), std::array::from_fn(|_| rng.u64(..6)))).collect();
            open[process].extend(rows.iter().filter(|row| row.1).map(|row| row.0));
            expected.extend(rows.iter().map(|(id, _, times)| (*id, Times::ordered(*times))));
            for _ in 0..rng.usize(1..=2) {
                // Half of the seeds keep to one writer, which then has to settle rows by itself.
                let chosen = if seed % 2 == 0 { 0 } else { rng.usize(..2) };
                writers[chosen].commit([&batch(process as u8 + 1, sequence, &rows)]).unwrap();
                match rng.u8(..8) {
                    0 | 2 | 3 => flush(&mut writers[chosen]),
                    4 => merged += writers[chosen].flusher().tend(Retention::default()).unwrap().merged_segments,
                    1 => {
                        drop(writers.remove(chosen));
                        writers.insert(chosen, open_writer());
                    }
                    _ => {}
                }
            }
            if sequence % 12 != 0 {
                continue;
            }
            let snapshot = Snapshot::open(store.path()).unwrap();
            let columns = [
                "launch_id",
                "global_x",
                "duration_ns",
                "queued_ns",
                "submitted_ns",
                "started_ns",
                "ended_ns",
                "completed_ns",
            ];
            let launch = |(id, times): (&u64, &Times)| {
                [&[Some(*id), Some(id % 7), times.duration_ns()][..], &times.to_array()].concat()
            };
            assert_eq!(
                read(&snapshot, Table::Launches, &columns),
                Vec::from_iter(expected.iter().map(launch)),
                "seed {seed}"
            );
            let arguments =
                expected.keys().flat_map(|id| (0..id % 3).map(move |at| vec![Some(*id), Some(at), Some(id % 5)]));
            assert_eq!(
                read(&snapshot, Table::Arguments, &["launch_id", "position", "size"]),
                Vec::from_iter(arguments)
            );
        }
    }
    assert!(merged > 50, "{merged}");
}

#[test]
fn a_log_torn_at_any_byte_keeps_its_whole_batches() {
    let store = tempfile::tempdir().unwrap();
    let log = store.path().join("writers/0/0.log");
    let mut writer = Writer::open(store.path(), None).unwrap();
    writer.commit([&final_rows(1, 1, &[1, 2])]).unwrap();
    let first_end = log.metadata().unwrap().len() as usize;
    writer.commit([&final_rows(1, 2, &[3])]).unwrap();
    drop(writer);
    let bytes = std::fs::read(&log).unwrap();
    for end in (0..bytes.len()).step_by(7) {
        std::fs::write(&log, &bytes[..end]).unwrap();
        assert_eq!(launch_ids(store.path()), if end < first_end { &[][..] } else { &[1, 2] });
    }
    Writer::open(store.path(), None).unwrap().commit([&final_rows(1, 2, &[3])]).unwrap();
    assert_eq!(launch_ids(store.path()), [1, 2, 3]);
}

#[test]
fn a_log_is_kept_until_it_is_forwarded_to_its_own_destination() {
    let store = tempfile::tempdir().unwrap();
    let open = |destination: &str| Writer::open(store.path(), Some(destination.into())).unwrap();
    open("a").commit([&final_rows(1, 1, &[1]), &final_rows(1, 2, &[2])]).unwrap();
    assert!(open("b").backlog("b").claim().unwrap().is_none());

    let backlog = open("a").backlog("a");
    let mut cursor = backlog.claim().unwrap().unwrap();
    assert!(backlog.claim().unwrap().is_none());
    assert_eq!(cursor.next_batch().unwrap().unwrap().sequence, 1);
    cursor.commit().unwrap();
    drop(cursor);
    let mut cursor = backlog.claim().unwrap().unwrap();
    assert_eq!(cursor.next_batch().unwrap().unwrap().sequence, 2);
    cursor.finish().unwrap();
    assert!(backlog.is_drained().unwrap() && !store.path().join("writers/0/0.log").exists());
    assert_eq!(launch_ids(store.path()), [1, 2]);
}

#[test]
fn a_snapshot_can_be_narrowed_to_a_run() {
    let store = tempfile::tempdir().unwrap();
    let batches = [final_rows(1, 1, &[1]), final_rows(2, 1, &[2]), final_rows(1, 2, &[3])];
    Writer::open(store.path(), None).unwrap().commit(&batches).unwrap();
    let of_run = |run: &str| {
        let mut snapshot = Snapshot::open(store.path()).unwrap();
        snapshot.keep_run(run).map(|()| read(&snapshot, Table::Launches, &["launch_id"]).concat())
    };
    assert_eq!(of_run("latest").unwrap(), [Some(2)]);
    assert_eq!(of_run(&"01".repeat(16)).unwrap(), [Some(1), Some(3)]);
    assert!(of_run("other").unwrap_err().to_string().contains("no run \"other\""));
}

#[test]
fn a_newer_format_is_named() {
    let store = tempfile::tempdir().unwrap();
    Writer::open(store.path(), None).unwrap().commit([&final_rows(1, 1, &[1])]).unwrap();
    std::fs::write(store.path().join("FORMAT"), "launchtrace store 2\n").unwrap();
    assert!(Writer::open(store.path(), None).err().unwrap().to_string().contains("launchtrace store 2"));
}

/// Launches 1 to 4, in a segment each. The first batch describes a queue.
fn four_segments(store: &Path, destination: Option<String>) -> Writer {
    let mut writer = Writer::open(store, destination).unwrap();
    for id in 1..=4 {
        let queues = Vec::from_iter((id == 1).then(|| Queue { id: 9, ..Queue::default() }));
        writer.commit([&Batch { queues, ..final_rows(1, id, &[id]) }]).unwrap();
        flush(&mut writer);
    }
    writer
}

#[test]
fn retention_by_size_takes_the_oldest_and_spares_readers_and_descriptions() {
    let store = tempfile::tempdir().unwrap();
    let flusher = four_segments(store.path(), None).flusher();
    let (whole, reader) = (flusher.tend(Retention::default()).unwrap().bytes, Snapshot::open(store.path()).unwrap());
    let half = Retention { max_bytes: Some(whole * 6 / 10), ..Retention::default() };
    let upkeep = flusher.tend(half).unwrap();
    assert!(upkeep.bytes <= whole * 6 / 10 && (upkeep.expired_segments, upkeep.segments) == (2, 2), "{upkeep:?}");
    assert_eq!(launch_ids(store.path()), [3, 4]);
    assert_eq!(read(&Snapshot::open(store.path()).unwrap(), Table::Queues, &["queue_id"]), [[Some(9)]]);
    assert_eq!(read(&reader, Table::Launches, &["launch_id"]).len(), 4);
    drop(reader);
    assert_eq!(flusher.tend(half).unwrap().expired_segments, 0);
    assert!(!store.path().join("writers/0/0.segment").exists());
}

#[test]
fn retention_by_age_counts_the_logs_that_were_still_owed() {
    let store = tempfile::tempdir().unwrap();
    drop(four_segments(store.path(), Some("away".into())));
    for name in ["0.log", "0.segment/index"] {
        let file = std::fs::File::open(store.path().join("writers/0").join(name)).unwrap();
        file.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    }
    let writer = Writer::open(store.path(), None).unwrap();
    let upkeep =
        writer.flusher().tend(Retention { max_age: Some(std::time::Duration::from_secs(3600)), max_bytes: None });
    assert_eq!(upkeep.map(|upkeep| (upkeep.expired_segments, upkeep.abandoned_logs)).unwrap(), (1, 1));
    assert_eq!(launch_ids(store.path()), [2, 3, 4]);
    assert_eq!(writer.backlog("away").claim().unwrap().unwrap().next_batch().unwrap().unwrap().sequence, 2);
}

#[test]
fn a_damaged_segment_is_set_aside_and_counted_and_the_rest_opens() {
    let store = tempfile::tempdir().unwrap();
    let (writer, path) = (four_segments(store.path(), None), store.path().join("writers/0/1.segment/launches.parquet"));
    let sound = std::fs::read(&path).unwrap();
    for at in (0..sound.len()).step_by(97) {
        let mut flipped = sound.clone();
        flipped[at] ^= 1;
        std::fs::write(&path, flipped).unwrap();
        let _ = std::fs::remove_file(path.with_file_name("damaged"));
        assert_eq!(launch_ids(store.path()), [1, 3, 4], "byte {at}");
    }
    assert_eq!(read(&Snapshot::open(store.path()).unwrap(), Table::Gaps, &["count"]), [[Some(1)]]);
    assert_eq!(writer.flusher().tend(Retention::default()).unwrap().damaged_segments, 1);
}

#[test]
fn a_tail_sees_logs_that_are_flushed_between_its_polls_and_none_from_before() {
    let store = tempfile::tempdir().unwrap();
    let (mut first, mut tail) = (four_segments(store.path(), None), Tail::new(store.path()).unwrap());
    for (writer, sequence) in [(&mut first, 5), (&mut Writer::open(store.path(), None).unwrap(), 6)] {
        writer.commit([&final_rows(1, sequence, &[sequence])]).unwrap();
        flush(writer);
    }
    assert_eq!(Vec::from_iter(tail.poll().unwrap().iter().map(|batch| batch.sequence)), [5, 6]);
    drop(tail);
    flush(&mut first);
    assert!(!store.path().join("writers/0/4.log").exists());
}

#[test]
fn a_segment_that_is_encoded_in_parts_has_the_rows_of_its_log() {
    let store = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(store.path(), None).unwrap();
    for sequence in 0..5 {
        let rows = Vec::from_iter((1..=7000).map(|row| sequence * 7000 + row).map(|id| (id, false, [id; 5])));
        let mut batch = batch(1, sequence + 1, &rows);
        let sizes = &mut batch.arguments.as_mut().unwrap().size_plus_one;
        sizes.iter_mut().zip(sequence * 5000 + 1..).for_each(|(size, own)| *size = own);
        writer.commit([&batch]).unwrap();
    }
    let rows = || {
        let snapshot = Snapshot::open(store.path()).unwrap();
        let launches = read(&snapshot, Table::Launches, &["launch_id", "global_x", "started_ns"]);
        (launches, read(&snapshot, Table::Arguments, &["launch_id", "position", "size"]))
    };
    let in_log = rows();
    flush(&mut writer);
    assert!(store.path().join("writers/0/0.segment").exists() && in_log.0.len() == 35_000);
    assert!(rows() == in_log);
}
