//! Lays a report out for a terminal.

use std::fmt::{self, Display, Formatter};

use super::rows::{CommandRow, DeviceRow, KernelRow, RangeRow};
use super::{By, Report, render_groups};
use crate::names::NAME_CHARS;
use crate::ranks::CollectiveRow;
use crate::text::{
    bytes, count, counted, device_time, duration, geometry, known_duration, launches, percent, shortened, wrapped,
    write_table,
};

const DEVICES_SHOWN: usize = 16;
const KERNELS_SHOWN: usize = 15;
const RANGES_SHOWN: usize = 10;
const PHASES_SHOWN: usize = 3;
const POST_MORTEMS_SHOWN: usize = 3;

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.write_heading(out)?;
        self.sampling.iter().try_for_each(|sampling| writeln!(out, "{sampling}"))?;
        let heading =
            ["device", "process", ">span", ">busy", ">idle", ">kernels", ">transfers", ">overlap", ">queued for"];
        write_first(out, &heading, self.devices.iter().map(device_row), DEVICES_SHOWN)?;
        self.write_idle_time(out)?;
        self.write_collectives(out)?;
        self.phases
            .iter()
            .take(PHASES_SHOWN)
            .try_for_each(|phase| writeln!(out, "{}", wrapped("", &phase.to_string())))?;
        // Replays with untimed nodes are in the devices' time, and in no kernel's.
        let of_devices = self.devices.iter().filter_map(|device| device.kernel_ns).fold(0, u64::saturating_add);
        let of_kernels = self.kernels.iter().filter_map(|kernel| kernel.device_ns).fold(0, u64::saturating_add);
        let total_ns = of_kernels.max(of_devices);
        match &self.groups {
            Some(groups) => render_groups::write(out, self.by, groups, total_ns)?,
            None => self.write_kernels(out, total_ns)?,
        }
        if self.by != By::Range {
            let heading = ["range", ">count", ">wall time", ">launches", ">device time"];
            write_first(out, &heading, self.ranges.iter().map(range_row), RANGES_SHOWN)?;
        }
        let commands = self.replays.iter().chain(&self.transfers).map(command_row);
        write_first(out, &["command", ">count", ">bytes", ">device time"], commands, usize::MAX)?;
        let heading = ["collective", "communicator", ">ranks", ">count", ">bytes", ">device time", ">bus bandwidth"];
        write_first(out, &heading, self.collectives.iter().map(collective_row), RANGES_SHOWN)?;
        self.write_caveats(out)?;

        self.post_mortems.iter().take(POST_MORTEMS_SHOWN).try_for_each(|death| write!(out, "\n{death}"))?;
        if let more @ 1.. = self.post_mortems.len().saturating_sub(POST_MORTEMS_SHOWN) {
            writeln!(out, "\nand {more} more post-mortems: choose one with --process")?;
        }
        self.quiet_processes.iter().take(POST_MORTEMS_SHOWN).try_for_each(|quiet| write!(out, "\n{quiet}"))?;
        if let more @ 1.. = self.quiet_processes.len().saturating_sub(POST_MORTEMS_SHOWN) {
            writeln!(out, "and {} no work", counted(more as u64, "more process gives", "more processes give"))?;
        }
        match self.findings.len() {
            0 => writeln!(out, "\nno findings")?,
            found => writeln!(out, "\n{}", counted(found as u64, "finding", "findings"))?,
        }
        for (rank, finding) in (1..).zip(&self.findings) {
            write!(out, "\n{rank}. ")?;
            finding.write(out, &self.query_command)?;
        }
        Ok(())
    }
}

impl Report {
    fn write_heading(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match &self.runs[..] {
            [run] => {
                let name = run.name.as_ref().map(|name| format!(" ({})", shortened(name, 40)));
                write!(out, "run {}{}", run.run_id, name.unwrap_or_default())?
            }
            runs => write!(out, "{} runs", runs.len())?,
        }
        let kernels = counted(self.kernels.len() as u64, "kernel", "kernels");
        let processes = counted(self.processes as u64, "process", "processes");
        let window = if self.window.is_everything() { "" } else { ", in the window" };
        let trace = self.trace_id.as_ref().map(|id| format!(", for trace {id}")).unwrap_or_default();
        writeln!(out, ": {} of {kernels} in {processes}{trace}{window}", launches(self.launches))
    }

    fn write_kernels(&self, out: &mut Formatter<'_>, total_ns: u64) -> fmt::Result {
        let heading = ["kernel", ">count", ">device time", ">share", ">median", ">p99", "global / local"];
        write_first(out, &heading, self.kernels.iter().map(|kernel| kernel_row(kernel, total_ns)), KERNELS_SHOWN)?;
        if self.kernels.iter().take(KERNELS_SHOWN).any(|kernel| kernel.has_pass_times) {
            writeln!(out, "* the time of the whole passes that it ran in")?;
        }
        let heading = ["kernel", ">launches with counters", ">tensor cores", ">memory bandwidth"];
        let rows = Vec::from_iter(self.kernels.iter().filter_map(counters_row));
        write_first(out, &heading, rows.into_iter(), KERNELS_SHOWN)
    }

