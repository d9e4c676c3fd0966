//! Follows allocations, so that each ends when the driver ends it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use launchtrace_recorder::{self as recorder, Allocation, AllocationId, AllocationKind, Place};

use super::calls::{Handle, Side};
use super::{Map, state};
use crate::guard::lock;

#[derive(Clone, Copy)]
struct Live {
    id: AllocationId,
    /// The context whose end frees it.
    owner: Option<Handle>,
}

#[derive(Default)]
pub struct Memory {
    by_address: Mutex<BTreeMap<u64, Live>>,
    arrays: Mutex<Map<Handle, Live>>,
}

impl Memory {
    pub fn allocate(&self, context: Handle, kind: AllocationKind, address: u64, size: Option<u64>, is_owned: bool) {
        // An allocation of no bytes succeeds and gives no address.
        if address == 0 {
            return;
        }
        self.free(address, 1);
        let device = state().streams.context(context).device;
        let id = crate::stack::allocate(&Allocation { kind, size, address: Some(address), device, label: None });
        lock(&self.by_address).insert(address, Live { id, owner: is_owned.then_some(context) });
    }

    /// Ends the allocations that begin in the range; one unmapping can cover several mappings.
    pub fn free(&self, address: u64, size: u64) {
        let range = address..address.saturating_add(size);
        lock(&self.by_address).extract_if(range, |_, _| true).for_each(|(_, live)| recorder::free(live.id));
    }

    /// An array's layout is the driver's own, so it has no address and no known size.
    pub fn create_array(&self, context: Handle, array: Handle) {
        let device = state().streams.context(context).device;
        let allocation = Allocation { kind: AllocationKind::Image, size: None, address: None, device, label: None };
        lock(&self.arrays).insert(array, Live { id: crate::stack::allocate(&allocation), owner: Some(context) });
    }

    pub fn destroy_array(&self, array: Handle) {
        if let Some(live) = lock(&self.arrays).remove(&array) {
            recorder::free(live.id);
        }
    }

    pub fn free_context(&self, context: Handle) {
        let is_owned = |live: &Live| live.owner == Some(context);
        lock(&self.by_address).extract_if(.., |_, live| is_owned(live)).for_each(|(_, live)| recorder::free(live.id));
        lock(&self.arrays).extract_if(|_, live| is_owned(live)).for_each(|(_, live)| recorder::free(live.id));
    }

    pub fn place(&self, side: Side) -> Place {
        match side {
            Side::Unknown => Place::None,
            Side::Address(address) => Place::Pointer(address),
            Side::Array(array) => lock(&self.arrays)
                .get(&array)
                .map_or(Place::None, |live| Place::Allocation { allocation: live.id, offset: None }),
        }
    }
}
