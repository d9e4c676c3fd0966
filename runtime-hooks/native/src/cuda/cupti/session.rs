//! Decides when CUPTI's activity records are wanted, flushes them, and lends them to the program's own profiler.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use launchtrace_recorder::guard::{lock, lock_within};
use launchtrace_recorder::poller::{Poller, Source};
use launchtrace_recorder::{self as recorder, ProcessLocal, sampling};

use super::activity::kind;
use super::buffers::{buffers, guest_has_buffers, route_activities_to_guest};
use super::bursts::Bursts;
use super::library::{UNKNOWN_ERROR, cupti};
use super::switches::{Switches, Wishes};
use super::timings::timings;
use super::{counters, pm_sampling};
use crate::cuda::driver::driver;
use crate::cuda::translation::functions;

/// `nodes` times each kernel of a graph's replay.
const GRAPHS_VARIABLE: &str = "LAUNCHTRACE_GRAPHS";
/// How long a call waits while another thread begins or ends a loan, before it fails.
const HANDOVER_WAIT: Duration = Duration::from_secs(5);
const FLUSH_INTERVAL_NS: u64 = 250_000_000;

#[derive(Default)]
pub struct Session {
    is_started: AtomicBool,
    wants_nodes: AtomicBool,
    is_lent: AtomicBool,
    pub switches: Switches,
    bursts: Bursts,
    last_flush_ns: AtomicU64,
    /// Locked across CUPTI's calls only while a loan begins or ends. CUPTI then has none of the
    /// profiler's buffers, and so cannot call it back.
    loan: Mutex<Option<Loan>>,
}

#[inline]
pub fn session() -> &'static Arc<Session> {
    static SESSION: ProcessLocal<Arc<Session>> = ProcessLocal::new();
    SESSION.get()
}

/// A time in which activity records go to the program's profiler.
pub struct Loan {
    began_ns: u64,
    last_used_ns: u64,
    open_calls: usize,
    pub enabled_kinds: Vec<u32>,
}

impl Loan {
    /// A profiler sets itself up in several calls, and must not lose CUPTI between them.
    const GRACE_NS: u64 = 500_000_000;

    fn is_idle(&self) -> bool {
        self.open_calls == 0 && self.enabled_kinds.is_empty() && !guest_has_buffers()
    }

    /// Launches went on being recorded, so none was missed; only their times were.
    fn record_gap(&self) {
        recorder::gap("cupti_timing_lent_to_profiler", self.began_ns, Some(0));
    }
}

impl Session {
    pub fn start(self: &Arc<Self>) {
        self.wants_nodes.store(std::env::var(GRAPHS_VARIABLE).is_ok_and(|value| value == "nodes"), Relaxed);
        self.is_started.store(true, Relaxed);
        route_activities_to_guest(false);
        if counters::are_wanted() {
            pm_sampling::load_libraries();
        }
        let is_recording = sampling::share() > 0.0;
        self.switches
            .demand(|wishes| (wishes.kernels, wishes.replays) = (is_recording, is_recording && !self.wants_nodes()));
        Self::poller().watch(self.clone());
    }

    /// Whether this process subscribed to CUPTI. A forked child has not, and cannot use CUDA.
    #[inline]
    pub fn is_started(&self) -> bool {
        self.is_started.load(Relaxed)
    }

    #[inline]
    pub fn wants_nodes(&self) -> bool {
        self.wants_nodes.load(Relaxed)
    }

    #[inline]
    pub fn is_lent(&self) -> bool {
        self.is_lent.load(Relaxed)
    }

    /// Weights cannot be given to the nodes of a replay that was left out, so nodes are never sampled.
    fn wants_kernels(&self) -> bool {
        let share = sampling::share();
        let is_burst = self.bursts.is_due(share, functions().take_news());
        share > 0.0 && (share >= 1.0 || self.wants_nodes() || is_burst)
    }

    /// Call it on both sides of a call that instantiates or updates a graph.
    pub fn around_instantiation(&self, has_ended: bool) {
        let guest_traces_graphs = self.with_loan(|loan| loan.enabled_kinds.contains(&kind::GRAPH_TRACE)) == Some(true);
        let note = |wishes: &mut Wishes| {
            if !self.wants_nodes() {
                let open = wishes.open_instantiations.saturating_add_signed(if has_ended { -1 } else { 1 });
                *wishes = Wishes { replays: true, open_instantiations: open, guest_traces_graphs, ..*wishes };
            }
        };
        driver().beside_captures(|| self.switches.demand(note));
    }

