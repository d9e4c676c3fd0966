//! Which allocation an address lay in, at any recent point of the definition stream.
//!
//! A launch notes how long the stream was, so no clock has to order it against a release.

use std::collections::BTreeMap;

use launchtrace_recorder::record::MEMORY_UNKNOWN;
use serde::{Deserialize, Serialize};

const LIVE: u64 = u64::MAX;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tenancy {
    allocation: u64,
    size: u64,
    from: u64,
    until: u64,
}

/// For each first address, its allocations in order. Those live at one time never overlap.
#[derive(Default, Serialize, Deserialize)]
pub struct Addresses {
    by_start: BTreeMap<u64, Vec<Tenancy>>,
    /// Starts with an ended tenancy, and when it ended.
    ended: Vec<(u64, u64)>,
}

impl Addresses {
    pub fn insert(&mut self, allocation: u64, start: u64, size: u64, position: u64) {
        // Whatever still seems to lie there was released unseen.
        let last_byte = start.saturating_add(size.max(1) - 1);
        let live =
            |(start, history): (&u64, &Vec<Tenancy>)| Some((*start, *history.last().filter(|t| t.until == LIVE)?));
        let inside = self.by_start.range(start..=last_byte).filter_map(live).map(|(start, _)| start);
        let below = self.by_start.range(..start).next_back().and_then(live);
        let below = below.filter(|(other, tenancy)| start - other < tenancy.size).map(|(other, _)| other);
        for other in inside.chain(below).collect::<Vec<_>>() {
            self.remove(other, position);
        }
        self.by_start.entry(start).or_default().push(Tenancy { allocation, size, from: position, until: LIVE });
    }

    /// The live allocation that begins at `start`.
    pub fn at(&self, start: u64) -> Option<u64> {
        self.by_start.get(&start)?.last().filter(|tenancy| tenancy.until == LIVE).map(|tenancy| tenancy.allocation)
    }

    pub fn remove(&mut self, start: u64, position: u64) {
        let last = self.by_start.get_mut(&start).and_then(|history| history.last_mut());
        if let Some(tenancy) = last.filter(|tenancy| tenancy.until == LIVE) {
            tenancy.until = position;
            self.ended.push((start, position));
        }
    }

    pub fn remove_all(&mut self, position: u64) {
        self.by_start.keys().copied().collect::<Vec<_>>().into_iter().for_each(|start| self.remove(start, position));
    }

    /// The allocation and the offset in it.
    pub fn find(&self, address: u64, position: u64) -> Option<(u64, u64)> {
        if position & MEMORY_UNKNOWN != 0 {
            return None;
        }
        let (start, tenancy) = self.by_start.range(..=address).rev().find_map(|(start, history)| {
            let tenancy = history[..history.partition_point(|tenancy| tenancy.from <= position)].last()?;
            (position < tenancy.until).then_some((start, tenancy))
        })?;
        (address - start < tenancy.size.max(1)).then(|| (tenancy.allocation, address - start))
    }

    /// Forgets what had ended by `position`, once no launch from before it can still come.
    pub fn forget_until(&mut self, position: u64) {
        let forgotten = self.ended.partition_point(|(_, until)| *until <= position);
        for (start, _) in self.ended.drain(..forgotten) {
            if let std::collections::btree_map::Entry::Occupied(mut entry) = self.by_start.entry(start) {
                let history = entry.get_mut();
                history.drain(..history.partition_point(|tenancy| tenancy.until <= position));
                if history.is_empty() {
                    entry.remove();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_tied_to_what_lay_there_at_the_time() {
        let mut rng = fastrand::Rng::with_seed(3);
        let (mut addresses, mut owner) = (Addresses::default(), [None::<(u64, u64)>; 80]);
        let mut past = vec![owner];
        for position in 1..2000 {
            let (start, size) = (rng.usize(..64), rng.usize(1..16));
            match owner[start] {
                Some((id, offset)) => {
                    addresses.remove(start as u64 - offset, position);
                    owner.iter_mut().for_each(|byte| _ = byte.take_if(|(other, _)| *other == id));
                }
                None if owner[start..start + size].iter().all(Option::is_none) => {
                    addresses.insert(position, start as u64, size as u64, position);
                    (0..size).for_each(|offset| owner[start + offset] = Some((position, offset as u64)));
                }
                None => {}
            }
            past.push(owner);
            let oldest = position.saturating_sub(30);
            addresses.forget_until(oldest);
            let then = rng.u64(oldest..=position);
            assert_eq!(std::array::from_fn(|address| addresses.find(address as u64, then)), past[then as usize]);
        }
        assert!(addresses.by_start.values().map(Vec::len).sum::<usize>() < 100);
    }

    #[test]
    fn a_missed_release_or_a_lossy_stream_gives_no_wrong_answer() {
        let mut addresses = Addresses::default();
        addresses.insert(1, 100, 50, 10);
        addresses.insert(2, 120, 10, 20);
        assert_eq!([addresses.find(105, 15), addresses.find(105, 20)], [Some((1, 5)), None]);
        assert_eq!([addresses.find(125, 20), addresses.find(125, 20 | MEMORY_UNKNOWN)], [Some((2, 5)), None]);
    }
}
