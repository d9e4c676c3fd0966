//! Switches the kinds of activity record on and off, in the ways that CUPTI 13.0 survives.
//!
//! - If kernels' records are enabled while a thread is in a launch, that thread gets no more of them. So
//!   a switch is made by a thread that is about to give the driver work, once no other is doing so.
//! - With graph traces enabled, replaying a graph that was instantiated without them crashes the process.
//!   So they are enabled for every instantiation. They then stay on, except during a loan, since a
//!   replay is no faster without them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use launchtrace_recorder::{self as recorder, guard::lock_within};

use super::activity::kind;
use super::gate::Gate;
use super::library::cupti;
use crate::cuda::driver::driver;
use crate::cuda::translation::streams;

const KERNELS_AND_TRANSFERS: &[u32] = &[kind::CONCURRENT_KERNEL, kind::MEMCPY, kind::PEER_MEMCPY, kind::MEMSET];
/// How long a thread waits for another that is inside CUPTI.
const TURN_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Wishes {
    pub kernels: bool,
    pub replays: bool,
    pub is_lent: bool,
    pub open_instantiations: u32,
}

impl Wishes {
    fn kernels_and_replays(&self) -> [bool; 2] {
        [self.kernels && !self.is_lent, (self.replays && !self.is_lent) || self.open_instantiations > 0]
    }
}

#[derive(Default)]
pub struct Switches {
    gate: Gate,
    is_due: AtomicBool,
    /// Each is true at least whenever CUPTI may give such a record. Transfers go with kernels.
    times_kernels: AtomicBool,
    times_replays: AtomicBool,
    /// Locked while a switch is made.
    wishes: Mutex<Wishes>,
}

impl Switches {
    #[inline]
    pub fn times_kernels(&self) -> bool {
        self.times_kernels.load(Relaxed)
    }

    #[inline]
    pub fn times_replays(&self) -> bool {
        self.times_replays.load(Relaxed)
    }

    /// Nothing is switched from now until [`Self::after_work`].
    #[inline]
    pub fn before_work(&self) {
        if self.is_due.load(Relaxed) {
            self.switch_if_alone();
        }
        self.gate.enter();
    }

    #[inline]
    pub fn after_work(&self) {
        self.gate.leave();
    }

    /// The next work makes the switch. If it cannot, the first after the next call of this tries again.
    pub fn wish(&self, change: impl FnOnce(&mut Wishes)) {
        let Some(mut wishes) = lock_within(&self.wishes, TURN_WAIT) else { return };
        change(&mut wishes);
        self.is_due.store(wishes.kernels_and_replays() != [self.times_kernels(), self.times_replays()], Relaxed);
    }

    /// For a switch that cannot wait. Records that are not needed at once are still enabled by the next work.
    pub fn demand(&self, change: impl FnOnce(&mut Wishes)) {
        self.wish(change);
        if self.is_due.load(Relaxed) {
            self.gate.closed_for(|is_alone| self.switch(is_alone));
        }
    }

    #[cold]
    fn switch_if_alone(&self) {
        if !streams().may_be_capturing() && self.is_due.swap(false, Relaxed) {
            self.gate.closed_for(|is_alone| _ = is_alone.then(|| driver().beside_captures(|| self.switch(true))));
        }
    }

    /// A graph trace suppresses its nodes' records, which are costly, so it is on whenever kernels' are.
    fn switch(&self, is_alone: bool) {
        let Some(wishes) = lock_within(&self.wishes, TURN_WAIT) else { return };
        let [kernels, replays] = wishes.kernels_and_replays();
        let kernels = kernels && (is_alone || self.times_kernels());
        let mut steps = [
            (&self.times_replays, &[kind::GRAPH_TRACE][..], replays),
            (&self.times_kernels, KERNELS_AND_TRANSFERS, kernels),
        ];
        if !kernels {
            steps.reverse();
        }
        steps.into_iter().for_each(|(is_on, kinds, is_wanted)| set(is_on, kinds, is_wanted));
    }
}

fn set(is_on: &AtomicBool, kinds: &[u32], is_wanted: bool) {
    if is_wanted && !is_on.swap(true, Relaxed) {
        if kinds.iter().filter(|kind| cupti().enable_activity(**kind) != 0).count() > 0 {
            recorder::gap("cupti_refused_timing", recorder::now_ns(), Some(0));
        }
    } else if !is_wanted && is_on.load(Relaxed) {
        kinds.iter().for_each(|kind| _ = cupti().disable_activity(*kind));
        is_on.store(false, Relaxed);
    }
}
