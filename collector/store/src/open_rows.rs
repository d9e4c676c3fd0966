//! The side table of rows that may still change.

use foldhash::HashMap;
use launchtrace_proto::Row;
use launchtrace_proto::v1::{Batch, Process};

#[derive(Default)]
pub struct OpenRows {
    /// For each process, the batch that has the latest revision of each open row.
    latest: HashMap<[u8; 16], HashMap<Row, u64>>,
    /// The open part of each batch, some of whose rows have since been revised.
    parts: HashMap<([u8; 16], u64), Batch>,
}

impl OpenRows {
    /// Takes in a batch's open rows, and drops those that it revises.
    pub fn absorb(&mut self, batch: &Batch) {
        let (process, has_open_rows) = (batch.process_id(), batch.has_open_rows());
        if !has_open_rows && self.latest.get(&process).is_none_or(HashMap::is_empty) {
            return;
        }
        let latest = self.latest.entry(process).or_default();
        for (row, is_open) in batch.rows() {
            if is_open {
                let sequence = latest.entry(row).or_default();
                *sequence = batch.sequence.max(*sequence);
            } else {
                latest.remove(&row);
            }
        }
        if has_open_rows {
            let id_alone = Some(Process { id: process.to_vec(), ..Process::default() });
            let part = Batch { process: id_alone, ..batch.select(|_, is_open| is_open) };
            self.parts.insert((process, batch.sequence), part);
        }
    }

    pub fn has(&self, process: &[u8; 16]) -> bool {
        self.latest.get(process).is_some_and(|rows| !rows.is_empty())
    }

    /// Drops a row whose final revision lies elsewhere.
    pub fn close(&mut self, process: &[u8; 16], row: Row) {
        self.latest.get_mut(process).and_then(|rows| rows.remove(&row));
    }

    pub fn into_batches(self) -> Vec<Batch> {
        let still_open = |((process, sequence), part): (&([u8; 16], u64), &Batch)| {
            part.select(|row, _| self.latest[process].get(&row) == Some(sequence))
        };
        let mut batches: Vec<_> = self.parts.iter().map(still_open).filter(|batch| !batch.is_empty()).collect();
        batches.sort_by_key(|batch| (batch.process_id(), batch.sequence));
        batches
    }
}
