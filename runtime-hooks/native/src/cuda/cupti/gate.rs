//! Lets one thread act while no other is giving the driver work.
//!
//! Both sides wait only for a bounded time, since a call can stay in the driver until another thread goes on.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

const CLOSED: u32 = 1 << 31;
const FORCED: u32 = 1 << 30;
const LONGEST_DRAIN: Duration = Duration::from_millis(1);
const LONGEST_CLOSURE: Duration = Duration::from_millis(100);

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// It holds the number of threads that are inside, and the two flags.
#[derive(Default)]
pub struct Gate(AtomicU32);

impl Gate {
    #[inline]
    pub fn enter(&self) {
        if !IS_INSIDE.replace(true) && self.0.fetch_add(1, SeqCst) & CLOSED != 0 {
            self.step_back_while_closed();
        }
    }

    #[inline]
    pub fn leave(&self) {
        if IS_INSIDE.replace(false) {
            self.0.fetch_sub(1, SeqCst);
        }
    }

    #[cold]
    fn step_back_while_closed(&self) {
        self.0.fetch_sub(1, SeqCst);
        let enter_if_open =
            || self.0.try_update(SeqCst, SeqCst, |gate| (gate & CLOSED == 0).then_some(gate + 1)).is_ok();
        if !comes_true_within(LONGEST_CLOSURE, enter_if_open) {
            self.0.update(SeqCst, SeqCst, |gate| (gate + 1) | if gate & CLOSED == 0 { 0 } else { FORCED });
        }
    }

    /// Whether a thread has entered since the gate was closed.
    pub fn was_forced(&self) -> bool {
        self.0.load(SeqCst) & FORCED != 0
    }

    /// Tells `act` whether the other threads have all left.
    pub fn closed_for(&self, act: impl FnOnce(bool)) {
        if self.0.fetch_or(CLOSED, SeqCst) & CLOSED != 0 {
            return act(false);
        }
        struct Opens<'a>(&'a Gate);
        impl Drop for Opens<'_> {
            fn drop(&mut self) {
                self.0.0.fetch_and(!(CLOSED | FORCED), SeqCst);
            }
        }
        let _opens = Opens(self);
        act(comes_true_within(LONGEST_DRAIN, || self.0.load(SeqCst) == CLOSED));
    }
}

fn comes_true_within(limit: Duration, condition: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() >= limit {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_stays_inside_or_a_gate_that_stays_closed_holds_nobody_for_ever() {
        let gate = &Gate::default();
        let is_alone = || {
            let mut is_alone = None;
            std::thread::scope(|scope| _ = scope.spawn(|| gate.closed_for(|it| is_alone = Some(it))));
            is_alone.unwrap()
        };
        assert!(is_alone());
        gate.enter();
        gate.enter();
        assert!(!is_alone());
        gate.leave();
        gate.leave();
        assert!(is_alone());

        gate.closed_for(|_| {
            assert!(!gate.was_forced());
            std::thread::scope(|scope| _ = scope.spawn(|| (gate.enter(), gate.leave())));
            assert!(gate.was_forced());
        });
        assert!(is_alone() && !gate.was_forced());
    }
}
