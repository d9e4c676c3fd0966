//! Lays a summary out to fit one screen.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use launchtrace_proto::v1::Size;

use crate::summary::{KernelTotals, MAX_GEOMETRIES, Summary};
use crate::text::{Align, align_columns, bytes, count, duration, shortened};

const KERNELS_SHOWN: usize = 10;
const TROUBLES_SHOWN: usize = 3;
const NAME_CHARS: usize = 36;

fn counted(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

fn launches(number: u64) -> String {
    counted(number, "launch", "launches")
}

impl Display for Summary {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let kernels = counted(self.kernels.len() as u64, "kernel", "kernels");
        let processes = counted(self.processes.len() as u64, "process", "processes");
        write!(out, "launchtrace: {} of {kernels} in {processes}", launches(self.launches()))?;
        if let Some(total) = self.device_ns {
            write!(out, ", {} of device time", duration(total))?;
        }
        writeln!(out)?;
        if !self.devices.is_empty() {
            writeln!(out, "on {}", shortened(&Vec::from_iter(self.devices.iter().cloned()).join(", "), 96))?;
        }
        self.write_kernels(out)?;
        self.write_transfers(out)?;
        self.write_trouble(out)
    }
}

impl Summary {
    fn write_kernels(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.kernels.is_empty() {
            return Ok(());
        }
        let mut kernels: Vec<_> = self.kernels.iter().collect();
        kernels.sort_by_key(|kernel| (Reverse((kernel.device_ns, kernel.launches)), &kernel.name));
        let (shown, rest) = kernels.split_at(kernels.len().min(KERNELS_SHOWN));
        let heading = ["kernel", "count", "device time", "median", "p99", "global / local"].map(String::from).to_vec();
        let rows: Vec<_> = std::iter::once(heading).chain(shown.iter().map(|kernel| kernel_row(kernel))).collect();
        let aligns = [Align::Left, Align::Right, Align::Right, Align::Right, Align::Right, Align::Left];
        writeln!(out)?;
        align_columns(&rows, &aligns).try_for_each(|line| writeln!(out, "{line}"))?;
        if !rest.is_empty() {
            let launched = launches(rest.iter().map(|kernel| kernel.launches).sum());
            writeln!(out, "and {}, with {launched}", counted(rest.len() as u64, "more kernel", "more kernels"))?;
        }
        if shown.iter().any(|kernel| kernel.has_pass_times) {
            writeln!(out, "* the time of the whole passes that it ran in")?;
        }
        writeln!(out)
    }

    fn write_transfers(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.replays.count > 0 {
            let time = self.replays.device_ns.map(|ns| format!(", {}", duration(ns))).unwrap_or_default();
            let replays = counted(self.replays.count, "replay", "replays");
            writeln!(out, "graphs: {replays}{time}; --graphs nodes times their kernels")?;
        }
        let describe = |(kind, totals): (&&str, &crate::summary::TransferTotals)| {
            let time = totals.device_ns.map(|ns| format!(", {}", duration(ns))).unwrap_or_default();
            format!("{} {kind} ({}{time})", count(totals.count), bytes(totals.bytes))
        };
        let kinds: Vec<_> = self.transfers.iter().map(describe).collect();
        if kinds.is_empty() { Ok(()) } else { writeln!(out, "transfers: {}", kinds.join(", ")) }
    }

    fn write_trouble(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for ((error, kernel), number) in self.trouble.iter().take(TROUBLES_SHOWN) {
            let which = format!("{} of {}", launches(*number), shortened(&self.kernels[*kernel].name, NAME_CHARS));
            match error {
                Some(error) => writeln!(out, "failed: {which}: {}", shortened(error, 60))?,
                None => writeln!(out, "unfinished: {which}")?,
            }
        }
        match self.trouble.values().skip(TROUBLES_SHOWN).sum() {
            0 => {}
            others => writeln!(out, "failed or unfinished: {} of other kernels", launches(others))?,
        }
        for (reason, number) in &self.untimed {
            writeln!(out, "no device time: {} ({reason})", launches(*number))?;
        }
        for ((what, reason), number) in &self.gaps {
            // Every launch is there, and some lack their times.
            if *number == Some(0) {
                writeln!(out, "times missing ({})", shortened(reason, 40))?;
                continue;
            }
            let number = number.map_or("an unknown number".into(), count);
            let remedy = if reason == "spool_full" { "; try --lossless or a larger --spool-size" } else { "" };
            writeln!(out, "{} dropped: {number} ({}){remedy}", shortened(what, 20), shortened(reason, 40))?;
        }
        if self.trouble.is_empty() && self.gaps.is_empty() {
            writeln!(out, "nothing dropped, failed or unfinished")?;
        }
        Ok(())
    }
}

fn kernel_row(kernel: &KernelTotals) -> Vec<String> {
    let time = |ns: Option<u64>| ns.map_or("-".into(), duration);
    vec![
        shortened(&kernel.name, NAME_CHARS),
        count(kernel.launches),
        time(kernel.device_ns) + if kernel.has_pass_times { "*" } else { "" },
        time(kernel.durations.percentile(50)),
        time(kernel.durations.percentile(99)),
        commonest_geometry(kernel),
    ]
}

fn commonest_geometry(kernel: &KernelTotals) -> String {
    let sizes = |size: Option<Size>| size.map(Size::to_array);
    let commonest = kernel.geometries.iter().max_by_key(|((_, global, local), n)| (**n, sizes(*global), sizes(*local)));
    let Some((&(_, global, local), _)) = commonest else { return String::new() };
    let is_used = |axis: &usize| [global, local].into_iter().filter_map(sizes).any(|size| size[*axis] != 1);
    let axes = (1..3).rfind(is_used).map_or(1, |last| last + 1);
    let show = |size| sizes(size).map_or("?".into(), |size| size.map(|n| n.to_string())[..axes].join("×"));
    let others = match kernel.geometries.len() {
        1 => String::new(),
        MAX_GEOMETRIES => " and many more".into(),
        all => format!(" and {} more", all - 1),
    };
    format!("{} / {}{others}", show(global), show(local))
}
