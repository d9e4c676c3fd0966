//! Accounts for a device's idle time: what the findings explain, and what they do not.

use serde::Serialize;

use super::facts::{DeviceFacts, Facts, total};
use super::host_time::Reason;
use super::silences::Silence;
use crate::text::duration;

/// The four times add up to the idle time.
#[derive(Clone, Serialize)]
pub struct IdleCauses {
    pub in_findings_ns: u64,
    pub start_up_ns: u64,
    pub between_requests_ns: u64,
    pub unexplained_ns: u64,
    /// The host's longest pause that is in no finding and not between requests, in words, unless it is slight.
    pub longest_pause: Option<String>,
}

impl IdleCauses {
    /// `found_ns` is the time of the short stalls that findings claim, and `readying_ns` the driver's part of start-up.
    pub fn new(device: &DeviceFacts<'_>, found_ns: u64, readying_ns: u64, facts: &Facts<'_>) -> Option<Self> {
        let host = facts.hosts.get(&device.lane.process)?;
        let (first_ns, last_ns) = device.time.first_ns.zip(device.time.last_ns())?;
        let of = |reason| host.of(reason).filter(move |it| first_ns <= it.from_ns && it.until_ns <= last_ns);
        let ns = |reason| total(of(reason).map(Silence::ns));
        let idle_ns = device.time.idle_ns()?;
        let mut left_ns = idle_ns;
        let mut take = |ns: u64| {
            let taken_ns = ns.min(left_ns);
            left_ns -= taken_ns;
            taken_ns
        };
        let unfound = of(Reason::Stall).filter(|_| !host.is_stalling).map(|silence| ("", silence));
        let part = |it: &Silence| if it.until_ns > host.started_up_ns { " before a first use" } else { " of start-up" };
        let pauses = of(Reason::StartUp).map(|silence| (part(silence), silence)).chain(unfound);
        let longest = pauses.max_by_key(|(_, it)| it.ns()).filter(|(_, it)| it.ns() >= idle_ns / 50);
        Some(Self {
            in_findings_ns: take(found_ns + if host.is_stalling { ns(Reason::Stall) } else { 0 }),
            start_up_ns: take(ns(Reason::StartUp) + readying_ns),
            between_requests_ns: take(ns(Reason::BetweenRequests)),
            unexplained_ns: left_ns,
            longest_pause: longest.map(|(part, silence)| {
                format!("{}{part}, {}", duration(silence.ns()), silence.describe(facts.catalog, facts.names))
            }),
        })
    }
}
