//! What the program's own profiler gets when it calls CUPTI, which takes only one client.
//!
//! Callbacks are shared: the hook stays the subscriber, and passes on those that the profiler
//! enabled. Activity records are lent whole, since each client sets their kinds and their clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::ffi::{self, cupti};
use super::state;

pub const DOMAINS: u32 = 8;
/// More callback ids than any domain has.
pub const IDS: u32 = 2048;

/// The callbacks that the profiler has enabled, as bits.
#[derive(Default)]
pub struct Guest([[AtomicU64; IDS as usize / 64]; DOMAINS as usize]);

impl Guest {
    fn word(&self, domain: u32, id: u32) -> Option<&AtomicU64> {
        self.0.get(domain as usize)?.get(id as usize / 64)
    }

    #[inline]
    pub fn wants(&self, domain: u32, id: u32) -> bool {
        self.word(domain, id).is_some_and(|word| word.load(Relaxed) >> (id % 64) & 1 == 1)
    }

    pub fn set_callback(&self, domain: u32, id: u32, is_enabled: bool) -> u32 {
        let result = cupti().set_callback(domain, id, is_enabled || ffi::follows(domain, id));
        match self.word(domain, id).filter(|_| result == 0 || !is_enabled) {
            Some(word) if is_enabled => _ = word.fetch_or(1 << (id % 64), Relaxed),
            Some(word) => _ = word.fetch_and(!(1 << (id % 64)), Relaxed),
            None => {}
        }
        result
    }

    pub fn set_domain(&self, domain: u32, is_enabled: bool) -> u32 {
        if !is_enabled {
            // One by one, so that the hook's own are never off.
            (0..IDS).filter(|id| self.wants(domain, *id)).for_each(|id| _ = self.set_callback(domain, id, false));
            return 0;
        }
        let result = cupti().enable_domain(domain);
        if let Some(words) = self.0.get(domain as usize).filter(|_| result == 0) {
            words.iter().for_each(|word| word.store(u64::MAX, Relaxed));
        }
        result
    }

    pub fn set_all_domains(&self, is_enabled: bool) {
        (1..DOMAINS).for_each(|domain| _ = self.set_domain(domain, is_enabled));
    }
}

/// Runs a call that sets activity records up, once they are the profiler's.
pub fn configure_activities(call: impl FnOnce() -> u32) -> u32 {
    let session = &state().session;
    let mut control = session.control();
    session.lend(&mut control);
    call()
}

/// `call` enables `kind`, by whichever of CUPTI's functions the profiler chose.
pub fn enable_activity(kind: u32, call: impl FnOnce() -> u32) -> u32 {
    let session = &state().session;
    let mut control = session.control();
    let loan = session.lend(&mut control);
    let result = call();
    if result == 0 && !loan.enabled_kinds.contains(&kind) {
        loan.enabled_kinds.push(kind);
    }
    result
}

pub fn disable_activity(kind: u32, call: impl FnOnce() -> u32) -> u32 {
    let mut control = state().session.control();
    // Outside a loan the profiler has nothing enabled, and the kind may be one of the hook's.
    let Some(loan) = &mut control.loan else { return 0 };
    loan.enabled_kinds.retain(|enabled| *enabled != kind);
    call()
}

pub fn flush(is_forced: bool) -> u32 {
    let session = &state().session;
    let mut control = session.control();
    if control.loan.is_none() {
        return 0;
    }
    let had_buffers = ffi::guest_has_buffers();
    let result = cupti().flush(is_forced);
    if had_buffers {
        session.reclaim_if_idle(&mut control);
    }
    result
}

/// Ends the profiler's use of CUPTI, which the hook goes on using.
pub fn finalize() {
    let state = state();
    state.guest.set_all_domains(false);
    let mut control = state.session.control();
    if let Some(loan) = &mut control.loan {
        loan.enabled_kinds.drain(..).for_each(|kind| _ = cupti().disable_activity(kind));
        cupti().flush(true);
        state.session.reclaim_if_idle(&mut control);
    }
}
