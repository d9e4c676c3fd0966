//! The thread that harvests the devices which the program has left alone, and the last harvest.
//!
//! It runs only while work is in flight and for a moment after, so an idle program has no thread
//! of ours.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::state;
use super::tracer::Tracer;
use crate::background;
use crate::guard::{contain, lock, lock_within};

const PERIOD: Duration = Duration::from_millis(20);
/// Idle devices are dropped only this often, or a slow program would start a thread per submission.
const ROUNDS_PER_RETIREMENT: u32 = 100;
/// How long an exit waits for work that is still running, and for each lock.
const EXIT_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Poller {
    watched: Mutex<Watched>,
    is_exiting: AtomicBool,
}

#[derive(Default)]
struct Watched {
    devices: Vec<Arc<Tracer>>,
    has_thread: bool,
}

impl Poller {
    #[cold]
    pub fn add(&'static self, device: Arc<Tracer>) {
        // Once for each device, since its driver may have been loaded after the last handler was set.
        if !device.has_exit_handler.swap(true, SeqCst) {
            background::at_exit(finish);
        }
        let mut watched = lock(&self.watched);
        watched.devices.push(device);
        if !watched.has_thread && !self.is_exiting.load(SeqCst) {
            // Without a thread, the program's own calls still harvest.
            watched.has_thread = background::spawn(|| _ = contain(|| self.run())).is_ok();
        }
    }

    fn run(&self) {
        for round in (1..=ROUNDS_PER_RETIREMENT).cycle() {
            std::thread::sleep(PERIOD);
            let devices = lock(&self.watched).devices.clone();
            for device in devices {
                let mut backlog = device.in_flight.lock();
                // Checked under the lock that `stop` takes, so no call is made once it has returned.
                if self.is_exiting.load(SeqCst) {
                    return;
                }
                backlog.calibrate(&device);
                backlog.harvest(&device);
            }
            if round == ROUNDS_PER_RETIREMENT {
                let mut watched = lock(&self.watched);
                watched.devices.retain(|device| !device.in_flight.lock().retire_if_empty());
                watched.has_thread = !watched.devices.is_empty();
                if !watched.has_thread {
                    return;
                }
            }
        }
    }

    fn stop(&self) {
        self.is_exiting.store(true, SeqCst);
        let devices = lock_within(&self.watched, EXIT_WAIT).map(|watched| watched.devices.clone());
        for device in devices.into_iter().flatten() {
            if let Some(mut backlog) = device.in_flight.lock_within(EXIT_WAIT) {
                backlog.drain(&device, EXIT_WAIT);
            }
        }
    }
}

/// Records what has ended, and keeps the thread away from a driver that is being torn down.
extern "C" fn finish() {
    contain(|| state().poller.stop());
}
