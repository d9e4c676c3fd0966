//! The host waits for the device on each turn of a loop, and so the device waits for the host.

use foldhash::HashMap;

use super::facts::{DeviceFacts, Facts, total, worst};
use super::libraries::Framework;
use super::sql::TRANSFERS;
use super::{Check, Finding, LEAST_NS, Step};
use crate::report::device_time::Use;
use crate::stream::{Class, entry};
use crate::text::{count, duration, percent, shortened};

const LEAST_TURNS: u64 = 50;
/// More blocking calls than this between two launches are loading or saving, and no turn of a loop.
const MOST_CALLS_IN_A_TURN: u32 = 16;
/// A wait comes by when it begins, and several threads may be in one.
const WAITS_REMEMBERED: usize = 8;

/// A blocking call's action and site.
type Blocker = (u32, u32);

/// What blocking calls cost a device between two launches.
#[derive(Default)]
struct Turn {
    /// The first copy gets the blame, or else the first call that returned to an idle device.
    first_copy: Option<Blocker>,
    first_return: Option<Blocker>,
    calls: u32,
    lost_ns: u64,
}

#[derive(Default)]
struct Device {
    has_launched: bool,
    turn: Turn,
    /// Turns and lost time, by the call that is to blame.
    blamed: HashMap<Blocker, (u64, u64)>,
}

#[derive(Default)]
pub struct BlockingLoop {
    devices: Vec<Device>,
    /// For each process, when its latest blocking calls returned.
    returns: Vec<Vec<(i64, Blocker)>>,
}

impl Turn {
    fn lose(&mut self, lost_ns: u64) {
        self.calls += 1;
        self.lost_ns = self.lost_ns.saturating_add(lost_ns);
    }
}

impl Check for BlockingLoop {
    fn watch(&mut self, &Step { work, catalog, usage, stall }: &Step<'_>) -> bool {
        let place = catalog.place(work);
        let (device, returns) = (entry(&mut self.devices, place.lane), entry(&mut self.returns, place.process));
        let blocks = matches!(work.class, Class::Wait | Class::Transfer) && catalog.action(work).blocks;
        let (stalled_ns, calls) = (stall.map_or(0, |stall| stall.ns), device.turn.calls);
        let blocker = (work.what, catalog.call(work).site);
        if blocks && usage == Use::Own {
            // No kernel runs beside a copy that the host is waiting for.
            device.turn.first_copy.get_or_insert(blocker);
            device.turn.lose(stalled_ns + work.duration_ns().unwrap_or(0));
        } else if let Some(stall) = stall
            && let Some(&(_, returned)) = returns.iter().rfind(|(at, _)| (stall.from_ns..=work.at_ns).contains(at))
        {
            device.turn.first_return.get_or_insert(returned);
            device.turn.lose(stalled_ns);
        }
        let is_blamed = device.turn.calls > calls && device.turn.calls <= MOST_CALLS_IN_A_TURN;
        if let Some(returned_ns) = work.ended_ns().filter(|_| blocks) {
            returns.drain(..returns.len().saturating_sub(WAITS_REMEMBERED));
            returns.push((returned_ns, blocker));
        }
        if usage == Use::Own && work.class != Class::Transfer {
            device.end_turn(catalog.outcome(work).weight);
        }
        is_blamed
    }

    fn find(&self, facts: &Facts<'_>) -> Vec<Finding> {
        let of_class = |class| facts.of_each_device(|device| self.find_on(device, class, facts));
        [Class::Wait, Class::Transfer].into_iter().flat_map(of_class).collect()
    }
}

impl Device {
    /// The turn stands for as many as the launch that ends it.
    fn end_turn(&mut self, weight: u64) {
        let (turn, has_launched) = (std::mem::take(&mut self.turn), std::mem::replace(&mut self.has_launched, true));
        if let Some(blocker) =
            turn.first_copy.or(turn.first_return).filter(|_| has_launched && turn.calls <= MOST_CALLS_IN_A_TURN)
        {
            let (turns, lost_ns) = self.blamed.entry(blocker).or_default();
            (*turns, *lost_ns) = (*turns + weight, lost_ns.saturating_add(turn.lost_ns.saturating_mul(weight)));
        }
    }
}

