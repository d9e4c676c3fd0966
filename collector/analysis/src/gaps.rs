//! Adds up what was not recorded, and says it.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use launchtrace_store::{Result, Snapshot, Table};
use serde::ser::{Serialize, Serializer};

use crate::Window;
use crate::columns::for_each_row;
use crate::text::{count, shortened};

/// By what was lost and why; `None` if a count is unknown.
#[derive(Default)]
pub struct Gaps(BTreeMap<(String, String), Option<u64>>);

impl Gaps {
    pub fn read(snapshot: &Snapshot, window: Window) -> Result<Self> {
        let mut gaps = Self::default();
        for_each_row(snapshot, Table::Gaps, "what reason count started_ns ended_ns", |row| {
            if window.overlaps(row.integer("started_ns"), row.integer("ended_ns")) {
                let [what, reason] = ["what", "reason"].map(|name| row.text(name).unwrap_or_default());
                gaps.add(what, reason, row.integer("count").map(|count| count as u64));
            }
        })?;
        Ok(gaps)
    }

    pub fn add(&mut self, what: &str, reason: &str, count: Option<u64>) {
        let total = self.0.entry((what.to_owned(), reason.to_owned())).or_insert(Some(0));
        *total = total.zip(count).map(|(total, count)| total.saturating_add(count));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether rows of this sort are missing, such as `launches`.
    pub fn lacks(&self, rows: &str) -> bool {
        self.0.iter().any(|((what, _), count)| what == rows && *count != Some(0))
    }
}

impl Display for Gaps {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for ((what, reason), number) in &self.0 {
            if *number == Some(0) {
                writeln!(out, "{} missing ({}){}", missing_detail(reason), shortened(reason, 40), remedy(reason))?;
                continue;
            }
            let number = number.map_or("an unknown number".into(), count);
            writeln!(out, "{} dropped: {number} ({}){}", shortened(what, 20), shortened(reason, 40), remedy(reason))?;
        }
        Ok(())
    }
}

/// What some launches lack, where every launch has its row.
fn missing_detail(reason: &str) -> &'static str {
    match reason {
        "cuda_driver_gives_no_arguments" | "level_zero_arguments_unknown" => "arguments",
        "sycl_name_too_long" => "sources, host tasks and edges",
        "too_many_buffers" => "buffers",
        "cupti_counters_refused" | "cupti_counters_stopped" => "kernel counters",
        _ => "times",
    }
}

fn remedy(reason: &str) -> &'static str {
    match reason {
        "spool_full" => "; try --lossless or a larger --spool-size",
        "too_many_allocations" | "too_many_buffers" => "; so many were live at once that this may be a leak",
        "hook_is_newer" => "; upgrade the launchtrace that ships this program's records",
        "cuda_conditional_graph_node" => "; --graphs nodes records them",
        "cuda_core_dump_asked" => "; --cuda intercept works with core dumps",
        "cupti_counters_refused" => "; they need the right to profile, and no other profiler on the GPU",
        "sycl_name_too_long" => "; SYCL's own tracing would slow each launch",
        _ => "",
    }
}

impl Serialize for Gaps {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        let gaps = self.0.iter();
        out.collect_seq(
            gaps.map(|((what, why), count)| serde_json::json!({"what": what, "reason": why, "count": count})),
        )
    }
}
