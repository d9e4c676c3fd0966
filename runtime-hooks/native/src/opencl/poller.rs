//! The thread that harvests the queues which the program has left alone, and the last harvest.
//!
//! It runs only while work is pending and for a moment after, so an idle program has no thread
//! of ours.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use smallvec::SmallVec;

use super::queues::Queue;
use super::state;
use super::timing::Harvest;
use crate::background;
use crate::guard::{self, lock, lock_within};

const PERIOD: Duration = Duration::from_millis(20);
/// Empty queues are dropped only this often, or a slow program would start a thread per launch.
const ROUNDS_PER_RETIREMENT: u32 = 100;
/// How long an exit can be held up by a driver that does not answer.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// Set once the exit handler is registered. A forked child inherits both.
static HAS_RUN: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Poller {
    shared: Mutex<Shared>,
    stopped: Condvar,
}

#[derive(Default)]
struct Shared {
    queues: Vec<Arc<Queue>>,
    thread: Option<Thread>,
    is_exiting: bool,
}

impl Poller {
    #[cold]
    pub fn add(&'static self, queue: Arc<Queue>) {
        if !HAS_RUN.swap(true, Relaxed) {
            background::at_exit(finish);
        }
        let mut shared = lock(&self.shared);
        shared.queues.push(queue);
        if shared.thread.is_none() && !shared.is_exiting {
            // Without a thread, the program's own calls still harvest.
            shared.thread = background::spawn(|| self.run()).ok();
        }
    }

    /// Every queue that may have pending work.
    pub fn queues(&self) -> SmallVec<[Arc<Queue>; 16]> {
        lock(&self.shared).queues.iter().cloned().collect()
    }

    fn run(&self) {
        for round in (1..=ROUNDS_PER_RETIREMENT).cycle() {
            thread::park_timeout(PERIOD);
            let is_last = lock(&self.shared).is_exiting;
            guard::contain(|| self.harvest(is_last));

            let mut shared = lock(&self.shared);
            if round == ROUNDS_PER_RETIREMENT {
                shared.queues.retain(|queue| !queue.backlog.retire_if_empty());
            }
            if is_last || shared.queues.is_empty() {
                shared.thread = None;
                self.stopped.notify_all();
                return;
            }
        }
    }

    fn harvest(&self, is_last: bool) {
        for queue in self.queues() {
            if is_last {
                queue.harvest(Harvest::AtExit);
            } else if !queue.backlog.was_harvested_by_program() {
                queue.harvest(Harvest::InBackground);
            }
        }
    }

    /// The thread does the last harvest, because the exiting one may be inside the driver.
    fn stop(&self) {
        let Some(mut shared) = lock_within(&self.shared, EXIT_WAIT) else { return };
        shared.is_exiting = true;
        if let Some(thread) = &shared.thread {
            thread.unpark();
            drop(self.stopped.wait_timeout_while(shared, EXIT_WAIT, |shared| shared.thread.is_some()));
        }
    }
}

/// Records what has finished by now, and stops the thread before the driver is torn down.
pub extern "C" fn finish() {
    if HAS_RUN.load(Relaxed) {
        guard::contain(|| state().poller.stop());
    }
}