    /// Accounts for it on the device that has most, of those that were idle for much of their span.
    fn write_idle_time(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let is_idle = |device: &&DeviceRow| device.idle_ns > device.span_ns.map(|ns| ns / 4);
        let Some(device) = self.devices.iter().filter(is_idle).max_by_key(|device| device.idle_ns) else {
            return Ok(());
        };
        let (process, idle) = (&device.process, known_duration(device.idle_ns));
        let Some(causes) = &device.idle_causes else {
            return match self.trace_id {
                Some(_) => writeln!(out, "idle means idle for this trace: the device may have had other work"),
                None => writeln!(
                    out,
                    "the {idle} that {process} seems idle is not accounted for: some of it may be untimed or dropped work"
                ),
            };
        };
        let parts = [
            (causes.in_findings_ns, "in the findings below"),
            (causes.start_up_ns, "start-up or first uses"),
            (causes.between_requests_ns, "between requests"),
            (causes.unexplained_ns, "unexplained"),
        ];
        let parts = parts.iter().filter(|(ns, _)| *ns > 0).map(|(ns, part)| format!("{} is {part}", duration(*ns)));
        writeln!(
            out,
            "{}",
            wrapped(
                "",
                &format!("of the {idle} that {process} left its device idle, {}", Vec::from_iter(parts).join(", "))
            )
        )?;
        let is_much_left = Some((causes.start_up_ns + causes.unexplained_ns) * 4) > device.idle_ns;
        match causes.longest_pause.as_ref().filter(|_| is_much_left) {
            Some(pause) => writeln!(out, "{}", wrapped("", &format!("the longest pause with no finding is {pause}"))),
            None => Ok(()),
        }
    }

    fn write_collectives(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let is_much = |device: &&DeviceRow| device.collective_ns > device.busy_ns.map(|ns| ns / 10);
        let Some(device) = self.devices.iter().filter(is_much).max_by_key(|it| it.collective_ns) else { return Ok(()) };
        let (process, time) = (&device.process, known_duration(device.collective_ns));
        writeln!(
            out,
            "{process} ran only collectives for {time} of its busy time, which includes waiting for other ranks"
        )
    }

    fn write_caveats(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let failed = self.kernels.iter().map(|kernel| kernel.failed).sum::<u64>();
        let unfinished = self.kernels.iter().map(|kernel| kernel.unfinished).sum::<u64>();
        if failed + unfinished == 0 && self.untimed.is_empty() && self.gaps.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        for (status, number) in [("failed", failed), ("unfinished", unfinished)] {
            if number > 0 {
                writeln!(out, "{status}: {}", launches(number))?;
            }
        }
        for (reason, number) in &self.untimed {
            writeln!(out, "no device time: {} ({reason})", launches(*number))?;
        }
        if self.replays.is_some() && self.untimed.contains_key("skipped") {
            writeln!(out, "`run --graphs nodes` times the kernels of a graph")?;
        }
        self.gaps.fmt(out)?;
        if self.gaps.lacks("launches") {
            writeln!(out, "the figures leave out what was dropped, and its time counts as idle")?;
        }
        Ok(())
    }
}

/// Writes nothing if there are no rows. `rows` must know its length, which a filter does not.
pub(super) fn write_first(
    out: &mut Formatter<'_>,
    heading: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
    shown: usize,
) -> fmt::Result {
    let all = rows.size_hint().0;
    if all > 0 {
        writeln!(out)?;
        write_table(out, heading, rows.take(shown))?;
    }
    match all.saturating_sub(shown) {
        0 => Ok(()),
        more => writeln!(out, "and {} more", count(more as u64)),
    }
}

fn counters_row(kernel: &KernelRow) -> Option<Vec<String>> {
    let counters = kernel.counters?;
    let [tensor, memory] = [counters.tensor_activity, counters.memory_activity].map(|it| format!("{:.0}%", it * 100.0));
    Some(vec![kernel.short_name.clone(), count(counters.launches), tensor, memory])
}

fn device_row(device: &DeviceRow) -> Vec<String> {
    let with_share = |ns: Option<u64>| match ns.zip(device.span_ns) {
        Some((ns, span_ns)) => format!("{} ({})", duration(ns), percent(ns, span_ns)),
        None => "-".into(),
    };
    vec![
        shortened(device.name.as_deref().unwrap_or("(unknown)"), 24),
        device.process.clone(),
        known_duration(device.span_ns),
        with_share(device.busy_ns),
        known_duration(device.idle_ns),
        known_duration(device.kernel_ns),
        known_duration(device.transfer_ns),
        known_duration(device.overlap_ns),
        known_duration(device.median_queue_delay_ns),
    ]
}

fn kernel_row(kernel: &KernelRow, total_ns: u64) -> Vec<String> {
    let others = if kernel.geometries > 1 { format!(" ({} geometries)", kernel.geometries) } else { String::new() };
    let cells = [
        kernel.short_name.clone(),
        count(kernel.launches),
        device_time(kernel.device_ns, kernel.is_estimate, kernel.has_pass_times),
        kernel.device_ns.map_or("-".into(), |ns| percent(ns, total_ns)),
        known_duration(kernel.median_ns),
        known_duration(kernel.p99_ns),
        geometry(kernel.global, kernel.local) + &others,
    ];
    cells.into_iter().chain(kernel.launched_from.as_ref().map(|site| format!("from {site}"))).collect()
}

fn range_row(range: &RangeRow) -> Vec<String> {
    let (wall, device) = (known_duration(range.wall_ns), known_duration(range.device_ns));
    vec![shortened(&range.name, NAME_CHARS), count(range.count), wall, count(range.launches), device]
}

fn command_row(command: &CommandRow) -> Vec<String> {
    let moved = command.sizes.text().unwrap_or("-".into());
    vec![command.kind.clone(), count(command.count), moved, known_duration(command.device_ns)]
}

fn collective_row(row: &CollectiveRow) -> Vec<String> {
    let speed = row.bus_bytes_per_second.map_or("-".into(), |speed| format!("{:.1} GB/s", speed / 1e9));
    let figures = [count(row.ranks.into()), count(row.calls), bytes(row.bytes), duration(row.device_ns), speed];
    [shortened(&row.operation, NAME_CHARS), row.communicator.clone()].into_iter().chain(figures).collect()
}
