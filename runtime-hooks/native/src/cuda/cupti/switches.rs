//! Switches the kinds of activity record on and off, in the ways that CUPTI 13.0 survives.
//!
//! - If kernels' records are enabled while a thread is in a launch, that thread gets no more of them. So
//!   a switch is made by a thread that is about to give the driver work, once no other is doing so.
//! - With graph traces enabled, replaying a graph that was instantiated without them crashes the process.
//!   So they are enabled for every instantiation. They then stay on, except during a loan: most of what
//!   CUPTI adds to a replay is there without them too.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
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
/// A switch that finds other threads in the driver has held up launches for nothing, so the next waits this long.
const REST_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Wishes {
    pub kernels: bool,
    pub replays: bool,
    pub is_lent: bool,
    pub guest_traces_graphs: bool,
    pub open_instantiations: u32,
}

impl Wishes {
    fn kernels_and_replays(&self) -> [bool; 2] {
        [self.kernels && !self.is_lent, (self.replays && !self.is_lent) || self.open_instantiations > 0]
    }
}

#[derive(Default)]
pub struct Switches {
    /// Work passes it on its way to the driver.
    pub gate: Gate,
    is_due: AtomicBool,
    next_try_ns: AtomicU64,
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

    /// Call it before the driver gets work.
    #[inline]
    pub fn switch_if_due(&self) {
        if self.is_due.load(Relaxed) {
            self.switch_if_alone();
        }
    }

    /// The next work makes the switch. If it cannot, the first after a later call of this tries again.
    /// Gives whether a switch is needed.
    pub fn wish(&self, change: impl FnOnce(&mut Wishes)) -> bool {
        let Some(mut wishes) = lock_within(&self.wishes, TURN_WAIT) else { return false };
        change(&mut wishes);
        let is_needed = wishes.kernels_and_replays() != [self.times_kernels(), self.times_replays()];
        self.is_due.store(is_needed && recorder::now_ns() >= self.next_try_ns.load(Relaxed), Relaxed);
        is_needed
    }

    /// For a switch that cannot wait. Outside a loan, kernels' records may still be left for later.
    pub fn demand(&self, change: impl FnOnce(&mut Wishes)) {
        if self.wish(change) {
            self.gate.closed_for(|is_alone| self.switch(is_alone));
        }
    }

    #[cold]
    fn switch_if_alone(&self) {
        if !streams().may_be_capturing() && self.is_due.swap(false, Relaxed) {
            self.gate.closed_for(|is_alone| match is_alone {
                true => driver().beside_captures(|| self.switch(true)),
                false => self.next_try_ns.store(recorder::now_ns() + REST_NS, Relaxed),
            });
        }
    }

    /// A graph trace suppresses its nodes' records, which are costly, so it is on whenever kernels' are.
    fn switch(&self, is_alone: bool) {
        let Some(wishes) = lock_within(&self.wishes, TURN_WAIT) else { return };
        let ([kernels, replays], had_kernels) = (wishes.kernels_and_replays(), self.times_kernels());
        if !kernels && (is_alone || wishes.is_lent) {
            set(&self.times_kernels, KERNELS_AND_TRANSFERS, false);
        }
        let is_guests = wishes.is_lent && wishes.guest_traces_graphs;
        set(&self.times_replays, if is_guests { &[] } else { &[kind::GRAPH_TRACE] }, replays);
        if kernels && is_alone && !had_kernels {
            set(&self.times_kernels, KERNELS_AND_TRANSFERS, true);
            // If that took so long that a thread went on, it has to be done again.
            set(&self.times_kernels, KERNELS_AND_TRANSFERS, !self.gate.was_forced());
        }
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