impl BlockingLoop {
    fn find_on(&self, device: &DeviceFacts<'_>, class: Class, facts: &Facts<'_>) -> Option<Finding> {
        let blamed = &self.devices.get(device.number).filter(|_| device.time.knows_its_stalls())?.blamed;
        let calls = blamed
            .iter()
            .map(|(&(action, site), &(turns, ns))| (&facts.catalog.actions[action as usize], turns, ns, site));
        let calls = Vec::from_iter(calls.filter(|(action, ..)| action.class == class));
        let (turns, lost_ns) = (total(calls.iter().map(|call| call.1)), total(calls.iter().map(|call| call.2)));
        if turns < LEAST_TURNS || lost_ns < LEAST_NS.max(facts.time_in_use_ns(device) / 10) {
            return None;
        }
        let overall = format!(
            "Between launches, {} blocked {} times, and no kernel ran for {} each time. That is {} of the device's working time.",
            device.traced.title(),
            count(turns),
            duration(lost_ns / turns),
            percent(lost_ns, device.time.working_ns()),
        );
        let named = worst(calls, |call| call.2);
        let lines = named.iter().map(|&(action, turns, ns, site)| {
            let site = facts.catalog.sites.site(site).whole().map(|site| format!(", from {site}")).unwrap_or_default();
            format!("{}: {} times, {} lost{site}", shortened(&action.name, 60), count(turns), duration(ns))
        });
        let (kind, title) = match class {
            Class::Wait => ("sync-in-loop", "a synchronisation in a loop leaves the device idle in every iteration"),
            _ => ("blocking-copy-in-loop", "a blocking copy in a loop leaves the device idle in every iteration"),
        };
        Some(Finding {
            kind,
            title: title.into(),
            time_at_stake_ns: Some(lost_ns),
            is_idle_time: true,
            source: named.first().and_then(|call| facts.catalog.sites.site(call.3).source),
            evidence: std::iter::once(overall).chain(lines).collect(),
            sql: sql(device, class, facts),
            advice: advice(class, facts.libraries.framework(device.lane.process)).into(),
            ..Finding::default()
        })
    }
}

fn sql(device: &DeviceFacts<'_>, class: Class, facts: &Facts<'_>) -> String {
    let scope = facts.scope;
    let [weight, no_weight, turn_weight] =
        [", weight", ", NULL AS weight", ", max(runs * weight) AS weight"].map(|it| scope.if_sampled(it));
    let (turns, lost) = (scope.count_of_work(), scope.total_of_work("lost_ns"));
    format!(
        "{},\n\
         calls AS (SELECT * FROM commands WHERE {}\n  \
         AND coalesce(blocking, kind = 'wait') AND kind IN ('wait', {TRANSFERS})),\n\
         events AS (SELECT *, sum(runs) OVER w - runs AS turn, max(return_id) OVER w AS last_id,\n    \
         CASE WHEN blocking THEN stall_ns + duration_ns\n      \
         WHEN max(return_ns) OVER w >= at_ns - stall_ns THEN nullif(stall_ns, 0) END AS lost_ns\n  \
         FROM (SELECT started_ns AS at_ns, id, CAST(kind IN ('launch', 'graph') AS INT) AS runs, blocking AND kind <> 'graph' AS blocking,\n    \
         duration_ns, stall_ns, NULL AS return_ns, NULL AS return_id{weight} FROM work\n    \
         UNION ALL SELECT ended_ns AS at_ns, 0 AS id, 0 AS runs, false, NULL AS duration_ns, NULL, ended_ns, command_id{no_weight} FROM calls WHERE duration_ns >= 0)\n  \
         WINDOW w AS (ORDER BY at_ns, id)),\n\
         turns AS (SELECT coalesce(min(CASE WHEN blocking THEN id END), min(CASE WHEN lost_ns > 0 THEN last_id END)) AS command_id,\n    \
         sum(lost_ns) AS lost_ns{turn_weight} FROM events WHERE turn > 0\n  \
         GROUP BY turn HAVING max(runs) = 1 AND count(lost_ns) BETWEEN 1 AND {MOST_CALLS_IN_A_TURN})\n\
         SELECT name, source, operator, {turns} AS turns, {lost} AS lost_ns FROM turns JOIN calls USING (command_id)\n\
         WHERE kind {} 'wait' GROUP BY 1, 2, 3 ORDER BY 5 DESC",
        scope.with_work(&scope.of_device(device)),
        facts.scope.of_processes(&[device.traced], "queued_ns"),
        if class == Class::Wait { "=" } else { "<>" },
    )
}

fn advice(class: Class, framework: Option<Framework>) -> &'static str {
    match (class, framework) {
        (_, Some(Framework::PyTorch)) => {
            "`.item()`, `.cpu()`, `.tolist()`, and printing or testing a tensor all wait for the device. Keep such values \
            on it, and read them every so many steps. Upload from `pin_memory`, with `non_blocking=True`."
        }
        (_, Some(Framework::Jax)) => {
            "`block_until_ready`, `float()`, `np.asarray` and printing an array all wait for the device. Keep such \
            values on it, and read them every so many steps."
        }
        (_, Some(Framework::Tinygrad)) => {
            "`.item()`, `.numpy()` and `.tolist()` wait for the device. Keep such values in tensors, and read them \
            every so many steps."
        }
        (Class::Wait, None) => {
            "Queue many iterations before you wait, or wait for an earlier one. An in-order queue keeps its own \
            order, so a launch needs no wait before it."
        }
        (_, None) => {
            "Keep the data on the device and copy it once, or every so many steps. If each step needs it, copy \
            without blocking, from pinned memory, and use the result a step later."
        }
    }
}
