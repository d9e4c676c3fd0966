//! Follows each allocation from its creation to its release, and makes its rows.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use launchtrace_proto::v1;
use launchtrace_recorder::{Allocation, AllocationId, AllocationKind};
use serde::{Deserialize, Serialize};

use super::addresses::Addresses;
use super::draft::Draft;
use super::names::owned;

#[derive(Serialize, Deserialize)]
struct Live {
    kind: u8,
    size: Option<u64>,
    address: Option<u64>,
    device: u32,
    label: String,
    allocated_ns: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Allocations {
    pub addresses: Addresses,
    live: HashMap<u64, Live>,
    /// Those whose row, as it now stands, has not been sent; each with the time when it changed.
    unsent: VecDeque<(u64, u64)>,
}

impl Allocations {
    pub fn allocate(&mut self, id: AllocationId, allocation: &Allocation<'_>, now_ns: u64, position: u64) {
        let Allocation { kind, size, address, device, label } = *allocation;
        if let Some(start) = address {
            self.addresses.insert(id.0, start, size.unwrap_or(0), position);
        }
        let live =
            Live { kind: kind as u8, size, address, device: device.0, label: owned(label), allocated_ns: now_ns };
        self.live.insert(id.0, live);
        self.unsent.push_back((id.0, now_ns));
    }

    pub fn label(&mut self, id: AllocationId, label: &str, now_ns: u64) {
        if let Some(live) = self.live.get_mut(&id.0) {
            live.label = label.to_owned();
            self.unsent.push_back((id.0, now_ns));
        }
    }

    pub fn free(&mut self, id: AllocationId, address: u64, now_ns: u64, position: u64, draft: &mut Draft<'_>) {
        let id = if id == AllocationId::NONE { self.addresses.at(address).unwrap_or(0) } else { id.0 };
        let Some(live) = self.live.remove(&id) else { return };
        if let Some(start) = live.address.filter(|start| self.addresses.at(*start) == Some(id)) {
            self.addresses.remove(start, position);
        }
        live.add_row(id, now_ns, false, draft);
    }

    /// Adds open rows for those that have stayed live since `due_ns`.
    pub fn add_overdue(&mut self, due_ns: u64, draft: &mut Draft<'_>) {
        let due = self.unsent.iter().take_while(|(_, since_ns)| *since_ns <= due_ns).count();
        for id in self.unsent.drain(..due).map(|(id, _)| id).collect::<BTreeSet<_>>() {
            self.live.get(&id).inspect(|live| live.add_row(id, 0, true, draft));
        }
        self.unsent.retain(|(id, _)| self.live.contains_key(id));
    }

    pub fn has_overdue(&self, due_ns: u64) -> bool {
        self.unsent.front().is_some_and(|(_, since_ns)| *since_ns <= due_ns)
    }

    /// Adds the last rows of a dead process.
    pub fn add_all(&mut self, draft: &mut Draft<'_>) {
        let mut all: Vec<_> = self.live.drain().collect();
        all.sort_unstable_by_key(|(id, _)| *id);
        all.into_iter().for_each(|(id, live)| live.add_row(id, 0, false, draft));
    }
}

impl Live {
    fn add_row(&self, id: u64, freed_ns: u64, open: bool, draft: &mut Draft<'_>) {
        let row = v1::Allocation {
            id,
            size: self.size,
            kind: draft.text(AllocationKind::from_code(self.kind).map_or("", AllocationKind::name)),
            label: draft.text(&self.label),
            address: self.address.unwrap_or(0),
            device_id: self.device.into(),
            allocated_ns: self.allocated_ns,
            freed_ns,
            open,
        };
        draft.batch.allocations.push(row);
    }
}