    /// Runs one of the profiler's calls once the records are its own. No lock is held meanwhile,
    /// since CUPTI may call the profiler back, and that may call CUPTI or wait for a thread that does.
    pub fn lend_for(&self, call: impl FnOnce() -> u32) -> u32 {
        match lock_within(&self.loan, HANDOVER_WAIT) {
            Some(mut loan) => loan.get_or_insert_with(|| self.begin_loan()).open_calls += 1,
            None => return UNKNOWN_ERROR,
        }
        let result = call();
        if let Some(loan) = lock(&self.loan).as_mut() {
            loan.open_calls -= 1;
            loan.last_used_ns = recorder::now_ns();
        }
        result
    }

    /// `None` outside a loan.
    pub fn with_loan<R>(&self, visit: impl FnOnce(&mut Loan) -> R) -> Option<R> {
        lock_within(&self.loan, HANDOVER_WAIT)?.as_mut().map(visit)
    }

    /// Stops timing, and leaves CUPTI as the profiler expects it.
    fn begin_loan(&self) -> Loan {
        let now_ns = recorder::now_ns();
        self.is_lent.store(true, Relaxed);
        self.switches.demand(|wishes| (wishes.is_lent, wishes.guest_traces_graphs) = (true, false));
        self.flush(true);
        route_activities_to_guest(true);
        Loan { began_ns: now_ns, last_used_ns: now_ns, open_calls: 0, enabled_kinds: Vec::new() }
    }

    /// Ends a loan that the profiler has not used for `unused_ns`.
    pub fn reclaim_if_idle(&self, unused_ns: u64) {
        let Some(mut loan) = lock_within(&self.loan, HANDOVER_WAIT) else { return };
        if let Some(ended) = loan.take_if(|loan| loan.is_idle() && loan.last_used_ns + unused_ns <= recorder::now_ns())
        {
            route_activities_to_guest(false);
            self.switches.wish(|wishes| wishes.is_lent = false);
            self.is_lent.store(false, Relaxed);
            ended.record_gap();
        }
    }

    /// CUPTI returns its buffers in order, so one record without an end withholds all later ones, without limit.
    /// A persistent kernel has such a record, and CUPTI 12 now and then never ends a replay's. Taking them by
    /// force loses the times of the work in flight. Call it after a flush.
    fn take_withheld_records(&self) {
        if are_records_withheld() {
            let began_ns = recorder::now_ns();
            self.flush(true);
            if !timings().are_overdue() {
                recorder::gap("cupti_withheld_timings", began_ns, Some(0));
            }
            timings().give_up_overdue();
        }
    }

    fn flush(&self, is_forced: bool) {
        let began_ns = recorder::now_ns();
        self.last_flush_ns.store(began_ns, Relaxed);
        cupti().flush(is_forced);
        if cupti().take_dropped_records() > 0 {
            recorder::gap("cupti_dropped_timings", began_ns, Some(0));
        }
        if let unexpected @ 1.. = timings().take_unexpected_kernels() {
            recorder::gap("cuda_launch_not_seen", began_ns, Some(unexpected));
        }
    }
}

fn are_records_withheld() -> bool {
    timings().are_overdue() && buffers().are_piling_up()
}

impl Source for Session {
    const PERIOD: Duration = Duration::from_millis(25);
    const EXIT_WAIT: Duration = Duration::from_secs(1);

    fn poller() -> &'static Poller<Self> {
        static POLLER: Poller<Session> = Poller::new();
        &POLLER
    }

    fn poll(&self) {
        if self.is_lent() {
            return self.reclaim_if_idle(Loan::GRACE_NS);
        }
        let wants_kernels = self.wants_kernels();
        self.switches.wish(|wishes| wishes.kernels = wants_kernels);
        if are_records_withheld() || self.last_flush_ns.load(Relaxed) + FLUSH_INTERVAL_NS <= recorder::now_ns() {
            self.flush(false);
            self.take_withheld_records();
        }
    }

    /// A loan goes on, since the profiler may collect its records in an exit handler of its own.
    fn poll_at_exit(&self, _: Instant) {
        self.with_loan(|loan| loan.record_gap()).unwrap_or_else(|| self.flush(true));
    }

    fn retire_if_idle(&self) -> bool {
        false
    }
}
