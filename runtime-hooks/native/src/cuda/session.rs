//! Starts CUPTI, flushes it, and lends its activity records to the program's own profiler.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use launchtrace_recorder::{self as recorder, ProcessLocal, WorkId};

use super::activity::kind;
use super::ffi::{self, cupti};
use super::state;
use super::timings::Expected;
use crate::background;
use crate::guard::{self, lock, lock_within};

/// `nodes` times each kernel of a graph's replay.
const GRAPHS_VARIABLE: &str = "LAUNCHTRACE_GRAPHS";
const FLUSH_PERIOD: Duration = Duration::from_millis(250);
/// How long an exit can be held up by a flush that does not return.
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// Whether this process subscribed to CUPTI. A forked child has not, and cannot use CUDA.
#[inline]
pub fn is_started() -> bool {
    started().load(Relaxed)
}

#[inline]
fn started() -> &'static AtomicBool {
    static STARTED: ProcessLocal<AtomicBool> = ProcessLocal::new();
    STARTED.get()
}

/// Runs inside `cuInit`.
pub fn start() {
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    if ffi::is_intercepting() || HAS_TRIED.swap(true, Relaxed) {
        return;
    }
    if std::env::var_os("NSYS_PROFILING_SESSION_ID").is_some() {
        use std::io::Write;
        _ = writeln!(std::io::stderr(), "launchtrace: Nsight Systems is profiling this program, so CUDA is not traced");
        return recorder::gap("cupti_in_use", recorder::now_ns(), None);
    }
    if let Err(reason) = ffi::attach() {
        return recorder::gap(reason, recorder::now_ns(), None);
    }
    let session = &state().session;
    session.wants_nodes.store(std::env::var(GRAPHS_VARIABLE).is_ok_and(|value| value == "nodes"), Relaxed);
    started().store(true, Relaxed);
    session.enable_activities();
    background::at_exit(finish);
    // Without the thread, CUPTI still hands over each buffer that fills.
    _ = background::spawn(|| {
        while guard::contain(|| state().session.tend()) != Some(false) {
            std::thread::sleep(FLUSH_PERIOD);
        }
    });
}

extern "C" fn finish() {
    guard::contain(|| {
        if is_started()
            && let Some(mut control) = lock_within(&state().session.control, EXIT_WAIT)
        {
            control.is_exiting = true;
            match control.loan.take() {
                Some(loan) => loan.record_gap(),
                None => flush(true),
            }
        }
    });
}

fn flush(is_forced: bool) {
    let began_ns = recorder::now_ns();
    cupti().flush(is_forced);
    if cupti().take_dropped_records() > 0 {
        recorder::gap("cupti_dropped_timings", began_ns, Some(0));
    }
    match state().timings.take_unexpected_kernels() {
        0 => {}
        count => recorder::gap("cuda_launch_not_seen", began_ns, Some(count)),
    }
}

#[derive(Default)]
pub struct Session {
    wants_nodes: AtomicBool,
    is_timing: AtomicBool,
    /// Held across CUPTI's calls, so its buffer callbacks must never take it.
    control: Mutex<Control>,
}

#[derive(Default)]
pub struct Control {
    pub loan: Option<Loan>,
    is_exiting: bool,
}

/// A time in which activity records go to the program's profiler.
pub struct Loan {
    began_ns: u64,
    last_used_ns: u64,
    pub enabled_kinds: Vec<u32>,
}

impl Loan {
    /// A profiler sets itself up in several calls, and must not lose CUPTI between them.
    const GRACE_NS: u64 = 500_000_000;

    fn is_idle(&self) -> bool {
        self.enabled_kinds.is_empty() && !ffi::guest_has_buffers()
    }

    /// Launches went on being recorded, so none was missed; only their times were.
    fn record_gap(&self) {
        recorder::gap("cupti_timing_lent_to_profiler", self.began_ns, Some(0));
    }
}

impl Session {
    #[inline]
    pub fn expect(&self, correlation: u32, work: WorkId, expected: Expected) {
        if self.is_timing.load(Relaxed) {
            state().timings.expect(correlation, work, expected);
        }
    }

    pub fn wants_nodes(&self) -> bool {
        self.wants_nodes.load(Relaxed)
    }

    pub fn times_nodes(&self) -> bool {
        self.wants_nodes() && self.is_timing.load(Relaxed)
    }

    /// Gives whether to go on.
    fn tend(&self) -> bool {
        let mut control = self.control();
        match &control.loan {
            _ if control.is_exiting => return false,
            Some(loan) if loan.last_used_ns + Loan::GRACE_NS < recorder::now_ns() => self.reclaim_if_idle(&mut control),
            Some(_) => {}
            None => flush(false),
        }
        true
    }

    pub fn control(&self) -> MutexGuard<'_, Control> {
        lock(&self.control)
    }

    /// Stops timing, if it has not stopped already, and leaves CUPTI as the profiler expects it.
    pub fn lend<'a>(&self, control: &'a mut Control) -> &'a mut Loan {
        let now_ns = recorder::now_ns();
        let loan = control.loan.get_or_insert_with(|| {
            self.kinds().for_each(|kind| _ = cupti().disable_activity(kind));
            self.is_timing.store(false, Relaxed);
            flush(true);
            ffi::route_activities_to_guest(true);
            Loan { began_ns: now_ns, last_used_ns: now_ns, enabled_kinds: Vec::new() }
        });
        loan.last_used_ns = now_ns;
        loan
    }

    pub fn reclaim_if_idle(&self, control: &mut Control) {
        if let Some(loan) = control.loan.take_if(|loan| loan.is_idle()) {
            self.enable_activities();
            loan.record_gap();
        }
    }

    fn enable_activities(&self) {
        ffi::route_activities_to_guest(false);
        self.is_timing.store(true, Relaxed);
        if self.kinds().filter(|kind| cupti().enable_activity(*kind) != 0).count() > 0 {
            recorder::gap("cupti_refused_timing", recorder::now_ns(), Some(0));
        }
    }

    /// A graph trace times a replay as a whole, and suppresses its nodes' records.
    fn kinds(&self) -> impl Iterator<Item = u32> {
        let whole_replays = (!self.wants_nodes()).then_some(kind::GRAPH_TRACE);
        [kind::CONCURRENT_KERNEL, kind::MEMCPY, kind::PEER_MEMCPY, kind::MEMSET].into_iter().chain(whole_replays)
    }
}
