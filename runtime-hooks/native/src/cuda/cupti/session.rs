//! Switches CUPTI's activity records on and off, flushes them, and lends them to the program's own profiler.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use launchtrace_recorder::guard::{lock, lock_within};
use launchtrace_recorder::poller::{Poller, Source};
use launchtrace_recorder::{self as recorder, ProcessLocal, sampling};

use super::activity::kind;
use super::buffers::{guest_has_buffers, route_activities_to_guest};
use super::bursts::is_in_burst;
use super::library::{UNKNOWN_ERROR, cupti};
use super::timings::timings;
use crate::cuda::calls::Timing;
use crate::cuda::driver::driver;
use crate::cuda::translation::functions;

/// `nodes` times each kernel of a graph's replay.
const GRAPHS_VARIABLE: &str = "LAUNCHTRACE_GRAPHS";
/// How long a call waits while another thread begins or ends a loan, before it fails.
const HANDOVER_WAIT: Duration = Duration::from_secs(5);
const FLUSH_INTERVAL_NS: u64 = 250_000_000;
/// By then a launch that was told that it would be timed has reached the driver.
const LAUNCH_TIME: Duration = Duration::from_millis(1);
/// Sampled timing times everything until this long after the first kernel, so that a short program has its times.
const START_UP_NS: u64 = 1_000_000_000;
/// Or for this long, if no kernel comes.
const LONGEST_START_UP_NS: u64 = 60_000_000_000;

/// What CUPTI times. Each includes the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Coverage {
    Nothing,
    /// Between the bursts of sampled timing. A replay is no faster for not being timed.
    Replays,
    All,
}

#[derive(Default)]
pub struct Session {
    is_started: AtomicBool,
    wants_nodes: AtomicBool,
    /// Never more than CUPTI has enabled. It changes only under the lock of `loan`.
    coverage: AtomicU8,
    is_lent: AtomicBool,
    has_had_kernel: AtomicBool,
    start_up_ends_ns: AtomicU64,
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
        self.start_up_ends_ns.store(recorder::now_ns() + LONGEST_START_UP_NS, Relaxed);
        route_activities_to_guest(false);
        if sampling::share() > 0.0 {
            self.cover(Coverage::All);
        }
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

    /// Whether CUPTI will give a record of work that needs so much.
    #[inline]
    pub fn covers(&self, needed: Coverage) -> bool {
        self.coverage.load(Relaxed) >= needed as u8
    }

    #[inline]
    pub fn is_lent(&self) -> bool {
        self.is_lent.load(Relaxed)
    }

    /// Work that gets no record during a loan was not left out: its time is lost.
    #[inline]
    pub fn timing(&self, needed: Coverage) -> Timing {
        if self.covers(needed) || self.is_lent() { Timing::Timed } else { Timing::LeftOut }
    }

    /// A new kernel begins a burst, so that rare phases are seen. Weights cannot be given to the nodes of
    /// a replay that was left out, so nodes are never sampled.
    fn wanted_coverage(&self) -> Coverage {
        let (share, has_news) = (sampling::share(), functions().take_news());
        if has_news && !self.has_had_kernel.swap(true, Relaxed) {
            self.start_up_ends_ns.store(recorder::now_ns() + START_UP_NS, Relaxed);
        }
        let is_starting = recorder::now_ns() < self.start_up_ends_ns.load(Relaxed);
        let is_due = || is_in_burst(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), share);
        if share == 0.0 {
            Coverage::Nothing
        } else if share >= 1.0 || self.wants_nodes() || is_starting || has_news || is_due() {
            Coverage::All
        } else {
            Coverage::Replays
        }
    }

    fn follow_the_share(&self) {
        let wanted = self.wanted_coverage();
        if self.coverage.load(Relaxed) != wanted as u8
            && let Some(_no_loan) = lock_within(&self.loan, HANDOVER_WAIT).filter(|loan| loan.is_none())
        {
            driver().beside_captures(|| self.cover(wanted));
        }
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
        self.cover(Coverage::Nothing);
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
            self.cover(Coverage::All);
            self.is_lent.store(false, Relaxed);
            ended.record_gap();
        }
    }

    fn cover(&self, wanted: Coverage) {
        let before = self.coverage.fetch_min(wanted as u8, Relaxed);
        if before > wanted as u8 {
            std::thread::sleep(LAUNCH_TIME);
            self.flush(false);
        }
        self.kinds_between(wanted as u8, before).rev().for_each(|kind| _ = cupti().disable_activity(kind));
        if self.kinds_between(before, wanted as u8).filter(|kind| cupti().enable_activity(*kind) != 0).count() > 0 {
            recorder::gap("cupti_refused_timing", recorder::now_ns(), Some(0));
        }
        self.coverage.store(wanted as u8, Relaxed);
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

    /// The kinds of record that one coverage has beyond another. A graph trace times a replay as a whole, and
    /// suppresses its nodes' records, which are costly. So it is the first to be switched on.
    fn kinds_between(&self, lower: u8, higher: u8) -> impl DoubleEndedIterator<Item = u32> {
        let whole_replays = (!self.wants_nodes()).then_some((Coverage::Replays, kind::GRAPH_TRACE));
        let others =
            [kind::MEMSET, kind::PEER_MEMCPY, kind::MEMCPY, kind::CONCURRENT_KERNEL].map(|it| (Coverage::All, it));
        let is_between = move |needed: u8| lower < needed && needed <= higher;
        whole_replays
            .into_iter()
            .chain(others)
            .filter_map(move |(needed, kind)| is_between(needed as u8).then_some(kind))
    }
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
        self.follow_the_share();
        if self.last_flush_ns.load(Relaxed) + FLUSH_INTERVAL_NS <= recorder::now_ns() {
            self.flush(false);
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
