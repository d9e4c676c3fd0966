//! The SYCL task graph's recent nodes.
//!
//! A node is made on the thread that submits it, and may be enqueued later on another. The runtime
//! reuses a node's id, so an id stands only for the latest node that had it.

use foldhash::HashMap;
use launchtrace_recorder::{Scope, WorkId};
use smallvec::SmallVec;

/// The runtime never says that a node is gone, so the older half is forgotten at this many.
const GENERATION: usize = 4096;

pub type WaitList = SmallVec<[WorkId; 4]>;

#[derive(Default)]
pub struct Node {
    pub scope: Scope,

    /// The nodes that it waits for.
    pub after: SmallVec<[u64; 2]>,
    /// The row that it became.
    pub work: WorkId,
}

#[derive(Default)]
pub struct Nodes {
    young: HashMap<u64, Node>,
    old: HashMap<u64, Node>,
}

impl Nodes {
    pub fn insert(&mut self, id: u64, node: Node) {
        if self.young.len() >= GENERATION {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(id, node);
    }

    pub fn get(&mut self, id: u64) -> Option<&mut Node> {
        self.young.get_mut(&id).or_else(|| self.old.get_mut(&id))
    }

    /// Adds the rows that the node waits for to `waits_for`, and gives the scope it was submitted in.
    pub fn begin(&mut self, id: u64, waits_for: &mut WaitList) -> Option<Scope> {
        let node = self.get(id)?;
        let (scope, after) = (node.scope, std::mem::take(&mut node.after));
        for work in after.into_iter().filter_map(|earlier| self.get(earlier).map(|node| node.work)) {
            if work != WorkId::NONE && !waits_for.contains(&work) {
                waits_for.push(work);
            }
        }
        Some(scope)
    }
}
