//! The events that running work will signal, and the times that they then hold.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use launchtrace_recorder::{self as recorder, DeviceId, Ending, Times, TimingSource, WorkId};

use super::ffi::Driver;

const POOL_EVENTS: u32 = 256;
/// Past this many events of our own in a context, work goes untimed.
const MAX_POOLS: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Timer {
    pub device: DeviceId,
    pub handle: usize,
    pub ticks_per_second: u64,
    pub valid_bits: u32,
}

impl Timer {
    /// A kernel's start and end on the host's clock, given a later reading of both clocks. The
    /// ticks wrap, so only their differences count.
    fn times(&self, [start, end]: [u64; 2], now_ticks: u64, now_ns: u64) -> Option<Times> {
        let mask = u64::MAX.checked_shr(64u32.checked_sub(self.valid_bits)?)?;
        let ns = |ticks: u64| (u128::from(ticks & mask) * 1_000_000_000).checked_div(self.ticks_per_second.into());
        let started = now_ns.checked_sub(ns(now_ticks.wrapping_sub(start))?.try_into().ok()?)?;
        let ended = started.checked_add(ns(end.wrapping_sub(start))?.try_into().ok()?)?;
        ((start, end) != (0, 0)).then(|| Times { started, ended, ..Times::default() })
    }
}

pub struct Watch {
    pub work: WorkId,
    pub event: usize,
    pub timer: Timer,
    pub is_ours: bool,
    /// The context to give the event back to, if it is ours and no list holds it.
    pub owner: Option<usize>,
}

#[derive(Default)]
struct OwnEvents {
    pools: Vec<(usize, Vec<usize>)>,
    free: Vec<usize>,
}

#[derive(Default)]
pub struct Events {
    /// The pools and events that hold kernel timestamps.
    pub timed: HashSet<usize>,
    /// The last work that each of the program's events was given to.
    pub signals: HashMap<usize, WorkId>,
    own: HashMap<usize, OwnEvents>,
    /// Oldest first.
    watches: BTreeMap<u64, Watch>,
    watch_of: HashMap<usize, u64>,
    watch_count: u64,
}

impl Events {
    /// An unsignalled event of our own, or 0.
    pub fn take(&mut self, driver: &Driver, context: usize) -> usize {
        let own = self.own.entry(context).or_default();
        if own.free.is_empty()
            && own.pools.len() < MAX_POOLS
            && let Some((pool, events)) = driver.create_events(context, POOL_EVENTS)
        {
            own.free.extend(&events);
            self.timed.extend(&events);
            own.pools.push((pool, events));
        }
        own.free.pop().unwrap_or(0)
    }

    pub fn give_back(&mut self, driver: &Driver, context: usize, event: usize) {
        if let Some(own) = self.own.get_mut(&context) {
            driver.reset_event(event);
            own.free.push(event);
        }
    }

    pub fn destroy_own(&mut self, driver: &Driver, context: usize) {
        self.read_all(driver);
        for (pool, events) in self.own.remove(&context).into_iter().flat_map(|own| own.pools) {
            events.iter().for_each(|event| self.forget(driver, *event));
            driver.destroy_events(pool, &events);
        }
    }

    pub fn watch(&mut self, watch: Watch) {
        // Another thread may have destroyed the program's event already.
        if !watch.is_ours && self.signals.get(&watch.event) != Some(&watch.work) {
            return;
        }
        self.watch_count += 1;
        self.watch_of.insert(watch.event, self.watch_count);
        self.watches.insert(self.watch_count, watch);
    }

    /// Reads an event that is about to be reset or used again. False if its work has not ended,
    /// which then gets no times.
    pub fn settle(&mut self, driver: &Driver, event: usize) -> bool {
        self.read_one(driver, event);
        self.watch_of.remove(&event).and_then(|number| self.watches.remove(&number)).is_none()
    }

    pub fn forget(&mut self, driver: &Driver, event: usize) {
        self.settle(driver, event);
        self.timed.remove(&event);
        self.signals.remove(&event);
    }

    pub fn read_one(&mut self, driver: &Driver, event: usize) {
        let ended = self.watch_of.get(&event).copied().filter(|_| driver.is_signalled(event));
        self.end(driver, Vec::from_iter(ended));
    }

    pub fn read_oldest(&mut self, driver: &Driver) {
        let ended = self.watches.iter().take_while(|(_, watch)| driver.is_signalled(watch.event));
        self.end(driver, ended.map(|(number, _)| *number).collect());
    }

    pub fn read_all(&mut self, driver: &Driver) {
        let ended = self.watches.iter().filter(|(_, watch)| driver.is_signalled(watch.event));
        self.end(driver, ended.map(|(number, _)| *number).collect());
    }

    fn end(&mut self, driver: &Driver, ended: Vec<u64>) {
        // Reading a device's clock is a system call, so it is done once for all.
        let mut clocks = HashMap::default();
        for number in ended {
            let Some(Watch { work, event, timer, owner, .. }) = self.watches.remove(&number) else { continue };
            self.watch_of.remove(&event);
            let ticks = self.timed.contains(&event).then(|| driver.kernel_ticks(event)).flatten();
            let times = ticks.and_then(|ticks| {
                let read_clocks = || {
                    let (now_ticks, now_ns) = (driver.device_ticks(timer.handle)?, recorder::now_ns());
                    recorder::calibrate(timer.device, now_ns, now_ns, now_ns);
                    Some((now_ticks, now_ns))
                };
                let (now_ticks, now_ns) = (*clocks.entry(timer.handle).or_insert_with(read_clocks))?;
                timer.times(ticks, now_ticks, now_ns)
            });
            recorder::end(work, &times.map_or(Ending::untimed(TimingSource::Unsupported), Ending::timed));
            owner.inspect(|context| self.give_back(driver, *context, event));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_that_wrap_give_the_right_times() {
        let timer = Timer { ticks_per_second: 10_000_000, valid_bits: 32, ..Timer::default() };
        let times = timer.times([u64::from(u32::MAX) - 4, 15], (7 << 32) + 45, 1_000_000).unwrap();
        assert_eq!((times.started, times.ended), (995_000, 997_000));
        assert_eq!(timer.times([0, 0], 45, 1_000_000), None);
        assert_eq!(Timer::default().times([1, 2], 45, 1_000_000), None);
    }
}
