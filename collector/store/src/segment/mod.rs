//! A segment: the rows of one log, as Parquet files and an index. It never changes.

mod build;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use foldhash::HashMap;
use launchtrace_proto::v1::{Device, Process, Queue};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::ChunkReader;
use prost::Message;

pub use build::{Keep, SegmentBuilder};

use crate::error::{At, Result};
use crate::layout::{sync_parent, write_durably};
use crate::schema::File;

const BATCH_ROWS: usize = 8192;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Clone, Message)]
pub struct Index {
    #[prost(message, repeated, tag = "1")]
    pub processes: Vec<ProcessEntry>,
    /// In the order of their rows.
    #[prost(message, repeated, tag = "2")]
    pub batches: Vec<BatchEntry>,
}

#[derive(Clone, Message)]
pub struct ProcessEntry {
    #[prost(message, required, tag = "1")]
    pub process: Process,
    /// Of the batch that the description came from.
    #[prost(uint64, tag = "2")]
    pub sequence: u64,
    #[prost(message, repeated, tag = "3")]
    pub devices: Vec<Device>,
    #[prost(message, repeated, tag = "4")]
    pub queues: Vec<Queue>,
}

#[derive(Clone, Message)]
pub struct BatchEntry {
    /// A position in the index's processes, from 0.
    #[prost(uint32, tag = "1")]
    pub process: u32,
    #[prost(uint64, tag = "2")]
    pub sequence: u64,
    /// The batch's rows in each of the first [`File::FACTS`] files.
    #[prost(uint32, repeated, tag = "3")]
    pub rows: Vec<u32>,
}

/// A segment that is not on disk. It has only the files with rows.
pub struct Built {
    pub index: Index,
    files: HashMap<File, Bytes>,
}

impl Built {
    pub fn write_to(&self, dir: &Path) -> Result<()> {
        // A flush that was cut short may have left the folder, and no manifest names it.
        if dir.exists() {
            fs::remove_dir_all(dir).at(dir)?;
        }
        fs::create_dir(dir).at(dir)?;
        for (file, bytes) in &self.files {
            write_durably(&path_of(dir, *file), bytes)?;
        }
        write_durably(&dir.join("index"), &self.index.encode_to_vec())?;
        sync_parent(&dir.join("index"))?;
        sync_parent(dir)
    }

    pub fn into_parts(self) -> (Index, Source) {
        (self.index, Source::Memory(Arc::new(self.files)))
    }
}

fn path_of(dir: &Path, file: File) -> PathBuf {
    dir.join(file.name()).with_extension("parquet")
}

fn encode(rows: &RecordBatch) -> parquet::errors::Result<Bytes> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_data_page_row_count_limit(128 << 10);
    for name in rows.schema().fields().iter().map(|field| field.name().as_str()) {
        // Rising numbers are stored as steps. Noisy small ones are split by byte, for zstd.
        let encoding = match name {
            "launch_id" | "command_id" | "replay_id" | "id" | "waits_for_id" | "anchor_ns" | "to_queued_ns"
            | "to_started_ns" | "allocated_ns" | "freed_ns" | "started_ns" | "ended_ns" | "argument_set" => {
                Encoding::DELTA_BINARY_PACKED
            }
            "to_submitted_ns" | "duration_ns" | "to_ended_ns" | "to_completed_ns" => Encoding::BYTE_STREAM_SPLIT,
            _ => continue,
        };
        properties =
            properties.set_column_dictionary_enabled(name.into(), false).set_column_encoding(name.into(), encoding);
    }
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build()))?;
    writer.write(rows)?;
    writer.into_inner().map(Bytes::from)
}

/// Where a segment's files are.
#[derive(Clone)]
pub enum Source {
    Disk(PathBuf),
    Memory(Arc<HashMap<File, Bytes>>),
}

impl Source {
    pub fn open(dir: PathBuf) -> Result<(Index, Self)> {
        let path = dir.join("index");
        Ok((Index::decode(fs::read(&path).at(&path)?.as_slice()).at(&path)?, Self::Disk(dir)))
    }

    /// Reads some columns of a file that has rows, and of those `rows` only, if given.
    pub fn read(&self, file: File, columns: &[String], rows: Option<&[Range<usize>]>) -> Result<Batches> {
        match self {
            Self::Disk(dir) => {
                let path = path_of(dir, file);
                read(fs::File::open(&path).at(&path)?, path, columns, rows)
            }
            Self::Memory(files) => {
                read(files.get(&file).cloned().unwrap_or_default(), file.name().into(), columns, rows)
            }
        }
    }
}

fn read(
    parquet: impl ChunkReader + 'static,
    path: PathBuf,
    columns: &[String],
    rows: Option<&[Range<usize>]>,
) -> Result<Batches> {
    let mut reader = ParquetRecordBatchReaderBuilder::try_new(parquet).at(&path)?.with_batch_size(BATCH_ROWS);
    let total = reader.metadata().file_metadata().num_rows() as usize;
    if let Some(rows) = rows.filter(|rows| !matches!(rows, [all] if all.len() == total)) {
        reader = reader.with_row_selection(RowSelection::from_consecutive_ranges(rows.iter().cloned(), total));
    }
    let mask = ProjectionMask::columns(reader.parquet_schema(), columns.iter().map(String::as_str));
    Ok(Box::new(reader.with_projection(mask).build().at(&path)?.map(move |batch| batch.at(&path))))
}
